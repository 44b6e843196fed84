"""Making tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.host import from_host
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, Number, as_dtype, float32, int64, scalar_dtype
from wgtensor.errors import error, named
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.ops.arguments import (
    Sizes,
    TensorLike,
    as_scalar,
    shape_of,
    tensor_of,
    value_as,
)
from wgtensor.ops.conversion import Device, compact, require_device
from wgtensor.ops.declaration import op
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import broadcast, positions
from wgtensor.transforms.history import detached, ignoring

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def leaf(value: Value, device: Device, requires_grad: bool) -> Tensor:
    require_device(device)
    made = wrap(value)
    return made.requires_grad_() if requires_grad else made


def chosen(dtype: DType | None, default: DType) -> DType:
    return default if dtype is None else as_dtype(dtype)


def copied(data: object, dtype: DType | None) -> Value:
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(data, TensorBase):
        return compact(ew.cast(detached(data._value()), dtype or data._dtype))
    return from_host(data, dtype)


def filled(fill_value: object, shape: Shape, dtype: DType) -> Value:
    value = value_as(fill_value, dtype)
    if value.shape:
        raise error(ValueError, f"the value must be a scalar or 0-d, not of shape {value.shape}")
    return ew.apply("copy", broadcast(value, shape))


@op()
def tensor(
    data: TensorLike, dtype: DType | None = None, device: Device = None, requires_grad: bool = False
) -> Tensor:
    """Copy a scalar, nested lists, a NumPy array or a tensor into a new leaf.

    >>> wt.tensor([[1, 2], [3, 4]]).dtype
    wgtensor.int64
    """
    return leaf(copied(data, dtype), device, requires_grad)


@op()
def as_tensor(data: TensorLike, dtype: DType | None = None, device: Device = None) -> Tensor:
    """Like `tensor`, but a tensor keeps its history, and is returned itself if its dtype fits.

    >>> wt.as_tensor([1, 2], dtype=wt.float32)
    tensor([1., 2.])
    """
    if isinstance(data, TensorBase):
        return tensor_of(data).to(device=device, dtype=dtype)
    return tensor(data, dtype, device)


@op()
def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """Copy a NumPy array. Unlike in PyTorch, the two share no memory.

    >>> wt.from_numpy(np.array([1.5, 2.5]))
    tensor([1.5, 2.5], dtype=wgtensor.float64)
    """
    if not isinstance(ndarray, np.ndarray):
        raise error(TypeError, f"needs a NumPy array, not {type(ndarray).__name__}")
    return tensor(ndarray)


@op()
def full(
    size: Sizes,
    fill_value: Number | Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor with one value throughout, whose type gives the default dtype.

    >>> wt.full((3,), 7)
    tensor([7, 7, 7])
    """
    scalar = as_scalar(fill_value)
    own = tensor_of(fill_value)._dtype if scalar is None else scalar_dtype(scalar)
    value = filled(fill_value, shape_of(size), chosen(dtype, own))
    return leaf(detached(value), device, requires_grad)


@op()
def zeros(
    size: Sizes = (),
    *more: int,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros.

    >>> wt.zeros(1, 2)
    tensor([[0., 0.]])
    """
    return full(
        shape_of((size, *more)), 0.0, dtype=dtype, device=device, requires_grad=requires_grad
    )


@op()
def ones(
    size: Sizes = (),
    *more: int,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones.

    >>> wt.ones(2, dtype=wt.int32)
    tensor([1, 1], dtype=wgtensor.int32)
    """
    return full(
        shape_of((size, *more)), 1.0, dtype=dtype, device=device, requires_grad=requires_grad
    )


@op()
def empty(
    size: Sizes = (),
    *more: int,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The same as `zeros`, so that no result depends on what the pool held.

    >>> wt.empty(2)
    tensor([0., 0.])
    """
    return zeros(size, *more, dtype=dtype, device=device, requires_grad=requires_grad)


@op()
def full_like(
    input: TensorLike,
    fill_value: Number | Tensor,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`full`, with the input's shape and dtype.

    >>> wt.full_like(wt.zeros(2), 7)
    tensor([7., 7.])
    """
    like = tensor_of(input)
    dtype = chosen(dtype, like._dtype)
    return full(like._shape, fill_value, dtype=dtype, device=device, requires_grad=requires_grad)


@op()
def zeros_like(
    input: TensorLike,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`zeros`, with the input's shape and dtype.

    >>> wt.zeros_like(wt.arange(2))
    tensor([0, 0])
    """
    return full_like(input, 0, dtype=dtype, device=device, requires_grad=requires_grad)


@op()
def ones_like(
    input: TensorLike,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`ones`, with the input's shape and dtype.

    >>> wt.ones_like(wt.arange(2))
    tensor([1, 1])
    """
    return full_like(input, 1, dtype=dtype, device=device, requires_grad=requires_grad)


@op()
def empty_like(
    input: TensorLike,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The same as `zeros_like`.

    >>> wt.empty_like(wt.ones(2))
    tensor([0., 0.])
    """
    return full_like(input, 0, dtype=dtype, device=device, requires_grad=requires_grad)


@op()
def fill(input: TensorLike, value: Number | Tensor) -> Tensor:
    """A copy with every element set to `value`.

    >>> wt.fill(wt.zeros(2), 7)
    tensor([7., 7.])
    """
    x = tensor_of(input)._value()
    return wrap(ignoring(filled(value, x.shape, x.dtype), x))


@op()
def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A matrix with ones on its diagonal.

    >>> wt.eye(2, 3).tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    shape = shape_of((n, n if m is None else m))
    diagonal = ew.eq(positions(Layout(shape, (1, -1))), 0)
    return leaf(ew.cast(diagonal, chosen(dtype, float32)), device, requires_grad)


def _typed(data: TensorLike, more: tuple[int, ...], dtype: DType) -> Tensor:
    if isinstance(data, int):
        return zeros(data, *more, dtype=dtype)
    if more:
        raise error(TypeError, "takes either data or sizes")
    return tensor(data, dtype)


@op()
def FloatTensor(data: TensorLike = (), *more: int) -> Tensor:
    """PyTorch's older constructor: the data as float32 or, given sizes, zeros.

    >>> wt.FloatTensor([1, 2]), wt.FloatTensor(1, 2)
    (tensor([1., 2.]), tensor([[0., 0.]]))
    """
    return _typed(data, more, float32)


@op()
def LongTensor(data: TensorLike = (), *more: int) -> Tensor:
    """Like `FloatTensor`, for int64.

    >>> wt.LongTensor([1, 2]).dtype
    wgtensor.int64
    """
    return _typed(data, more, int64)


class CreationMethods(TensorBase):
    __slots__ = ()

    @named
    def new_full(
        self, size: Sizes, fill_value: Number, *, dtype: DType | None = None, **options: Any
    ) -> Tensor:
        """`full`, with this tensor's dtype.

        >>> wt.arange(3).new_full((2,), 7)
        tensor([7, 7])
        """
        return full(size, fill_value, dtype=chosen(dtype, self._dtype), **options)

    @named
    def new_zeros(
        self, size: Sizes = (), *more: int, dtype: DType | None = None, **options: Any
    ) -> Tensor:
        """`zeros`, with this tensor's dtype."""
        return self.new_full(shape_of((size, *more)), 0, dtype=dtype, **options)

    @named
    def new_ones(
        self, size: Sizes = (), *more: int, dtype: DType | None = None, **options: Any
    ) -> Tensor:
        """`ones`, with this tensor's dtype."""
        return self.new_full(shape_of((size, *more)), 1, dtype=dtype, **options)

    @named
    def new_empty(
        self, size: Sizes = (), *more: int, dtype: DType | None = None, **options: Any
    ) -> Tensor:
        """`empty`, with this tensor's dtype."""
        return self.new_zeros(size, *more, dtype=dtype, **options)

    @named
    def new_tensor(self, data: TensorLike, *, dtype: DType | None = None, **options: Any) -> Tensor:
        """`tensor`, with this tensor's dtype."""
        return tensor(data, chosen(dtype, self._dtype), **options)

    @named
    def fill_(self, value: Number | Tensor) -> Self:
        """Set every element to a value.

        >>> wt.zeros(2).fill_(7)
        tensor([7., 7.])
        """
        self._require_writable()
        self._assign(filled(value, self._shape, self._dtype))
        return self

    @named
    def zero_(self) -> Self:
        """Set every element to 0."""
        return self.fill_(0)
