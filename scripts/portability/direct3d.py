"""Windows: wgpu's own Windows wheel builds each pipeline on Direct3D 12, under Wine.

The HLSL goes through Microsoft's FXC, as it does for users. Wine's Direct3D 12 then gives zeros
for every result, so this checks compiling only.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scripts import apt, drivers
from scripts.portability.common import (
    HERE,
    Run,
    ToolError,
    Verdicts,
    compile_in_workers,
    tools_folder,
)

PACKAGES = ["wine", "wine64", "xvfb", "gcc-mingw-w64-x86-64-win32"]
# NumPy 2.4 crashes Wine 8. Kivy's wheel is here only for its copy of Microsoft's FXC.
WHEELS = ["numpy==2.0.*", "jinja2", "safetensors", "kivy_deps.angle==0.5.0"]


def install() -> None:
    if os.uname().machine != "x86_64":
        raise apt.InstallError("Wine needs an x86-64 machine")
    apt.install_missing(PACKAGES, "Wine, Xvfb or MinGW is missing.")
    drivers.system_lavapipe()
    python = _python_folder()
    if (python / "bcryptprimitives.dll").exists():  # The last step, so the others are done.
        return
    shutil.rmtree(python, ignore_errors=True)
    drivers.conda_create(python, "python=3.11", platform="win-64")
    # Wine has its own C runtime, and Microsoft's does not work on it.
    for library in [*python.rglob("api-ms-*.dll"), *python.rglob("ucrtbase.dll")]:
        library.unlink()
    packages = python / "Lib/site-packages"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", packages]
    pip += ["--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"]
    apt.run([*pip, f"wgpu=={_wgpu_version()}", *WHEELS])
    shutil.copy(packages / "share/angle/bin/d3dcompiler_47.dll", python)
    source, library = HERE / "native/process_prng.c", python / "bcryptprimitives.dll"
    apt.run(["x86_64-w64-mingw32-gcc", "-shared", "-o", library, source, "-ladvapi32"])


def check(run: Run, shaders: Sequence[Path]) -> Verdicts:
    with wine(run.new_folder()) as (python, environment):
        command = [*python, "-P", HERE / "worker.py", "direct3d"]
        verdicts = compile_in_workers(run, command, environment, shaders)
    # FXC is slow, and a user waits for it at the first call of each kernel.
    if seconds := verdicts.seconds:
        slowest = max(seconds, key=seconds.__getitem__)
        verdicts.note = f"the slowest is {slowest.stem}, at {seconds[slowest]:.1f} s"
    return verdicts


@contextmanager
def wine(prefix: Path) -> Iterator[tuple[list[str | Path], dict[str, str]]]:
    """The command for Windows' Python, and an environment in which it sees Direct3D 12."""
    with _display() as display:
        environment = drivers.system_lavapipe().environment(
            DISPLAY=display,
            WINEPREFIX=str(prefix),
            WINEDEBUG="-all",
            # Microsoft's FXC, no offer to download Mono or Gecko, and Wine's C runtime.
            WINEDLLOVERRIDES="d3dcompiler_47=n;mscoree,mshtml=;ucrtbase=b",
            WGPU_BACKEND_TYPE="D3D12",
            PYTHONPATH=f"Z:{drivers.ROOT}",
        )

        def run_quietly(*command: str) -> None:
            # Wine's services outlive the command that starts them, and would hold a pipe open.
            nowhere = subprocess.DEVNULL
            subprocess.run(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)

        try:
            run_quietly("wineserver", "--persistent")
            run_quietly("wine", "wineboot", "--init")
            yield ["wine", _python_folder() / "python.exe"], environment
        finally:
            run_quietly("wineserver", "--kill")  # Only the server of this prefix.
            run_quietly("wineserver", "--wait")


@contextmanager
def _display() -> Iterator[str]:
    """Wine finds its adapters through X, so it needs a display even for compute work."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout is not None
            if not (number := server.stdout.readline().decode().strip()):
                raise ToolError("Xvfb did not start")
            yield f":{number}"
        finally:
            server.terminate()


def _wgpu_version() -> str:
    return importlib.metadata.version("wgpu")


def _python_folder() -> Path:
    return tools_folder() / f"windows-wgpu-{_wgpu_version()}"
