"""How a `torch.Tensor` on the device holds its data.

PyTorch keeps the sizes, strides and offset, and does all the arithmetic of views. The storage has
no memory. It carries a wgtensor cell as its attribute `cell`, whose value in row-major order is the
storage's elements. So a PyTorch view is a wgtensor view of that cell, and a write reassigns it.
"""

from __future__ import annotations

import itertools
from math import prod
from typing import Any

import torch

from wgtensor import dtypes
from wgtensor.cells.base import MAX_RANK, View, assemble, cell_of, wrap
from wgtensor.cells.cell import Cell, Storage, StoredCell, write_lock
from wgtensor.core.export import is_exporting
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.gpu.adapter import local_rank
from wgtensor.interrupts import Lock
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.primitives.elementwise import cast, conj, neg
from wgtensor.primitives.views import (
    Reinterpret,
    concatenate,
    flat,
    narrow,
    permute,
    reshape,
    strided,
)
from wgtensor.symbols import shortcuts
from wgtensor.tensor import Tensor
from wgtensor.torch import private

NAME = "webgpu"
KEY = "PrivateUse1"

TORCH_DTYPES = {own: getattr(torch, name) for name, own in dtypes.DTYPES.items()}
_OWN_DTYPES = {theirs: own for own, theirs in TORCH_DTYPES.items()}

with torch.inference_mode(False):
    _PLAIN = private.tensor_without_data((0,), torch.uint8)
DEVICE = _PLAIN.device
_CPU_KEYS = private.key_set("CPU")
_SET_ON_CPU = torch.library.get_kernel("aten::set_.source_Storage_storage_offset", "CPU")


def own_dtype(dtype: torch.dtype) -> DType:
    try:
        return _OWN_DTYPES[dtype]
    except KeyError:
        nearest = "complex64" if dtype.is_complex else "float32"
        hint = f"; use torch.{nearest}" if dtype.is_floating_point or dtype.is_complex else ""
        raise TypeError(f"the webgpu device does not support {dtype}{hint}") from None


def is_on_device(tensor: torch.Tensor) -> bool:
    return bool(tensor.device == DEVICE)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is dense, on the device, and no wrapper of a tracer's or a transform's."""
    return private.has_only_keys_of(tensor, _PLAIN)


def require_only_device(device: Any) -> None:
    """A rank may also call its device by its local rank, as scripts for `torchrun` do."""
    if isinstance(device, str):
        device = torch.device(device)
    index = device if device is None or isinstance(device, int) else device.index
    if index is not None and index > 0 and index != local_rank():
        raise RuntimeError(
            f"there is no device webgpu:{index}; a process has only webgpu:0. To give each process "
            "its own GPU, start them with torchrun, or set LOCAL_RANK before the first tensor."
        )


def require_our_device(device: Any) -> None:
    """For an argument of `torch.webgpu`'s functions, where None or an index means this device."""
    if not (device is None or isinstance(device, int) or torch.device(device).type == NAME):
        raise ValueError(f"expected a webgpu device, not {device}")
    require_only_device(device)


class _Addresses:
    """False addresses that never repeat, since libraries compare them to find shared memory."""

    SMALL = 2**16  # These all take that many bytes, from a counter that needs no lock.

    def __init__(self) -> None:
        self._small = itertools.count(2**60, self.SMALL)
        self._next = 2**56  # Beyond any real one.
        self._lock = Lock()

    def take(self, nbytes: int) -> int:
        if nbytes < self.SMALL:
            return next(self._small) if nbytes else 0
        with self._lock:
            address = self._next
            self._next += (nbytes + 256) & -256
        return address


_ADDRESSES = _Addresses()


def fill_storage(storage: Any, cell: Cell, nbytes: int) -> None:
    """Make a storage that has no bytes stand for a cell."""
    private.swap_addresses(storage, private.storage_at(_ADDRESSES.take(nbytes), DEVICE, nbytes))
    storage.cell = cell


def tensor_on(cell: Cell, dtype: DType, layout: Layout | None = None) -> torch.Tensor:
    """A PyTorch tensor with a new storage. Without a layout it has the cell's shape."""
    shape = cell.shape
    tensor = private.tensor_without_data(shape, TORCH_DTYPES[dtype])
    storage = tensor.untyped_storage()
    fill_storage(storage, cell, prod(shape) * dtype.itemsize)
    if layout is not None:
        lay_out(tensor, storage, layout)
    return tensor


def holding(array: Array, layout: Layout | None = None) -> torch.Tensor:
    """`tensor_on` a new cell. This is the end of nearly every op, so it makes few calls."""
    dtype, shape = array.dtype, array.shape
    tensor = private.tensor_without_data(shape, TORCH_DTYPES[dtype])
    storage, nbytes = tensor.untyped_storage(), prod(shape) * dtype.itemsize
    private.swap_addresses(storage, private.storage_at(_ADDRESSES.take(nbytes), DEVICE, nbytes))
    storage.cell = StoredCell(Storage(array))
    if layout is not None:
        shape, strides, offset = layout
        _SET_ON_CPU.call_boxed(_CPU_KEYS, tensor, storage, offset, shape, strides)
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
    data = flat(cell_in(storage).data())
    if nbytes % data.dtype.itemsize:
        data = reinterpreted(data, dtypes.uint8)
    length, old = nbytes // data.dtype.itemsize, data.shape[0]
    added = from_bits(0, data.dtype, (max(0, length - old),))
    kept = narrow(data, 0, 0, min(old, length))
    private.swap_addresses(private.storage_at(0, DEVICE, 0), storage)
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
    """A wgtensor tensor on the same cell. That of a view which changes the values is on a copy."""
    return resolved(_stored(tensor), tensor.is_conj(), tensor.is_neg())


def resolved(x: Tensor, is_conj: bool, is_neg: bool) -> Tensor:
    """PyTorch conjugates and negates lazily, by a bit of the tensor. Each is its own inverse."""
    if not (is_conj or is_neg):
        return x
    value = conj(x._value()) if is_conj else x._value()
    return wrap(neg(value) if is_neg else value)


def _stored(tensor: torch.Tensor) -> Tensor:
    """Its elements as they lie in the storage, whatever its bits."""
    storage, dtype = tensor.untyped_storage(), own_dtype(tensor.dtype)
    cell, layout = cell_in(storage), layout_of(tensor)
    if cell.storage.data.dtype is not dtype:
        cell, layout = _as_dtype(storage, _within(cell, layout, dtype), dtype)
    return seen_through(cell, layout, dtype)


@shortcuts
def seen_through(cell: Cell, layout: Layout, dtype: DType) -> Tensor:
    if layout.shape == cell.storage.data.shape and layout.is_contiguous():
        return assemble(cell, None, layout.shape, dtype)
    view = View(_within(cell, layout, dtype), (), cell.epoch, False)
    return assemble(cell, view, layout.shape, dtype)


def _within(cell: Cell, layout: Layout, dtype: DType) -> Layout:
    data = cell.storage.data
    if 0 in layout.shape:
        return row_major(layout.shape)
    if extent(layout) * dtype.itemsize > prod(data.shape) * data.dtype.itemsize:
        raise RuntimeError(f"a tensor of shape {layout.shape} reaches beyond its storage")
    return layout


def own_argument(given: Any) -> Any:
    if isinstance(given, torch.Tensor):
        if not given.is_cpu:
            return unwrapped(given)
        if given.dim():
            raise mixed_devices_error()
        return cpu_scalar(given)
    if type(given) is list:
        return [own_argument(each) for each in given]
    return own_dtype(given) if type(given) is torch.dtype else given


def mixed_devices_error() -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        "webgpu:0 and cpu!"
    )


def _as_dtype(storage: Any, layout: Layout, dtype: DType) -> tuple[Cell, Layout]:
    # Bytes that were loaded or allocated as such take the dtype of the first tensor to use them.
    is_untyped = vars(storage).get("is_untyped") and not is_exporting()
    if is_untyped and not storage.nbytes() % dtype.itemsize:
        storage.cell = cell_of(reinterpreted(storage.cell.data(), dtype))
        storage.is_untyped = False
        return storage.cell, layout
    return copy_as_dtype(storage.cell.data(), layout, dtype)


def copy_as_dtype(data: Value, layout: Layout, dtype: DType) -> tuple[Cell, Layout]:
    """A cell with the bytes that a view of the data shows, and the view's layout over it."""
    if not layout.size:
        return cell_of(from_bits(0, dtype, layout.shape)), layout
    region, within = _region_under(layout, dtype.itemsize, data.dtype.itemsize)
    return cell_of(reinterpreted(strided(data, region), dtype)), within


def _region_under(layout: Layout, size: int, stored_size: int) -> tuple[Layout, Layout]:
    """The stored elements that a view's bytes lie in, and the view as a layout over their copy.

    The sizes are in bytes. A *unit* is an element of the wider dtype. The axes that step by whole
    units stay axes of the region, and the others lie within one run of units, its last axis.
    """
    unit = max(size, stored_size)
    per_unit, stored_per_unit = unit // size, unit // stored_size
    moving = [axis for axis, (length, step) in enumerate(layout.dims()) if length > 1 and step]

    def with_axes(axes: list[int]) -> tuple[Layout, Layout]:
        reach = sum((layout.shape[n] - 1) * layout.strides[n] for n in moving if n not in axes)
        first, skipped = divmod(layout.offset, per_unit)
        run, lengths = (skipped + reach) // per_unit + 1, [layout.shape[n] for n in axes]
        steps = [layout.strides[n] // per_unit * stored_per_unit for n in axes]
        region = Layout((*lengths, run * stored_per_unit), (*steps, 1), first * stored_per_unit)
        packed = dict(zip(axes, row_major((*lengths, run * per_unit)).strides))
        strides = tuple(packed.get(axis, step) for axis, step in enumerate(layout.strides))
        return region, Layout(layout.shape, strides, skipped)

    found = with_axes([axis for axis in moving if not layout.strides[axis] % per_unit])
    return with_axes([]) if found[0].may_overlap() or len(found[0].shape) > MAX_RANK else found


def write_back(tensor: torch.Tensor, written: Tensor) -> None:
    """Finish a write to `unwrapped(tensor)`, in case that was a copy."""
    cell = tensor.untyped_storage().cell
    if written._cell is not cell and tensor.numel():
        dtype = cell.storage.data.dtype
        region, _ = _region_under(layout_of(tensor), tensor.element_size(), dtype.itemsize)
        target = assemble(cell, View(region, (), cell.epoch, False), region.shape, dtype)
        target._assign(reshape(reinterpreted(written._cell.data(), dtype), region.shape))


def write(tensor: torch.Tensor, value: Value) -> None:
    """Give a tensor a value of its shape."""
    if 0 not in value.shape:
        with write_lock:
            if tensor.is_conj() or tensor.is_neg():
                value = resolved(wrap(value), tensor.is_conj(), tensor.is_neg())._value()
            assign(target := _stored(tensor), value)
            write_back(tensor, target)


@shortcuts
def assign(target: Tensor, value: Value) -> None:
    """`write`, for a tensor from `unwrapped`."""
    if 0 in value.shape:
        return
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


def memory_order(layout: Layout) -> list[int] | None:
    """The axes from the outermost, if the elements lie side by side without a gap."""
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    return order if layout.permute(order).is_contiguous() else None


@shortcuts
def _order_if_whole(layout: Layout, shape: Shape) -> list[int] | None:
    return memory_order(layout) if layout.size == prod(shape) else None


def laid_out(value: Value, order: list[int] | None = None) -> Tensor:
    """A new tensor, whose axes lie in memory in this order from the outermost."""
    if order is None or order == sorted(order):
        return wrap(value)
    cell = cell_of(permute(value, order))
    layout = row_major(cell.shape).permute([order.index(axis) for axis in sorted(order)])
    return assemble(cell, View(layout, (), cell.epoch, False), value.shape, value.dtype)


def as_torch(x: Tensor) -> torch.Tensor:
    """A PyTorch tensor with a new storage on the same cell."""
    return tensor_on(x._cell, x._dtype, None if x._view is None else x._view.layout)


def wrapped(value: Value) -> torch.Tensor:
    return tensor_on(cell_of(value), value.dtype)


def cpu_scalar(tensor: torch.Tensor) -> Tensor:
    """PyTorch lets a 0-d tensor on the CPU take part in an op on any device."""
    dtype = own_dtype(tensor.dtype)
    return wrap(from_bits(dtypes.to_bits(tensor.item(), dtype), dtype))
