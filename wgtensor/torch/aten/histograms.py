"""`histogram` and `histogramdd`: a search among each dim's edges, and one sum for each bin."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn.functional.arguments import floats, has_shape
from wgtensor.ops.indexing.checks import require
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, widened


def _columns(points: Tensor, bins: Sequence[Any]) -> Sequence[Tensor]:
    if floats(points).ndim < 2 or points.shape[-1] != len(bins) or not bins:
        raise ValueError(f"shape {points.shape} is not of points with {len(bins)} coordinates")
    return points.flatten(0, -2).unbind(1)


@fuse
def _even_edges(column: Tensor, count: int, span: Sequence[float] | None) -> Tensor:
    """Over the span, or else over the data. A span without width gets a width of 1."""
    if count < 1:
        raise ValueError(f"needs at least one bin, not {count}")
    if span is None and column.numel():
        low, high = widened(column).aminmax()
        require((low.isfinite() & high.isfinite())._value(), "the data's range is not finite")
    else:
        span = (0, 1) if span is None else span
        if len(span) != 2 or not -math.inf < span[0] <= span[1] < math.inf:
            raise ValueError(f"a range needs two finite ends in order, not {list(span)}")
        low, high = (wt.full((), end, dtype=column.dtype.compute) for end in span)
    low, high = wt.where(low == high, low - 0.5, low), wt.where(low == high, high + 0.5, high)
    steps, width = wt.arange(count + 1), (high - low) / count
    # Each half is measured from its own end, so both ends are exact.
    edges = wt.where(2 * steps < count, low + width * steps, high - width * (count - steps))
    return edges.to(column.dtype)


@implements("_histogramdd_bin_edges")
def _edges(points: Tensor, bins: list[int], range: Any = None, **unused: Any) -> list[Tensor]:
    columns = _columns(points, bins)
    if range is not None and len(range) != 2 * len(bins):
        raise ValueError(f"the range needs {2 * len(bins)} numbers, not {len(range)}")
    spans = [None] * len(bins) if range is None else zip(range[::2], range[1::2])
    return [_even_edges(*each) for each in zip(columns, bins, spans, strict=True)]


@implements("_histogramdd_from_bin_tensors")
@fuse
def _counts(
    points: Tensor, edges: list[Tensor], weight: Tensor | None = None, density: bool = False
) -> Tensor:
    """A bin holds its lower edge, and the last one its upper edge too."""
    columns = _columns(points, edges)
    if any(x is not None and x.dtype is not points.dtype for x in (*edges, weight)):
        raise TypeError(f"the edges and the weights must be {points.dtype.name}, as the input is")
    if any(x.ndim != 1 or x.shape[0] < 2 for x in edges):
        raise ValueError("the edges of a dim must be a vector of two or more")
    shape = [x.shape[0] - 1 for x in edges]
    places, is_inside = wt.zeros((), dtype=wt.long), wt.ones((), dtype=wt.bool)
    for column, own, count in zip(columns, edges, shape, strict=True):
        is_inside = is_inside & (column >= own[0]) & (column <= own[-1])
        places = places * count + (wt.searchsorted(own, column, right=True) - 1).clamp(0, count - 1)
    if weight is None:
        shares = wt.ones_like(places, dtype=wt.int32)
    else:
        has_shape("weight", weight, points.shape[:-1])
        shares = widened(weight).flatten()
    totals = wt.segment_sum(shares, wt.where(is_inside, places, -1), math.prod(shape))
    totals = totals.reshape(shape).to(points.dtype.compute)
    if density:
        totals = totals / totals.sum()
        for axis, own in enumerate(edges, 1):
            totals = totals / (own[1:] - own[:-1]).reshape(-1, *[1] * (len(shape) - axis))
    return totals.to(points.dtype)


@implements("_histogramdd_from_bin_cts")
def _counts_in_even_bins(points: Tensor, bins: list[int], range: Any = None, **options: Any) -> Any:
    return _counts(points, _edges(points, bins, range), **options)


@implements("histogram")
def _histogram(
    x: Tensor, bins: Any, range: Any = None, weight: Tensor | None = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    points = x.reshape(x.numel(), 1)
    edges = bins.clone() if isinstance(bins, Tensor) else _edges(points, [bins], range)[0]
    return _counts(points, [edges], None if weight is None else weight.flatten(), density), edges
