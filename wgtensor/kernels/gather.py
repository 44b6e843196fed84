"""Gathering, as an expression, so that whatever consumes it can compute it inline."""

from __future__ import annotations

from functools import partial, reduce
from math import prod

from wgtensor.dtypes import bool_, int32
from wgtensor.kernels.array import Array, constant, from_bits
from wgtensor.kernels.elementwise import assembled, copy, in_memory, realize
from wgtensor.kernels.expression import Apply, Expr, Lookup, relayout, with_ints
from wgtensor.kernels.layout import Layout, Shape, merged
from wgtensor.kernels.splitting import Piece, capacity, fits, pieces, reach

MOST_WINDOWS = 3  # That one kernel looks in. With the index for each, they fill 8 bindings.


def gather(table: Array, index: Expr, axes: slice, wraps: bool, shape: Shape) -> Expr:
    """Index the adjacent `axes` of `table`, flattened, giving `shape`. A bad index reads 0."""
    size = prod(table.shape[axes])
    if not size or 0 in shape:
        return from_bits(0, table.dtype, shape)
    table = in_memory(table)
    strides = table.layout.strides
    origin = Layout(shape, (*strides[: axes.start], 0, *strides[axes.stop :]), table.layout.offset)
    axis = tuple(merged(zip(table.shape[axes], strides[axes], strict=True)) or [(1, 0)])
    table = table.seen_as(origin)
    spread = relayout(index, lambda layout: layout.broadcast(shape))
    found = Lookup(table, with_ints("wrap_index", int32, spread, size) if wraps else spread, axis)
    assert table.buffer is not None
    # Whatever reads the lookup can split the other axes, if the indexed ones leave it room.
    if not table.buffer.oversized or 2 * reach(axis) <= capacity(table.dtype) or fits(found):
        return found
    return _in_pieces(table, with_ints("wrap_index", int32, index, size) if wraps else index, axis)


def _in_pieces(table: Array, index: Expr, axis: tuple[tuple[int, int], ...]) -> Array:
    """Look in each stretch of the indexed axis. All but one give 0, so their bits can be merged."""
    shape, offset, rank = table.shape, table.layout.offset, len(table.shape)
    (size, stride), *others = axis
    if others:  # Several axes become one, which steps through every position that they span.
        sizes, strides = zip(*axis, strict=True)
        low, high = Layout(sizes, strides).span()
        index, size, stride, offset = _position(index, axis, -low), high - low + 1, 1, offset + low
    rows = realize(index)
    rows = rows.seen_as(rows.layout.broadcast(shape))
    boxed = table.seen_as(Layout((*shape, size), (*table.layout.strides, stride), offset))

    def look(piece: Piece) -> Expr:
        window = table.seen_as(piece.of(boxed).layout.select(rank, 0))
        local = with_ints("sub", int32, piece.of(rows), piece.starts[rank])
        return Lookup(window, local, ((piece.shape[rank], stride),))

    parts = list(pieces(boxed.shape, [(boxed, range(rank + 1)), (rows, range(rank))]))
    if len(parts) <= MOST_WINDOWS and parts[0].shape[:rank] == shape:
        return copy(reduce(partial(Apply, "merge_words", table.dtype), map(look, parts)))
    return assembled(shape, table.dtype, iter(parts), look, "merge_words")


def _position(index: Expr, axis: tuple[tuple[int, int], ...], first: int) -> Expr:
    """Where a row-major index into these axes points, or -1 if it is out of range."""
    index = realize(index)
    rest: Expr = index
    position: Expr = constant(first, int32, index.shape)
    for size, stride in reversed(axis):
        move = with_ints("mul", int32, with_ints("remainder", int32, rest, size), stride)
        position = Apply("add", int32, position, move)
        rest = with_ints("floor_divide", int32, rest, size)
    valid = with_ints("in_range", bool_, index, prod(size for size, _ in axis))
    return with_ints("select_word", int32, valid, position, -1)
