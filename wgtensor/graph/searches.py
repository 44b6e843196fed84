"""Nearest neighbours and radius searches."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from wgtensor.cells.host import size_from
from wgtensor.core.export import is_exporting
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, float64, int32
from wgtensor.errors import error, named
from wgtensor.graph import doubles, exported, scaling, tiles, trees
from wgtensor.graph.arguments import batch_vector, immediate, point_list, searched_data
from wgtensor.kernels import grid_search
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import MOST_DIMS, Clouds
from wgtensor.kernels.grid_search import Ball
from wgtensor.kernels.layout import row_major
from wgtensor.ops.arguments import TensorLike, int_of, long_tensor, one_of
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.sorting import search
from wgtensor.primitives.views import concatenate, iota, narrow, strided, unsqueeze
from wgtensor.tensor import Tensor


class PointSearch(NamedTuple):
    """Checked points and queries. Each method gives a row of queries over a row of points."""

    x: Array
    y: Array
    batch_x: Array | None
    batch_y: Array | None
    skips_self: bool = False

    @staticmethod
    def between(x: Any, y: Any, batch_x: Any, batch_y: Any, batch_size: int | None) -> PointSearch:
        points, queries = point_list(x, "x"), point_list(y, "y")
        if points.shape[1] != queries.shape[1]:
            raise error(ValueError, f"x {points.shape} and y {queries.shape} differ in their dims")
        if points.dtype is not queries.dtype:
            points, queries = (searched_data(ew.cast(each, float64)) for each in (points, queries))
        if (batch_x is None) != (batch_y is None):
            raise error(ValueError, "needs both batch_x and batch_y, or neither")
        batch_x = batch_vector(batch_x, "batch_x", points, batch_size)
        return PointSearch(
            points, queries, batch_x, batch_vector(batch_y, "batch_y", queries, batch_size)
        )

    @staticmethod
    def among(x: Any, batch: Any, batch_size: int | None, loop: bool) -> PointSearch:
        points = point_list(x, "x")
        batch = batch_vector(batch, "batch", points, batch_size)
        return PointSearch(points, points, batch, batch, skips_self=not loop)

    def nearest(self, k: int, cosine: bool) -> Value:
        run = nearest_in_page if is_exporting() else _nearest
        return run(self, int_of(k, "k", low=0), cosine)

    def within(self, ball: Ball, most: int | None) -> Value:
        if not ball.radius >= 0:
            raise error(ValueError, f"r must not be negative, but is {ball.radius}")
        most = INT_MAX if most is None else int_of(most, "max_num_neighbors", low=0)
        return (within_in_page if is_exporting() else _within)(self, ball, min(most, INT_MAX))

    def clouds(self) -> Clouds:
        size, count = self.x.shape[0], self.y.shape[0]
        if self.batch_x is None or self.batch_y is None:
            bounds = (0, size), (0, count), (size, count)
            return Clouds(*[constant(value, int32, (rows, 1)) for value, rows in bounds])
        sought = (self.batch_x, False), (self.batch_y, False), (self.batch_y, True)
        return Clouds(*[cast(Array, unsqueeze(search(self.batch_x, *each), 1)) for each in sought])


@immediate
def _nearest(given: PointSearch, k: int, cosine: bool) -> Value:
    x: Value = given.x
    y: Value = given.y
    if cosine:
        scaling.magnitudes(x, y)  # The coordinates must be finite.
    scale = scaling.Scale() if cosine else scaling.for_ranking(x, y)
    if not (k and x.shape[0] and y.shape[0]):
        return constant(0, int32, (2, 0))
    if cosine:
        x, y, is_scaled = _directions(x, y)
        scale = scaling.for_ranking(x, y) if is_scaled else scale
    asked = x, y, given.clouds(), scale, k, given.skips_self
    has_few_doubles = x.dtype is float64 and x.shape[1] <= MOST_DIMS
    pairs = (doubles if has_few_doubles else trees).nearest(*asked)
    return tiles.nearest(*asked) if pairs is None else pairs


def nearest_in_page(given: PointSearch, k: int, cosine: bool) -> Value:
    exported.require_supported(given.x)
    scaling.check_finite(given.x, given.y)
    x, y, is_scaled = _directions(given.x, given.y) if cosine else (given.x, given.y, True)
    return exported.nearest(x, y, given.clouds(), is_scaled, k, given.skips_self)


def _directions(x: Value, y: Value) -> tuple[Value, Value, bool]:
    """Points that rank as the cosines do, and whether they still suit a k-d tree."""
    dims = x.shape[1]
    if dims > MOST_DIMS or size_from(_zero_vector_count(x, y)):
        return _on_sphere(x, 0), _on_sphere(y, 1), False
    points = narrow(_on_sphere(x, 0), 1, 0, dims)
    return points, points if y is x else narrow(_on_sphere(y, 1), 1, 0, dims), True


def _largest_coordinates(x: Value) -> Value:
    return reduce("maximum", ew.apply("abs", x), (1,), keepdim=True)


@fused
def _zero_vector_count(x: Value, y: Value) -> Value:
    are_zero = [ew.cast(ew.eq(_largest_coordinates(each), 0), int32) for each in (x, y)]
    return ew.add(*[reduce("add", each, (0, 1)) for each in are_zero])


def _on_sphere(x: Value, side: int) -> Value:
    """Unit vectors, whose distances are in the order of their angles.

    A zero vector gets a further axis, one for points and one for queries, so that it is at a right
    angle to everything.
    """
    largest = _largest_coordinates(x)
    is_zero = ew.eq(largest, 0)
    x = ew.div(x, ew.where(is_zero, 1, largest))
    further = ew.cast(ew.logical_and(is_zero, ew.eq(iota((1, 2), 1), side)), x.dtype)
    return fused(_normalised)(concatenate([x, further], 1))


def _normalised(x: Value) -> Value:
    return ew.div(x, ew.apply("sqrt", reduce("add", ew.mul(x, x), (1,), keepdim=True)))


@immediate
def _within(given: PointSearch, ball: Ball, most: int) -> Value:
    x, y = given.x, given.y
    _, largest = scaling.magnitudes(x, y)
    if not (most and x.shape[0] and y.shape[0]):
        return constant(0, int32, (2, 0))
    if x.dtype is float64:
        scale, limit = scaling.for_double_ball(ball)
        asked = scale, limit, most, given.skips_self
        is_low = x.shape[1] <= MOST_DIMS
        pairs = doubles.within(x, y, given.clouds(), ball, *asked) if is_low else None
        return tiles.within(x, y, given.clouds(), *asked) if pairs is None else pairs
    if x.shape[1] <= MOST_DIMS and ball.radius < grid_search.LARGEST_RADIUS:
        return grid_search.pairs_within(x, y, given.clouds(), ball, most, given.skips_self)
    scale = scaling.for_ball(ball, largest)
    limit = ball.limit(scale.twos + scale.gap_twos)
    return tiles.within(x, y, given.clouds(), scale, limit, most, given.skips_self)


def within_in_page(given: PointSearch, ball: Ball, most: int) -> Value:
    exported.require_supported(given.x)
    scaling.check_finite(given.x, given.y)
    return exported.within(given.x, given.y, given.clouds(), ball, most, given.skips_self)


def _in_flow(pairs: Value, flow: str) -> Tensor:
    is_flipped = flow == "source_to_target"
    return long_tensor(strided(pairs, row_major(pairs.shape).flip(0)) if is_flipped else pairs)


_FLOWS = ("source_to_target", "target_to_source")


@named
def knn(
    x: TensorLike,
    y: TensorLike,
    k: int,
    batch_x: TensorLike | None = None,
    batch_y: TensorLike | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each row of `y`, the `k` nearest rows of `x` in its example: `y`'s indices over `x`'s.

    The nearest come first, and of equally near ones the lower index. `num_workers` has no effect.

    >>> wt.graph.knn([0.0, 1.0, 5.0], [4.0], 2).tolist()
    [[0, 0], [2, 1]]
    """
    return long_tensor(PointSearch.between(x, y, batch_x, batch_y, batch_size).nearest(k, cosine))


@named
def knn_graph(
    x: TensorLike,
    k: int,
    batch: TensorLike | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """An edge to each point from the `k` nearest others, or with `loop` from itself too.

    >>> wt.graph.knn_graph([0.0, 1.0, 5.0], 1).tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    one_of(flow, "flow", _FLOWS)
    return _in_flow(PointSearch.among(x, batch, batch_size, loop).nearest(k, cosine), flow)


@named
def radius(
    x: TensorLike,
    y: TensorLike,
    r: float,
    batch_x: TensorLike | None = None,
    batch_y: TensorLike | None = None,
    max_num_neighbors: int | None = None,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """For each row of `y`, the rows of `x` in its example that are at most `r` away.

    The result has `y`'s indices over `x`'s, in rising order. Given `max_num_neighbors`, a row of
    `y` keeps only that many, the lowest indices. `num_workers` has no effect.

    >>> wt.graph.radius([0.0, 1.0, 5.0], [2.0], 2.0).tolist()
    [[0, 0], [0, 1]]
    """
    given = PointSearch.between(x, y, batch_x, batch_y, batch_size)
    return long_tensor(given.within(Ball(float(r)), max_num_neighbors))


@named
def radius_graph(
    x: TensorLike,
    r: float,
    batch: TensorLike | None = None,
    loop: bool = False,
    max_num_neighbors: int | None = None,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """An edge to each point from those that `radius` finds; from itself only with `loop`.

    >>> wt.graph.radius_graph([0.0, 1.0, 5.0], 2.0).tolist()
    [[1, 0], [0, 1]]
    """
    one_of(flow, "flow", _FLOWS)
    given = PointSearch.among(x, batch, batch_size, loop)
    return _in_flow(given.within(Ball(float(r)), max_num_neighbors), flow)
