"""Norms, and the cross product."""

from __future__ import annotations

from math import inf

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.dtypes import DType
from wgtensor.errors import error, named
from wgtensor.linalg.arguments import matrices_of, square_of
from wgtensor.linalg.decompositions import svdvals
from wgtensor.linalg.solvers import inv_ex
from wgtensor.ops.arguments import Dims, TensorLike, axes_of, inexact_as, one_of, tensor_of
from wgtensor.ops.declaration import with_numpy_spellings
from wgtensor.ops.halves import in_float32
from wgtensor.primitives.reductions import kept_shape
from wgtensor.tensor import Tensor

MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, inf, -inf)


@named
@with_numpy_spellings
def vector_norm(
    x: TensorLike,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The norm of the elements along the dims, by default all of them.

    >>> wt.linalg.vector_norm([[3.0], [-4.0]])
    tensor(5.)
    """
    if ord is None or isinstance(ord, str):
        raise error(TypeError, f"ord must be a number, not {ord!r}")
    return ops.norm(x, ord, dim, keepdim, dtype=dtype)


@named
@with_numpy_spellings
@in_float32
def matrix_norm(
    input: TensorLike,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The norm of the matrices in two dims.

    An `ord` of 1 or inf is the largest sum of a column's or a row's sizes, and 2 the largest
    singular value. Their negatives take the smallest. "nuc" is the sum of the singular values.

    >>> wt.linalg.matrix_norm([[0.0, -2.0], [3.0, 0.0]], "nuc")
    tensor(5.)
    """
    x = wrap(inexact_as(input, dtype))
    one_of(ord, "a matrix's ord", MATRIX_ORDERS)
    if len(axes := axes_of(dim, x.ndim) if x.ndim > 1 else ()) != 2:
        raise error(ValueError, f"needs two dims of a matrix, not {dim} of shape {x._shape}")
    if ord == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if ord in (2, -2, "nuc"):
        sizes = svdvals(x.movedim(axes, (-2, -1)))
    else:
        summed, compared = axes if ord in (1, -1) else axes[::-1]
        sizes = x.abs().sum(summed).movedim(compared - (compared > summed), -1)
    if ord == "nuc" or (ord in (1, 2, inf) and not sizes._shape[-1]):
        result = sizes.sum(-1)
    else:
        result = (ops.amax if ord in (1, 2, inf) else ops.amin)(sizes, -1)
    return result.reshape(kept_shape(x._shape, axes)) if keepdim else result


@named
@with_numpy_spellings
def norm(
    input: TensorLike,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`vector_norm` over one dim, or `matrix_norm` over two. By default, the 2-norm of it all.

    >>> wt.linalg.norm([[1.0, -2.0], [3.0, 4.0]], 1)
    tensor(6.)
    """
    x = tensor_of(input)
    if ord is None and dim is None:
        return vector_norm(x, keepdim=keepdim, dtype=dtype)
    axes = axes_of(range(x.ndim) if dim is None else dim, x.ndim)
    if len(axes) == 2:
        return matrix_norm(x, "fro" if ord is None else ord, axes, keepdim, dtype=dtype)
    if len(axes) != 1 or isinstance(ord, str):
        raise error(ValueError, f"ord={ord!r} does not suit the dims {axes} of shape {x._shape}")
    return vector_norm(x, 2 if ord is None else float(ord), axes, keepdim, dtype=dtype)


@named
def cond(A: TensorLike, p: float | str | None = None) -> Tensor:
    """The condition number: the `matrix_norm` of `A` times that of its inverse, by default with 2.

    >>> wt.linalg.cond([[0.0, -2.0], [8.0, 0.0]])
    tensor(4.)
    """
    one_of(p, "p", (None, *MATRIX_ORDERS))
    a = wrap(matrices_of(A) if p in (None, 2, -2) else square_of(A))
    if 0 in a._shape:
        return a.abs().sum((-2, -1))
    if p is None or p in (2, -2):
        values = svdvals(a)
        largest, smallest = values[..., 0], values[..., -1]
        return smallest / largest if p == -2 else largest / smallest
    inverse, info = inv_ex(a)
    is_singular = info != 0
    inverse = ops.where(is_singular[..., None, None], a, inverse)
    return ops.where(is_singular, inf, matrix_norm(a, p) * matrix_norm(inverse, p))


@named
@with_numpy_spellings
def cross(input: TensorLike, other: TensorLike, *, dim: int = -1) -> Tensor:
    """The cross product along `dim`. The other dims broadcast.

    >>> wt.linalg.cross([[1, 0, 0]], [[0, 1, 0]]).tolist()
    [[0, 0, 1]]
    """
    return ops.cross(input, other, dim)
