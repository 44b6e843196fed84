"""Ops that copy elements into a new arrangement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.value import Value
from wgtensor.errors import error, named
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.ops.arguments import (
    Dims,
    Sizes,
    TensorLike,
    axes_of,
    int_of,
    ints_of,
    position_in,
    real_axis,
    shape_of,
    source_for,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.shapes.views import diagonal_of, strided_layout
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import views
from wgtensor.primitives.indexing import scatter
from wgtensor.symbols import shortcuts
from wgtensor.transforms.history import ignoring

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op(method=True)
def flip(input: TensorLike, dims: Sizes, *more: int) -> Tensor:
    """A copy in reverse order along the dims.

    >>> wt.flip([1, 2, 3], [0])
    tensor([3, 2, 1])
    """
    x = value_of(input)
    layout = row_major(x.shape)
    for axis in axes_of((dims, *more), len(x.shape)):
        layout = layout.flip(axis)
    return wrap(views.strided(x, layout))


@op(method=True)
def roll(input: TensorLike, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    """Shift along the dims, or in row-major order, wrapping round at the end.

    >>> wt.roll([1, 2, 3], 1)
    tensor([3, 1, 2])
    """
    x, steps = value_of(input), ints_of(shifts, "a shift")
    given = () if dims is None else ints_of(dims, "dim")
    rolled = x if given else views.flat(x)
    axes = [real_axis(dim, x.shape) for dim in given] or [0]
    if len(axes) != len(steps):
        raise error(ValueError, f"got {len(steps)} shifts for {len(axes)} dims")
    for axis, step in zip(axes, steps, strict=True):
        rolled = views.roll(rolled, axis, step)
    return wrap(views.reshape(rolled, x.shape))


@op(method=True)
def tile(input: TensorLike, dims: Sizes, *more: int) -> Tensor:
    """Repeat the whole tensor along each dim.

    >>> wt.tile([1, 2], (2,))
    tensor([1, 2, 1, 2])
    """
    x, times = value_of(input), shape_of((dims, *more))
    rank = max(len(times), len(x.shape))
    times, shape = ((1,) * (rank - len(each)) + each for each in (times, x.shape))
    result = shape_of([count * size for count, size in zip(times, shape, strict=True)])
    sizes = [n for pair in zip(times, shape, strict=True) for n in pair]
    strides = [n for stride in row_major(shape).strides for n in (0, stride)]
    repeated = views.strided(x, Layout(tuple(sizes), tuple(strides)))
    return wrap(views.reshape(ew.apply("copy", repeated), result))


def _embedded(x: Value, region: Layout, src: TensorLike) -> Tensor:
    source = source_for(src, x.dtype)
    if source.shape != region.shape:
        raise error(
            ValueError, f"the source's shape {source.shape} is not the region's, {region.shape}"
        )
    if not region.may_overlap():
        placed = views.place(x, region, source)
        return wrap(ignoring(placed, x) if views.covers(region, x.shape) else placed)
    index = views.flat(views.positions(region))
    return wrap(
        views.reshape(scatter("assign", views.flat(x), index, views.flat(source), 0), x.shape)
    )


def sliced(layout: Layout, axis: int, key: slice) -> Layout:
    start, stop, step = (
        None if x is None else int_of(x, "a slice's bound") for x in (key.start, key.stop, key.step)
    )
    if step == 0:
        raise error(ValueError, "a slice's step must not be 0")
    size, step = layout.shape[axis], step or 1
    low, high = (0, size) if step > 0 else (-1, size - 1)

    # `slice.indices` would need the size as a plain number.
    def clamped(place: int | None, default: int) -> int:
        if place is None:
            return default
        return max(place + size, low) if place < 0 else min(place, high)

    first = clamped(start, low if step > 0 else high)
    span = clamped(stop, high if step > 0 else low) - first
    length = max(-(-span // step), 0)
    return layout.narrow(axis, *_steps(first, length, step))


@shortcuts
def _steps(first: int, length: int, step: int) -> tuple[int, int, int]:
    """An empty slice may start at -1, and a step that is never taken may pass any stride."""
    return first if length else max(first, 0), length, step if length > 1 else 1


@op(method=True)
def slice_scatter(
    input: TensorLike,
    src: TensorLike,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """A copy of `input` with `src` in place of a slice.

    >>> wt.slice_scatter(wt.zeros(4), wt.ones(2), step=2)
    tensor([1., 0., 1., 0.])
    """
    x = value_of(input)
    region = sliced(row_major(x.shape), real_axis(dim, x.shape), slice(start, end, step))
    return _embedded(x, region, src)


@op(method=True)
def select_scatter(input: TensorLike, src: TensorLike, dim: int, index: int) -> Tensor:
    """A copy of `input` with `src` in place of `input.select(dim, index)`.

    >>> wt.select_scatter(wt.zeros(2, 2), wt.ones(2), 0, 1).tolist()
    [[0.0, 0.0], [1.0, 1.0]]
    """
    x = value_of(input)
    axis = real_axis(dim, x.shape)
    position = position_in(int_of(index, "index"), axis, x.shape[axis])
    return _embedded(x, row_major(x.shape).select(axis, position), src)


@op(method=True)
def diagonal_scatter(
    input: TensorLike, src: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy of `input` with `src` in place of a diagonal.

    >>> wt.diagonal_scatter(wt.zeros(2, 2), wt.ones(2)).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    x = value_of(input)
    return _embedded(x, diagonal_of(row_major(x.shape), offset, dim1, dim2), src)


@op(method=True)
def as_strided_scatter(
    input: TensorLike,
    src: TensorLike,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """A copy of `input` with `src` at strided row-major positions. The last write to one wins.

    >>> wt.as_strided_scatter(wt.zeros(4), wt.ones(2), (2,), (2,), 1)
    tensor([0., 1., 0., 1.])
    """
    x = value_of(input)
    return _embedded(
        x, strided_layout(size, stride, storage_offset or 0, row_major(x.shape).size), src
    )


class RearrangeMethods(TensorBase):
    __slots__ = ()

    @named
    def repeat(self, repeats: Sizes, *more: int) -> Tensor:
        """Like `tile`, but it needs a count for every dim.

        >>> wt.arange(2).repeat(1, 2).tolist()
        [[0, 1, 0, 1]]
        """
        if len(shape_of((repeats, *more))) < len(self._shape):
            raise error(ValueError, f"needs a count for each dim of shape {self._shape}")
        return tile(wrap(self._value()), repeats, *more)
