"""The four software drivers: how to install each, select it and recognise it.

`python -m scripts.drivers` installs lavapipe if the machine has no Vulkan adapter.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts import apt

ROOT = Path(__file__).resolve().parent.parent
LAVAPIPE_PACKAGES = ["mesa-vulkan-drivers", "libvulkan1"]
OPENGL_PACKAGES = ["libegl1", "libegl-mesa0", "libgl1-mesa-dri"]
# The matrix and the collection of shaders run every combination, unless the caller sets this to 0.
EXHAUSTIVE = {"WGTENSOR_TEST_EXHAUSTIVE": os.environ.get("WGTENSOR_TEST_EXHAUSTIVE", "1")}

# Anything inherited from the caller that would change which adapter is chosen, or how it is used.
_SELECTORS = (
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "WGPU_BACKEND_TYPE",
    "WGTENSOR_ADAPTER",
    "WGTENSOR_BASELINE",
    "WGTENSOR_TUNING",
)


@dataclass(frozen=True)
class Driver:
    """The variables that select a driver, and texts that its `adapter_info()` must contain."""

    variables: dict[str, str]
    marks: tuple[str, ...]

    def environment(self, **extra):
        inherited = {name: value for name, value in os.environ.items() if name not in _SELECTORS}
        return inherited | self.variables | extra


def system_lavapipe():
    """The distribution's lavapipe: Mesa 22.3 on Debian 12."""
    apt.install_missing(LAVAPIPE_PACKAGES, "lavapipe is missing.")
    manifest = _find(Path("/usr/share/vulkan/icd.d"), "lvp_icd*.json")
    return _vulkan(manifest, "llvmpipe", _mesa_release("mesa-vulkan-drivers"))


def mesa26():
    """lavapipe from conda-forge, in a folder of its own."""
    prefix = drivers_folder() / "mesa26"
    manifests = prefix / "share/vulkan/icd.d"
    if not manifests.exists():
        conda_create(prefix, "mesa-lavapipe=26")
    return _vulkan(_find(manifests, "lvp_icd*.json"), "llvmpipe", "Mesa 26.")


def opengl():
    """The distribution's llvmpipe, through EGL."""
    apt.install_missing(OPENGL_PACKAGES, "Mesa's OpenGL driver is missing.")
    variables = {"WGPU_BACKEND_TYPE": "OpenGL", "LIBGL_ALWAYS_SOFTWARE": "1"}
    return Driver(variables, ("llvmpipe", "OpenGL"))


def swiftshader():
    """SwiftShader, out of Debian's build of Chromium."""
    folder = drivers_folder() / "swiftshader"
    if not (folder / "usr/lib/chromium").exists():
        apt.unpack("chromium-common", folder)
    return _vulkan(_find(folder / "usr/lib/chromium", "vk_swiftshader_icd.json"), "SwiftShader")


DRIVERS = {
    "lavapipe": system_lavapipe,
    "mesa26": mesa26,
    "opengl": opengl,
    "swiftshader": swiftshader,
}


def adapters():
    """The back end and type of each adapter, as a new process sees them."""
    script = (
        "import wgpu\n"
        "for adapter in wgpu.gpu.enumerate_adapters_sync():\n"
        "    print(adapter.info['backend_type'], adapter.info['adapter_type'])"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    return [tuple(line.split()) for line in output.splitlines()]


def conda_create(prefix, package, platform=None, also=()):
    """Install a package of conda-forge into a folder of its own, for this platform or another."""
    client = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if client is None:
        raise apt.InstallError(
            f"{package} comes from conda-forge, which needs micromamba, mamba or conda on PATH"
        )
    print(f"Installing conda-forge's {package} into {prefix}.", flush=True)
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    environment = dict(os.environ)
    if platform:
        options += ["--platform", platform]
        environment["CONDA_OVERRIDE_WIN"] = "10"  # Windows packages ask which version runs them.
    apt.run([client, "create", *options, "--prefix", prefix, package, *also], env=environment)


def drivers_folder():
    return Path(os.environ.get("DRIVERS_DIR", ROOT / ".drivers")).resolve()


def _vulkan(manifest, *marks):
    variables = {"VK_ICD_FILENAMES": str(manifest), "WGPU_BACKEND_TYPE": "Vulkan"}
    return Driver(variables, (*marks, "Vulkan"))


def _find(folder, pattern):
    """Prefers this machine's architecture, since 32-bit manifests may lie beside it."""
    found = sorted(folder.glob(pattern), key=lambda path: os.uname().machine not in path.name)
    if not found:
        raise apt.InstallError(f"there is no {pattern} in {folder}")
    return found[0]


def _mesa_release(package):
    return "Mesa " + re.search(r"\d+\.\d+", apt.installed_version(package))[0]


def _has_vulkan():
    return any(backend == "Vulkan" for backend, _ in adapters())


def main():
    if sys.platform != "linux" or _has_vulkan():
        return
    try:
        apt.install(LAVAPIPE_PACKAGES, "No Vulkan adapter was found.")
    except apt.InstallError as problem:
        sys.exit(f"Cannot install lavapipe: {problem}.")
    if not _has_vulkan():
        sys.exit("lavapipe is installed, but wgpu does not see it. Is VK_ICD_FILENAMES set?")


if __name__ == "__main__":
    main()
