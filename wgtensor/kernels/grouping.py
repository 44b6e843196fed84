"""Groups an index's positions by the row that they point to. The result is cached on the index."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from wgtensor.dtypes import bool_, int32
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import compute, copy
from wgtensor.kernels.expression import Apply, Expr, Position, positions, with_ints
from wgtensor.kernels.facts import fact, is_known
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.scan import scan
from wgtensor.kernels.sort import search, sort_keys

SKIPPED = -1  # In `order`: the position holds padding, or an id that is out of place.


class Rows(NamedTuple):
    """How to read an index of shape (batch..., n) that points into `size` rows per batch entry."""

    size: int
    wraps: bool  # Whether negative values count from the end.
    is_sorted: bool = False


def row_numbers(index: Expr, rows: Rows, dropped: int) -> Expr:
    """Each position's row among all batch entries' rows, or `dropped` if it has none."""
    batch = index.shape[:-1]
    first_rows = Layout(index.shape, (*row_major((*batch, rows.size)).strides[:-1], 0))
    if rows.wraps:
        index = with_ints("wrap_index", int32, index, rows.size)
    return with_ints("row_number", int32, index, rows.size, Position(first_rows), dropped)


def is_grouped(index: Array, rows: Rows) -> bool:
    return rows.is_sorted or is_known(index, rows)


def group(index: Array, rows: Rows) -> tuple[Array, ...]:
    """The positions' rows in ascending order, and the position that each came from."""
    return fact(index, rows, lambda index: _group(index, rows))


def offsets(index: Array, rows: Rows) -> Array:
    """Where each row's positions start in `group`'s order, and where the last row's end."""

    def build(index: Array) -> tuple[Array, ...]:
        total = prod(index.shape[:-1]) * rows.size
        return (search(group(index, rows)[0], positions((total + 1,)), right=False),)

    return fact(index, (rows, "offsets"), build)[0]


def ranking(index: Array, rows: Rows) -> Array:
    """The stable argsort of each batch entry's ids, with those that have no row last."""

    def build(index: Array) -> tuple[Array, ...]:
        ids = with_ints("wrap_index", int32, index, rows.size) if rows.wraps else index
        keys = with_ints("row_number", int32, ids, rows.size, 0, rows.size)
        return (sort_keys(keys, max(1, rows.size.bit_length()))[1],)

    return fact(index, (rows, "ranking"), build)[0]


def _group(index: Array, rows: Rows) -> tuple[Array, ...]:
    flat = row_major((prod(index.shape),))
    total = prod(index.shape[:-1]) * rows.size
    if not rows.is_sorted:
        keys = row_numbers(index, rows, dropped=total)
        return sort_keys(copy(keys).seen_as(flat), max(1, total.bit_length()))
    # Padding may lie anywhere, so it joins the row before it, marked to be skipped.
    own = copy(row_numbers(index, rows, dropped=-1)).seen_as(flat)
    running = scan("maximum", [with_ints("maximum", int32, own, 0)], 0)
    in_place = Apply("eq", bool_, own, running)
    order = with_ints("select_word", int32, in_place, Position(flat), SKIPPED)
    return running, compute([order])[0]
