"""The functions of `linalg` that PyTorch also has as ops and methods.

Each imports its part when it is called, so that `import wgtensor` loads none of `linalg`.
"""

from __future__ import annotations

from math import nan
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, tensor_of
from wgtensor.ops.declaration import op
from wgtensor.primitives import elementwise as ew

if TYPE_CHECKING:
    from wgtensor.linalg.determinants import SignedLog
    from wgtensor.linalg.factorizations import Unpacked
    from wgtensor.tensor import Tensor


@op(method=True)
def inverse(input: TensorLike) -> Tensor:
    """The same as `linalg.inv`.

    >>> wt.inverse([[2.0, 0.0], [0.0, 4.0]]).tolist()
    [[0.5, 0.0], [0.0, 0.25]]
    """
    from wgtensor import linalg

    return linalg.inv(input)


@op(method=True)
def det(input: TensorLike) -> Tensor:
    """The same as `linalg.det`.

    >>> wt.det([[2.0, 0.0], [0.0, 4.0]])
    tensor(8.)
    """
    from wgtensor import linalg

    return linalg.det(input)


@op(method=True)
def slogdet(input: TensorLike) -> SignedLog:
    """The same as `linalg.slogdet`.

    >>> wt.slogdet([[-1.0]]).sign
    tensor(-1.)
    """
    from wgtensor import linalg

    return linalg.slogdet(input)


@op(method=True)
def logdet(input: TensorLike) -> Tensor:
    """The logarithm of the determinant, which is NaN where that is negative.

    >>> wt.logdet([[[1.0]], [[0.0]], [[-1.0]]]).tolist()
    [0.0, -inf, nan]
    """
    sign, log = (x._value() for x in slogdet(input))
    if sign.dtype.is_complex:
        return wrap(ew.make_complex(log, ew.apply("atan2", ew.imag(sign), ew.real(sign))))
    return wrap(ew.where(ew.lt(sign, 0), nan, log))


@op(method=True)
def matrix_power(input: TensorLike, n: int) -> Tensor:
    """The same as `linalg.matrix_power`.

    >>> wt.matrix_power([[1, 1], [0, 1]], 5).tolist()
    [[1, 5], [0, 1]]
    """
    from wgtensor import linalg

    return linalg.matrix_power(input, n)


@op(method=True)
def matrix_exp(input: TensorLike) -> Tensor:
    """The same as `linalg.matrix_exp`.

    >>> wt.matrix_exp(wt.zeros(2, 2)).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    from wgtensor import linalg

    return linalg.matrix_exp(input)


@op()
def vander(x: TensorLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """`linalg.vander` of a vector, by default with the highest power first.

    >>> wt.vander([2, 3], 3).tolist()
    [[4, 2, 1], [9, 3, 1]]
    """
    from wgtensor import linalg

    points = tensor_of(x)
    if points.ndim != 1:
        raise error(ValueError, f"needs a vector, not shape {points._shape}")
    powers = linalg.vander(points, N)
    return powers if increasing else powers.flip(1)


@op(method=True)
def cholesky_solve(input: TensorLike, input2: TensorLike, upper: bool = False) -> Tensor:
    """The `X` with `A @ X = input`, where `input2` is the Cholesky factor of `A`.

    >>> wt.cholesky_solve([[6.0], [12.0]], [[2.0, 0.0], [1.0, 3.0]]).tolist()
    [[1.0], [1.0]]
    """
    from wgtensor.linalg import solvers

    return solvers.solve_by_cholesky(input, input2, upper)


@op(method=True)
def cholesky_inverse(input: TensorLike, upper: bool = False) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor.

    >>> wt.cholesky_inverse([[1.0, 0.0], [1.0, 1.0]]).tolist()
    [[2.0, -1.0], [-1.0, 1.0]]
    """
    from wgtensor.linalg import solvers

    return solvers.invert_by_cholesky(input, upper)


@op()
def lu_unpack(
    LU_data: TensorLike, LU_pivots: TensorLike, unpack_data: bool = True, unpack_pivots: bool = True
) -> Unpacked:
    """The results of `linalg.lu`, from those of `linalg.lu_factor`. Unwanted ones are empty.

    >>> wt.lu_unpack(*wt.linalg.lu_factor([[1.0, 3.0], [2.0, 4.0]])).P.tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    from wgtensor.linalg import arguments, factorizations

    packed = arguments.matrices_of(LU_data, "LU_data")
    pivots = factorizations.pivots_of(LU_pivots, packed) if unpack_pivots else None
    return factorizations.unpack(packed, pivots, unpack_data)
