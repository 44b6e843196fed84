"""Recognises PyTorch's objects and reads its tensors, without importing it.

An object of PyTorch's can only exist once the program has imported it, so `sys.modules` is enough.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from wgtensor.dtypes import DTYPES
from wgtensor.errors import error


def is_tensor(value: object) -> bool:
    """Whether the value is a `torch.Tensor`."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_trainable(value: object) -> bool:
    """Whether the value is a `torch.nn.Module` or a `torch.nn.Parameter`."""
    nn = sys.modules.get("torch.nn")
    return isinstance(value, (getattr(nn, "Module", ()), getattr(nn, "Parameter", ())))


def type_name(value: object) -> str:
    """The name of the value's class, marked if it is PyTorch's, whose names match ours."""
    name = type(value).__name__
    return f"PyTorch's {name}" if is_tensor(value) or is_trainable(value) else name


def to_numpy(name: str, tensor: Any) -> np.ndarray[Any, Any]:
    """The values of a `torch.Tensor` of any device and layout."""
    if tensor.is_meta:
        raise error(ValueError, f"{name!r} is on PyTorch's meta device, so it has no values")
    own = DTYPES.get(str(tensor.dtype).removeprefix("torch."))
    if tensor.is_complex() and own is None:
        raise error(TypeError, f"{name!r} has the dtype {tensor.dtype}, which is not supported")
    tensor = tensor.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    # NumPy has neither bfloat16 nor FP8.
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    array = np.asarray((tensor.float() if is_narrow else tensor).numpy(force=True))
    return array.astype(own.numpy, copy=False) if own else array
