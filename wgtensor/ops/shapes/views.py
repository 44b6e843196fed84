"""Ops that return views: they share the base's data, and writes show through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, Self

from wgtensor.cells.base import TensorBase, View, assemble, require_rank, wrap
from wgtensor.cells.cell import BitsCell, write_lock
from wgtensor.core.export import in_place_of_view
from wgtensor.core.modes import call_in_grad_mode
from wgtensor.core.primitive import bind
from wgtensor.core.state import is_grad_enabled
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, as_dtype, bool_, is_dtype
from wgtensor.errors import error, named
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import (
    Layout,
    Shape,
    can_broadcast,
    inserted,
    replaced,
    row_major,
    without,
)
from wgtensor.ops.arguments import (
    Dims,
    Sizes,
    TensorLike,
    axes_of,
    axis_of,
    int_of,
    ints_of,
    real_axis,
    shape_of,
    tensor_of,
)
from wgtensor.ops.declaration import op
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import views
from wgtensor.primitives.views import Reinterpret

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _inferred(sizes: Any, old: Shape) -> Shape:
    shape, count = ints_of(sizes, "a size"), prod(old)
    if shape.count(-1) == 1 and (rest := -prod(shape)) > 0:
        shape = replaced(shape, shape.index(-1), count // rest)
    if prod(shape) != count or [size for size in shape if size < 0]:
        raise error(ValueError, f"shape {ints_of(sizes, 'a size')} does not fit shape {old}")
    require_rank(len(shape))
    return shape


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    if any(layout.reshape(shape) is None for layout in x._layouts()):
        return in_place_of_view(x, wrap(views.reshape(x._value(), shape)))
    return x._viewed(lambda layout: layout.reshape(shape) or layout)


@op(method=True)
def reshape(input: TensorLike, shape: Sizes, *more: int) -> Tensor:
    """A view if the strides allow one, else a copy.

    >>> wt.reshape(wt.arange(6), (2, -1)).shape
    (2, 3)
    """
    x = tensor_of(input)
    return _reshaped(x, _inferred((shape, *more), x._shape))


@op(method=True)
def flatten(input: TensorLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a run of dims into one, as `reshape` would.

    >>> wt.flatten(wt.zeros(2, 3, 4), 1).shape
    (2, 12)
    """
    x = tensor_of(input)
    shape = x._shape
    start, end = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape))
    if start > end:
        raise error(ValueError, f"start_dim {start_dim} comes after end_dim {end_dim}")
    return _reshaped(x, (*shape[:start], prod(shape[start : end + 1]), *shape[end + 1 :]))


@op(method=True)
def ravel(input: TensorLike) -> Tensor:
    """All the elements as a contiguous vector: a view if the input is contiguous.

    >>> wt.ravel([[1, 2], [3, 4]])
    tensor([1, 2, 3, 4])
    """
    return flatten(tensor_of(input).contiguous())


@op(method=True)
def unflatten(input: TensorLike, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with one dim split into several.

    >>> wt.unflatten(wt.zeros(2, 6), 1, (3, -1)).shape
    (2, 3, 2)
    """
    x = tensor_of(input)
    shape, axis = x._shape, real_axis(dim, x._shape)
    return _reshaped(x, (*shape[:axis], *_inferred(sizes, (shape[axis],)), *shape[axis + 1 :]))


@op(method=True)
def squeeze(input: TensorLike, dim: Dims = None) -> Tensor:
    """A view without the dims of size 1, or without those of them that are named.

    >>> wt.squeeze(wt.zeros(1, 2, 1), 0).shape
    (2, 1)
    """
    x = tensor_of(input)
    axes = range(len(x._shape)) if dim is None else axes_of(dim, len(x._shape))
    return _reshaped(x, tuple(n for axis, n in enumerate(x._shape) if n != 1 or axis not in axes))


@op(method=True)
def unsqueeze(input: TensorLike, dim: int) -> Tensor:
    """A view with a new dim of size 1.

    >>> wt.unsqueeze(wt.zeros(2), -1).shape
    (2, 1)
    """
    x = tensor_of(input)
    return _reshaped(x, inserted(x._shape, axis_of(dim, len(x._shape) + 1), 1))


@op(method=True)
def permute(input: TensorLike, dims: Sizes, *more: int) -> Tensor:
    """A view with the dims in a new order.

    >>> wt.permute(wt.zeros(2, 3, 4), (2, 0, 1)).shape
    (4, 2, 3)
    """
    x = tensor_of(input)
    axes = axes_of((dims, *more), len(x._shape))
    if len(axes) != len(x._shape):
        raise error(ValueError, f"dims {axes} are not a permutation for shape {x._shape}")
    return x._viewed(lambda layout: layout.permute(axes))


@op(method=True)
def transpose(input: TensorLike, dim0: int, dim1: int) -> Tensor:
    """A view with two dims swapped.

    >>> wt.transpose(wt.zeros(2, 3, 4), 0, 2).shape
    (4, 3, 2)
    """
    x = tensor_of(input)
    rank = len(x._shape)
    first, second = axis_of(dim0, rank), axis_of(dim1, rank)
    axes = [{first: second, second: first}.get(axis, axis) for axis in range(rank)]
    return x._viewed(lambda layout: layout.permute(axes))


@op(method=True)
def t(input: TensorLike) -> Tensor:
    """The transpose of a matrix, as a view.

    >>> wt.t([[1, 2], [3, 4]]).tolist()
    [[1, 3], [2, 4]]
    """
    x = tensor_of(input)
    if len(x._shape) > 2:
        raise error(ValueError, f"needs at most 2 dims, not shape {x._shape}")
    return transpose(x, 0, -1)


@op(method=True)
def movedim(input: TensorLike, source: Dims, destination: Dims) -> Tensor:
    """A view with some dims moved, and the others kept in order.

    >>> wt.movedim(wt.zeros(2, 3, 4), 0, -1).shape
    (3, 4, 2)
    """
    x = tensor_of(input)
    rank = len(x._shape)
    sources, places = axes_of(source, rank), axes_of(destination, rank)
    if len(sources) != len(places):
        raise error(ValueError, f"source {source} and destination {destination} differ in length")
    axes = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        axes.insert(place, axis)
    return permute(x, axes)


@op(method=True)
def broadcast_to(input: TensorLike, size: Sizes, *more: int) -> Tensor:
    """A view that repeats the dims of size 1. A size of -1 keeps that dim as it is.

    >>> wt.broadcast_to([1, 2], (2, -1)).tolist()
    [[1, 2], [1, 2]]
    """
    x, sizes = tensor_of(input), ints_of((size, *more), "a size")
    added = len(sizes) - len(x._shape)
    pairs = list(zip(x._shape, sizes[added:], strict=False))
    shape = sizes[:added] + tuple(own if wanted == -1 else wanted for own, wanted in pairs)
    misfits = [a for a, b in pairs if a is not b and b != -1 and not can_broadcast(a, b)]
    if added < 0 or misfits or [size for size in shape if size < 0]:
        raise error(ValueError, f"shape {x._shape} does not broadcast to {sizes}")
    require_countable(shape)
    return x._viewed(lambda layout: layout.broadcast(shape))


@op()
def broadcast_shapes(*shapes: int | Sequence[int]) -> Shape:
    """The shape that all of these broadcast to.

    >>> wt.broadcast_shapes((2, 1), (3,))
    (2, 3)
    """
    return ew.broadcast_shapes((), *map(shape_of, shapes))


@op()
def broadcast_tensors(*tensors: TensorLike) -> tuple[Tensor, ...]:
    """Views of the tensors in their common shape.

    >>> [x.shape for x in wt.broadcast_tensors(wt.zeros(2, 1), wt.zeros(3))]
    [(2, 3), (2, 3)]
    """
    given = [tensor_of(each) for each in tensors]
    shape = broadcast_shapes(*[each._shape for each in given])
    return tuple(broadcast_to(each, shape) for each in given)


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


@op(method=True)
def diagonal(input: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of two dims, which becomes the last dim.

    >>> wt.diagonal([[1, 2], [3, 4]])
    tensor([1, 4])
    """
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


@op(method=True)
def as_strided(
    input: TensorLike, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A read-only view of the base's elements, counted in row-major order.

    >>> wt.as_strided(wt.arange(4), (3, 2), (1, 1)).tolist()
    [[0, 1], [1, 2], [2, 3]]
    """
    x = tensor_of(input)
    own = x._layout()
    offset = own.offset if storage_offset is None else storage_offset
    cell = x._cell
    layout = strided_layout(size, stride, offset, prod(cell.shape))
    if x._view is None or (x._history() and not cell.history):
        # The history starts at `x` itself, so the view must be expressed over its elements.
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


def _reinterpreted(x: Value, dtype: DType) -> Value:
    old, new = x.dtype.itemsize, dtype.itemsize
    if old == new == 4:
        return ew.apply("copy", x, dtype=dtype)
    if bool_ in (dtype, x.dtype):
        raise error(TypeError, "bool cannot be viewed as another dtype, nor another as bool")
    if old != new and (not x.shape or x.shape[-1] * old % new):
        raise error(
            ValueError, f"the last dim of {x.dtype.name} {x.shape} is no row of {dtype.name}"
        )
    return bind(Reinterpret(dtype), x)


class ViewMethods(TensorBase):
    __slots__ = ()

    @named
    def view(self, *shape: int | Sequence[int] | DType) -> Tensor:
        """Like `reshape`, but never a copy. Given a dtype, a view of the bits as that dtype.

        >>> wt.arange(6).view(2, -1).shape
        (2, 3)
        """
        if len(shape) == 1 and is_dtype(shape[0]):
            if (dtype := as_dtype(shape[0])) is self._dtype:
                return self._detached()
            cell = BitsCell(self, dtype, _reinterpreted)
            view = None if self._is_writable() else View(row_major(cell.shape), (), 0, True)
            return assemble(cell, view, cell.shape, cell.dtype)
        new = _inferred(shape, self._shape)
        if self._layout().reshape(new) is None:
            strides = self._layout().strides
            raise error(ValueError, f"shape {new} is no view of strides {strides}; use reshape")
        return self._viewed(lambda layout: layout.reshape(new) or layout)

    @named
    def view_as(self, other: Tensor) -> Tensor:
        """`view`, in another tensor's shape."""
        return self.view(tensor_of(other)._shape)

    @named
    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape`, to another tensor's shape."""
        return reshape(tensor_of(self), tensor_of(other)._shape)

    @named
    def expand(self, size: Sizes, *more: int) -> Tensor:
        """A view that repeats the dims of size 1. A size of -1 keeps that dim as it is.

        >>> wt.arange(2).expand(2, -1).tolist()
        [[0, 1], [0, 1]]
        """
        return broadcast_to(tensor_of(self), size, *more)

    @named
    def expand_as(self, other: Tensor) -> Tensor:
        """`expand`, to another tensor's shape."""
        return broadcast_to(tensor_of(self), tensor_of(other)._shape)

    @named
    def unsqueeze_(self, dim: int) -> Self:
        """The in-place form of `unsqueeze`.

        >>> wt.zeros(2).unsqueeze_(0).shape
        (1, 2)
        """
        return self._become_view(lambda x: unsqueeze(x, dim))

    @named
    def squeeze_(self, dim: Dims = None) -> Self:
        """The in-place form of `squeeze`."""
        return self._become_view(lambda x: squeeze(x, dim))

    @named
    def transpose_(self, dim0: int, dim1: int) -> Self:
        """The in-place form of `transpose`."""
        return self._become_view(lambda x: transpose(x, dim0, dim1))

    @named
    def t_(self) -> Self:
        """The in-place form of `t`."""
        return self._become_view(t)

    def _become_view(self, view_of: Callable[[Tensor], Tensor]) -> Self:
        """Other views keep their shapes, and this tensor keeps its history and hooks."""
        tensor = tensor_of(self)
        with write_lock:
            is_leaf = tensor.requires_grad and tensor.is_leaf
            if is_leaf and is_grad_enabled():
                raise error(
                    RuntimeError, "cannot change a leaf that requires grad, outside no_grad"
                )
            new, grad = call_in_grad_mode(not is_leaf, view_of, tensor), self._grad
            before = tensor._node()
            with uninterrupted():
                self._become(new._cell, new._view, new._shape, new._dtype)
                if is_leaf:
                    tensor.requires_grad_()
                if before and (after := tensor._node()) and after is not before:
                    if is_leaf:
                        after.hooks = before.hooks
                    elif before.owner is not None and before.owner() is self:
                        # A retained gradient must have the new shape.
                        after.owner, before.owner = before.owner, None
                self._grad = None if grad is None else view_of(grad)
        return self

    @property
    @named
    def T(self) -> Tensor:
        """A view with the dims in reverse order."""
        return permute(tensor_of(self), range(len(self._shape))[::-1])

    @property
    @named
    def mT(self) -> Tensor:
        """A view with the last two dims swapped."""
        return transpose(tensor_of(self), -2, -1)
