"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INTEGER, Number, bool_, float16
from wgtensor.errors import error
from wgtensor.ops.arguments import (
    TensorLike,
    axes_of,
    broadcast_into,
    int_of,
    promoted,
    source_for,
    tensor_of,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.elementwise.arithmetic import add, mul
from wgtensor.ops.halves import in_float32
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import matmul as primitive
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import reshape, unsqueeze
from wgtensor.transforms.history import ignoring

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@fused
def _dot_of_halves(a: Value, b: Value) -> Value:
    return ew.cast(reduce("add", ew.mul(ew.widened(a), ew.widened(b)), (0,)), a.dtype)


def _product(input: TensorLike, other: TensorLike, ranks: tuple[int, int] | None = None) -> Value:
    return _contraction(*_factors(input, other, ranks))


def _factors(
    input: TensorLike, other: TensorLike, ranks: tuple[int, int] | None
) -> tuple[Value, Value]:
    if isinstance(input, TensorBase):
        a = input._value()
        b = source_for(other, a.dtype, "the second operand")
    else:
        b = value_of(other)
        a = source_for(input, b.dtype, "the first operand")
    if a.dtype is bool_:
        raise error(TypeError, "needs numbers, not bool")
    if ranks not in (None, (len(a.shape), len(b.shape))):
        raise error(ValueError, f"needs ranks {ranks}, not shapes {a.shape} and {b.shape}")
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(2, len(b.shape))]:
        raise error(ValueError, f"shapes {a.shape} and {b.shape} cannot be multiplied")
    if ranks == (3, 3) and a.shape[0] != b.shape[0]:
        raise error(ValueError, f"shapes {a.shape} and {b.shape} have different batch sizes")
    return a, b


def _contraction(a: Value, b: Value) -> Value:
    if len(a.shape) == len(b.shape) == 1:
        return _dot_of_halves(a, b) if a.dtype.is_half else reduce("add", ew.mul(a, b), (0,))
    left = a if len(a.shape) > 1 else unsqueeze(a, 0)
    product = primitive.matmul(left, b if len(b.shape) > 1 else unsqueeze(b, 1))
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return reshape(product, product.shape[:-2] + a.shape[-2:-1] + columns)


@op(method=True, operator="matmul")
def matmul(input: TensorLike, other: TensorLike) -> Tensor:
    """`input @ other`. Batch dims broadcast, and a vector counts as a row or a column.

    >>> wt.matmul([[1, 2], [3, 4]], [10, 1])
    tensor([12, 34])
    """
    return wrap(_product(input, other))


@op(method=True)
def mm(input: TensorLike, mat2: TensorLike) -> Tensor:
    """The product of two matrices.

    >>> wt.mm([[1, 2]], [[3], [4]])
    tensor([[11]])
    """
    return wrap(_product(input, mat2, (2, 2)))


@op(method=True)
def bmm(input: TensorLike, mat2: TensorLike) -> Tensor:
    """The products of two batches of matrices.

    >>> wt.bmm(wt.ones(5, 2, 3), wt.ones(5, 3, 4)).shape
    (5, 2, 4)
    """
    return wrap(_product(input, mat2, (3, 3)))


@op(method=True)
def mv(input: TensorLike, vec: TensorLike) -> Tensor:
    """The product of a matrix and a vector.

    >>> wt.mv([[1, 2], [3, 4]], [10, 1])
    tensor([12, 34])
    """
    return wrap(_product(input, vec, (2, 1)))


@op(method=True)
def dot(input: TensorLike, tensor: TensorLike) -> Tensor:
    """The inner product of two vectors.

    >>> wt.dot([1, 2], [10, 1])
    tensor(12)
    """
    return wrap(_product(input, tensor, (1, 1)))


@op(method=True)
def vdot(input: TensorLike, other: TensorLike) -> Tensor:
    """`dot` with the first vector conjugated.

    >>> wt.vdot([1j, 2], [1j, 3]).item()
    (7+0j)
    """
    a, b = _factors(input, other, (1, 1))
    return wrap(_contraction(ew.conj(a), b))


@op(method=True)
def outer(input: TensorLike, vec2: TensorLike) -> Tensor:
    """The product of each element of one vector with each of another.

    >>> wt.outer([1, 2], [10, 1]).tolist()
    [[10, 1], [20, 2]]
    """
    a, b = promoted(input, vec2)
    if len(a.shape) != 1 or len(b.shape) != 1:
        raise error(ValueError, f"needs two vectors, not shapes {a.shape} and {b.shape}")
    return mul(wrap(unsqueeze(a, 1)), wrap(b))


def _accumulated(input: TensorLike, a: Value, b: Value, beta: Number, alpha: Number) -> Tensor:
    """`beta * input + alpha * (a @ b)`, in the factors' dtype."""
    dtype, bias = a.dtype, source_for(input, a.dtype, "the input")
    if dtype.category == INTEGER and (isinstance(alpha, float) or isinstance(beta, float)):
        raise error(TypeError, f"beta and alpha must be ints for integers, not {beta} and {alpha}")
    if not dtype.is_complex and (isinstance(alpha, complex) or isinstance(beta, complex)):
        raise error(TypeError, f"beta and alpha must be real for {dtype.name}: {beta} and {alpha}")
    if dtype is float16 and alpha != 1:  # The product may fit only once it is scaled.
        a, b, bias = (ew.widened(each) for each in (a, b, bias))
    product = wrap(_contraction(a, b))
    bias = broadcast_into(bias, product._shape, "the input")
    if beta == 0:
        total = wrap(ignoring(mul(product, alpha)._value(), bias))
    else:
        total = add(wrap(bias) if beta == 1 else mul(wrap(bias), beta), product, alpha=alpha)
    return total.to(dtype)


@op(method=True, in_place=True)
def addmm(
    input: TensorLike, mat1: TensorLike, mat2: TensorLike, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, NaN in `input` has no effect.

    >>> wt.addmm([100], [[1, 2]], [[3], [4]])
    tensor([[111]])
    """
    return _accumulated(input, *_factors(mat1, mat2, (2, 2)), beta, alpha)


@op(method=True, in_place=True)
def baddbmm(
    input: TensorLike,
    batch1: TensorLike,
    batch2: TensorLike,
    *,
    beta: Number = 1,
    alpha: Number = 1,
) -> Tensor:
    """Like `addmm`, for batches of matrices.

    >>> wt.baddbmm([100], [[[1, 2]]], [[[3], [4]]])
    tensor([[[111]]])
    """
    return _accumulated(input, *_factors(batch1, batch2, (3, 3)), beta, alpha)


@op()
def tensordot(a: TensorLike, b: TensorLike, dims: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Sum products over the last `dims` dims of `a` and the first of `b`, or over two lists.

    >>> wt.tensordot(wt.ones(2, 3, 4), wt.ones(3, 4, 5)).shape
    (2, 5)
    """
    x, y = tensor_of(a), tensor_of(b)
    if not isinstance(dims, Sequence):
        count = int_of(dims, "dims", low=0)
        dims = range(-count, 0), range(count)
    left, right = (axes_of(each, tensor.ndim) for each, tensor in zip(dims, (x, y), strict=True))
    pairs = [(x._shape[i], y._shape[j]) for i, j in zip(left, right, strict=False)]
    if len(left) != len(right) or any(m != n and 1 not in (m, n) for m, n in pairs):
        raise error(ValueError, f"dims {left} of {x._shape} do not match {right} of {y._shape}")
    for i, j in zip(left, right, strict=True):  # A dim of size 1 meets the other's sum.
        if x._shape[i] != y._shape[j]:
            x, y = x.sum(i, keepdim=True, dtype=x.dtype), y.sum(j, keepdim=True, dtype=y.dtype)
    rows = [axis for axis in range(x.ndim) if axis not in left]
    columns = [axis for axis in range(y.ndim) if axis not in right]
    front, back = [x._shape[axis] for axis in rows], [y._shape[axis] for axis in columns]
    inner = prod(x._shape[axis] for axis in left)
    first = x.permute([*rows, *left]).reshape(prod(front), inner)
    second = y.permute([*right, *columns]).reshape(inner, prod(back))
    return mm(first, second).reshape(front + back)


@op(method=True)
@in_float32
def cross(input: TensorLike, other: TensorLike, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, by default the first of size 3.

    >>> wt.cross([1, 0, 0], [0, 1, 0])
    tensor([0, 0, 1])
    """
    a = tensor_of(input)
    b = wrap(source_for(other, a.dtype, "the second operand"))
    if dim is None:
        dim = a._shape.index(3) if 3 in a._shape else 0
    if a.ndim != b.ndim or not a.ndim or (a.size(dim), b.size(dim)) != (3, 3):
        raise error(ValueError, f"needs a dim of size 3 in both {a._shape} and {b._shape}")
    return (a * b.roll(-1, dim) - a.roll(-1, dim) * b).roll(-1, dim)
