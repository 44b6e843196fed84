"""The standard draws that the random ops shape, in the precision that a result needs."""

from __future__ import annotations

from collections.abc import Callable

from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float32, float64
from wgtensor.errors import error
from wgtensor.kernels.layout import Shape
from wgtensor.ops.factories.bounds import halves_within
from wgtensor.ops.factories.generator import Generator, draw
from wgtensor.ops.limits import finfo
from wgtensor.primitives import elementwise as ew


def precision_of(dtype: DType) -> DType:
    """The float dtype in which the draws for a result of `dtype` are made."""
    return float64 if dtype.real is float64 else float32


def floats(kind: str, shape: Shape, generator: Generator | None, dtype: DType) -> Value:
    """Real draws of the kind "uniform", "fine_uniform" or "normal", for a result of `dtype`."""
    if not dtype.is_inexact:
        raise error(TypeError, f"draws floats, not {dtype}")
    if dtype.real is float64:
        return draw(f"random_{kind}64", float64, shape, generator)
    return draw(f"random_{kind}", float32, shape, generator)


def each_part(part: Callable[[], Value], dtype: DType) -> Value:
    """The parts of a complex number are drawn one after the other."""
    return ew.make_complex(part(), part()) if dtype.is_complex else part()


def rounded_within(draws: Value, low: float, high: float, dtype: DType) -> Value:
    """Rounding to a half must not take float32 draws out of [low, high)."""
    if not dtype.is_half:
        return draws
    if max(-low, high) > finfo(dtype).max:
        raise error(ValueError, f"the range from {low} to {high} does not fit {dtype.name}")
    least, most = halves_within(low, high, dtype)
    return ew.cast(ew.minimum(ew.maximum(draws, least), most) if least <= most else draws, dtype)


@fused
def between(x: Value, low: float, high: float) -> Value:
    """False for NaN."""
    return ew.logical_and(ew.le(low, x), ew.le(x, high))
