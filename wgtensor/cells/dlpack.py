"""DLPack capsules of host arrays. NumPy makes and reads them, but it knows no bfloat16."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.dtypes import bfloat16
from wgtensor.errors import error

CPU = (1, 0)  # DLPack's type and number of the host.
_UINT, _BFLOAT = 1, 4
# Where a dtype's code lies in each kind of capsule. Its width in bits comes next.
_CODE_AT = {b"dltensor": 20, b"dltensor_versioned": 52}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _dtype_in(capsule: object) -> Any:
    if (name := _name_of(capsule)) not in _CODE_AT:
        raise error(ValueError, "the capsule has been used already, or is not DLPack's")
    return (ctypes.c_uint8 * 2).from_address(_pointer_of(capsule, name) + _CODE_AT[name])


def newest_version() -> tuple[int, int] | None:
    """Before 2.1, NumPy knows only the capsules that have no version."""
    return (1, 0) if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else None


def to_capsule(array: npt.NDArray[Any], max_version: tuple[int, int] | None) -> Any:
    is_bfloat = array.dtype == bfloat16.numpy
    array = np.require(array.view(np.uint16) if is_bfloat else array, requirements=["A", "W"])
    is_versioned = max_version is not None and newest_version() is not None
    capsule = array.__dlpack__(max_version=max_version) if is_versioned else array.__dlpack__()
    if is_bfloat:
        _dtype_in(capsule)[0] = _BFLOAT
    return capsule


class _Ready:
    """NumPy takes only an object that gives a capsule."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU


def from_capsule(capsule: object) -> npt.NDArray[Any]:
    dtype = _dtype_in(capsule)
    if is_bfloat := list(dtype) == [_BFLOAT, 16]:
        dtype[0] = _UINT
    try:
        array: npt.NDArray[Any] = np.from_dlpack(_Ready(capsule))
    except (BufferError, RuntimeError) as cause:
        raise error(BufferError, f"needs numbers in host memory ({cause})") from None
    return array.view(bfloat16.numpy) if is_bfloat else array
