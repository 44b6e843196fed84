"""Sliding windows over the last axes, as strided views of a padded copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wgtensor.dtypes import Scalar
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import copy, fill
from wgtensor.kernels.expression import Expr, narrowed, permuted
from wgtensor.kernels.launch import require_countable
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


def padded(
    x: Expr, shape: Shape, before: Sequence[int], value: Scalar = 0, order: Sequence[int] = ()
) -> Array:
    """An array of `shape`, in which `x` starts at `before` along the last axes, amid `value`.

    What does not fit is cut off. `order` lists the axes as they are to lie in memory.
    """
    require_countable(shape)
    order = order or range(len(shape))
    stored = constant(value, x.dtype, tuple(shape[axis] for axis in order))
    result = copy(stored)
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
    if any(s.padding > 0 or s.extent - s.padding > s.length for s in slides):
        shape = (*x.shape[: -len(slides)], *[s.extent for s in slides])
        x = padded(x, shape, [s.padding for s in slides], value)
        slides = [s._replace(padding=0) for s in slides]
    return sliding(x, slides)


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
