"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.value import Value
from wgtensor.dtypes import Scalar, bool_
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, broadcast_into, promoted, source_for, value_of
from wgtensor.ops.arithmetic import add, mul, reflected
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import matmul as primitive
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import reshape, unsqueeze

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

__all__ = ["addmm", "bmm", "dot", "matmul", "mm", "mv", "outer"]


def _product(input: TensorLike, other: TensorLike, ranks: tuple[int, int] | None = None) -> Value:
    if isinstance(input, TensorBase):
        a = input._value()
        b = source_for(other, a.dtype, "the second operand")
    else:
        b = value_of(other)
        a = source_for(input, b.dtype, "the first operand")
    shapes = f"shapes {a.shape} and {b.shape}"
    if a.dtype is bool_:
        raise error(TypeError, "needs float32 or int32, not bool")
    if ranks not in (None, (len(a.shape), len(b.shape))):
        raise error(ValueError, f"needs ranks {ranks}, not {shapes}")
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(2, len(b.shape))]:
        raise error(ValueError, f"{shapes} cannot be multiplied")
    if ranks == (3, 3) and a.shape[0] != b.shape[0]:
        raise error(ValueError, f"{shapes} have different batch sizes")
    if len(a.shape) == len(b.shape) == 1:
        return reduce("add", ew.mul(a, b), (0,))
    left = a if len(a.shape) > 1 else unsqueeze(a, 0)
    product = primitive.matmul(left, b if len(b.shape) > 1 else unsqueeze(b, 1))
    columns = b.shape[-1:] if len(b.shape) > 1 else ()
    return reshape(product, product.shape[:-2] + a.shape[-2:-1] + columns)


def matmul(input: TensorLike, other: TensorLike) -> Tensor:
    """`input @ other`. Batch dims broadcast, and a vector counts as a row or a column."""
    return wrap(_product(input, other))


def mm(input: TensorLike, mat2: TensorLike) -> Tensor:
    return wrap(_product(input, mat2, (2, 2)))


def bmm(input: TensorLike, mat2: TensorLike) -> Tensor:
    return wrap(_product(input, mat2, (3, 3)))


def mv(input: TensorLike, vec: TensorLike) -> Tensor:
    return wrap(_product(input, vec, (2, 1)))


def dot(input: TensorLike, tensor: TensorLike) -> Tensor:
    return wrap(_product(input, tensor, (1, 1)))


def outer(input: TensorLike, vec2: TensorLike) -> Tensor:
    a, b = promoted(input, vec2)
    if len(a.shape) != 1 or len(b.shape) != 1:
        raise error(ValueError, f"needs two vectors, not shapes {a.shape} and {b.shape}")
    return wrap(ew.mul(unsqueeze(a, 1), b))


def addmm(
    input: TensorLike, mat1: TensorLike, mat2: TensorLike, *, beta: Scalar = 1, alpha: Scalar = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, NaN in `input` has no effect."""
    product = mm(mat1, mat2)
    bias = wrap(broadcast_into(value_of(input), product._shape, "the input"))
    if beta == 0:
        return mul(product, alpha)
    return add(bias if beta == 1 else mul(bias, beta), product, alpha=alpha)


class ProductMethods(TensorBase):
    __slots__ = ()

    addmm = addmm
    bmm = bmm
    dot = dot
    matmul = __matmul__ = matmul
    mm = mm
    mv = mv
    outer = outer
    __rmatmul__ = reflected(matmul)
