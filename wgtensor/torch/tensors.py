"""How a `torch.Tensor` on the device holds its data.

PyTorch keeps the sizes, strides and offset, and does all the arithmetic of views. The storage has
no memory. It carries a wgtensor cell as its attribute `cell`, whose value in row-major order is the
storage's elements. So a PyTorch view is a wgtensor view of that cell, and a write reassigns it.
"""

from __future__ import annotations

import threading
from math import prod
from typing import Any

import torch

from wgtensor import dtypes
from wgtensor.cells.base import View, assemble, cell_of, wrap
from wgtensor.cells.cell import Cell, write_lock
from wgtensor.core.late import refuse_capture
from wgtensor.core.primitive import bind
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.kernels.array import from_bits
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.primitives.elementwise import cast
from wgtensor.primitives.views import Reinterpret, concatenate, flat, narrow, permute, reshape
from wgtensor.tensor import Tensor

NAME = "webgpu"
KEY = "PrivateUse1"

TORCH_DTYPES = {own: getattr(torch, name) for name, own in dtypes.DTYPES.items()}
_OWN_DTYPES = {theirs: own for own, theirs in TORCH_DTYPES.items()}

_DEVICE = torch._C._acc.create_empty_tensor((0,), torch.uint8).device
_CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_SET_ON_CPU = torch.library.get_kernel("aten::set_.source_Storage_storage_offset", "CPU")


def own_dtype(dtype: torch.dtype) -> DType:
    try:
        return _OWN_DTYPES[dtype]
    except KeyError:
        hint = "; use torch.float32" if dtype.is_floating_point else ""
        raise TypeError(f"the webgpu device does not support {dtype}{hint}") from None


def is_on_device(tensor: torch.Tensor) -> bool:
    return bool(tensor.device == _DEVICE)


def require_only_device(device: Any) -> None:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index is not None and index > 0:
        raise RuntimeError(f"there is no device webgpu:{index}; a process has only webgpu:0")


class _Addresses:
    """False addresses that never repeat, since libraries compare them to find shared memory."""

    def __init__(self) -> None:
        self._next = 2**56  # Beyond any real one.
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> int:
        with self._lock:
            address = self._next
            self._next += (nbytes + 256) & -256
        return address


_ADDRESSES = _Addresses()


def fill_storage(storage: Any, cell: Cell, nbytes: int) -> None:
    """Make a storage that has no bytes stand for a cell."""
    address = _ADDRESSES.take(nbytes) if nbytes else 0
    storage._swap_data_ptr_(torch._C._construct_storage_from_data_pointer(address, _DEVICE, nbytes))
    storage.cell = cell


def tensor_on(cell: Cell, dtype: DType, layout: Layout | None = None) -> torch.Tensor:
    """A PyTorch tensor with a new storage. Without a layout it has the cell's shape."""
    shape = cell.shape
    tensor = torch._C._acc.create_empty_tensor(shape, TORCH_DTYPES[dtype])
    storage = tensor.untyped_storage()
    fill_storage(storage, cell, prod(shape) * dtype.itemsize)
    if layout is not None:
        lay_out(tensor, storage, layout)
    return tensor


def lay_out(tensor: torch.Tensor, storage: Any, layout: Layout) -> None:
    """The CPU's kernel changes only metadata, provided that the storage is large enough."""
    grow(storage, extent(layout) * tensor.element_size())
    _SET_ON_CPU.call_boxed(_CPU_KEYS, tensor, storage, layout.offset, layout.shape, layout.strides)


def extent(layout: Layout) -> int:
    """How many elements a storage needs for the layout."""
    return layout.span()[1] + 1 if layout.size else 0


def grow(storage: Any, nbytes: int) -> None:
    if nbytes > storage.nbytes():
        resize(storage, nbytes)


def resize(storage: Any, nbytes: int) -> None:
    if vars(storage).get("is_lent"):
        raise RuntimeError("cannot resize a storage that a wgtensor tensor shares")
    if cell_in(storage).capture is not state.capture:
        refuse_capture("it resizes a tensor from outside it")
    data = flat(storage.cell.data())
    if nbytes % data.dtype.itemsize:
        data = reinterpreted(data, dtypes.uint8)
    length, old = nbytes // data.dtype.itemsize, data.shape[0]
    added = from_bits(0, data.dtype, (max(0, length - old),))
    kept = narrow(data, 0, 0, min(old, length))
    empty = torch._C._construct_storage_from_data_pointer(0, _DEVICE, 0)
    empty._swap_data_ptr_(storage)
    fill_storage(
        storage, cell_of(concatenate([kept, added], 0) if old and length else added), nbytes
    )


def cell_in(storage: Any) -> Cell:
    try:
        cell: Cell = storage.cell
    except AttributeError:
        if storage.nbytes():
            raise RuntimeError(
                "this webgpu storage was made from an address, and has no data"
            ) from None
        cell = storage.cell = cell_of(from_bits(0, dtypes.uint8, (0,)))
    return cell


def reinterpreted(data: Value, dtype: DType) -> Value:
    """The same bytes as a vector of another dtype, with zeros to complete its last element."""
    data = flat(data)
    if spare := -data.shape[0] * data.dtype.itemsize % dtype.itemsize:
        data = concatenate([data, from_bits(0, data.dtype, (spare // data.dtype.itemsize,))], 0)
    return bind(Reinterpret(dtype), data) if data.shape[0] else from_bits(0, dtype, (0,))


def layout_of(tensor: torch.Tensor) -> Layout:
    return Layout(tuple(tensor.size()), tensor.stride(), tensor.storage_offset())


def unwrapped(tensor: torch.Tensor) -> Tensor:
    """A wgtensor tensor on the same cell or, for a view as another dtype, on a copy."""
    storage, dtype = tensor.untyped_storage(), own_dtype(tensor.dtype)
    cell, shape = cell_in(storage), tuple(tensor.size())  # A lazy parameter has no `shape`.
    data = cell.storage.data
    if data.dtype is not dtype:
        cell = _as_dtype(storage, dtype)
    elif shape == data.shape and tensor.is_contiguous():
        return assemble(cell, None, shape, dtype)
    layout = Layout(shape, tensor.stride(), tensor.storage_offset())
    if 0 in shape:
        layout = row_major(shape)
    elif extent(layout) > prod(cell.shape):
        raise RuntimeError(f"a tensor of shape {shape} reaches beyond its storage")
    return assemble(cell, View(layout, (), cell.epoch, False), shape, dtype)


def _as_dtype(storage: Any, dtype: DType) -> Cell:
    cell = cell_of(reinterpreted(storage.cell.data(), dtype))
    # Bytes that were loaded or allocated as such take the dtype of the first tensor to use them.
    is_untyped = vars(storage).get("is_untyped") and state.capture is None
    if is_untyped and not storage.nbytes() % dtype.itemsize:
        storage.cell, storage.is_untyped = cell, False
    return cell


def write_back(tensor: torch.Tensor, written: Tensor) -> None:
    """Finish a write to `unwrapped(tensor)`, in case that was a copy."""
    cell = tensor.untyped_storage().cell
    if written._cell is not cell:
        data = reinterpreted(written._cell.data(), cell.data().dtype)
        cell.write(reshape(narrow(data, 0, 0, prod(cell.shape)), cell.shape))


def write(tensor: torch.Tensor, value: Value) -> None:
    """Give a tensor a value of its shape."""
    if 0 in value.shape:
        return
    with write_lock:
        target = unwrapped(tensor)
        value, view, cell = cast(value, target._dtype), target._view, target._cell
        if view is None:
            cell.write(value)
        elif (order := _order_if_whole(view.layout, cell.shape)) is not None:
            cell.write(reshape(permute(value, order), cell.shape))
        elif view.layout.expanded_axes():
            raise RuntimeError(
                "unsupported operation: more than one element of the written-to tensor refers to "
                "a single memory location. Please clone() the tensor first."
            )
        else:
            target._assign(value)
        write_back(tensor, target)


def memory_order(layout: Layout) -> list[int] | None:
    """The axes from the outermost, if the elements lie side by side without a gap."""
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    return order if layout.permute(order).is_contiguous() else None


def _order_if_whole(layout: Layout, shape: Shape) -> list[int] | None:
    return memory_order(layout) if layout.size == prod(shape) else None


def wrapped(value: Value, order: list[int] | None = None) -> torch.Tensor:
    """A new PyTorch tensor, whose axes lie in memory in this order from the outermost."""
    if order is None or order == sorted(order):
        return tensor_on(cell_of(value), value.dtype)
    stored = permute(value, order)
    layout = row_major(stored.shape).permute([order.index(axis) for axis in sorted(order)])
    return tensor_on(cell_of(stored), value.dtype, layout)


def cpu_scalar(tensor: torch.Tensor) -> Tensor:
    """PyTorch lets a 0-d tensor on the CPU take part in an op on any device."""
    dtype = dtypes.float32 if tensor.dtype == torch.float64 else own_dtype(tensor.dtype)
    return wrap(from_bits(dtypes.to_bits(tensor.item(), dtype), dtype))


def refuse_replay() -> None:
    """A replay could not follow PyTorch's own state. An export has `exporting.py` for that."""
    if state.capture is not None and not state.capture.is_export:
        refuse_capture("it runs PyTorch ops, which only dynamic=True can fuse")
