"""Searches among float64 points in a few dims, at about the cost of those in float32.

The points are rounded to a lattice that float32 holds, and the usual search finds candidates there.
Those are then measured in float64. Rounding moves a distance by a known amount at most, which tells
whether any other point could belong in the result. If so, these functions give None, and every pair
is measured.
"""

from __future__ import annotations

import math
from typing import NamedTuple, cast

from wgtensor.cells.host import to_host
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, float32, int32, int64
from wgtensor.graph import trees
from wgtensor.graph.adjacency import row_of
from wgtensor.graph.scaling import Scale, magnitudes
from wgtensor.kernels import grid_search
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import Clouds
from wgtensor.kernels.grid_search import Ball
from wgtensor.kernels.layout import Layout
from wgtensor.ops.indexing.masks import ASCENDING, true_positions
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import argsort
from wgtensor.primitives.views import concatenate, flat, narrow, positions, reshape, unsqueeze

LATTICE_BITS = 23
# In lattice steps, a rough distance is within `SLACK` of the true one, plus this share of it.
SLACK, RELATIVE_SLACK = 2.0, 2.0**-20
SPARE_CANDIDATES = 64


class _Lattice(NamedTuple):
    x: Array
    y: Array
    step: float

    @staticmethod
    def of(x: Value, y: Value) -> _Lattice:
        """It is centred on the points, so their distance from the origin costs no precision."""
        both = x if y is x else concatenate([x, y], 0)
        low, high = (ew.mul(reduce(way, both, (0,)), 0.5) for way in ("minimum", "maximum"))
        exponent = math.frexp(magnitudes(unsqueeze(ew.sub(high, low), 0))[1])[1]
        step, centre = 2.0 ** max(exponent - LATTICE_BITS, -1000), ew.add(low, high)
        rough = cast(Array, _rounded(x, centre, step))
        return _Lattice(rough, rough if y is x else cast(Array, _rounded(y, centre, step)), step)


@fused
def _rounded(x: Value, centre: Value, step: float) -> Value:
    return ew.cast(ew.apply("round", ew.mul(ew.sub(x, centre), 1 / step)), float32)


@fused
def _squares(x: Value, y: Value, points: Value, queries: Value, factor: float) -> Value:
    """For vectors of indices, summed in the order that `tiles.py` takes."""
    total: Value = constant(0, x.dtype, points.shape)
    for axis in range(x.shape[1]):
        a, b = (flat(narrow(each, 1, axis, 1)) for each in (x, y))
        gaps = ew.mul(ew.sub(gather(a, points, 0), gather(b, queries, 0)), factor)
        total = ew.add(total, ew.mul(gaps, gaps))
    return total


def _all(truths: Value) -> bool:
    return bool(to_host(reduce("minimum", flat(truths), (0,))))


def nearest(
    x: Value, y: Value, clouds: Clouds, scale: Scale, k: int, skips_self: bool
) -> Value | None:
    """What `tiles.nearest` gives. Ties, as in a crystal, may take further tries."""
    points = ew.mul(x, 2.0**scale.twos)
    queries = points if y is x else ew.mul(y, 2.0**scale.twos)
    lattice = _Lattice.of(points, queries)
    for count in (k + 4, 2 * k + 24, 2 * k + SPARE_CANDIDATES):
        runs = trees.tables(lattice.x, lattice.y, clouds, Scale(), count, skips_self)
        if runs is None:
            return None
        parts = []
        for first, candidates in runs:
            found = _nearest_of(points, queries, first, candidates, k, lattice.step)
            if found is None:
                break
            parts.append(trees.pairs(first, found))
        else:
            return concatenate(parts, 1)
    return None


def _nearest_of(
    x: Value, y: Value, first: int, candidates: Value, k: int, step: float
) -> Value | None:
    """Each row is a query's candidates, in the order of their rough distances, and then -1."""
    _, count = shape = candidates.shape
    queries = flat(positions(Layout(shape, (1, 0), first)))
    squares = reshape(_squares(x, y, flat(candidates), queries, 1.0), shape)
    squares = ew.where(ew.lt(candidates, 0), math.inf, squares)
    by_index = argsort(candidates, 1)
    order = gather(by_index, argsort(gather(squares, by_index, 1), 1, count=k), 1)
    kth, last = gather(squares, narrow(order, 1, k - 1, 1), 1), narrow(squares, 1, count - 1, 1)
    return gather(candidates, order, 1) if _all(_is_certain(kth, last, step)) else None


@fused
def _is_certain(kth: Value, last: Value, step: float) -> Value:
    """Whether all the points that are roughly beyond the last candidate are beyond the kth."""
    least = ew.sub(ew.mul(ew.apply("sqrt", last), 1 - 2 * RELATIVE_SLACK), 2 * SLACK * step)
    return ew.logical_or(ew.eq(last, math.inf), ew.lt(ew.apply("sqrt", kth), least))


def within(
    x: Value,
    y: Value,
    clouds: Clouds,
    ball: Ball,
    scale: Scale,
    limit: int,
    most: int,
    skips_self: bool,
) -> Value | None:
    """What `tiles.within` gives for this scale and limit."""
    lattice = _Lattice.of(x, y)
    steps = min(ball.radius / lattice.step, 2.0 ** (LATTICE_BITS + 3))
    # A ball that the lattice cannot resolve might have any number of false candidates.
    spare = min(INT_MAX, SPARE_CANDIDATES + (2 * most if steps >= SLACK else 0))
    wider = Ball(steps * (1 + RELATIVE_SLACK) + SLACK)
    pairs = grid_search.pairs_within(lattice.x, lattice.y, clouds, wider, spare, skips_self)
    if not pairs.shape[1]:
        return pairs
    queries, points = row_of(pairs, 0), row_of(pairs, 1)
    squares = _squares(x, y, points, queries, 2.0**scale.gap_twos)
    is_inside = ew.lt(ew.apply("sort_key", squares, dtype=int64), limit)
    inside, none = ew.cast(is_inside, int32), constant(0, int32, y.shape[:1])
    tried, kept = (
        scatter("add", none, queries, each, 0, ASCENDING)
        for each in (constant(1, int32, inside.shape), inside)
    )
    if not _all(ew.logical_or(ew.lt(tried, spare), ew.le(most, kept))):
        return None
    earlier = gather(ew.sub(scan("add", kept, 0), kept), queries, 0)
    is_chosen = ew.logical_and(is_inside, ew.le(ew.sub(scan("add", inside, 0), earlier), most))
    return gather(pairs, unsqueeze(true_positions(is_chosen), 0), 1)
