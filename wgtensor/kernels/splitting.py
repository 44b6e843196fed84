"""Cuts work on arrays that pass the binding limit into pieces that a kernel can bind.

A launcher describes its work as a box, such as (rows, columns, depth) for a product, and says which
of the box's axes each operand lies along. `pieces` tiles the box so that each operand's part of a
tile lies within one window of its buffer, and so that the buffers which the launcher allocates for
a tile can be bound whole. The launcher then runs its ordinary kernel on each piece.

The tiles follow from shapes, strides and the limit, never from data. So they need no read, they
can be recorded, and results repeat bit for bit.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple, TypeVar, cast

from wgtensor.dtypes import DType
from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import ALIGNMENT, Binding, Window
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr, Lookup, nodes, relayout_all
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.symbols import is_left_to_page

E = TypeVar("E", bound=Expr)
Axes = Sequence[int]
Dims = Sequence[tuple[int, int]]  # Sizes and strides.

VECTOR_MULTIPLE = 16  # Cuts fall on multiples of this where they can, which keeps loads aligned.


class Piece(NamedTuple):
    """A tile of the box: where it starts along each axis, and how long it is."""

    starts: Shape
    shape: Shape

    def of(self, expr: E, axes: Axes | None = None) -> E:
        """Its part of an operand that lies along `axes` of the box; by default, the first ones."""
        return self.of_all([expr], axes)[0]

    def of_all(self, exprs: Sequence[E], axes: Axes | None = None) -> list[E]:
        """The same for operands of one shape, which one kernel is to read together."""
        own = range(min(len(exprs[0].shape), len(self.shape))) if axes is None else axes

        def cut(layout: Layout) -> Layout:
            for place, axis in enumerate(own):
                layout = layout.narrow(place, self.starts[axis], self.shape[axis])
            return layout

        return cast(list[E], relayout_all(exprs, cut))


class Limit(NamedTuple):
    """A tile may have this many elements along these axes together. The first is cut first."""

    axes: Axes
    elements: int


def capacity(dtype: DType) -> int:
    """How many neighbouring elements a window can hold, wherever they start."""
    return devices.get().max_span // dtype.itemsize


def reach(dims: Dims) -> int:
    """The number of positions from the lowest that these axes visit to the highest."""
    return 1 + sum([abs(stride) * (size - 1) for size, stride in dims])


def fits(expr: Expr) -> bool:
    """Whether one kernel can bind every array that the expression reads."""
    if type(expr) is Array and (expr.buffer is None or not expr.buffer.oversized):
        return True
    return all(window_onto(array, indexed) for array, indexed in _oversized(expr))


def window_onto(array: Array, indexed: Dims = ()) -> tuple[Binding, Layout] | None:
    """A binding for part of an oversized buffer, and the array's layout within it, if it fits.

    `indexed` has the further axes along which a lookup moves.
    """
    buffer, layout, itemsize = array.buffer, array.layout, array.dtype.itemsize
    assert buffer is not None
    if 0 in layout.shape:
        return Window(buffer, 0, ALIGNMENT), layout._replace(offset=0)
    sizes, strides = zip(*layout.dims(), *indexed, (1, 0), strict=True)
    low, high = Layout(sizes, strides, layout.offset).span()
    if high - low >= capacity(array.dtype):
        return None
    start = itemsize * low // ALIGNMENT * ALIGNMENT
    end = (high // 4 + 1) * 4 * itemsize  # Kernels may load the last four elements together.
    offset = layout.offset - start // itemsize
    return Window(buffer, start, end - start), layout._replace(offset=offset)


def pieces(
    box: Shape,
    operands: Sequence[tuple[Expr, Axes]] = (),
    limits: Sequence[Limit] = (),
    whole: int | None = None,
) -> Iterator[Piece]:
    """Tile the box, in row-major order. Each operand comes with the axes that it lies along.

    No operand cuts the axis `whole`, so each must fit a window along it.
    """
    tile = list(box)
    for expr, axes in operands:
        for array, indexed in _oversized(expr):
            if 0 not in array.shape:
                strides = dict(zip(axes, map(abs, array.layout.strides), strict=True))
                uncut = [] if whole is None else [(box[whole], strides.pop(whole))]
                _cut_to_reach(tile, strides, capacity(array.dtype) - reach([*indexed, *uncut]))
    for axes, elements in limits:
        for axis in axes:
            if (count := prod([tile[each] for each in axes])) > elements:
                tile[axis] = _aligned(max(1, elements // (count // tile[axis])))
    if tile == list(box):
        yield Piece((0,) * len(box), tuple(box))
        return
    if any(map(is_left_to_page, box)):
        raise error(OutOfMemoryError, "work whose size is left to a page cannot be split")
    steps = [range(0, max(size, 1), max(step, 1)) for size, step in zip(box, tile, strict=True)]
    for starts in itertools.product(*steps):
        lengths = [min(step, size - start) for step, size, start in zip(tile, box, starts)]
        yield Piece(starts, tuple(lengths))


def grouped(parts: Iterator[Piece], rank: int) -> Iterator[list[Piece]]:
    """The runs of pieces that differ only after the first `rank` axes."""
    return (list(run) for _, run in itertools.groupby(parts, lambda piece: piece.starts[:rank]))


def _cut_to_reach(tile: list[int], strides: dict[int, int], room: int) -> None:
    """Shorten the tile until the array's first and last positions are at most `room` apart.

    The axis that reaches furthest is cut, by half at most, since another may then reach further.
    """
    assert room >= 0, "the axes that cannot be cut must fit"
    while True:
        reaches = {axis: stride * (tile[axis] - 1) for axis, stride in strides.items()}
        excess = sum(reaches.values()) - room
        if excess <= 0:
            return
        axis = max(reaches, key=reaches.__getitem__)
        enough = (reaches[axis] - excess) // strides[axis] + 1
        tile[axis] = _aligned(max(enough, -(-tile[axis] // 2)))


def _aligned(length: int) -> int:
    return length - length % VECTOR_MULTIPLE if length >= 4 * VECTOR_MULTIPLE else length


def _oversized(expr: Expr) -> Iterator[tuple[Array, Dims]]:
    for node in nodes([expr]):
        array, indexed = (node.table, node.axis) if isinstance(node, Lookup) else (node, ())
        if isinstance(array, Array) and array.buffer is not None and array.buffer.oversized:
            yield array, indexed
