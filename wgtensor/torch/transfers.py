"""Copies between the device and PyTorch's tensors on the CPU."""

from __future__ import annotations

import numpy as np
import torch

from wgtensor.cells.host import from_host, to_host
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, bfloat16
from wgtensor.torch.tensors import TORCH_DTYPES


def uploaded(tensor: torch.Tensor, dtype: DType) -> Value:
    tensor = tensor.detach().to("cpu", TORCH_DTYPES[dtype]).resolve_conj().resolve_neg()
    # A tensor that has been through `numpy()` can never be resized, but DLPack leaves no mark.
    if dtype is bfloat16:
        return from_host(np.from_dlpack(tensor.view(torch.int16)).view(dtype.numpy), dtype)
    return from_host(np.from_dlpack(tensor), dtype)


def downloaded(value: Value) -> torch.Tensor:
    array = np.require(to_host(value), requirements=["A", "W"])
    if value.dtype is bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
