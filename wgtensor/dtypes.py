"""The three dtypes. Each takes one 32-bit word on the device."""

import struct
from typing import Any

import numpy as np

from wgtensor.errors import error

Scalar = bool | int | float

INT_MIN = -(2**31)
INT_MAX = 2**31 - 1
WORD_MASK = 0xFFFFFFFF

_FLOAT = struct.Struct("<f")


class DType:
    """An element type: `wt.float32`, `wt.int32` or `wt.bool`."""

    __slots__ = ("is_floating_point", "name", "numpy", "order", "wgsl")

    def __init__(self, name: str, wgsl: str, order: int) -> None:
        self.name = name
        self.wgsl = wgsl
        self.order = order  # Mixed operands take the dtype of the highest order.
        self.numpy: np.dtype[Any] = np.dtype(name)
        self.is_floating_point = name == "float32"

    def __repr__(self) -> str:
        return f"wgtensor.{self.name}"

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


bool_ = DType("bool", "bool", 0)
int32 = DType("int32", "i32", 1)
float32 = DType("float32", "f32", 2)

_PYTHON_TYPES: dict[object, DType] = {bool: bool_, int: int32, float: float32}


def as_dtype(dtype: object) -> DType:
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    raise unsupported_dtype(dtype)


def unsupported_dtype(dtype: object) -> TypeError:
    return error(
        TypeError, f"dtype {dtype!r} is not supported; use wt.float32, wt.int32 or wt.bool"
    )


def scalar_dtype(scalar: Scalar) -> DType:
    return bool_ if isinstance(scalar, bool) else int32 if isinstance(scalar, int) else float32


def to_bits(scalar: Scalar, dtype: DType) -> int:
    """The word that holds `scalar` as `dtype`."""
    if dtype is float32:
        try:
            return int.from_bytes(_FLOAT.pack(scalar), "little")
        except (OverflowError, struct.error):
            return 0x7F800000 if scalar > 0 else 0xFF800000
    if dtype is bool_:
        return int(bool(scalar))
    if not INT_MIN - 1 < scalar < INT_MAX + 1:
        raise error(OverflowError, f"{scalar} does not fit int32")
    return int(scalar) & WORD_MASK


def identity(reduction: str, dtype: DType) -> Scalar:
    """The value that changes nothing under `add`, `mul`, `maximum` or `minimum`."""
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    lowest, highest = {
        float32: (float("-inf"), float("inf")),
        int32: (INT_MIN, INT_MAX),
        bool_: (False, True),
    }[dtype]
    return lowest if reduction == "maximum" else highest
