"""Ops that return views: they share the base's data, and writes show through."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import TensorBase, View, assemble, require_rank, wrap
from wgtensor.dtypes import DType, bool_
from wgtensor.errors import error
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import Layout, Shape, inserted, replaced, without
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    axes_of,
    axis_of,
    int_of,
    ints_of,
    shape_of,
    tensor_of,
)
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import views
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

__all__ = [
    "as_strided",
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "chunk",
    "diagonal",
    "flatten",
    "movedim",
    "narrow",
    "permute",
    "reshape",
    "select",
    "split",
    "squeeze",
    "t",
    "transpose",
    "unbind",
    "unflatten",
    "unsqueeze",
]


def real_axis(dim: object, shape: Shape) -> int:
    if not shape:
        raise error(IndexError, f"a 0-d tensor has no dim {dim}")
    return axis_of(dim, len(shape))


def _inferred(sizes: Any, old: Shape) -> Shape:
    shape, count = ints_of(sizes, "a size"), prod(old)
    if shape.count(-1) == 1 and (rest := -prod(shape)) > 0:
        shape = replaced(shape, shape.index(-1), count // rest)
    if prod(shape) != count or min(shape, default=0) < 0:
        raise error(ValueError, f"shape {ints_of(sizes, 'a size')} does not fit shape {old}")
    require_rank(len(shape))
    return shape


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    if x._layout().reshape(shape) is None:
        return wrap(views.reshape(x._value(), shape))
    return x._viewed(lambda layout: layout.reshape(shape) or layout)


def reshape(input: TensorLike, *shape: int | Sequence[int]) -> Tensor:
    """A view if the strides allow one, else a copy."""
    x = tensor_of(input)
    return _reshaped(x, _inferred(shape, x._shape))


def flatten(input: TensorLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    x = tensor_of(input)
    shape = x._shape
    start, end = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape))
    if start > end:
        raise error(ValueError, f"start_dim {start_dim} comes after end_dim {end_dim}")
    return _reshaped(x, (*shape[:start], prod(shape[start : end + 1]), *shape[end + 1 :]))


def unflatten(input: TensorLike, dim: int, sizes: Sequence[int]) -> Tensor:
    x = tensor_of(input)
    shape, axis = x._shape, real_axis(dim, x._shape)
    return _reshaped(x, (*shape[:axis], *_inferred(sizes, (shape[axis],)), *shape[axis + 1 :]))


def squeeze(input: TensorLike, dim: Dims = None) -> Tensor:
    x = tensor_of(input)
    axes = range(len(x._shape)) if dim is None else axes_of(dim, len(x._shape))
    return _reshaped(x, tuple(n for axis, n in enumerate(x._shape) if n != 1 or axis not in axes))


def unsqueeze(input: TensorLike, dim: int) -> Tensor:
    x = tensor_of(input)
    return _reshaped(x, inserted(x._shape, axis_of(dim, len(x._shape) + 1), 1))


def permute(input: TensorLike, *dims: int | Sequence[int]) -> Tensor:
    x = tensor_of(input)
    axes = axes_of(dims, len(x._shape))
    if len(axes) != len(x._shape):
        raise error(ValueError, f"dims {axes} are not a permutation for shape {x._shape}")
    return x._viewed(lambda layout: layout.permute(axes))


def transpose(input: TensorLike, dim0: int, dim1: int) -> Tensor:
    x = tensor_of(input)
    rank = len(x._shape)
    first, second = axis_of(dim0, rank), axis_of(dim1, rank)
    axes = [{first: second, second: first}.get(axis, axis) for axis in range(rank)]
    return x._viewed(lambda layout: layout.permute(axes))


def t(input: TensorLike) -> Tensor:
    x = tensor_of(input)
    if len(x._shape) > 2:
        raise error(ValueError, f"needs at most 2 dims, not shape {x._shape}")
    return transpose(x, 0, -1)


def movedim(input: TensorLike, source: Dims, destination: Dims) -> Tensor:
    x = tensor_of(input)
    rank = len(x._shape)
    sources, places = axes_of(source, rank), axes_of(destination, rank)
    if len(sources) != len(places):
        raise error(ValueError, f"source {source} and destination {destination} differ in length")
    axes = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        axes.insert(place, axis)
    return permute(x, axes)


def broadcast_to(input: TensorLike, *size: int | Sequence[int]) -> Tensor:
    """A view that repeats the dims of size 1. A size of -1 keeps that dim as it is."""
    x, sizes = tensor_of(input), ints_of(size, "a size")
    added = len(sizes) - len(x._shape)
    pairs = list(zip(x._shape, sizes[added:], strict=False))
    shape = sizes[:added] + tuple(own if wanted == -1 else wanted for own, wanted in pairs)
    if added < 0 or min(shape, default=0) < 0 or any(a != 1 and b not in (-1, a) for a, b in pairs):
        raise error(ValueError, f"shape {x._shape} does not broadcast to {sizes}")
    require_countable(shape)
    return x._viewed(lambda layout: layout.broadcast(shape))


def broadcast_shapes(*shapes: int | Sequence[int]) -> Shape:
    return ew.broadcast_shapes((), *map(shape_of, shapes))


def broadcast_tensors(*tensors: TensorLike) -> tuple[Tensor, ...]:
    given = [tensor_of(each) for each in tensors]
    shape = broadcast_shapes(*[each._shape for each in given])
    return tuple(broadcast_to(each, shape) for each in given)


def position_in(index: int, axis: int, size: int) -> int:
    if not -size <= index < size:
        raise error(IndexError, f"index {index} is out of range for dim {axis} of size {size}")
    return index % size


def select(input: TensorLike, dim: int, index: int) -> Tensor:
    x = tensor_of(input)
    axis = real_axis(dim, x._shape)
    position = position_in(int_of(index, "index"), axis, x._shape[axis])
    return x._viewed(lambda layout: layout.select(axis, position))


def narrow(input: TensorLike, dim: int, start: int, length: int) -> Tensor:
    x = tensor_of(input)
    axis = real_axis(dim, x._shape)
    size, first, count = x._shape[axis], int_of(start, "start"), int_of(length, "length", low=0)
    first += size if first < 0 else 0
    if first < 0 or first + count > size:
        raise error(IndexError, f"{count} elements from {start} pass dim {axis} of size {size}")
    return x._viewed(lambda layout: layout.narrow(axis, first, count))


def split(
    tensor: TensorLike, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    x = tensor_of(tensor)
    size = x._shape[real_axis(dim, x._shape)]
    if isinstance(split_size_or_sections, Sequence):
        lengths = [int_of(length, "a section", low=0) for length in split_size_or_sections]
        if sum(lengths) != size:
            raise error(ValueError, f"sections {lengths} do not add up to the size, {size}")
    else:
        step = int_of(split_size_or_sections, "the split size", low=min(1, size))
        lengths = [min(step, size - start) for start in range(0, size, step or 1)] or [0]
    starts = accumulate(lengths, initial=0)
    return tuple(
        narrow(x, dim, start, length) for start, length in zip(starts, lengths, strict=False)
    )


def chunk(input: TensorLike, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    x, count = tensor_of(input), int_of(chunks, "chunks", low=1)
    size = x._shape[real_axis(dim, x._shape)]
    return split(x, -(-size // count) if size else [0] * count, dim)


def unbind(input: TensorLike, dim: int = 0) -> tuple[Tensor, ...]:
    x = tensor_of(input)
    return tuple(select(x, dim, position) for position in range(x._shape[real_axis(dim, x._shape)]))


def diagonal_of(layout: Layout, offset: int, dim1: int, dim2: int) -> Layout:
    if len(layout.shape) < 2:
        raise error(IndexError, f"needs at least 2 dims, not shape {layout.shape}")
    rows, columns = axes_of((dim1, dim2), len(layout.shape))
    down, right = max(0, -int_of(offset, "offset")), max(0, offset)
    length = max(0, min(layout.shape[rows] - down, layout.shape[columns] - right))
    shape, strides = (
        without(without(x, max(rows, columns)), min(rows, columns)) for x in layout[:2]
    )
    start = down * layout.strides[rows] + right * layout.strides[columns] if length else 0
    step = layout.strides[rows] + layout.strides[columns]
    return Layout((*shape, length), (*strides, step), layout.offset + start)


def diagonal(input: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    return tensor_of(input)._viewed(lambda layout: diagonal_of(layout, offset, dim1, dim2))


def strided_layout(size: Any, stride: Any, offset: int, available: int) -> Layout:
    layout = Layout(
        shape_of(size), ints_of(stride, "a stride"), int_of(offset, "storage_offset", low=0)
    )
    if len(layout.shape) != len(layout.strides) or min(layout.strides, default=0) < 0:
        raise error(ValueError, f"strides {layout.strides} do not suit shape {layout.shape}")
    if layout.size and layout.span()[1] >= available:
        raise error(ValueError, f"the view reaches element {layout.span()[1]} of only {available}")
    return layout


def as_strided(
    input: TensorLike, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A read-only view of the base's elements, counted in row-major order."""
    x = tensor_of(input)
    offset = x._layout().offset if storage_offset is None else storage_offset
    cell = x._cell
    layout = strided_layout(size, stride, offset, prod(cell.data().shape))
    if x._view is None or (x._history() and not cell.history):
        # The history starts at `x` itself, so the view must be expressed over its elements.
        own = x._layout()
        local = layout._replace(offset=layout.offset - own.offset)
        if not own.is_contiguous() or (
            local.size and not 0 <= local.offset <= local.span()[1] < own.size
        ):
            raise error(ValueError, "the view must lie within this leaf, which must be contiguous")
        return x._viewed(
            lambda over: local._replace(offset=local.offset + over.offset), read_only=True
        )
    cell = cell if x._history() else cell.detached()
    return assemble(cell, View(layout, (), -1, read_only=True), layout.shape, x._dtype)


class ViewMethods(TensorBase):
    __slots__ = ()

    as_strided = as_strided
    broadcast_to = expand = broadcast_to
    chunk = chunk
    diagonal = diagonal
    flatten = flatten
    movedim = movedim
    narrow = narrow
    permute = permute
    reshape = reshape
    select = select
    split = split
    squeeze = squeeze
    t = t
    transpose = transpose
    unbind = unbind
    unflatten = unflatten
    unsqueeze = unsqueeze

    def view(self, *shape: int | Sequence[int] | DType) -> Tensor:
        """Like `reshape`, but never a copy. Given a dtype, a copy of the bits as that dtype."""
        if len(shape) == 1 and isinstance(shape[0], DType):
            if shape[0] is not self._dtype and bool_ in (shape[0], self._dtype):
                raise error(TypeError, "only float32 and int32 can be viewed as each other")
            return wrap(ew.apply("copy", detached(self._value()), dtype=shape[0]))
        new = _inferred(shape, self._shape)
        if self._layout().reshape(new) is None:
            strides = self._layout().strides
            raise error(ValueError, f"shape {new} is no view of strides {strides}; use reshape")
        return _reshaped(tensor_of(self), new)

    def view_as(self, other: Tensor) -> Tensor:
        return self.view(tensor_of(other)._shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        return reshape(tensor_of(self), tensor_of(other)._shape)

    def expand_as(self, other: Tensor) -> Tensor:
        return broadcast_to(tensor_of(self), tensor_of(other)._shape)

    @property
    def T(self) -> Tensor:
        return permute(tensor_of(self), range(len(self._shape))[::-1])

    @property
    def mT(self) -> Tensor:
        return transpose(tensor_of(self), -2, -1)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._shape:
            raise error(TypeError, "cannot iterate over a 0-d tensor")
        return (select(tensor_of(self), 0, position) for position in range(self._shape[0]))
