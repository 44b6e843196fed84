"""Where a tensor's elements lie in a flat sequence: shape, strides and offset."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from wgtensor.symbols import cached_by_sizes, shortcuts

Shape = tuple[int, ...]


class Layout(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return prod(self.shape)

    @shortcuts
    def is_contiguous(self) -> bool:
        expected = row_major(self.shape).strides
        if self.strides == expected or not prod(self.shape):
            return True
        dims = zip(self.shape, self.strides, expected, strict=True)
        return all(size == 1 or stride == wanted for size, stride, wanted in dims)

    @shortcuts
    def span(self) -> tuple[int, int]:
        """The lowest and the highest position of a layout that is not empty."""
        reaches = [stride * (size - 1) for size, stride in self.dims()]
        low = sum(reach for reach in reaches if reach < 0)
        return self.offset + low, self.offset + sum(reaches) - low

    def dims(self) -> Iterable[tuple[int, int]]:
        return zip(self.shape, self.strides, strict=True)

    @shortcuts
    def expanded_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, (size, step) in enumerate(self.dims()) if size > 1 and not step)

    def may_overlap(self) -> bool:
        """False only if every element certainly has a position of its own."""
        reach = 0
        for stride, size in _by_stride(self.dims()):
            if stride <= reach:
                return 0 not in self.shape
            reach += stride * (size - 1)
        return False

    def permute(self, axes: Sequence[int]) -> Layout:
        shape, strides = self.shape, self.strides
        return Layout(
            tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), self.offset
        )

    @shortcuts
    def broadcast(self, shape: Shape) -> Layout:
        added = len(shape) - len(self.shape)
        kept = zip(self.shape, self.strides, shape[added:], strict=True)
        strides = (0,) * added + tuple([step if old == new else 0 for old, step, new in kept])
        return Layout(shape, strides, self.offset)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> Layout:
        return Layout(
            replaced(self.shape, axis, length),
            replaced(self.strides, axis, self.strides[axis] * step),
            self.offset + start * self.strides[axis],
        )

    def select(self, axis: int, position: int) -> Layout:
        offset = self.offset + position * self.strides[axis]
        return Layout(without(self.shape, axis), without(self.strides, axis), offset)

    @shortcuts
    def flip(self, axis: int) -> Layout:
        return self.narrow(axis, max(0, self.shape[axis] - 1), self.shape[axis], -1)

    @shortcuts
    def unexpanded(self) -> Layout:
        """The same elements, with every expanded axis cut to length 1."""
        shape = tuple([min(size, 1) if not stride else size for size, stride in self.dims()])
        return Layout(shape, self.strides, self.offset)

    @shortcuts
    def reshape(self, shape: Shape) -> Layout | None:
        """The same elements in row-major order under a new shape, if strides can express that."""
        if self.is_contiguous():
            return Layout(shape, row_major(shape).strides, self.offset)
        runs = merged(self.dims())
        strides = []
        left, stride = 1, 1
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return Layout(shape, tuple(reversed(strides)), self.offset)

    @shortcuts
    def compose(self, inner: Layout) -> Layout | None:
        """`inner`, which addresses this layout's elements in row-major order, made direct.

        That is possible when no step of `inner` carries from one of these axes into another.
        """
        if self.is_contiguous() or 0 in inner.shape:
            return Layout(inner.shape, inner.strides, self.offset + inner.offset)
        runs = merged(self.dims())
        origin = _coordinates(inner.offset, runs)
        low, high, strides = list(origin), list(origin), []
        for size, step in inner.dims():
            moved = _coordinates(inner.offset + step, runs) if size > 1 else origin
            moves = [after - before for before, after in zip(origin, moved, strict=True)]
            for axis, move in enumerate(moves):
                (low if move < 0 else high)[axis] += move * (size - 1)
            strides.append(_position(moves, runs))
        if not _are_within(low, high, runs):
            return None
        return Layout(inner.shape, tuple(strides), self.offset + _position(origin, runs))


@cached_by_sizes(4096)
@shortcuts
def row_major(shape: Shape) -> Layout:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= max(size, 1)
    return Layout(shape, tuple(reversed(strides)))


@shortcuts
def merged(dims: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The fewest (size, stride) pairs that walk the same positions in the same order."""
    runs: list[tuple[int, int]] = []
    for size, stride in dims:
        if runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        elif size != 1:
            runs.append((size, stride))
    return runs


def can_broadcast(size: int, wanted: int) -> bool:
    """For an export, sizes that look different may still be equal, or 1."""
    return _is_one_or(size, wanted) or size in (wanted, 1)


@shortcuts
def _is_one_or(size: int, wanted: int) -> bool:
    return size in (1, wanted)


def replaced(items: Shape, axis: int, item: int) -> Shape:
    return (*items[:axis], item, *items[axis + 1 :])


def inserted(items: Shape, axis: int, item: int) -> Shape:
    return (*items[:axis], item, *items[axis:])


def without(items: Shape, axis: int) -> Shape:
    return items[:axis] + items[axis + 1 :]


def moved_axes(rank: int, source: int, destination: int) -> tuple[int, ...]:
    """The permutation that takes one axis to a new place."""
    return inserted(without(tuple(range(rank)), source), destination, source)


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


@shortcuts
def _by_stride(dims: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    return sorted((abs(stride), size) for size, stride in dims if size > 1)


def _are_within(low: list[int], high: list[int], runs: list[tuple[int, int]]) -> bool:
    return all(a >= 0 and b < size for a, b, (size, _) in zip(low, high, runs, strict=True))


@shortcuts
def _coordinates(position: int, runs: list[tuple[int, int]]) -> list[int]:
    coordinates = []
    for size, _ in reversed(runs):
        position, coordinate = divmod(position, size)
        coordinates.append(coordinate)
    return coordinates[::-1]


def _position(coordinates: list[int], runs: list[tuple[int, int]]) -> int:
    return sum(at * stride for at, (_, stride) in zip(coordinates, runs, strict=True))
