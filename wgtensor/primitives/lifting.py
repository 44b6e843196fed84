"""Scaling by powers of two, which keeps the steps of a factorization clear of denormals.

Most GPUs flush those to zero, which costs digits long before the data itself is that small. So tiny
data is *lifted* first, and the result is lowered again. This works on the bits, and rounds nothing.
Data is only ever lifted, and no further than it needs, so that nothing overflows or is lost.
"""

from __future__ import annotations

from wgtensor.core.value import Typed, Value
from wgtensor.dtypes import float32, int32
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce

FLOOR = -64  # The least exponent that is left alone. It is 62 above float32's denormals.


def may_flush(x: Typed) -> bool:
    """The arithmetic of float64 always keeps its denormals."""
    return x.dtype.real is float32 and 0 not in x.shape


def exponents(x: Value) -> Value:
    """As `frexp` gives them, for the larger part. They are 0 for zero, infinity and NaN."""
    return ew.apply("order", x, dtype=int32)


def largest_exponent(x: Value, axes: tuple[int, ...]) -> Value:
    """That of the largest element along axes that count from the end, and that are kept."""
    axes = tuple(axis + len(x.shape) for axis in axes)
    parts = ew.apply("largest_part", x, dtype=x.dtype.real)
    return exponents(reduce("maximum", parts, axes, keepdim=True))


def column_lifts(x: Value) -> Value:
    return lift_for(largest_exponent(x, (-2,)))


def lift_for(exponent: Value) -> Value:
    return ew.maximum(ew.sub(FLOOR, exponent), 0)


def lifted(x: Value, twos: Value) -> Value:
    return ew.apply("ldexp", twos, x)


def lowered(x: Value, twos: Value) -> Value:
    return lifted(x, ew.neg(twos))
