"""`torch.linalg`: norms, decompositions and solvers, for one matrix or a batch of them."""

from wgtensor.errors import LinAlgError
from wgtensor.linalg.factorizations import cholesky, cholesky_ex, lu, lu_factor, lu_factor_ex
from wgtensor.linalg.norms import cross, norm, vector_norm
from wgtensor.linalg.powers import matrix_exp, matrix_power, vander
from wgtensor.linalg.products import diagonal, matmul, multi_dot, vecdot
from wgtensor.linalg.solvers import (
    inv,
    inv_ex,
    lu_solve,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cross",
    "diagonal",
    "inv",
    "inv_ex",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_power",
    "multi_dot",
    "norm",
    "solve",
    "solve_ex",
    "solve_triangular",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
