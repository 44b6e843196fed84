"""Ops that copy elements into a new arrangement."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, require_rank, wrap
from wgtensor.core.fused import fused
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.layout import Layout, row_major, without
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    axes_of,
    axis_of,
    int_of,
    ints_of,
    promoted,
    shape_of,
    source_for,
    value_of,
)
from wgtensor.ops.inplace import inplace
from wgtensor.ops.views import diagonal_of, position_in, real_axis, strided_layout
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import views
from wgtensor.primitives.indexing import scatter

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

__all__ = [
    "as_strided_scatter",
    "cat",
    "concat",
    "diagonal_scatter",
    "flip",
    "roll",
    "select_scatter",
    "slice_scatter",
    "stack",
    "tile",
    "tril",
    "triu",
]


def _pieces(tensors: Sequence[TensorLike]) -> list[Value]:
    if not isinstance(tensors, Sequence):
        raise error(TypeError, f"needs a sequence of tensors, not {type(tensors).__name__}")
    if not tensors:
        raise error(ValueError, "needs at least one tensor")
    return promoted(*tensors)


def cat(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    given = _pieces(tensors)
    pieces = [piece for piece in given if piece.shape != (0,)]  # PyTorch lets these join anything.
    if not pieces:
        return wrap(given[0])
    first = pieces[0].shape
    if not first:
        raise error(ValueError, "cannot join 0-d tensors; use stack")
    axis = axis_of(dim, len(first))
    for piece in pieces:
        if len(piece.shape) != len(first) or without(piece.shape, axis) != without(first, axis):
            raise error(ValueError, f"shapes {first} and {piece.shape} differ outside dim {axis}")
    return wrap(views.concatenate(pieces, axis))


def concat(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    return cat(tensors, dim)


def stack(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    pieces = _pieces(tensors)
    first = pieces[0].shape
    require_rank(len(first) + 1)
    axis = axis_of(dim, len(first) + 1)
    for piece in pieces:
        if piece.shape != first:
            raise error(ValueError, f"shapes {first} and {piece.shape} differ")
    return wrap(views.concatenate([views.unsqueeze(piece, axis) for piece in pieces], axis))


def flip(input: TensorLike, *dims: int | Sequence[int]) -> Tensor:
    x = value_of(input)
    layout = row_major(x.shape)
    for axis in axes_of(dims, len(x.shape)):
        layout = layout.flip(axis)
    return wrap(views.strided(x, layout))


def roll(input: TensorLike, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    x, steps = value_of(input), ints_of(shifts, "a shift")
    given = () if dims is None else ints_of(dims, "dim")
    rolled = x if given else views.flat(x)
    axes = [real_axis(dim, x.shape) for dim in given] or [0]
    if len(axes) != len(steps):
        raise error(ValueError, f"got {len(steps)} shifts for {len(axes)} dims")
    for axis, step in zip(axes, steps, strict=True):
        rolled = views.roll(rolled, axis, step)
    return wrap(views.reshape(rolled, x.shape))


def tile(input: TensorLike, *dims: int | Sequence[int]) -> Tensor:
    """Repeat the whole tensor along each dim."""
    x, times = value_of(input), shape_of(dims)
    rank = max(len(times), len(x.shape))
    times, shape = ((1,) * (rank - len(each)) + each for each in (times, x.shape))
    result = shape_of([count * size for count, size in zip(times, shape, strict=True)])
    sizes = [n for pair in zip(times, shape, strict=True) for n in pair]
    strides = [n for stride in row_major(shape).strides for n in (0, stride)]
    repeated = views.strided(x, Layout(tuple(sizes), tuple(strides)))
    return wrap(views.reshape(ew.apply("copy", repeated), result))


@fused
def _triangle(x: Value, direction: int, diagonal: int) -> Value:
    if len(x.shape) < 2:
        raise error(ValueError, f"needs at least 2 dims, not shape {x.shape}")
    beyond = views.positions(Layout(x.shape[-2:], (-direction, direction)))
    bound = max(-max(x.shape), min(max(x.shape), direction * int_of(diagonal, "diagonal")))
    return ew.where(ew.le(beyond, bound), x, 0)


def tril(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Keep what lies on or below a diagonal of the last two dims."""
    return wrap(_triangle(value_of(input), 1, diagonal))


def triu(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Keep what lies on or above a diagonal of the last two dims."""
    return wrap(_triangle(value_of(input), -1, diagonal))


def _embedded(x: Value, region: Layout, src: TensorLike) -> Tensor:
    source = source_for(src, x.dtype)
    if source.shape != region.shape:
        raise error(
            ValueError, f"the source's shape {source.shape} is not the region's, {region.shape}"
        )
    if not region.may_overlap():
        return wrap(views.place(x, region, source))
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
    chosen = range(*slice(start, stop, step).indices(layout.shape[axis]))
    return layout.narrow(
        axis, max(0, chosen.start), len(chosen), chosen.step if len(chosen) > 1 else 1
    )


def slice_scatter(
    input: TensorLike,
    src: TensorLike,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """A copy of `input` with `src` in place of a slice."""
    x = value_of(input)
    region = sliced(row_major(x.shape), real_axis(dim, x.shape), slice(start, end, step))
    return _embedded(x, region, src)


def select_scatter(input: TensorLike, src: TensorLike, dim: int, index: int) -> Tensor:
    """A copy of `input` with `src` in place of `input.select(dim, index)`."""
    x = value_of(input)
    axis = real_axis(dim, x.shape)
    position = position_in(int_of(index, "index"), axis, x.shape[axis])
    return _embedded(x, row_major(x.shape).select(axis, position), src)


def diagonal_scatter(
    input: TensorLike, src: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy of `input` with `src` in place of a diagonal."""
    x = value_of(input)
    return _embedded(x, diagonal_of(row_major(x.shape), offset, dim1, dim2), src)


def as_strided_scatter(
    input: TensorLike,
    src: TensorLike,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """A copy of `input` with `src` at strided row-major positions. The last write to one wins."""
    x = value_of(input)
    return _embedded(
        x, strided_layout(size, stride, storage_offset or 0, row_major(x.shape).size), src
    )


class RearrangeMethods(TensorBase):
    __slots__ = ()

    as_strided_scatter = as_strided_scatter
    diagonal_scatter = diagonal_scatter
    flip = flip
    roll = roll
    select_scatter = select_scatter
    slice_scatter = slice_scatter
    tile = tile
    tril = tril
    tril_ = inplace(tril)
    triu = triu
    triu_ = inplace(triu)

    def repeat(self, *repeats: int | Sequence[int]) -> Tensor:
        if len(shape_of(repeats)) < len(self._shape):
            raise error(ValueError, f"needs a count for each dim of shape {self._shape}")
        return tile(wrap(self._value()), *repeats)
