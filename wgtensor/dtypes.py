"""The dtypes and their promotion."""

from __future__ import annotations

import functools
import math
import struct
from typing import Any

import numpy as np

from wgtensor.errors import error
from wgtensor.symbols import Symbolic

Scalar = bool | int | float
Number = Scalar | complex
NUMBERS = (int, float, complex)

INT_MIN = -(2**31)
INT_MAX = 2**31 - 1
WORD_MASK = 0xFFFFFFFF

BOOLEAN, INTEGER, FLOATING, COMPLEX = range(4)  # Mixed operands take the highest category.

_FLOAT, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")


class DType:
    """An element type, such as `wt.float32`.

    In a buffer an element takes `itemsize` bytes. In a kernel it is held as its `compute` dtype,
    in `words` 32-bit words. `kernels/storage.py` converts between the two.

    >>> wt.float16.itemsize, wt.float16.is_floating_point, wt.uint8.is_signed
    (2, True, False)
    """

    __slots__ = (
        *("name", "category", "itemsize", "words", "compute", "wgsl", "lowest", "highest"),
        *("is_floating_point", "is_complex", "is_inexact", "is_half", "is_wide", "is_signed"),
        "real",
    )

    def __init__(
        self,
        name: str,
        category: int,
        itemsize: int,
        compute: DType | str,
        real: DType | None = None,
    ) -> None:
        """`compute` is a wider dtype, or else the suffix of this one's functions in WGSL."""
        self.name = name
        self.category = category
        self.itemsize = itemsize
        self.words = max(1, itemsize // 4)
        self.compute: DType = self if isinstance(compute, str) else compute
        self.wgsl: str = compute if isinstance(compute, str) else compute.wgsl
        self.is_floating_point = category == FLOATING
        self.is_complex = category == COMPLEX
        self.is_inexact = category >= FLOATING  # These can have gradients.
        self.is_half = category == FLOATING and itemsize == 2
        self.is_wide = self.is_inexact and itemsize > 4  # WGSL has no arithmetic for these.
        self.real: DType = real or self  # That of a complex number's parts.
        self.is_signed = name not in ("bool", "uint8")
        count = 2 if category == BOOLEAN else 256**itemsize
        first = -count // 2 if self.is_signed else 0
        self.lowest: Any = -math.inf if self.is_inexact else first
        self.highest: Any = math.inf if self.is_inexact else first + count - 1

    @property
    def numpy(self) -> np.dtype[Any]:
        return _numpy_dtype(self.name)

    dtype = numpy  # NumPy looks for this name, as in `np.zeros(3, x.dtype)`.

    def to_real(self) -> DType:
        return self.real

    def to_complex(self) -> DType:
        return complex128 if self.real is float64 else complex64

    def __eq__(self, other: object) -> bool:
        """NumPy finds its dtype equal to this one, so this one must agree."""
        if type(other) is DType:
            return self is other
        return self.numpy == other if is_dtype(other) else NotImplemented

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"wgtensor.{self.name}"

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


@functools.cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  It teaches NumPy the name, but is slow to import.
    return np.dtype(name)


bool_ = DType("bool", BOOLEAN, 1, "bool")
int32 = DType("int32", INTEGER, 4, "i32")
int64 = DType("int64", INTEGER, 8, "i64")
uint8 = DType("uint8", INTEGER, 1, int32)
int8 = DType("int8", INTEGER, 1, int32)
int16 = DType("int16", INTEGER, 2, int32)
float32 = DType("float32", FLOATING, 4, "f32")
float16 = DType("float16", FLOATING, 2, float32)
bfloat16 = DType("bfloat16", FLOATING, 2, float32)
float64 = DType("float64", FLOATING, 8, "f64")
complex64 = DType("complex64", COMPLEX, 8, "c64", float32)
complex128 = DType("complex128", COMPLEX, 16, "c128", float64)

DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(bool_, uint8, int8, int16, int32, int64),
        *(float16, bfloat16, float32, float64, complex64, complex128),
    )
}


def as_dtype(dtype: object) -> DType:
    if isinstance(dtype, DType):
        return dtype
    if dtype is bool or dtype is int or dtype is float or dtype is complex:
        return scalar_dtype(dtype())
    if is_dtype(dtype) and (name := np.dtype(dtype).name) in DTYPES:  # type: ignore[call-overload]
        return DTYPES[name]
    raise unsupported_dtype(dtype)


def is_dtype(x: object) -> bool:
    """Whether it is one of ours or of NumPy's."""
    return isinstance(x, (DType, np.dtype)) or (isinstance(x, type) and issubclass(x, np.generic))


def unsupported_dtype(dtype: object) -> TypeError:
    listed = ", ".join(f"wt.{name}" for name in reversed(DTYPES))
    return error(TypeError, f"dtype {dtype!r} is not supported; use one of {listed}")


def scalar_dtype(scalar: Number) -> DType:
    if isinstance(scalar, int):
        return bool_ if isinstance(scalar, bool) else int64
    return float32 if isinstance(scalar, float) else complex64


def promote(a: DType, b: DType) -> DType:
    """The dtype of a result of both, as in PyTorch."""
    if a.is_complex or b.is_complex:
        return promote(a.real, b.real).to_complex()
    if a is b or a.category != b.category:
        return a if a.category > b.category else b
    if a.itemsize != b.itemsize:
        return a if a.itemsize > b.itemsize else b
    return float32 if a.is_floating_point else int16  # The two halves, or uint8 and int8.


def to_bits(scalar: Any, dtype: DType) -> int:
    """The bits in which a kernel holds `scalar` as `dtype`."""
    if isinstance(scalar, Symbolic):
        return scalar.bits(dtype, to_bits)  # type: ignore[no-any-return]
    if type(scalar) is complex and not dtype.is_complex and dtype is not bool_:
        raise error(TypeError, f"the complex number {scalar} does not fit {dtype.name}")
    if dtype is float32:
        try:
            return int.from_bytes(_FLOAT.pack(scalar), "little")
        except (OverflowError, struct.error):
            return 0x7F800000 if scalar > 0 else 0xFF800000
    if dtype is bool_:
        return int(bool(scalar))
    if dtype is float64:
        return int.from_bytes(_DOUBLE.pack(float(scalar)), "little")
    if dtype.is_complex:
        real, imag = to_bits(scalar.real, dtype.real), to_bits(scalar.imag, dtype.real)
        return real | imag << 4 * dtype.itemsize
    if dtype.is_half:
        single = np.array(to_bits(scalar, float32), np.uint32).view(np.float32)
        with np.errstate(all="ignore"):
            return int(single.astype(dtype.numpy).astype(np.float32).view(np.uint32))
    if not dtype.lowest - 1 < scalar < dtype.highest + 1:
        raise overflow_error(scalar, dtype)
    return int(scalar) & (2**64 - 1 if dtype is int64 else WORD_MASK)


def overflow_error(number: object, dtype: DType) -> OverflowError:
    return error(OverflowError, f"{number} does not fit {dtype.name}")


def identity(reduction: str, dtype: DType) -> Scalar:
    """The value that changes nothing under `add`, `mul`, `maximum` or `minimum`."""
    if reduction not in ("maximum", "minimum"):  # Those of `kernels/totals.py` start from 0 too.
        return int(reduction == "mul")
    extreme: Scalar = dtype.lowest if reduction == "maximum" else dtype.highest
    return extreme
