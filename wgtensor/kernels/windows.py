"""Sliding windows over the last axes, as strided views of a padded copy or as lookups."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from wgtensor.dtypes import INT_MAX, Scalar, bool_, int32
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import copy, fill
from wgtensor.kernels.expression import Apply, Expr, Lookup, Position, narrowed, permuted, with_ints
from wgtensor.kernels.launch import empty, require_countable
from wgtensor.kernels.layout import Layout, Shape, inverse


class Slide(NamedTuple):
    """Along one axis, tap `k` of window `o` lies at `o * stride + k * dilation - padding`."""

    length: int  # Of the input.
    taps: int
    windows: int
    stride: int
    dilation: int
    padding: int  # Before the input. If it is negative, the first elements are skipped.

    @property
    def reach(self) -> int:
        """From a window's first tap to its last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def extent(self) -> int:
        """From the first window's first tap to the last one's last."""
        return (self.windows - 1) * self.stride + self.reach

    @property
    def is_padded(self) -> bool:
        """Whether any tap lies outside the input."""
        return self.padding > 0 or self.extent - self.padding > self.length


def padded(
    x: Expr, shape: Shape, before: Sequence[int], value: Scalar = 0, order: Sequence[int] = ()
) -> Array:
    """An array of `shape`, in which `x` starts at `before` along the last axes, amid `value`.

    What does not fit is cut off. `order` lists the axes as they are to lie in memory.
    """
    require_countable(shape)
    order = order or range(len(shape))
    stored = constant(value, x.dtype, tuple(shape[axis] for axis in order))
    is_covered = x.shape == shape and not any(before)
    result = empty(stored.shape, x.dtype) if is_covered else copy(stored)
    region = layout = result.layout.permute(inverse(order))
    for axis, start in enumerate((0,) * (len(shape) - len(before)) + tuple(before)):
        length = max(0, min(shape[axis], start + x.shape[axis]) - max(start, 0))
        x, region = (
            narrowed(x, axis, max(-start, 0), length),
            region.narrow(axis, max(start, 0), length),
        )
    # The copy runs in the order of memory, so that its stores are vectors.
    fill([result.seen_as(region.permute(order))], [permuted(x, order)])
    return result.seen_as(layout)


def windows(x: Array, slides: Sequence[Slide], value: Scalar = 0) -> Array:
    """(..., lengths...) as (..., counts..., taps...), with `value` outside the input."""
    if any(s.is_padded for s in slides):
        shape = (*x.shape[: -len(slides)], *[s.extent for s in slides])
        x = padded(x, shape, [s.padding for s in slides], value)
        slides = [s._replace(padding=0) for s in slides]
    return sliding(x, slides)


def windows_in_place(x: Array, slides: Sequence[Slide]) -> Expr:
    """`windows` amid zeros, as a lookup in `x` itself, which reads 0 where a tap lies outside."""
    rank, first = len(slides), len(x.shape) - len(slides)
    steps = {n: x.layout.strides[first + n] for n, s in enumerate(slides) if s.is_padded}
    # Each tap's coordinate is counted in words, so it must grow along the axis and fit an int32.
    reaches = [(slides[n].extent + slides[n].length) * step for n, step in steps.items()]
    if not steps or not all(0 < reach <= INT_MAX for reach in reaches):
        return windows(x, slides)
    if x.buffer is None or x.buffer.oversized:
        return windows(x, slides)

    def only(strides: Sequence[int], offset: int) -> Array:
        return sliding(x.seen_as(Layout(x.shape, tuple(strides), offset)), slides)

    axes = range(-first, rank)
    moves: list[Expr] = [
        Position(only([step * (m == n) for m in axes], 0).layout) for n, step in steps.items()
    ]
    limits = [slides[n].length * step for n, step in steps.items()]
    tests = [with_ints("in_range", bool_, *pair) for pair in zip(moves, limits, strict=True)]
    is_inside = reduce(partial(Apply, "logical_and", bool_), tests)
    index = with_ints(
        "select_word", int32, is_inside, reduce(partial(Apply, "add", int32), moves), -1
    )
    others = [0 if n in steps else step for n, step in zip(axes, x.layout.strides, strict=True)]
    span = 1 + sum((slides[n].length - 1) * step for n, step in steps.items())
    return Lookup(only(others, x.layout.offset), index, ((span, 1),))


def sliding(x: Array, slides: Sequence[Slide]) -> Array:
    """`windows`, where none reaches outside the input."""
    rank, (shape, strides, offset) = len(slides), x.layout
    steps = list(zip(slides, strides[-rank:], strict=True))
    layout = Layout(
        (*shape[:-rank], *[s.windows for s in slides], *[s.taps for s in slides]),
        (*strides[:-rank], *[s.stride * n for s, n in steps], *[s.dilation * n for s, n in steps]),
        offset - sum(s.padding * n for s, n in steps),
    )
    return x.seen_as(layout)
