"""Storages without an allocator.

PyTorch's C++ looks up a device's allocator, or reads through a storage's address, without asking
the dispatcher. Here there is neither, and the process would crash. So each method that would do
so is replaced for this device, and left as it is for all others.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage

from wgtensor.cells.base import cell_of
from wgtensor.torch import private, tensors
from wgtensor.torch.tensors import NAME

Storage = torch.UntypedStorage


def _is_ours(device: Any) -> bool:
    if isinstance(device, int):  # A bare index means the accelerator.
        return True
    return isinstance(device, (str, torch.device)) and torch.device(device).type == NAME


def allocated(nbytes: int) -> Any:
    storage = torch.empty(nbytes, dtype=torch.uint8, device=NAME).untyped_storage()
    storage.is_untyped = True
    return storage


def _from_cpu(source: Any) -> Any:
    return allocated(source.nbytes()).copy_(source)


def _new(cls: type, *args: Any, **kwargs: Any) -> Any:
    device = kwargs.get("device")
    if not _is_ours(device):
        return private.new_storage(cls, *args, **kwargs)
    tensors.require_only_device(device)
    if args and not isinstance(args[0], int):
        return _from_cpu(Storage(*args))
    return allocated(args[0] if args else 0)


def _clone(storage: Any) -> Any:
    return tensors.tensor_on(
        cell_of(data := tensors.cell_in(storage).data()), data.dtype
    ).untyped_storage()


def _resize(storage: Any, nbytes: int) -> Any:
    if nbytes < 0:
        raise RuntimeError(f"a storage cannot have {nbytes} bytes")
    tensors.resize(storage, nbytes)
    return storage


def _write_file(storage: Any, *args: Any) -> Any:
    return getattr(storage.cpu(), private.WRITE_FILE)(*args)


def _set_from_file(storage: Any, *args: Any) -> Any:
    return storage.copy_(getattr(Storage(storage.nbytes()), private.SET_FROM_FILE)(*args))


def _byteswap(storage: Any, *args: Any) -> None:
    swapped = storage.cpu()
    getattr(swapped, private.BYTESWAP)(*args)
    storage.copy_(swapped)


def _unshareable(storage: Any, *args: Any, **kwargs: Any) -> Any:
    raise RuntimeError("another process cannot share a webgpu tensor; send tensor.cpu() instead")


def _reduced(storage: Any) -> Any:
    """A queue pickles on a thread whose errors nobody sees, and its reader would wait for ever."""
    return (_unshareable, (None,)) if storage.device.type == NAME else reduce_storage(storage)


_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "clone": _clone,
    "new": lambda storage: allocated(0),
    "resize_": _resize,
    "resizable": lambda storage: True,
    "is_shared": lambda storage: False,
    private.WRITE_FILE: _write_file,
    private.SET_FROM_FILE: _set_from_file,
    private.BYTESWAP: _byteswap,
    **dict.fromkeys(private.SHARING_METHODS, _unshareable),
}


def _replace(name: str, ours: Callable[..., Any]) -> None:
    theirs = getattr(Storage, name)

    @functools.wraps(theirs)
    def method(storage: Any, *args: Any, **kwargs: Any) -> Any:
        return (ours if storage.device.type == NAME else theirs)(storage, *args, **kwargs)

    setattr(Storage, name, method)


def _tag(storage: Any) -> str | None:
    return f"{NAME}:0" if storage.device.type == NAME else None


def _restored(storage: Any, location: str) -> Any:
    if location.partition(":")[0] != NAME:
        return None
    tensors.require_only_device(location)
    if isinstance(storage, torch.TypedStorage):  # torch.package wants the kind that it gave.
        restored = _restored(storage.untyped(), location)
        return torch.TypedStorage(wrap_storage=restored, dtype=storage.dtype)
    return storage if storage.device.type == NAME else _from_cpu(storage)


def replace_methods() -> None:
    for name, ours in _REPLACEMENTS.items():
        _replace(name, ours)
    ForkingPickler.register(Storage, _reduced)


def register() -> None:
    Storage.__new__ = staticmethod(_new)
    # PyTorch's own entry for an added device has the priority 23, and the lowest goes first.
    torch.serialization.register_package(19, _tag, _restored)
