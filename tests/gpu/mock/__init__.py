"""A mock GPU: lavapipe behind a driver that can fill its heap, stay busy, drop work or die."""

import atexit
import ctypes
import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from scripts import drivers

PACKAGES = ["gcc", "libc6-dev", "libvulkan-dev", *drivers.LAVAPIPE_PACKAGES]
LOST_IN = {"submit": 1, "wait": 2, "buffer": 4, "encoder": 8}

_MANIFESTS = Path("/usr/share/vulkan/icd.d")
_SOURCE = Path(__file__).with_name("driver.c")
_LIBRARY = "libmock_gpu.so"


class State(ctypes.Structure):
    """`mock_state`, whose fields driver.c explains."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("heap_bytes", "allocated_bytes", "refusals", "drains"),
            *("busy", "lost_in", "skips_kernels", "drops_in", "hangs", "is_integrated"),
        )
    )


def state():
    """The driver's live state, in a process that was started with `variables()`."""
    library = Path(os.environ["VK_ICD_FILENAMES"]).with_name(_LIBRARY)
    return State.in_dll(ctypes.CDLL(str(library)), "mock_state")


@functools.cache
def variables():
    """Build the driver, and give the environment that selects it. None unsets a variable."""
    needs = f"The mock GPU needs a C compiler, Vulkan's headers and lavapipe ({' '.join(PACKAGES)})"
    manifests = sorted(_MANIFESTS.glob("lvp_icd*.json"))
    compiler = shutil.which("cc") or shutil.which("gcc")
    if not manifests or not compiler:
        raise RuntimeError(needs)
    # Manifests for other architectures may lie beside this machine's.
    original = next((path for path in manifests if os.uname().machine in path.name), manifests[0])
    manifest = json.loads(original.read_text())

    folder = Path(tempfile.mkdtemp(prefix="mock-gpu-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = ["-shared", "-fPIC", "-Wall", f'-DLAVAPIPE="{manifest["ICD"]["library_path"]}"']
    command = [compiler, *options, _SOURCE, "-o", folder / _LIBRARY, "-ldl", "-pthread"]
    built = subprocess.run(command, capture_output=True, text=True)
    if built.returncode:
        raise RuntimeError(f"{needs}:\n{built.stderr}")
    manifest["ICD"]["library_path"] = str(folder / _LIBRARY)
    selected = folder / "mock_gpu.json"
    selected.write_text(json.dumps(manifest))
    return {
        "VK_ICD_FILENAMES": str(selected),
        "VK_DRIVER_FILES": None,
        "WGPU_BACKEND_TYPE": "Vulkan",
        "WGTENSOR_ADAPTER": "Mock GPU",
        "WGTENSOR_TUNING": None,
    }
