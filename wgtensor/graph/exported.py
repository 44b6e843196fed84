"""The searches of an exported function, where no host looks at the data to choose a way.

Each is a primitive or two whose shapes follow from its arguments', around one size from data: the
number of pairs. Few dims always take the k-d trees or the grid, and more measure every pair.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from wgtensor.cells.host import size_from
from wgtensor.core.export import refuse_export
from wgtensor.core.primitive import MultiPrimitive, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import INT_MAX, float64, int32, int64
from wgtensor.graph import scaling, trees
from wgtensor.kernels import exhaustive_search, kd_tree
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import MOST_DIMS, Clouds
from wgtensor.kernels.elementwise import concatenate, packed
from wgtensor.kernels.exhaustive_search import WIDEST, ExhaustiveSearch
from wgtensor.kernels.grid_search import LARGEST_FLOAT, LARGEST_RADIUS, Ball, GridSearch
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.symbols import is_left_to_page

MOST_NEIGHBOURS = 4096  # Each query gets room for them all, and each 32 lengthen the plan.


@dataclass(slots=True, unsafe_hash=True)
class NearestPoints(Primitive):
    """A row for each query with its `k` nearest points. It ends in -1 if the cloud has too few."""

    k: int
    are_points: bool  # Whether the queries are.
    skips_self: bool
    waits_for_device = True

    def spec(self, x: Typed, y: Typed, *_: Typed) -> Spec:
        return Spec((y.shape[0], self.k), int32)

    def run(self, x: Array, y: Array, is_wide: Array, ends: Array, *bounds: Array) -> Array:
        (size, dims), shape, clouds = x.shape, (y.shape[0], self.k), Clouds(*bounds)
        if not (size and shape[0]):
            return constant(-1, int32, shape)
        if dims > MOST_DIMS:
            return exhaustive_search.nearest(x, y, clouds, is_wide, self.k, self.skips_self)
        built = kd_tree.build(x, clouds.of_points, ends, size, ends.buffer is not None)
        runs = kd_tree.nearest(built, y, clouds, self.k, self.are_points, self.skips_self)
        parts = [table for _, table in runs]
        return parts[0] if len(parts) == 1 else concatenate(parts, 0, shape)


@dataclass(slots=True, unsafe_hash=True)
class CountPairs(MultiPrimitive):
    """Each query's number of pairs, and what `StorePairs` needs to find them again."""

    search: GridSearch | ExhaustiveSearch
    waits_for_device = True

    def specs(self, x: Typed, y: Typed, *_: Typed) -> Sequence[Spec]:
        shapes = self.search.kept_shapes(x.shape[0], y.shape[0], x.shape[1])
        return [Spec(shape, int32) for shape in (y.shape[:1], *shapes)]

    def run(self, x: Array, y: Array, *bounds: Array) -> Sequence[Array]:
        if not (x.shape[0] and y.shape[0]):
            return [constant(0, int32, each.shape) for each in self.specs(x, y)]
        return self.search.counted(x, y, Clouds(*bounds))


@dataclass(slots=True, unsafe_hash=True)
class StorePairs(Primitive):
    search: GridSearch | ExhaustiveSearch
    total: int
    waits_for_device = True

    def spec(self, *_: Typed) -> Spec:
        return Spec((2, self.total), int32)

    def run(self, ends: Array, *kept: Array) -> Array:
        if not (self.total and ends.shape[0] and kept[0].shape[0]):
            return constant(0, int32, (2, self.total))
        return self.search.stored(packed(ends), self.total, kept)


def require_supported(x: Value) -> None:
    if x.dtype is float64:
        refuse_export("it searches among float64 points; convert them with float()")
    if operator.index(x.shape[1]) > WIDEST:
        refuse_export(f"it searches among points with over {WIDEST:,} coordinates")


def nearest(x: Value, y: Value, clouds: Clouds, is_scaled: bool, k: int, skips_self: bool) -> Value:
    """Without `is_scaled`, the points are known to be of a size whose squares are safe."""
    size, count, are_points = x.shape[0], y.shape[0], y is x
    others = None if is_left_to_page(size) else max(0, size - skips_self)
    if (k := operator.index(k) if others is None else min(operator.index(k), others)) == 0:
        return constant(0, int32, (2, 0))
    if k > MOST_NEIGHBOURS:
        refuse_export(f"it asks for {k:,} nearest neighbours, of at most {MOST_NEIGHBOURS:,}")
    is_wide: Value = constant(0, int32, ())
    if is_scaled:
        factor, is_wide = scaling.for_ranking_on_device(x, y)
        x = ew.mul(x, factor)
        y = x if are_points else ew.mul(y, factor)
    ends = trees.cloud_ends(clouds.of_points) if x.shape[1] <= MOST_DIMS else is_wide
    table = bind(NearestPoints(k, are_points, skips_self), x, y, is_wide, ends, *clouds)
    # In one cloud of a known size every row is full, so the page need not count the pairs.
    is_full = others is not None and type(clouds.end) is Array and clouds.end.buffer is None
    return trees.pairs(0, table, count * k if is_full else None)


def within(x: Value, y: Value, clouds: Clouds, ball: Ball, most: int, skips_self: bool) -> Value:
    search: GridSearch | ExhaustiveSearch
    if x.shape[1] <= MOST_DIMS and ball.radius < LARGEST_RADIUS:
        search = GridSearch(ball, x.shape[1], most, skips_self)
    else:
        scale = scaling.for_ball(ball, LARGEST_FLOAT)
        limit = ball.limit(scale.twos + scale.gap_twos)
        search = ExhaustiveSearch(scale.gap_twos, limit, most, skips_self)
        x, y = (ew.mul(each, 2.0**scale.twos) if scale.twos else each for each in (x, y))
    counts, *kept = bind(CountPairs(search), x, y, *clouds)
    total = ew.minimum(reduce("add", ew.cast(counts, int64), (0,)), INT_MAX)
    primitive = StorePairs(search, size_from(ew.cast(total, int32)))
    return bind(primitive, scan("add", counts, 0), *kept)
