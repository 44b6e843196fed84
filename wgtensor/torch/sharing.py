"""Tensors that PyTorch and wgtensor share, without a copy."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import torch

from wgtensor.cells.cell import Storage, StoredCell
from wgtensor.core.export import is_exporting
from wgtensor.core.state import is_grad_enabled, state
from wgtensor.core.value import Pending, Value
from wgtensor.errors import error, named
from wgtensor.tensor import Tensor
from wgtensor.torch import private
from wgtensor.torch.tensors import is_on_device, tensor_on, unwrapped

_DATA: Any = vars(Storage)["data"]
# Empty tensors that hold the sharers' version counters, by our storage and then by PyTorch's.
_versions: WeakKeyDictionary[Storage, WeakKeyDictionary[Any, Any]] = WeakKeyDictionary()


def _write(storage: Storage, data: Value) -> None:
    is_being_computed = isinstance(_DATA.__get__(storage), Pending) and state.base_level is None
    _DATA.__set__(storage, data)
    if not is_being_computed and not state.in_torch_kernel:  # PyTorch counts its own ops' writes.
        for handles in _versions[storage].values():
            torch.autograd.graph.increment_version(list(handles.values()))


class _SharedStorage(Storage):
    """Tells PyTorch of wgtensor's writes, or a backward pass would use values that have changed."""

    __slots__ = ()
    data: Any = property(_DATA.__get__, _write)


def _lend(tensor: torch.Tensor, storage: Storage) -> None:
    tensor.untyped_storage().is_lent = True
    if tensor.is_inference() or is_exporting():
        return
    base = tensor if (viewed := private.base_of(tensor)) is None else viewed
    owners = _versions.setdefault(storage, WeakKeyDictionary())
    handles = owners.setdefault(tensor.untyped_storage(), {})
    handle = handles[id(base)] = base.detach()
    handle.data = base.new_empty(0)  # It keeps the counter, and lets go of the data.
    storage.__class__ = _SharedStorage


@named
def from_torch(tensor: torch.Tensor) -> Tensor:
    """A wgtensor tensor with the data of a PyTorch one on "webgpu". They share writes."""
    if not isinstance(tensor, torch.Tensor):
        raise error(TypeError, f"expected a torch.Tensor, not {type(tensor).__name__}")
    if not is_on_device(tensor) or tensor.layout != torch.strided:
        found = f"{tensor.layout} on {tensor.device}"
        raise error(ValueError, f'needs a dense tensor on "webgpu", not {found}')
    _require_no_gradient(tensor.requires_grad and torch.is_grad_enabled())
    shared = unwrapped(tensor)
    if shared._cell is not tensor.untyped_storage().cell:
        raise error(
            ValueError, "cannot share a view that changes the dtype or a sign; clone() it first"
        )
    _lend(tensor, shared._cell.storage)
    return shared._detached()


@named
def to_torch(tensor: Tensor) -> torch.Tensor:
    """A PyTorch tensor on "webgpu" with a wgtensor tensor's data. They share writes."""
    if not isinstance(tensor, Tensor):
        raise error(TypeError, f"expected a wgtensor.Tensor, not {type(tensor).__name__}")
    if type(tensor._cell) is not StoredCell:
        raise error(
            RuntimeError,
            "cannot share a conjugate view, a view as another dtype, or a tensor that vmap maps",
        )
    _require_no_gradient(tensor.requires_grad and is_grad_enabled())
    shared = tensor_on(tensor._cell.detached(), tensor._dtype, tensor._layout())
    _lend(shared, tensor._cell.storage)
    return shared


def _require_no_gradient(is_recorded: bool) -> None:
    if is_recorded:
        raise error(
            RuntimeError, "gradients do not pass between the two; detach() the tensor first"
        )
