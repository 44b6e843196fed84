"""The standard's linear algebra."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.array_api.elementwise import FUNCTIONS, promoted
from wgtensor.array_api.manipulation import matrix_transpose as matrix_transpose
from wgtensor.array_api.statistics import sum
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.ops.arguments import Dims
from wgtensor.tensor import Tensor

__all__ = [
    *("cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv"),
    *("matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv"),
    *("qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm"),
]

cholesky, det, inv, qr = wt.linalg.cholesky, wt.linalg.det, wt.linalg.inv, wt.linalg.qr
eig, eigh, eigvals, eigvalsh = wt.linalg.eig, wt.linalg.eigh, wt.linalg.eigvals, wt.linalg.eigvalsh
matrix_power, matrix_rank, pinv = wt.linalg.matrix_power, wt.linalg.matrix_rank, wt.linalg.pinv
slogdet, svd, svdvals = wt.linalg.slogdet, wt.linalg.svd, wt.linalg.svdvals
matmul = FUNCTIONS["matmul"]


def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    return wt.linalg.cross(*wt.broadcast_tensors(*promoted(x1, x2)), dim=axis)


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    return wt.diagonal(x, offset, -2, -1)


def trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    return sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    return wt.outer(*promoted(x1, x2))


def tensordot(x1: Tensor, x2: Tensor, /, *, axes: Any = 2) -> Tensor:
    a, b = promoted(x1, x2)
    return wt.tensordot(a, b, axes)


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    if x1.size(axis) != x2.size(axis):
        raise error(ValueError, f"vectors of {x1.size(axis)} and {x2.size(axis)} elements differ")
    a, b = (x.movedim(axis, -1) for x in promoted(x1, x2))
    return wt.matmul(a.conj().unsqueeze(-2), b.unsqueeze(-1))[..., 0, 0]


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """PyTorch would take a matrix of shape `x1.shape[:-1]` for a batch of vectors."""
    a, b = promoted(x1, x2)
    return wt.linalg.solve(a, b.unsqueeze(0) if b.ndim == a.ndim - 1 > 1 else b)


def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    return wt.linalg.matrix_norm(x, ord, keepdim=keepdims)


def vector_norm(
    x: Tensor, /, *, axis: Dims = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    if axis == ():  # PyTorch would take that for all of them.
        return wt.linalg.vector_norm(x.unsqueeze(-1), ord, -1)
    return wt.linalg.vector_norm(x, ord, axis, keepdims)
