"""Gathering, as an expression, so that whatever consumes it can compute it inline."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import pairwise
from math import prod

from wgtensor.dtypes import bool_, int32
from wgtensor.kernels.array import Array, constant, from_bits
from wgtensor.kernels.code_size import function_size
from wgtensor.kernels.elementwise import assembled, copy, in_memory, realize
from wgtensor.kernels.expression import (
    Apply,
    Expr,
    Lookup,
    NotAViewError,
    Position,
    has_loop,
    nodes,
    relayout,
    with_ints,
)
from wgtensor.kernels.layout import Layout, Shape, merged, replaced
from wgtensor.kernels.splitting import Piece, capacity, fits, pieces, reach
from wgtensor.symbols import shortcuts

MOST_WINDOWS = 3  # That one kernel looks in. With the index for each, they fill 8 bindings.
MOST_PART_NODES = 4  # Of each part of a concatenation that is an expression.


@shortcuts
def gather(table: Array, index: Expr, axes: slice, wraps: bool, shape: Shape) -> Expr:
    """Index the adjacent `axes` of `table`, flattened, giving `shape`. A bad index reads 0."""
    size = prod(table.shape[axes])
    if 0 in shape:
        return from_bits(0, table.dtype, shape)
    if not size:  # Every index is bad, and only a buffer can carry the error to a reader.
        return copy(from_bits(0, table.dtype, shape))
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


def _counting(shape: Shape, axis: int, first: int = 0) -> Position:
    return Position(Layout(shape, replaced((0,) * len(shape), axis, 1), first))


def repeated(x: Array, shape: Shape) -> Expr | None:
    """The elements of `x` in a shape that joins an expanded axis to the axis before it.

    No strides can express that, so it is a lookup. None for any other change of shape.
    """
    if x.buffer is None or x.buffer.oversized or x.layout.reshape(shape) is not None:
        return None
    for axis in x.layout.expanded_axes():
        if 0 < axis < len(x.shape) - 1:
            joined = (
                *x.shape[: axis - 1],
                prod(x.shape[axis - 1 : axis + 1]),
                *x.shape[axis + 1 :],
            )
            found = gather(x, _counting(joined, axis - 1), slice(axis - 1, axis + 1), False, joined)
            with suppress(NotAViewError):
                return relayout(found, lambda layout: layout.reshape(shape))
    return None


@shortcuts
def concatenated(parts: Sequence[Expr], axis: int, shape: Shape) -> Expr | None:
    """An expression that works out every part at each element, and selects one.

    None unless the parts are short work on plain arrays.
    """
    if 0 in shape or any(0 in part.shape or not _is_short(part) for part in parts):
        return None
    result, start = _extended(parts[0], axis, 0, shape), 0
    for before, part in pairwise(parts):
        start += before.shape[axis]
        is_before = with_ints("lt", bool_, _counting(shape, axis), start)
        result = Apply(
            "select_word", part.dtype, is_before, result, _extended(part, axis, start, shape)
        )
    return result


def _is_short(part: Expr) -> bool:
    own = nodes([part])
    return (
        len(own) <= MOST_PART_NODES
        and not has_loop(part)
        and all(
            not function_size(x.function, x.operands[-1].dtype)
            if type(x) is Apply
            else type(x) is Array and (x.buffer is None or not x.buffer.oversized)
            for x in own
        )
    )


def _extended(part: Expr, axis: int, start: int, shape: Shape) -> Expr:
    """The part at its place in `shape`. Beyond that it has any value, but reads nothing amiss."""
    index, length = _counting(shape, axis, -start), part.shape[axis]
    done: dict[Expr, Expr] = {}
    for node in nodes([part]):
        if type(node) is Apply:
            done[node] = Apply(node.function, node.dtype, *[done[x] for x in node.operands])
            continue
        assert type(node) is Array
        _, strides, offset = node.layout
        table = node.seen_as(Layout(shape, replaced(strides, axis, 0), offset))
        varies = node.buffer is not None and length > 1 and strides[axis] != 0
        done[node] = Lookup(table, index, ((length, strides[axis]),)) if varies else table
    return done[part]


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
