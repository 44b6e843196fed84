"""Sparse COO, CSR and CSC tensors: PyTorch's own structure, round dense tensors on the device."""

import torch

from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.fallback import missing
from wgtensor.torch.sparse import arithmetic, products, softmax, structure  # noqa: F401

_FALLBACKS = torch.library.Library("_", "IMPL")


def register() -> None:
    for key in structure.KEYS:
        _FALLBACKS.fallback(as_kernel(missing), key)
