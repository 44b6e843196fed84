"""Lets autocast's copies of one tensor share their memory, for as long as a graph saves any.

Each use still has a tensor and a node of its own, so gradients add up in the weight's precision.
Only the immutable value is shared, and it is found by the value that it was made from. So no
write, however it is made, can leave a stale copy.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Any
from weakref import WeakValueDictionary

import torch

from wgtensor.compiler.graph import PendingOp
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.kernels.array import Array
from wgtensor.torch import tensors


class _Copy:
    """The storages that show it keep it alive."""

    def __init__(self, value: Value) -> None:
        self.value = value


class _Thread(threading.local):
    is_sharing = False


_COPIES: WeakValueDictionary[Hashable, _Copy] = WeakValueDictionary()
_thread = _Thread()


def shared_cast(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    try:
        _thread.is_sharing = x.layout == torch.strided
        return x.to(dtype)
    finally:
        _thread.is_sharing = False


def copy_into_new(result: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """The end of `x.to`, whose result has a storage of its own."""
    is_shared = _thread.is_sharing and tensors.is_on_device(x) and tensors.is_on_device(result)
    identity = is_shared and _identity(tensors.cell_in(x.untyped_storage()).data())
    if not identity:
        return result.copy_(x)
    key = identity, state.base_level, tensors.layout_of(x), x.dtype, x.is_neg(), result.dtype
    storage = result.untyped_storage()
    if (found := _COPIES.get(key)) is None:
        result.copy_(x)
        found = _COPIES[key] = _Copy(storage.cell.data())
    else:
        storage.cell.write(found.value)
    storage.shared_copy = found
    return result


def _identity(data: Any) -> Hashable:
    """It does not keep the value alive. A write over a buffer drops what is cached on it."""
    if type(data) is Array and data.buffer is not None:
        return data.buffer.derived.setdefault("identity", object()), data.layout, data.dtype
    return (data.number,) if type(data) is PendingOp else None
