"""How values are distributed: quantiles and histograms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, int32
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import replaced, without
from wgtensor.ops.arguments import (
    TensorLike,
    as_scalar,
    axis_of,
    float_of,
    int_of,
    one_of,
    shape_of,
    value_as,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.elementwise.arithmetic import lerp
from wgtensor.ops.halves import in_float32
from wgtensor.ops.indexing.checks import along, require
from wgtensor.ops.indexing.gathers import at_least_1d
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.sorting import argsort
from wgtensor.primitives.views import broadcast, flat, move_axis, narrow, reshape
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}


@op(method=True)
@in_float32
def quantile(
    input: TensorLike,
    q: TensorLike,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value below which the share `q` lies. A vector of shares gives a new first dim. NaN wins.

    >>> wt.quantile([4.0, 0.0, 2.0], [0.25, 1.0])
    tensor([1., 4.])
    """
    one_of(interpolation, "interpolation", ("linear", "midpoint", *_ROUNDINGS))
    x = float_of(input)
    shares = value_as(q, x.dtype)
    if len(shares.shape) > 1:
        raise error(ValueError, f"q must be a number or a vector, not of shape {shares.shape}")
    if (share := as_scalar(q)) is None:
        require(_is_share(detached(shares)), "every q must be between 0 and 1")
    elif not 0 <= share <= 1:
        raise error(ValueError, f"q must be between 0 and 1, not {share}")
    if dim is None:
        rows, axis, kept = flat(x), 0, (1,) * len(x.shape) * bool(keepdim)
    else:
        rows, axis = at_least_1d(x), axis_of(dim, len(x.shape))
        kept = replaced(x.shape, axis, 1) if keepdim and x.shape else without(x.shape, axis)
    shape, last = shape_of(shares.shape + kept), rows.shape[axis] - 1
    if last < 0:
        raise error(ValueError, f"cannot take a quantile of no elements, in shape {x.shape}")
    order = argsort(detached(rows), axis)
    largest = gather(detached(rows), narrow(order, axis, last, 1), axis)
    places = ew.mul(along(shares, axis, len(rows.shape)), last)
    places = ew.where(ew.apply("isnan", largest, dtype=bool_), last, places)

    def ranked(rounding: str) -> Value:
        ranks = ew.minimum(ew.cast(ew.apply(rounding, detached(places)), int32), last)
        return gather(rows, gather(order, ranks, axis), axis)

    if interpolation in _ROUNDINGS:
        found = ranked(_ROUNDINGS[interpolation])
    else:
        fraction = wrap(ew.sub(places, ew.apply("floor", detached(places))))
        weight = fraction if interpolation == "linear" else 0.5
        below, above = ranked("floor"), ranked("ceil")
        found = lerp(wrap(below), wrap(above), weight)._value()
    return wrap(reshape(move_axis(found, axis, 0), shape))


@fused
def _is_share(q: Value) -> Value:
    return ew.logical_and(ew.le(0, q), ew.le(q, 1))


@op(method=True)
@in_float32
def histc(input: TensorLike, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`; if those are equal, over the data's range.

    Values outside the range, and NaN, are not counted.

    >>> wt.histc([1.0, 2.0, 1.0, 9.0], bins=4, min=0, max=3)
    tensor([0., 2., 1., 0.])
    """
    x, (count,) = flat(detached(float_of(input))), shape_of(int_of(bins, "bins", low=1))
    if not (math.isfinite(min) and math.isfinite(max) and min <= max):
        raise error(ValueError, f"the range from {min} to {max} must be finite and must not fall")
    low: Value = constant(min, x.dtype)
    high: Value = constant(max, x.dtype)
    if min == max and x.shape[0]:
        low, high = reduce("minimum", x, (0,)), reduce("maximum", x, (0,))
        require(_is_finite_range(low, high), "the data's range is not finite; give min and max")
    ones = broadcast(constant(1, int32), x.shape)
    counts = scatter("add", constant(0, int32, (count,)), _bins_of(x, low, high, count), ones, 0)
    return wrap(ew.cast(counts, x.dtype))


@fused
def _is_finite_range(low: Value, high: Value) -> Value:
    return ew.apply("isfinite", ew.sub(ew.mul(high, 0.5), ew.mul(low, 0.5)), dtype=bool_)


@fused
def _bins_of(x: Value, low: Value, high: Value, count: int) -> Value:
    # A power of two changes no rounding, and keeps a wide range from overflowing.
    is_wide = ew.lt(2.0**64, ew.sub(high, low))
    x, low, high = (
        ew.mul(each, ew.where(is_wide, constant(2.0**-40, x.dtype), 1)) for each in (x, low, high)
    )
    place = ew.div(ew.mul(ew.sub(x, low), count), ew.sub(high, low))
    own = ew.where(ew.eq(low, high), count // 2, ew.minimum(ew.cast(place, int32), count - 1))
    return ew.where(ew.logical_and(ew.le(low, x), ew.le(x, high)), own, -1)
