"""Powers of two that keep squared distances within range, whatever the coordinates' sizes."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from wgtensor.cells.host import to_host
from wgtensor.core.lazy import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float32, float64, int32, int64, to_bits
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.grid_search import Ball
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import concatenate, reshape

# Below 2**46, the squared gaps of any number of dims have a finite sum. From 2**-39 up, two floats
# that differ have a gap whose square is a normal float.
_SQUARES = -39, 46
# The same for the gaps themselves. The top leaves a wide distance room for its sum.
_GAPS = -103, 112
_DOUBLE_SQUARES = -458, 494
_INFINITY = 0x7F800000  # Its bits.
_NOT_FINITE = "the coordinates must be finite, but there is a NaN or an infinity"
_ADVICE = "round the smallest to 0, or make the largest smaller"


class Scale(NamedTuple):
    """How to measure distances."""

    twos: int = 0  # The coordinates are multiplied by `2**twos`,
    gap_twos: int = 0  # and then their gaps by `2**gap_twos`.
    # Whether each pair's gaps get a scale of their own instead, which takes a second pass. The
    # squared distance is then a float with a ninth bit of exponent in place of the sign.
    is_wide: bool = False


def for_ranking(*clouds: Value) -> Scale:
    """A scale under which every distance keeps all its bits."""
    (smallest, largest), dtype = magnitudes(*clouds), clouds[0].dtype
    ranges = [_DOUBLE_SQUARES] if dtype is float64 else [_SQUARES, _GAPS]
    for is_wide, (low, high) in zip((False, True), ranges, strict=False):
        twos = _twos_to(high, largest, dtype)
        if smallest * 2.0**twos >= 2.0**low:
            return Scale(twos, is_wide=is_wide)
    sizes = f"coordinates of sizes {smallest:.3g} and {largest:.3g}"
    raise error(ValueError, f"{dtype.name} cannot rank the distances among {sizes}; {_ADVICE}")


def for_ranking_on_device(x: Value, y: Value) -> tuple[Value, Value]:
    """The same choice for float32, without a read: the factor, and as an int whether it is wide."""
    both = [_extreme_sizes(each) for each in ([x] if y is x else [x, y])]
    smallest = _exponent(functools.reduce(ew.minimum, [low for low, _ in both]))
    largest = _exponent(functools.reduce(ew.maximum, [high for _, high in both]))

    def choice(low: int, high: int) -> tuple[Value, Value]:
        twos = ew.minimum(ew.sub(high - 1, largest), 126)
        return twos, ew.lt(ew.add(smallest, twos), low)

    (twos, is_wide), (wide_twos, fails) = choice(*_SQUARES), choice(*_GAPS)
    problem = "float32 cannot rank the distances among coordinates of such different sizes"
    _require_below(ew.cast(fails, int32), 1, f"{problem}; {_ADVICE}")
    biased = ew.add(ew.where(is_wide, wide_twos, twos), 127)
    return ew.apply("copy", ew.mul(biased, 2**23), dtype=float32), ew.cast(is_wide, int32)


def _exponent(bits: Value) -> Value:
    """The logarithm of a size, rounded down. A denormal is its bits times `2**-149`."""
    as_float = ew.apply("copy", ew.cast(bits, float32), dtype=int32)
    own, of_bits = (ew.sub(ew.apply("shift_right", each, 23), 127) for each in (bits, as_float))
    return ew.where(ew.lt(bits, 2**23), ew.sub(of_bits, 149), own)


def check_finite(x: Value, y: Value) -> None:
    """For float32, without a read."""
    for each in [x] if y is x else [x, y]:
        _require_below(_sizes(each), _INFINITY, _NOT_FINITE)


def _require_below(values: Value, limit: int, problem: str) -> None:
    bind(Check(Site(ValueError, f"{called_op()}: {problem}"), 0, limit), values)


def for_ball(ball: Ball, largest: float) -> Scale:
    """A scale under which distances near the radius keep their bits. Others may become 0 or
    infinite, which leaves them on the same side of it."""
    twos = _twos_to(_SQUARES[1], largest)
    if ball.rounded * 2.0**twos >= 2.0 ** _SQUARES[0]:
        return Scale(twos)
    twos = max(twos, 0)
    return Scale(twos, _twos_to(0, ball.rounded * 2.0**twos) if ball.rounded else 126)


def for_double_ball(ball: Ball) -> tuple[Scale, int]:
    """The same in float64, and the bits below which a squared distance is inside."""
    if ball.radius == math.inf:
        return Scale(), int64.highest
    twos = max(-1000, _twos_to(0, ball.radius or math.ulp(0), float64))
    scaled = ball.radius * 2.0**twos
    return Scale(0, twos), to_bits(scaled * scaled, float64) + (not ball.is_open)


def _twos_to(exponent: int, size: float, dtype: DType = float32) -> int:
    return min(1000 if dtype is float64 else 126, exponent - math.frexp(size)[1])


def magnitudes(*clouds: Value) -> tuple[float, float]:
    """The smallest size of a coordinate other than 0, and the largest. It waits for the device, so
    earlier checks raise here at the latest."""
    distinct = {id(each): each for each in clouds if each.shape[0]}.values()
    if not distinct:
        return math.inf, 0.0
    bits = to_host(concatenate([_extremes(each) for each in distinct], 0))
    smallest, largest = np.array([bits[::2].min(), bits[1::2].max()]).view(clouds[0].dtype.numpy)
    if not math.isfinite(largest):
        raise error(ValueError, _NOT_FINITE)
    return float(smallest) if largest else math.inf, float(largest)


def bits_dtype(dtype: DType) -> DType:
    return int64 if dtype is float64 else int32


def _sizes(x: Value) -> Value:
    """As bits, which are in the sizes' order and put NaN last."""
    bits = bits_dtype(x.dtype)
    return ew.apply("bitwise_and", ew.apply("copy", x, dtype=bits), bits.highest)


def _extreme_sizes(x: Value) -> tuple[Value, Value]:
    nonzero = ew.where(ew.eq(_sizes(x), 0), bits_dtype(x.dtype).highest, _sizes(x))
    return reduce("minimum", nonzero, (0, 1)), reduce("maximum", _sizes(x), (0, 1))


@fused
def _extremes(x: Value) -> Value:
    return concatenate([reshape(each, (1,)) for each in _extreme_sizes(x)], 0)
