"""Sums, products, truth tests and softmax."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, bool_, uint8
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    as_float,
    floats_as,
    reduced_axes,
    rows_along,
    sum_dtype,
    summable,
    value_as,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.halves import in_float32
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import reductions
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import reshape
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op(method=True)
def sum(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Add in a tree order, so that error grows with log n.

    >>> wt.sum([[1, 2], [3, 4]], 0)
    tensor([4, 6])
    """
    x = value_of(input)
    if dtype is None and x.dtype.is_inexact:
        return wrap(reduce("add", x, reduced_axes(dim, x), keepdim))
    return wrap(_converted_sum(x, sum_dtype(x, dtype), reduced_axes(dim, x), keepdim))


@fused
def _converted_sum(x: Value, dtype: DType, axes: tuple[int, ...], keepdim: bool) -> Value:
    return reduce("add", ew.cast(x, dtype), axes, keepdim)


@op(method=True)
def nansum(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum of the elements that are not NaN.

    >>> wt.nansum([1.0, wt.nan, 2.0])
    tensor(3.)
    """
    x = value_of(input)
    return sum(wrap(ew.where(ew.ne(x, x), 0, x)), dim, keepdim, dtype=dtype)


@op(method=True)
def prod(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product. Its gradient multiplies the other elements, so it is right at zeros.

    >>> wt.prod([[1, 2], [3, 4]], 1)
    tensor([ 2, 12])
    """
    x = summable(input, dtype)
    return wrap(reduce("mul", x, reduced_axes(dim, x), keepdim))


def _truth(combine: str, input: TensorLike, dim: Dims, keepdim: bool) -> Tensor:
    x = value_as(input, bool_)
    truth = x if dim in ((), []) else reduce(combine, x, reduced_axes(dim, x), keepdim)
    # As in PyTorch, where uint8 was once the dtype of masks.
    return wrap(ew.cast(truth, uint8) if getattr(input, "dtype", None) is uint8 else truth)


@op(method=True)
def any(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether any element is not 0.

    >>> wt.any([[0, 1], [0, 0]], 1).tolist()
    [True, False]
    """
    return _truth("maximum", input, dim, keepdim)


@op(method=True)
def all(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is 0.

    >>> wt.all([[2, 1], [0, 1]], 1).tolist()
    [True, False]
    """
    return _truth("minimum", input, dim, keepdim)


@op(method=True)
def count_nonzero(input: TensorLike, dim: Dims = None) -> Tensor:
    """How many elements are not 0.

    >>> wt.count_nonzero([0, 7, 7])
    tensor(2)
    """
    return sum(wrap(value_as(input, bool_)), dim)


def finite_or_zero(x: Value) -> Value:
    """A maximum to subtract before `exp`: subtracting an infinity from itself would give NaN."""
    return ew.where(ew.apply("isfinite", x, dtype=bool_), x, 0)


def one_for_zero(total: Value) -> Value:
    """A total of 0 comes from terms that are all -inf, which must not give NaN."""
    return ew.where(ew.eq(total, 0), 1, total)


def shifted_log(total: Value, shift: Value) -> Value:
    """`log(total) + shift`, whose gradient is 0 where the total is."""
    return ew.where(ew.eq(total, 0), -inf, ew.add(ew.log(one_for_zero(total)), shift))


@fused
def _logsumexp(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    largest = reduce("maximum", ew.real(detached(x)), axes, keepdim=True)
    shift = ew.cast(finite_or_zero(largest), x.dtype)
    total = reduce("add", ew.exp(ew.sub(x, shift)), axes, keepdim)
    return shifted_log(total, reshape(shift, total.shape))


@op(method=True)
@in_float32
def logsumexp(input: TensorLike, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))`, without overflow.

    >>> wt.logsumexp([500.0, -500.0], 0)
    tensor(500.)
    """
    x = as_float(input)
    return wrap(_logsumexp(x, reduced_axes(dim, x), keepdim))


@op(method=True)
def softmax(input: TensorLike, dim: int, dtype: DType | None = None) -> Tensor:
    """Exponentials, scaled to add up to 1 along a dim.

    >>> wt.softmax([3.0, 3.0], 0)
    tensor([0.5, 0.5])
    """
    x = floats_as(input, dtype)
    return wrap(reshape(reductions.softmax(*rows_along(x, dim), log=False), x.shape))


@op(method=True)
def log_softmax(input: TensorLike, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows.

    >>> wt.log_softmax([0.0, 200.0], 0).tolist()
    [-200.0, 0.0]
    """
    x = floats_as(input, dtype)
    return wrap(reshape(reductions.softmax(*rows_along(x, dim), log=True), x.shape))
