"""Linear systems and inverses."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.core.value import Value
from wgtensor.errors import error, named
from wgtensor.linalg.arguments import square_of
from wgtensor.linalg.factorizations import pivots_of
from wgtensor.linalg.failures import require_success
from wgtensor.ops.arguments import TensorLike, axes_of, int_of, source_for, tensor_of
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import elimination, triangular
from wgtensor.primitives.elimination import Factors
from wgtensor.primitives.matmul import transposed
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.triangular import adjoint as adjoint_of
from wgtensor.primitives.triangular import identity, swap_rows
from wgtensor.primitives.views import iota, reshape
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

NO_SOLUTION = "The solver failed because the input matrix is singular."
NO_INVERSE = (
    "The diagonal element {value} is zero, the inversion could not be completed because the "
    "input matrix is singular."
)


class SolutionInfo(NamedTuple):
    result: Tensor
    info: Tensor


class InverseInfo(NamedTuple):
    inverse: Tensor
    info: Tensor


def _right_sides(given: object, a: Value, left: bool = True) -> Value:
    b = source_for(given, a.dtype, "B")
    if len(b.shape) < 2 or b.shape[-2 if left else -1] != a.shape[-1]:
        equation = "A @ X = B" if left else "X @ A = B"
        raise error(ValueError, f"shapes {a.shape} of A and {b.shape} of B do not suit {equation}")
    ew.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return b


def solved(A: TensorLike, B: TensorLike, left: bool) -> tuple[Value, Factors]:
    """The solution, and the factors that gave it."""
    a = square_of(A)
    b = source_for(B, a.dtype, "B")
    is_vector = left and (len(b.shape) == 1 or b.shape == a.shape[:-1])
    b = _right_sides(wrap(reshape(b, (*b.shape, 1)) if is_vector else b), a, left)
    factors = elimination.factor_lu(detached(a))
    if not left:
        return transposed(elimination.solve(a, *factors[:2], transposed(b), True)), factors
    x = elimination.solve(a, *factors[:2], b)
    return reshape(x, x.shape[:-1]) if is_vector else x, factors


@named
def solve_ex(
    A: TensorLike, B: TensorLike, *, left: bool = True, check_errors: bool = False
) -> SolutionInfo:
    """`solve`, with no wait. `info` counts from 1 to the first zero pivot, or is 0.

    >>> wt.linalg.solve_ex([[1.0, 2.0], [2.0, 4.0]], [1.0, 1.0]).info.item()
    2
    """
    x, factors = solved(A, B, left)
    if check_errors:
        require_success(factors.info, NO_SOLUTION)
    return SolutionInfo(wrap(x), wrap(factors.info))


@named
def solve(A: TensorLike, B: TensorLike, *, left: bool = True) -> Tensor:
    """The `X` with `A @ X = B` or, without `left`, `X @ A = B`. Batch dims broadcast.

    `B` holds vectors if it has one dim, or the shape of `A` less the last.

    >>> wt.linalg.solve([[2.0, 1.0], [1.0, 1.0]], [3.0, 2.0]).tolist()
    [1.0, 1.0]
    """
    return solve_ex(A, B, left=left, check_errors=True).result


@named
def solve_triangular(
    input: TensorLike, B: TensorLike, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, for one triangle of the input. A zero on its diagonal gives infinity or NaN.

    >>> wt.linalg.solve_triangular([[2.0, 9.0], [1.0, 1.0]], [[2.0], [3.0]], upper=False).tolist()
    [[1.0], [2.0]]
    """
    a, upper, is_unit = square_of(input), bool(upper), bool(unitriangular)
    b = _right_sides(B, a, left)
    if left:
        return wrap(triangular.solve_triangular(a, b, upper, is_unit))
    x = triangular.solve_triangular(transposed(a), transposed(b), not upper, is_unit)
    return wrap(transposed(x))


@named
def lu_solve(
    LU: TensorLike, pivots: TensorLike, B: TensorLike, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """`solve`, from the results of `lu_factor`. With `adjoint`, it solves with `A.mH`.

    >>> factors = wt.linalg.lu_factor([[2.0, 1.0], [1.0, 1.0]])
    >>> wt.linalg.lu_solve(*factors, [[3.0], [2.0]]).tolist()
    [[1.0], [1.0]]
    """
    packed = square_of(LU, "LU")
    b, swaps = _right_sides(B, packed, left), pivots_of(pivots, packed)
    x = b if left else adjoint_of(b)
    if bool(adjoint) == bool(left):
        packed = adjoint_of(packed)
        x = triangular.solve_triangular(packed, x, False)
        x = swap_rows(triangular.solve_triangular(packed, x, True, True), swaps, reverse=True)
    else:
        x = triangular.solve_triangular(packed, swap_rows(x, swaps), False, True)
        x = triangular.solve_triangular(packed, x, True)
    return wrap(x if left else adjoint_of(x))


def solve_by_cholesky(B: TensorLike, factor: TensorLike, upper: bool) -> Tensor:
    own = square_of(factor, "the factor")
    lower, above = (adjoint_of(own), own) if upper else (own, adjoint_of(own))
    halfway = triangular.solve_triangular(lower, _right_sides(B, own), False)
    return wrap(triangular.solve_triangular(above, halfway, True))


def invert_by_cholesky(factor: TensorLike, upper: bool) -> Tensor:
    own = square_of(factor, "the factor")
    *batch, size, _ = own.shape
    if size:
        counts = ew.add(iota((*batch, size), len(batch)), 1)
        zeros = ew.where(ew.eq(triangular.diagonal(detached(own)), 0), counts, size + 1)
        first = reduce("minimum", zeros, (len(batch),))
        require_success(ew.where(ew.le(first, size), first, 0), NO_INVERSE)
    return solve_by_cholesky(wrap(identity((size, size), own.dtype)), wrap(own), upper)


@named
def inv_ex(A: TensorLike, *, check_errors: bool = False) -> InverseInfo:
    """`inv`, with no wait. `info` counts from 1 to the first zero pivot, or is 0.

    >>> wt.linalg.inv_ex([[[2.0]], [[0.0]]]).info.tolist()
    [0, 1]
    """
    a = square_of(A)
    packed, pivots, info = elimination.factor_lu(detached(a))
    inverse = elimination.solve(a, packed, pivots, identity(a.shape, a.dtype))
    if check_errors:
        require_success(info, NO_INVERSE)
    return InverseInfo(wrap(inverse), wrap(info))


@named
def inv(A: TensorLike) -> Tensor:
    """The inverse. To multiply by it, `solve` is quicker and more accurate.

    >>> wt.linalg.inv([[2.0, 1.0], [1.0, 1.0]]).tolist()
    [[1.0, -1.0], [-1.0, 2.0]]
    """
    return inv_ex(A, check_errors=True).inverse


@named
def tensorinv(A: TensorLike, ind: int = 2) -> Tensor:
    """The inverse under `tensordot` over `ind` dims. Those come last in the result.

    >>> wt.linalg.tensorinv(wt.eye(6).reshape(2, 3, 6)).shape
    (6, 2, 3)
    """
    a, count = tensor_of(A), int_of(ind, "ind", low=1)
    front, back = a._shape[:count], a._shape[count:]
    if prod(front) != prod(back):
        raise error(ValueError, f"the sizes {front} and {back} must have the same product")
    return inv(a.reshape(prod(front), prod(back))).reshape(back + front)


@named
def tensorsolve(A: TensorLike, B: TensorLike, dims: Sequence[int] | None = None) -> Tensor:
    """The `X` with `tensordot(A, X, X.ndim) = B`, once the `dims` of `A` are moved to the end.

    >>> wt.linalg.tensorsolve(wt.eye(6).reshape(6, 2, 3), wt.ones(6)).shape
    (2, 3)
    """
    a = tensor_of(A)
    b, moved = wrap(source_for(B, a.dtype, "B")), axes_of(dims or (), a.ndim)
    a = a.permute([*[axis for axis in range(a.ndim) if axis not in moved], *moved])
    shape, size = a._shape[b.ndim :], b.numel()
    if prod(shape) != size or a.numel() != size * size:
        raise error(ValueError, f"shapes {a._shape} and {b._shape} do not make a square system")
    return solve(a.reshape(size, size), b.reshape(size)).reshape(shape)
