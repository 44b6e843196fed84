"""Powers of two that keep squared distances within range, whatever the coordinates' sizes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from wgtensor.cells.host import to_host
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float32, float64, int32, int64, to_bits
from wgtensor.errors import error
from wgtensor.kernels.grid_search import Ball
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import concatenate, reshape

# Below 2**46, the squared gaps of any number of dims have a finite sum. From 2**-39 up, two floats
# that differ have a gap whose square is a normal float.
_SQUARES = -39, 46
# The same for the gaps themselves. The top leaves a wide distance room for its sum.
_GAPS = -103, 112
_DOUBLE_SQUARES = -458, 494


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
    advice = "round the smallest to 0, or make the largest smaller"
    raise error(ValueError, f"{dtype.name} cannot rank the distances among {sizes}; {advice}")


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
        raise error(ValueError, "the coordinates must be finite, but there is a NaN or an infinity")
    return float(smallest) if largest else math.inf, float(largest)


def bits_dtype(dtype: DType) -> DType:
    return int64 if dtype is float64 else int32


@fused
def _extremes(x: Value) -> Value:
    """As bits, which are in the sizes' order and put NaN last."""

    bits = bits_dtype(x.dtype)

    def sizes() -> Value:
        return ew.apply("bitwise_and", ew.apply("copy", x, dtype=bits), bits.highest)

    smallest = reduce("minimum", ew.where(ew.eq(sizes(), 0), bits.highest, sizes()), (0, 1))
    largest = reduce("maximum", sizes(), (0, 1))
    return concatenate([reshape(each, (1,)) for each in (smallest, largest)], 0)
