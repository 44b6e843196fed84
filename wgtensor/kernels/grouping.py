"""Groups an index's positions by the row that they point to. The result is cached on the index."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from wgtensor.dtypes import bool_, int32
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.derived import derivation, is_derived
from wgtensor.kernels.elementwise import compute, copy, packed
from wgtensor.kernels.expression import Apply, Expr, Position, positions, with_ints
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.kernels.scan import scan
from wgtensor.kernels.sort import LONGEST_COUNTED, search, sort_by_counting, sort_keys

SKIPPED = -1  # In `order`: the position is dropped.
SPARSE_RATIO = 4  # With this many rows for each position, nothing is kept for each row.


class Rows(NamedTuple):
    """How to read an index of shape (batch..., n) that points into `size` rows per batch entry."""

    size: int
    wraps: bool  # Whether negative values count from the end.
    is_sorted: bool = False
    part_of: tuple[int, int] | None = None  # If the rows are a piece: their start, and the whole.


def _wrapped(index: Expr, rows: Rows) -> Expr:
    start, whole = rows.part_of or (0, rows.size)
    if rows.wraps:
        index = with_ints("wrap_index", int32, index, whole)
    return with_ints("sub", int32, index, start) if start else index


def row_numbers(index: Expr, rows: Rows, dropped: int) -> Expr:
    """Each position's row among all batch entries' rows, or `dropped` if it has none."""
    first_rows = _entry_starts(index.shape, rows.size)
    return with_ints("row_number", int32, _wrapped(index, rows), rows.size, first_rows, dropped)


def is_grouped(index: Array, rows: Rows) -> bool:
    return rows.is_sorted or is_derived(index, _group, rows)


def row_count(index: Array, rows: Rows) -> int:
    return prod(index.shape[:-1]) * rows.size


def is_dense(index: Array, rows: Rows) -> bool:
    """Whether the rows are few enough for the grouping to have their offsets."""
    count = row_count(index, rows)
    return count < SPARSE_RATIO * prod(index.shape) and 4 * count < devices.get().max_binding


def group(index: Array, rows: Rows) -> Sequence[Array]:
    """The positions' rows in ascending order, and the position that each came from.

    If it `is_dense`, also where each row's positions start in that order, and where the last ends.
    """
    shapes = [(prod(index.shape),)] * 2
    if is_dense(index, rows):
        shapes.append((row_count(index, rows) + 1,))
    return derivation(index, _group, rows, shapes)


def ranking(index: Array, rows: Rows) -> Array:
    """The stable argsort of each batch entry's ids, with those that have no row last."""
    return derivation(index, _ranking, rows, [index.shape])[0]


def _ranking(index: Array, rows: Rows) -> Sequence[Array]:
    keys = with_ints("row_number", int32, _wrapped(index, rows), rows.size, 0, rows.size)
    return (packed(sort_keys(keys, max(1, rows.size.bit_length()))[1]),)


def has_skips(index: Array, rows: Rows) -> bool:
    """Whether dropped positions may lie among the others, marked `SKIPPED`, and not at the end."""
    return rows.is_sorted or prod(index.shape[:-1]) > 1


def _group(index: Array, rows: Rows) -> tuple[Array, ...]:
    count, total, has_offsets = prod(index.shape), row_count(index, rows), is_dense(index, rows)
    if rows.is_sorted:
        results = _group_sorted(index, rows)
    elif has_offsets and count <= LONGEST_COUNTED:
        return sort_by_counting(row_numbers(index, rows, dropped=total), total + 1)
    elif has_skips(index, rows):
        results = _group_each_entry(index, rows)
    else:
        results = sort_keys(row_numbers(index, rows, dropped=total), max(1, total.bit_length()))
    keys, order = [result.seen_as(row_major((count,))) for result in results]
    if not has_offsets:
        return keys, order
    return keys, order, search(keys, positions((total + 1,)), right=False)


def _entry_starts(shape: Shape, length: int) -> Position:
    return Position(Layout(shape, (*row_major((*shape[:-1], length)).strides[:-1], 0)))


def _group_each_entry(index: Array, rows: Rows) -> tuple[Array, Array]:
    """Short keys and short rows sort in fewer passes. Dropped positions go first, in row 0."""
    ids = _wrapped(index, rows)
    ranks, order = sort_keys(
        with_ints("row_number", int32, ids, rows.size, 1, 0), rows.size.bit_length()
    )
    own_rows = with_ints("relu", int32, with_ints("sub", int32, ranks, 1))
    keys = Apply("add", int32, own_rows, _entry_starts(index.shape, rows.size))
    places = Apply("add", int32, order, _entry_starts(index.shape, index.shape[-1]))
    both = compute([keys, with_ints("select_word", int32, ranks, places, SKIPPED)])
    return both[0], both[1]


def _group_sorted(index: Array, rows: Rows) -> tuple[Array, Array]:
    """Padding may lie anywhere, so it joins the row before it, or its batch entry's first."""
    own = row_numbers(index, rows, dropped=-1)
    joined = Apply("maximum", int32, own, _entry_starts(index.shape, rows.size))
    running = scan("maximum", [joined], len(index.shape) - 1)
    in_place = Apply("eq", bool_, own, running)
    return running, copy(with_ints("select_word", int32, in_place, positions(index.shape), SKIPPED))
