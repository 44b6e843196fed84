"""The Cholesky and LU factorizations."""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import int32
from wgtensor.errors import called_op, error, named
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import constant
from wgtensor.linalg.arguments import matrices_of, square_of
from wgtensor.linalg.failures import require_success
from wgtensor.ops.arguments import TensorLike, source_for
from wgtensor.primitives import elimination
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.triangular import adjoint, identity, swap_rows
from wgtensor.tensor import Tensor

NOT_DEFINITE = (
    "The factorization could not be completed because the input is not positive-definite "
    "(the leading minor of order {value} is not positive-definite)."
)
ZERO_PIVOT = (
    "U[{value},{value}] is zero and using it on lu_solve would result in a division by zero. "
    "linalg.lu and linalg.lu_factor_ex factor such a matrix too."
)


class CholeskyInfo(NamedTuple):
    L: Tensor
    info: Tensor


class Factored(NamedTuple):
    LU: Tensor
    pivots: Tensor


class FactoredInfo(NamedTuple):
    LU: Tensor
    pivots: Tensor
    info: Tensor


class Unpacked(NamedTuple):
    P: Tensor
    L: Tensor
    U: Tensor


@named
def cholesky_ex(
    input: TensorLike, *, upper: bool = False, check_errors: bool = False
) -> CholeskyInfo:
    """`cholesky`, with no wait. `info` is the order of the first bad leading minor, or 0.

    >>> wt.linalg.cholesky_ex([[1.0, 2.0], [2.0, 1.0]]).info.item()
    2
    """
    a = square_of(input)
    factor, info = elimination.cholesky(adjoint(a) if upper else a)
    if check_errors:
        require_success(info, NOT_DEFINITE)
    return CholeskyInfo(wrap(adjoint(factor) if upper else factor), wrap(info))


@named
def cholesky(input: TensorLike, *, upper: bool = False) -> Tensor:
    """The triangle `L` with `L @ L.mH` equal to a Hermitian positive-definite matrix.

    It reads the input's lower triangle. With `upper`, it reads the other one and gives `L.mH`.

    >>> wt.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return cholesky_ex(input, upper=upper, check_errors=True).L


@named
def lu_factor_ex(A: TensorLike, *, pivot: bool = True, check_errors: bool = False) -> FactoredInfo:
    """`lu_factor`, with no wait. `info` counts from 1 to the first zero pivot, or is 0.

    >>> wt.linalg.lu_factor_ex([[1.0, 2.0], [2.0, 4.0]]).info.item()
    2
    """
    factors = elimination.factor_lu(matrices_of(A), bool(pivot))
    if check_errors:
        require_success(factors.info, ZERO_PIVOT)
    return FactoredInfo(*map(wrap, factors))


@named
def lu_factor(A: TensorLike, *, pivot: bool = True) -> Factored:
    """Both factors of `lu` in one matrix, and for each row the one, from 1, that it swapped with.

    >>> LU, pivots = wt.linalg.lu_factor([[1.0, 3.0], [2.0, 4.0]])
    >>> LU.tolist(), pivots.tolist()
    ([[2.0, 4.0], [0.5, 1.0]], [2, 2])
    """
    return Factored(*lu_factor_ex(A, pivot=pivot, check_errors=True)[:2])


@named
def lu(A: TensorLike, *, pivot: bool = True) -> Unpacked:
    """A permutation, a lower triangle with a unit diagonal, and an upper one: `A = P @ L @ U`.

    Without `pivot`, `P` is empty.

    >>> wt.linalg.lu([[1.0, 3.0], [2.0, 4.0]]).L.tolist()
    [[1.0, 0.0], [0.5, 1.0]]
    """
    packed, pivots, _ = elimination.factor_lu(matrices_of(A), bool(pivot))
    return unpack(packed, pivots if pivot else None)


def unpack(packed: Value, pivots: Value | None, has_triangles: bool = True) -> Unpacked:
    """What is not asked for is empty."""
    nothing: Value = constant(0, packed.dtype, (0,))
    permutation = nothing
    if pivots is not None:
        square = (*packed.shape[:-1], packed.shape[-2])
        permutation = swap_rows(identity(square, packed.dtype), pivots, reverse=True)
    lower, upper = elimination.unpacked(packed) if has_triangles else (nothing, nothing)
    return Unpacked(wrap(permutation), wrap(lower), wrap(upper))


def pivots_of(given: TensorLike, packed: Value) -> Value:
    """The user's pivots for these factors. Their range is checked as an index's is."""
    pivots, (*batch, rows, columns) = source_for(given, int32, "pivots"), packed.shape
    if pivots.shape != (*batch, min(rows, columns)):
        shapes = f"pivots of shape {pivots.shape} do not suit factors of shape {packed.shape}"
        raise error(ValueError, shapes)
    site = Site(RuntimeError, f"{called_op()}: pivot {{value}} is not a row, counted from 1")
    bind(Check(site, 1, rows + 1), pivots)
    return pivots
