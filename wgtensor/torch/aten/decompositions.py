"""QR, eigenvalues, singular values and least squares. PyTorch builds the rest from these."""

from __future__ import annotations

from collections.abc import Sequence

import wgtensor as wt
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, same_as_ours

same_as_ours("geqrf ormqr")
implements("linalg_qr")(wt.linalg.qr)
implements("linalg_householder_product")(wt.linalg.householder_product)
implements("linalg_eig")(wt.linalg.eig)
implements("linalg_eigvals.out _linalg_eigvals")(wt.linalg.eigvals)
implements("linalg_lstsq.default linalg_lstsq.out")(wt.linalg.lstsq)


@implements("_linalg_eigh")
def _eigh(a: Tensor, uplo: str, has_vectors: bool) -> Sequence[Tensor]:
    return wt.linalg.eigh(a, uplo) if has_vectors else (wt.linalg.eigvalsh(a, uplo), a.new_empty(0))


@implements("_linalg_svd")
def _svd(
    a: Tensor, is_full: bool, has_vectors: bool, driver: str | None = None
) -> Sequence[Tensor]:
    if has_vectors:
        return wt.linalg.svd(a, is_full, driver=driver)
    return a.new_empty(0), wt.linalg.svdvals(a, driver=driver), a.new_empty(0)
