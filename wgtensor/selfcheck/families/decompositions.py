"""Cases for QR, eigenvalues and singular values."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import Case, normal


def orthogonal() -> Iterator[Case]:
    for shape in ((40, 5, 4), (3000, 6)):
        a = normal(*shape)
        yield Case(f"qr of {shape}", wt.linalg.qr, [a], tuple(np.linalg.qr(a)), 1e-5, 1e-4)
    for shape in ((40, 5, 5), (70, 70)):
        a = normal(*shape)
        symmetric = a + a.swapaxes(-1, -2)
        expected = np.linalg.eigvalsh(symmetric), symmetric
        yield Case(f"eigh of {shape}", _through_eigh, [symmetric], expected, 1e-5, 1e-4)
        expected = np.linalg.svd(a, compute_uv=False), a
        yield Case(f"svd of {shape}", _through_svd, [a], expected, 1e-5, 1e-4)
    a = normal(6, 6)
    expected = np.linalg.eigvalsh(a), np.tril(a) + np.tril(a, -1).T
    yield Case("eigh in float64", _through_eigh, [a], expected, 1e-13, 1e-13, is_double=True)
    a = normal(3, 12, 12)
    expected = np.sort(np.linalg.eigvals(a).real), np.zeros(a.shape)
    yield Case("eig", _through_eig, [a], expected, 1e-5, 1e-4)


def _through_eigh(a: wt.Tensor) -> tuple[wt.Tensor, wt.Tensor]:
    """The values, and the matrix again, which does not depend on the vectors' signs."""
    values, vectors = wt.linalg.eigh(a)
    return values, vectors * values[..., None, :] @ vectors.mT


def _through_svd(a: wt.Tensor) -> tuple[wt.Tensor, wt.Tensor]:
    u, values, vh = wt.linalg.svd(a)
    return values, u * values[..., None, :] @ vh


def _through_eig(a: wt.Tensor) -> tuple[wt.Tensor, wt.Tensor]:
    values, vectors = wt.linalg.eig(a)
    residual = a.to(vectors.dtype) @ vectors - vectors * values[..., None, :]
    return values.real.sort().values, residual.abs() / vectors.abs().amax(-2, keepdim=True)
