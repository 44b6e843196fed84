"""Exhaustive searches, which measure a tile of queries against their clouds at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from wgtensor.cells.host import to_host
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value, computed
from wgtensor.dtypes import float32, int32
from wgtensor.graph.adjacency import row_of, stacked
from wgtensor.graph.scaling import Scale, bits_dtype
from wgtensor.kernels.array import constant
from wgtensor.kernels.clouds import Clouds
from wgtensor.ops.indexing.masks import ASCENDING, true_positions
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import argsort
from wgtensor.primitives.views import (
    broadcast,
    concatenate,
    flat,
    iota,
    move_axis,
    narrow,
    reshape,
    unsqueeze,
)

TILE = 2**22  # Distances.
MOST_COORDINATES = 2**30  # That one tile compares.
FEW_DIMS = 3  # Up to here a distance is a formula, which the selection computes as it goes.
ONE = 0x3F800000  # The bits of 1.0.


class Tile(NamedTuple):
    """Some queries, with a column for each of their ids and their clouds' bounds."""

    points: Value
    queries: Value
    ids: Value
    first: Value
    end: Value
    width: int  # The longest of those clouds.
    scale: Scale
    skips_self: bool

    def allows(self, candidates: Value) -> Value:
        is_own = ew.lt(candidates, self.end)
        return ew.logical_and(is_own, ew.ne(candidates, self.ids)) if self.skips_self else is_own

    def distances(self) -> Value:
        """Integers in the order of the distances; the highest for no candidate. Unless the scale
        is wide, they are the bits of the squares."""
        candidates = ew.add(self.first, iota((1, self.width), 1))
        if self.scale.is_wide:
            keys = self._wide_squares(candidates)
        else:
            factor = 2.0**self.scale.gap_twos if self.scale.gap_twos else None
            keys = self._squares(candidates, factor)
        return ew.where(self.allows(candidates), keys, keys.dtype.highest)

    def _wide_squares(self, candidates: Value) -> Value:
        """Each pair's largest gap is scaled to between 1 and 2, which rounds nothing. Twice its
        exponent then goes back onto the bits of the sum."""
        largest = self._over_dims("maximum", lambda gaps: ew.apply("abs", gaps), candidates)
        biased = ew.apply("shift_right", largest, 23)
        factor = ew.apply("copy", ew.mul(ew.sub(254, biased), 2**23), dtype=float32)
        from_one = ew.maximum(ew.sub(self._squares(candidates, unsqueeze(factor, 2)), ONE), 0)
        return ew.add(from_one, ew.mul(ew.sub(biased, 128), 2**24))

    def _squares(self, candidates: Value, factor: Value | float | None) -> Value:
        def squared(gaps: Value) -> Value:
            gaps = gaps if factor is None else ew.mul(gaps, factor)
            return ew.mul(gaps, gaps)

        return self._over_dims("add", squared, candidates)

    def _over_dims(self, combine: str, term: Callable[[Value], Value], candidates: Value) -> Value:
        """For each pair, the bits of its gaps' terms, combined."""
        count, (size, dims) = self.ids.shape[0], self.points.shape

        def terms(points: Value, queries: Value) -> Value:
            rows = broadcast(unsqueeze(points, 0), (count, *points.shape))
            if self.width < size:
                rows = gather(rows, unsqueeze(candidates, 2), 1)
            return term(ew.sub(rows, unsqueeze(queries, 1)))

        if dims > FEW_DIMS:
            total = reduce(combine, terms(self.points, self.queries), (2,))
        else:
            total = constant(0, self.points.dtype, candidates.shape)
            for axis in range(dims):
                columns = narrow(self.points, 1, axis, 1), narrow(self.queries, 1, axis, 1)
                total = ew.apply(combine, total, reshape(terms(*columns), candidates.shape))
        return ew.apply("sort_key", total, dtype=bits_dtype(total.dtype))


def _tiles(
    points: Value, queries: Value, clouds: Clouds, scale: Scale, skips_self: bool
) -> Iterator[Tile]:
    """Queries share a tile only if their clouds' lengths are within a factor of two, so that one
    large cloud does not make the others costly."""
    lengths = flat(ew.sub(clouds.end, clouds.first))
    classes = _size_classes(lengths)
    ones, none = constant(1, int32, lengths.shape), constant(0, int32, (32,))
    summary = scatter("add", none, classes, ones, 0), scatter("maximum", none, classes, lengths, 0)
    order, start = unsqueeze(argsort(classes, 0), 1), 0
    for count, width in to_host(stacked(*summary)).T.tolist():
        if width:
            most = max(1, min(TILE, MOST_COORDINATES // points.shape[1]) // width)
            for first in range(start, start + count, most):
                ids = narrow(order, 0, first, min(most, start + count - first))
                own, *bounds = (gather(x, ids, 0) for x in (queries, clouds.first, clouds.end))
                yield Tile(points, own, ids, bounds[0], bounds[1], width, scale, skips_self)
        start += count


@fused
def _size_classes(lengths: Value) -> Value:
    """About the lengths' bit lengths, from the exponents of floats."""
    exponents = ew.apply(
        "shift_right", ew.apply("copy", ew.cast(lengths, float32), dtype=int32), 23
    )
    return ew.minimum(ew.maximum(ew.sub(exponents, 126), 0), 31)


def _searched(
    pairs_of: Callable[[Tile], Value],
    x: Value,
    y: Value,
    clouds: Clouds,
    scale: Scale,
    skips_self: bool,
) -> Value:
    x, y = (_prepared(each, 2.0**scale.twos) for each in (x, y))
    widths, parts = set(), []
    for tile in _tiles(x, y, clouds, scale, skips_self):
        widths.add(tile.width)
        parts.append(pairs_of(tile))
    pairs = concatenate(parts, 1) if parts else constant(0, int32, (2, 0))
    if len(widths) < 2:
        return pairs
    return gather(pairs, unsqueeze(argsort(row_of(pairs, 0), 0), 0), 1)


def _prepared(x: Value, scale: float) -> Value:
    """Scaled, and laid out so that the distances load whole vectors."""
    size, dims = x.shape
    if dims <= FEW_DIMS:
        return move_axis(ew.mul(move_axis(x, 0, 1), scale), 0, 1)
    return concatenate([ew.mul(x, scale), constant(0, x.dtype, (size, -dims % 4))], 1)


def _pairs(tile: Tile, is_found: Value, offsets: Value | None) -> Value:
    places, width = true_positions(is_found), is_found.shape[1]
    rows = ew.apply("trunc_divide", places, width)
    own = (
        ew.sub(places, ew.mul(rows, width)) if offsets is None else gather(flat(offsets), places, 0)
    )
    ids, first = (gather(flat(each), rows, 0, ASCENDING) for each in (tile.ids, tile.first))
    return stacked(ids, ew.add(first, own))


def nearest(x: Value, y: Value, clouds: Clouds, scale: Scale, k: int, skips_self: bool) -> Value:
    def pairs_of(tile: Tile) -> Value:
        offsets = fused(lambda: argsort(tile.distances(), 1, count=min(k, tile.width)))()
        return _pairs(tile, fused(lambda: tile.allows(ew.add(tile.first, offsets)))(), offsets)

    return _searched(pairs_of, x, y, clouds, scale, skips_self)


def within(
    x: Value, y: Value, clouds: Clouds, scale: Scale, limit: int, most: int, skips_self: bool
) -> Value:
    @fused
    def first_inside(tile: Tile) -> Value:
        is_inside = computed([ew.lt(tile.distances(), limit)])[0]
        return ew.logical_and(is_inside, ew.le(scan("add", ew.cast(is_inside, int32), 1), most))

    return _searched(
        lambda tile: _pairs(tile, first_inside(tile), None), x, y, clouds, scale, skips_self
    )
