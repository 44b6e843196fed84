"""Norms, and the cross product."""

from __future__ import annotations

from math import inf

from wgtensor import ops
from wgtensor.dtypes import DType
from wgtensor.errors import error, named
from wgtensor.ops.arguments import Dims, TensorLike, axes_of, float_tensor, one_of
from wgtensor.ops.declaration import with_numpy_spellings
from wgtensor.ops.halves import in_float32
from wgtensor.tensor import Tensor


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
def norm(
    input: TensorLike,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """A vector norm over one dim, or a matrix norm over two: "fro", 1, -1, inf or -inf.

    >>> wt.linalg.norm([[1.0, -2.0], [3.0, 4.0]], 1)
    tensor(6.)
    """
    x = float_tensor(input, dtype)
    if ord is None and dim is None:
        return vector_norm(x, keepdim=keepdim)
    axes = axes_of(range(x.ndim) if dim is None else dim, x.ndim)
    if len(axes) != 2 and (len(axes) != 1 or isinstance(ord, str)):
        raise error(ValueError, f"ord={ord!r} does not suit the dims {axes} of shape {x._shape}")
    if ord is None or ord == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if len(axes) == 1:
        return vector_norm(x, float(ord), axes, keepdim)
    if ord in (2, -2, "nuc"):
        raise error(NotImplementedError, f"the matrix norm with ord={ord!r} needs singular values")
    one_of(ord, "a matrix's ord", ("fro", 1, -1, inf, -inf))
    summed, compared = axes if ord in (1, -1) else axes[::-1]
    totals = x.abs().sum(summed, keepdim=True)
    if ord in (1, inf) and not x._shape[compared]:
        result = totals.sum(compared, keepdim=True)
    else:
        result = (ops.amax if ord in (1, inf) else ops.amin)(totals, compared, keepdim=True)
    return result if keepdim else result.squeeze(axes)


@named
@with_numpy_spellings
def cross(input: TensorLike, other: TensorLike, *, dim: int = -1) -> Tensor:
    """The cross product along `dim`. The other dims broadcast.

    >>> wt.linalg.cross([[1, 0, 0]], [[0, 1, 0]]).tolist()
    [[0, 0, 1]]
    """
    return ops.cross(input, other, dim)
