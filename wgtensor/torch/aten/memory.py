"""Allocation, views, copies and reads: the ops that deal with storages."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Storage, StoredCell
from wgtensor.cells.host import to_host
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.dtypes import BOOLEAN, INTEGER, DType, to_bits
from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels.array import from_bits
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import broadcast
from wgtensor.tensor import Tensor
from wgtensor.torch import casts, private, tensors
from wgtensor.torch.aten.table import borrowed, implements, raw
from wgtensor.torch.planning import call_planned
from wgtensor.torch.transfers import downloaded, uploaded

_DISCARDS_IMAGINARY = "Casting complex values to real discards the imaginary part"

# The CPU's kernels for these touch no data.
for _name in (
    *("view", "as_strided", "_reshape_alias", "unfold", "is_set_to"),
    *("view_as_real", "view_as_complex"),
):
    implements(f"{_name}.default", is_raw=True, is_borrowed=True)(borrowed(_name, "CPU"))


@raw("empty_strided")
def _empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    dtype: torch.dtype | None = None,
    device: Any = None,
    pin_memory: bool | None = None,
    **_: Any,
) -> torch.Tensor:
    """It holds zeros and has no buffer, so that a result which replaces them costs nothing more."""
    own, layout = (
        tensors.own_dtype(dtype or torch.get_default_dtype()),
        Layout(tuple(size), tuple(stride)),
    )
    tensors.require_only_device(device)
    if len(size) != len(stride) or min((*size, *stride), default=0) < 0:
        raise RuntimeError(f"cannot make a tensor with the sizes {size} and strides {stride}")
    if pin_memory:
        raise RuntimeError("only dense CPU tensors can be pinned")
    if layout == row_major(layout.shape):
        return tensors.tensor_on(_zeros(layout.shape, own), own)
    order = tensors.memory_order(layout)
    shape = (tensors.extent(layout),) if order is None else layout.permute(order).shape
    return tensors.tensor_on(_zeros(shape, own), own, layout)


def _zeros(shape: tuple[int, ...], dtype: DType) -> Any:
    if prod(shape) > 2**24:  # A size that can never fit should fail here, not at its first use.
        require_countable(shape)
        devices.get().require_room(prod(shape) * dtype.itemsize)
    cell = StoredCell(Storage(from_bits(0, dtype, shape)))
    cell.storage.is_blank = True
    return cell


def _strides(size: Sequence[int], memory_format: Any) -> Sequence[int]:
    if memory_format is None or memory_format == torch.contiguous_format:
        return row_major(tuple(size)).strides
    strides: Sequence[int] = torch.empty(size, device="meta", memory_format=memory_format).stride()
    return strides


@raw("empty.memory_format")
def _empty(size: Sequence[int], memory_format: Any = None, **options: Any) -> torch.Tensor:
    is_plain = memory_format is None or memory_format == torch.contiguous_format
    if is_plain and min(size, default=0) >= 0 and not options.get("pin_memory"):
        own = tensors.own_dtype(options.get("dtype") or torch.get_default_dtype())
        tensors.require_only_device(options.get("device"))
        return tensors.tensor_on(_zeros(tuple(size), own), own)
    return _empty_strided(size, _strides(size, memory_format), **options)


@raw("_efficientzerotensor")
def _zero_tensor(size: Sequence[int], **options: Any) -> torch.Tensor:
    return _empty(size, **options)


@raw("resize_.default")
def _resize(x: torch.Tensor, size: Sequence[int], memory_format: Any = None) -> torch.Tensor:
    if private.is_tracing():
        return private.untraced(_resize, x, size, memory_format)
    if min(size, default=0) < 0:
        raise RuntimeError(f"cannot resize a tensor to {size}")
    if tuple(size) != x.shape or memory_format is not None:
        layout = Layout(tuple(size), tuple(_strides(size, memory_format)), x.storage_offset())
        tensors.lay_out(x, x.untyped_storage(), layout)
    return x


@raw("set_.source_Storage_storage_offset")
def _set_to_storage(
    x: torch.Tensor, storage: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()
) -> torch.Tensor:
    storage = getattr(storage, "_untyped_storage", storage)
    if storage.device != x.device:
        raise RuntimeError(f"cannot give a tensor on {x.device} a storage on {storage.device}")
    strides = tuple(stride) or row_major(tuple(size)).strides
    if len(strides) != len(size) or min((offset, *size, *strides)) < 0:
        raise RuntimeError(f"bad offset {offset}, sizes {size} or strides {stride}")
    tensors.lay_out(x, storage, Layout(tuple(size), strides, offset))
    return x


@raw("set_.source_Storage")
def _set_to_whole_storage(x: torch.Tensor, storage: Any) -> torch.Tensor:
    return _set_to_storage(x, storage, 0, [storage.nbytes() // x.element_size()])


@raw("set_.source_Tensor")
def _set_to_tensor(x: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    place = source.storage_offset(), source.shape, source.stride()
    return _set_to_storage(x, source.untyped_storage(), *place)


@raw("set_.default")
def _set_to_nothing(x: torch.Tensor) -> torch.Tensor:
    return _set_to_tensor(x, _empty([0], dtype=x.dtype))


def _value_of(x: torch.Tensor) -> Value:
    return tensors.unwrapped(x)._value()


def part_for(value: Value, dtype: DType) -> Value:
    """As in PyTorch, a real dtype takes the real part of a complex number."""
    return value if dtype.is_complex or dtype.category == BOOLEAN else ew.real(value)


@raw("_copy_from.default")
def _copy(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> torch.Tensor:
    if private.is_tracing():  # The tracer has recorded `copy_`, and does not pause for it.
        return private.untraced(_copy, source, target)
    given, shape = source.size(), target.size()
    if given != shape and torch.broadcast_shapes(given, shape) != shape:
        raise RuntimeError(f"cannot copy shape {list(given)} into {list(shape)}")
    if not tensors.is_on_device(target):
        return target.copy_(downloaded(_value_of(source)))
    if tensors.is_on_device(source):
        if source.is_complex() and not target.is_complex() and target.dtype != torch.bool:
            warnings.warn(_DISCARDS_IMAGINARY, stacklevel=2)
        with suppress(Unplannable):
            call_planned(_copy_on_device, (source, target), [target])
            return target
        value = part_for(_value_of(source), tensors.own_dtype(target.dtype))
        if value.dtype is tensors.own_dtype(target.dtype):  # A slice must not pin its base.
            value = wt.clone(wrap(value))._value()
    else:
        value = uploaded(source, tensors.own_dtype(target.dtype))
    tensors.write(target, broadcast(value, tuple(shape)))
    return target


def _copy_on_device(source: Tensor, target: Tensor) -> tuple[()]:
    # A whole buffer is shared. A slice is copied, so that its place in its base is in no later key.
    value = source.clone() if source._view and source.dtype is target.dtype else source
    tensors.assign(target, broadcast(part_for(value._value(), target._dtype), target._shape))
    return ()


@raw("_to_copy.default")
def _to_copy(x: torch.Tensor, non_blocking: bool = False, **options: Any) -> torch.Tensor:
    """PyTorch's own would pin the result of a non-blocking read."""
    if options.get("layout") not in (None, x.layout):
        raise RuntimeError(f"to() cannot change the layout from {x.layout} to {options['layout']}")
    return casts.copy_into_new(torch.empty_like(x, **{**options, "pin_memory": False}), x)


@raw("_lazy_clone.default")
def _lazy_clone(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@raw("_local_scalar_dense")
def _item(x: torch.Tensor) -> Any:
    if not x.numel():
        raise RuntimeError("a Tensor with 0 elements cannot be converted to Scalar")
    return downloaded(tensors.unwrapped(x.as_strided((), ()))._value()).item()


@raw("fill_.Scalar fill_.Tensor")
def _fill(x: torch.Tensor, filler: Any) -> torch.Tensor:
    dtype, layout = tensors.own_dtype(x.dtype), tensors.layout_of(x)
    if not isinstance(filler, torch.Tensor):
        value: Value = from_bits(_bits(filler, dtype), dtype)
    elif filler.dim():
        raise RuntimeError(f"fill_ only supports a 0-dimension value tensor, not {filler.dim()}")
    else:
        value = uploaded(filler, dtype) if filler.is_cpu else part_for(_value_of(filler), dtype)
    target = x.as_strided(*layout.unexpanded()) if layout.expanded_axes() else x
    tensors.write(target, broadcast(value, tuple(target.shape)))
    return x


def _bits(number: Any, dtype: DType) -> int:
    if isinstance(number, complex) and not number.imag:
        number = number if dtype.is_complex else number.real
    if dtype.category == INTEGER and not dtype.is_signed and -dtype.highest <= number < 0:
        number += dtype.highest + 1  # PyTorch lets a negative number wrap.
    try:
        return to_bits(number, dtype)
    except (OverflowError, TypeError):
        raise RuntimeError(
            f"value {number} cannot be converted to {dtype.name} without overflow"
        ) from None


@raw("zero_.default")
def _zero(x: torch.Tensor) -> torch.Tensor:
    storage = tensors.cell_in(x.untyped_storage()).storage
    if not storage.is_blank or state.base_level is not None:  # An export must see the write.
        return _fill(x, 0)
    storage.is_blank = False  # It is from `empty`, and so holds zeros already.
    return x


@raw("record_stream.default")
def _record_stream(x: torch.Tensor, stream: Any) -> None:
    """There is one queue, so no buffer can be reused too early."""


@implements("_assert_async")
def _assert(x: Tensor, message: str = "Expected Tensor with single nonzero value") -> None:
    if not to_host(x._value()).item():
        raise RuntimeError(message)


@raw(
    "_has_compatible_shallow_copy_type.default",
    [f"{kind}{tensors.KEY}" for kind in ("", "Autograd", "Sparse", "SparseCsr")],
)
def _can_take_data_of(x: torch.Tensor, other: torch.Tensor) -> bool:
    """Without this, `Module.to` makes new parameters, which unties shared weights."""
    return all(
        each.layout == x.layout
        and not private.is_subclass_in_python(each)
        and not each.is_meta
        and not each.is_nested
        and not each.is_quantized
        for each in (x, other)
    )


@raw("_pin_memory.default", ["CPU"])
def _pin(x: torch.Tensor, device: Any = None) -> torch.Tensor:
    """PyTorch would ask the accelerator for an allocator. Uploads go through a staging buffer."""
    return x.clone()


@raw(
    """_nested_tensor_from_tensor_list.default _nested_tensor_from_mask.default
    _nested_from_padded.default _nested_view_from_buffer.default""",
    [tensors.KEY, f"Autograd{tensors.KEY}"],
)
def _refuse_nested(*args: Any, **kwargs: Any) -> None:
    """Autograd would ask one for its sizes at a point where an error ends the process."""
    raise NotImplementedError("nested tensors are not implemented on the webgpu device")


# A nested tensor can still be moved here from the CPU. It then has its sizes, and nothing else.
for _name in ("size", "strides", "storage_offsets"):
    _name = f"_nested_tensor_{_name}"
    raw(f"{_name}.default", [f"NestedTensor{tensors.KEY}"])(borrowed(_name, "NestedTensorCPU"))
