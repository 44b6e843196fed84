"""Keeps Triton, which PyTorch imports for any optimizer, apart from the LLVM of a driver.

Listing the adapters loads Mesa's OpenGL driver, even where Vulkan or a hardware GPU is then used,
and Mesa 22 makes its LLVM's symbols global. Triton's library has a newer LLVM of its own, under the
same names. If it is loaded second, it calls into Mesa's, and dies with a segmentation fault.

Triton is too large to load in advance for every program, so this waits for its import.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, PathFinder
from types import ModuleType

_LIBRARY = "triton._C.libtriton"


class _TritonFinder:
    """Loads Triton's library so that its own symbols come first, and leaves the rest to Python."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name != _LIBRARY or not hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
            return
        if _malloc_is_replaced():
            # Deep binding would hand that allocator's memory to the C library's `free`, and abort.
            # PyTorch's optimizers go on without Triton after this error.
            raise ImportError(
                "Triton would clash with the LLVM of a graphics driver, and a preloaded allocator "
                "rules out the cure; import triton before any adapter is listed or opened",
                name=name,
            )
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            with suppress(OSError):  # Python's own attempt then raises the usual ImportError.
                ctypes.CDLL(spec.origin, os.RTLD_DEEPBIND)


def _malloc_is_replaced() -> bool:
    """By jemalloc or tcmalloc, say, which PyTorch's users preload for speed."""
    # Every allocator defines this. `malloc` itself may resolve to a stub in Python's executable.
    in_use, own = (ctypes.CDLL(library).malloc_usable_size for library in (None, "libc.so.6"))
    return ctypes.cast(in_use, ctypes.c_void_p).value != ctypes.cast(own, ctypes.c_void_p).value


def guard_triton() -> None:
    """From now on, Triton can be imported after a driver is loaded."""
    if sys.platform == "linux" and hasattr(os, "RTLD_DEEPBIND"):  # musl has none.
        sys.meta_path.insert(0, _TritonFinder)
