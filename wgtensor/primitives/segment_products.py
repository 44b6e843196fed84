"""Products in which each run of rows has a matrix of its own, as one batched product.

The rows are cut at every multiple of a tile's height, and wherever a segment ends. Each piece gets
a tile, in which its rows keep their place and the others are zeros. Row `r` of segment `s` then
lies in tile `r // height + s`, so the tiles follow from the offsets with no running total, and
their number is known without reading the offsets.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wgtensor.core.lazy import fused
from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import gather as gather_kernel
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import replaced, row_major
from wgtensor.kernels.matmul_hardware import TILE
from wgtensor.kernels.teams import power_of_two
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import IndexRule, gather, in_range, scatter
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.sorting import search
from wgtensor.primitives.views import (
    all_mapped,
    broadcast,
    flat,
    iota,
    narrow,
    positions,
    reshape,
    unsqueeze,
)

_SORTED = IndexRule(is_sorted=True)


@dataclass(slots=True, unsafe_hash=True)
class _MoveRows(Primitive):
    """Gathers each row at most once. The inverse index is given, so its gradient needs no sort."""

    is_cheap = True
    reserved_bindings = 3

    def spec(self, x: Typed, sources: Typed, targets: Typed) -> Spec:
        return Spec(replaced(x.shape, len(x.shape) - 2, sources.shape[-2]), x.dtype)

    def run(self, x: Array, sources: Array, targets: Array) -> Expr:
        shape = self.spec(x, sources, targets).shape
        return gather_kernel.gather(x, sources, slice(len(shape) - 2, len(shape) - 1), False, shape)

    def saves(self, position: int) -> Collection[int]:
        return (1, 2)

    def gradient(
        self, position: int, g: Value, out: Any, x: Typed, sources: Value, targets: Value
    ) -> Value:
        return bind(self, g, targets, sources)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


class Tiles(NamedTuple):
    segments: int
    height: int
    owners: Value  # Each tile's segment. Tiles past the last segment have one that is out of range.
    slots: Value  # Each row's place among all the tiles' rows, or -1 outside the segments.
    rows: Value  # The row in each of those places, or -1.

    @staticmethod
    def of(offsets: Value, length: int) -> Tiles:
        segments = offsets.shape[0] - 1
        height = _height(-(-length // max(segments, 1)))
        firsts = narrow(_first_tiles(offsets, height), 0, 1, segments)
        owners = search(firsts, iota((length // height + segments,), 0), right=True)
        slots = _slots(search(offsets, iota((length,), 0), right=True), segments, height)
        rows = flat(_rows(slots, owners, height))
        owners = reshape(owners, (*owners.shape, 1, 1))
        return Tiles(segments, height, owners, unsqueeze(slots, 1), unsqueeze(rows, 1))

    def filled(self, x: Value) -> Value:
        moved = bind(_MoveRows(), x, self.rows, self.slots)
        return reshape(moved, (self.owners.shape[0], self.height, x.shape[1]))

    def emptied(self, tiles: Value) -> Value:
        stacked = reshape(tiles, (self.rows.shape[0], tiles.shape[2]))
        return bind(_MoveRows(), stacked, self.slots, self.rows)

    def own(self, matrices: Value) -> Value:
        return gather(matrices, self.owners, 0, _SORTED)


def _height(mean_length: int) -> int:
    """A segment costs up to a tile of zeros, and a tile costs a copy of its matrix.

    This keeps the tiles' rows within 3 times the data's and 4 more for each segment, and the tiles
    within 5 times the segments.
    """
    return power_of_two(max(4, min(mean_length, TILE), -(-mean_length // 4)))


@fused
def _first_tiles(offsets: Value, height: int) -> Value:
    return ew.add(ew.apply("floor_divide", offsets, height), iota(offsets.shape, 0))


@fused
def _slots(offsets_passed: Value, segments: int, height: int) -> Value:
    ids = ew.sub(offsets_passed, 1)
    return ew.where(in_range(ids, segments), ew.add(iota(ids.shape, 0), ew.mul(ids, height)), -1)


@fused
def _rows(slots: Value, owners: Value, height: int) -> Value:
    own = positions(row_major((*owners.shape, height)))
    rows = ew.sub(own, ew.mul(unsqueeze(owners, 1), height))
    found = gather(broadcast(slots, (*owners.shape, *slots.shape)), rows, 1)
    return ew.where(ew.eq(found, own), rows, -1)


def segment_products(x: Value, matrices: Value, biases: Value | None, tiles: Tiles) -> Value:
    """Each row of `x` times its segment's matrix, plus its segment's bias."""
    return _products(x, matrices, biases, *tiles)


@fused
def _products(x: Value, matrices: Value, biases: Value | None, *parts: Any) -> Value:
    """The tiles come in parts, since `fused` must see whether any of them is mapped."""
    tiles = Tiles(*parts)
    product = matmul(tiles.filled(x), tiles.own(matrices))
    return tiles.emptied(
        product if biases is None else ew.add(product, tiles.own(unsqueeze(biases, 1)))
    )


def segment_outer_products(x: Value, y: Value, tiles: Tiles) -> Value:
    """For each segment, its rows of `x`, transposed, times its rows of `y`."""
    zeros = constant(0, x.dtype, (tiles.segments, x.shape[1], y.shape[1]))
    products = matmul(transposed(tiles.filled(x)), tiles.filled(y))
    return scatter("add", zeros, tiles.owners, products, 0, _SORTED)
