"""Whether a driver is installed, told from files. A process that has loaded one cannot fork."""

from __future__ import annotations

import os
import sys
from pathlib import Path

# Where Vulkan's loader and libglvnd look for the manifests that name their drivers.
_MANIFEST_FOLDERS = ("vulkan/icd.d", "glvnd/egl_vendor.d")
_FIXED_ROOTS = ("etc", "run/opengl-driver/share")  # The second is NixOS's.
_ROOTS = {
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_CONFIG_DIRS": "/etc/xdg",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_DATA_DIRS": "/usr/local/share:/usr/share",
}
_NAMED_MANIFESTS = (
    *("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"),
    *("__EGL_VENDOR_LIBRARY_FILENAMES", "__EGL_VENDOR_LIBRARY_DIRS"),
)


def has_driver(root: Path = Path("/")) -> bool:
    """Metal is a part of macOS, and Direct3D, with its software driver, a part of Windows."""
    if sys.platform in ("darwin", "win32"):
        return True
    named = [path for name in _NAMED_MANIFESTS for path in _paths(name, "")]
    roots = [path for name, default in _ROOTS.items() for path in _paths(name, default)]
    folders = [
        root / each.lstrip("/") / folder
        for each in (*_FIXED_ROOTS, *roots)
        for folder in _MANIFEST_FOLDERS
    ]
    return any(map(os.path.exists, named)) or any(any(each.glob("*.json")) for each in folders)


def _paths(variable: str, default: str) -> list[str]:
    listed = (os.environ.get(variable) or default).split(":")
    return [os.path.expanduser(each) for each in listed if each]
