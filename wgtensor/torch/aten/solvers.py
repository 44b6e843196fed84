"""The Cholesky and LU factorizations, and what stands on them. PyTorch has the gradients."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.core.value import Value
from wgtensor.linalg import factorizations, solvers
from wgtensor.linalg.arguments import square_of
from wgtensor.linalg.failures import require_success
from wgtensor.primitives.determinants import determinant, log_determinant
from wgtensor.primitives.elimination import factor_lu
from wgtensor.primitives.matmul import transposed
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements

for _name in ("cholesky_ex", "inv_ex", "lu", "lu_factor_ex", "lu_solve", "matrix_exp"):
    implements(f"linalg_{_name}")(getattr(wt.linalg, _name))
implements("linalg_solve_triangular")(wt.linalg.solve_triangular)
implements("_cholesky_solve_helper")(wt.cholesky_solve)
implements("cholesky_inverse")(wt.cholesky_inverse)
implements("lu_unpack")(wt.lu_unpack)

# What `info` means, by a word in the name of the function that got it.
_PROBLEMS = {
    "inv": solvers.NO_INVERSE,
    "solve": solvers.NO_SOLUTION,
    "cholesky": factorizations.NOT_DEFINITE,
    "lu_factor": factorizations.ZERO_PIVOT,
}


@implements("_linalg_check_errors.default")
def _check_errors(info: Tensor, name: str, *, is_matrix: bool) -> tuple[()]:
    problems = [problem for word, problem in _PROBLEMS.items() if word in name]
    require_success(info._value(), [*problems, "It failed, with the code {value}."][0], name)
    return ()


@implements("cholesky")
def _cholesky(a: Tensor, upper: bool) -> Tensor:
    return wt.linalg.cholesky(a, upper=upper)


@implements("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> list[Any]:
    x, factors = solvers.solved(a, b, left)
    if check_errors:
        require_success(factors.info, solvers.NO_SOLUTION)
    return [wrap(each) for each in (x, *factors)]


@implements("triangular_solve")
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transpose: bool, is_unit: bool
) -> tuple[Tensor, Tensor]:
    own = a.mT if transpose else a
    x = wt.linalg.solve_triangular(own, b, upper=upper != transpose, unitriangular=is_unit)
    return x, a.expand(*x.shape[:-2], -1, -1)


def _factored(matrix: Tensor) -> tuple[Value, Value, Value]:
    """The gradients of determinants take the factors of a real row-major matrix for those of its
    transpose, which is what LAPACK sees there."""
    a = square_of(matrix)
    a = transposed(a) if matrix.is_contiguous() and not a.dtype.is_complex else a
    return a, *factor_lu(a)[:2]


@implements("_linalg_det")
def _det(matrix: Tensor) -> list[Tensor]:
    a, *factors = _factored(matrix)
    return [wrap(each) for each in (determinant(a, *factors), *factors)]


@implements("_linalg_slogdet")
def _slogdet(matrix: Tensor) -> list[Tensor]:
    a, *factors = _factored(matrix)
    return [wrap(each) for each in (*log_determinant(a, *factors), *factors)]
