"""GPUs that Linux shows but that no adapter stands for, and what would make them usable."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import Path

NVIDIA = 0x10DE
_WITH_MESA_DRIVERS = {0x1002: "AMD", 0x8086: "Intel"}


def unseen_gpu(vendors: Collection[int], root: Path = Path("/")) -> str | None:
    """What to tell the user, given the PCI vendors of the hardware adapters that were found."""
    if NVIDIA not in vendors and any(root.glob("dev/nvidia[0-9]*")):
        return (
            "This machine has an NVIDIA GPU, but not its Vulkan driver. Start a container with "
            "NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics and install libvulkan1, libegl1 "
            "and libxext6 in it. Elsewhere, install the driver's graphics libraries, such as "
            "Ubuntu's libnvidia-gl or Debian's nvidia-vulkan-icd."
        )
    if vendors:
        return None
    for node in sorted(root.glob("dev/dri/renderD*")):
        vendor = root / "sys/class/drm" / node.name / "device/vendor"
        if vendor.is_file() and (maker := _WITH_MESA_DRIVERS.get(int(vendor.read_text(), 16))):
            if not os.access(node, os.R_OK | os.W_OK):
                return f"This user may not open the {maker} GPU, {node}. Join its group, 'render'."
            return (
                f"This machine has an {maker} GPU, but no Vulkan driver for it. Install "
                "mesa-vulkan-drivers, in a release that knows the GPU."
            )
    if (root / "dev/dxg").exists():
        return (
            "WSL offers this machine's GPU only through Direct3D. Run under Windows itself, or "
            "install a build of Mesa with its 'dzn' Vulkan driver."
        )
    return None
