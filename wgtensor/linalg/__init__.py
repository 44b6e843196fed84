"""`torch.linalg`: norms, decompositions and solvers, for one matrix or a batch of them."""

from wgtensor.errors import LinAlgError
from wgtensor.linalg.decompositions import eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from wgtensor.linalg.determinants import det, slogdet
from wgtensor.linalg.factorizations import cholesky, cholesky_ex, lu, lu_factor, lu_factor_ex
from wgtensor.linalg.least_squares import lstsq, matrix_rank, pinv
from wgtensor.linalg.norms import cond, cross, matrix_norm, norm, vector_norm
from wgtensor.linalg.powers import matrix_exp, matrix_power, vander
from wgtensor.linalg.products import diagonal, matmul, multi_dot, vecdot
from wgtensor.linalg.reflections import householder_product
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
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
