"""Nearest neighbours through k-d trees, where those cost less than measuring every pair."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from wgtensor.cells.host import to_host
from wgtensor.core.value import Value
from wgtensor.dtypes import int32
from wgtensor.graph.adjacency import stacked
from wgtensor.graph.scaling import Scale
from wgtensor.kernels import kd_tree
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import MOST_DIMS, MOST_HELD, Clouds
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.sorting import search
from wgtensor.primitives.views import concatenate, flat, unsqueeze

# A point's share of the building costs about as much as this many distances, and so does a walk.
BREAK_EVEN = 256


def nearest(
    x: Value, y: Value, clouds: Clouds, scale: Scale, k: int, skips_self: bool
) -> Value | None:
    """What `tiles.nearest` gives, or None where that is the one to use."""
    runs = tables(x, y, clouds, scale, k, skips_self)
    return None if runs is None else concatenate([pairs(*run) for run in runs], 1)


def tables(
    x: Value, y: Value, clouds: Clouds, scale: Scale, k: int, skips_self: bool
) -> Iterator[tuple[int, Array]] | None:
    """The same, in the form of `kd_tree.nearest`."""
    size, dims = x.shape
    # Each further walk passes over the neighbours that the walks before it found.
    walks = -(-k // MOST_HELD)
    shortest = BREAK_EVEN * walks * (walks + 1)
    if dims > MOST_DIMS or size <= shortest or y.shape[0] <= BREAK_EVEN:
        return None
    if not kd_tree.can_bind(size, k):
        return None
    starts, ends, longest = clouds.of_points, cloud_ends(clouds.of_points), size
    if ends.buffer is not None:
        longest = int(to_host(reduce("maximum", ew.sub(ends, starts), (0, 1))))
    if longest <= shortest:
        return None
    points = cast(Array, ew.mul(x, 2.0**scale.twos))
    queries = points if y is x else cast(Array, ew.mul(y, 2.0**scale.twos))
    trees = kd_tree.build(points, starts, ends, longest, longest < size)
    return kd_tree.nearest(trees, queries, clouds, k, y is x, skips_self)


def cloud_ends(starts: Array) -> Array:
    """Where each point's cloud ends."""
    if type(starts) is Array and starts.buffer is None:
        return constant(starts.shape[0], int32, starts.shape)
    return cast(Array, unsqueeze(search(flat(starts), flat(starts), True), 1))


def pairs(first: int, found: Value, count: int | None = None) -> Value:
    places = true_positions(ew.ne(found, -1), count)
    queries = ew.add(ew.apply("trunc_divide", places, found.shape[1]), first)
    return stacked(queries, gather(flat(found), places, 0))
