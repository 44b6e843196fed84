"""QR, eigenvalues and singular values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import MultiPrimitive, bind
from wgtensor.core.value import Value
from wgtensor.errors import named
from wgtensor.kernels.array import constant
from wgtensor.linalg.arguments import matrices_of, square_of
from wgtensor.linalg.failures import require_success
from wgtensor.ops.arguments import TensorLike, one_of
from wgtensor.primitives.orthogonal.eigen import GeneralEigen, HermitianEigen
from wgtensor.primitives.orthogonal.qr import QR
from wgtensor.primitives.orthogonal.singular import SVD
from wgtensor.primitives.triangular import adjoint
from wgtensor.tensor import Tensor

NO_CONVERGENCE = (
    "The algorithm failed to converge because the input matrix contained non-finite values, or is "
    "ill-conditioned."
)


class QRFactors(NamedTuple):
    Q: Tensor
    R: Tensor


class Eigenpairs(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDFactors(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def _converged(primitive: MultiPrimitive, a: Value) -> Sequence[Tensor]:
    info, *results = bind(primitive, a)
    require_success(info, NO_CONVERGENCE)
    return list(map(wrap, results))


@named
def qr(A: TensorLike, mode: str = "reduced") -> QRFactors:
    """`A = Q @ R`, with LAPACK's signs. `Q` is square if the mode is "complete", and empty for "r".

    >>> wt.linalg.qr([[0.0, 1.0], [2.0, 4.0]]).R.tolist()
    [[-2.0, -4.0], [0.0, -1.0]]
    """
    one_of(mode, "mode", ("reduced", "complete", "r"))
    r, *q = bind(QR(mode), matrices_of(A))
    return QRFactors(wrap(q[0] if q else constant(0, r.dtype, (0,))), wrap(r))


def _lower_of(A: TensorLike, UPLO: str) -> Value:
    """A matrix whose lower triangle stands for the Hermitian one."""
    one_of(UPLO, "UPLO", ("L", "U", "l", "u"))
    return square_of(A) if UPLO in "Ll" else adjoint(square_of(A))


@named
def eigh(A: TensorLike, UPLO: str = "L") -> Eigenpairs:
    """The rising eigenvalues of a symmetric or Hermitian matrix, and orthonormal eigenvectors.

    Only the lower triangle is read or, with `UPLO="U"`, the upper one.

    >>> values, vectors = wt.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])
    >>> values.tolist(), vectors.shape
    ([1.0, 3.0], (2, 2))
    """
    return Eigenpairs(*_converged(HermitianEigen(True), _lower_of(A, UPLO)))


@named
def eigvalsh(A: TensorLike, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`.

    >>> wt.linalg.eigvalsh([[2.0, 1.0], [1.0, 2.0]]).tolist()
    [1.0, 3.0]
    """
    return _converged(HermitianEigen(False), _lower_of(A, UPLO))[0]


@named
def eig(A: TensorLike) -> Eigenpairs:
    """The complex eigenvalues of a matrix of up to 128 rows, and eigenvectors of length 1.

    >>> wt.linalg.eig([[1.0, 0.0], [0.0, 2.0]]).eigenvectors.real.tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return Eigenpairs(*_converged(GeneralEigen(True), square_of(A)))


@named
def eigvals(A: TensorLike) -> Tensor:
    """The eigenvalues of `eig`, in no fixed order.

    >>> wt.linalg.eigvals([[0.0, -1.0], [1.0, 0.0]]).imag.tolist()
    [1.0, -1.0]
    """
    return _converged(GeneralEigen(False), square_of(A))[0]


def _check_driver(driver: str | None) -> None:
    """PyTorch's names for cuSOLVER's methods. One method serves them all."""
    one_of(driver, "driver", (None, "gesvd", "gesvdj", "gesvda"))


@named
def svd(A: TensorLike, full_matrices: bool = True, *, driver: str | None = None) -> SVDFactors:
    """`A = U @ diag(S) @ Vh`, with `S` falling. With `full_matrices`, `U` and `Vh` are square.

    >>> U, S, Vh = wt.linalg.svd([[0.0, 2.0, 0.0], [3.0, 0.0, 0.0]], full_matrices=False)
    >>> (U * S @ Vh).tolist()
    [[0.0, 2.0, 0.0], [3.0, 0.0, 0.0]]
    """
    _check_driver(driver)
    values, u, vh = _converged(SVD(True, bool(full_matrices)), matrices_of(A))
    return SVDFactors(u, values, vh)


@named
def svdvals(A: TensorLike, *, driver: str | None = None) -> Tensor:
    """The singular values, falling.

    >>> wt.linalg.svdvals([[0.0, 2.0], [3.0, 0.0]]).tolist()
    [3.0, 2.0]
    """
    _check_driver(driver)
    return _converged(SVD(False), matrices_of(A))[0]
