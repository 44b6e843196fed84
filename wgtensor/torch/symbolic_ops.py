"""Runs ATen's ops during an export, where a size may be left to the page.

The dispatcher would hand the device's kernels only plain ints. So an op that meets such a size, or
may make one, goes straight to the function that `torch.compile` uses for it.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from wgtensor.core.export import Unexportable, is_exporting
from wgtensor.dtypes import INTEGER
from wgtensor.exporting.sizes import Size
from wgtensor.tensor import Tensor
from wgtensor.torch import dispatch, lowerings, private, tensors
from wgtensor.torch.graphs import lowered
from wgtensor.torch.private import trees
from wgtensor.torch.symbolic_sizes import (
    SizedTensor,
    own_number,
    own_tensor,
    their_number,
    their_tensor,
)

_aten = torch.ops.aten
_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
_CHANGING_LAYOUT = "squeeze_", "unsqueeze_", "t_", "transpose_", "detach_"
_MAKING_SIZES = {
    *(_aten.nonzero.default, _aten.masked_select.default, _aten._local_scalar_dense.default),
    *(_aten.repeat_interleave.Tensor, _aten.bincount.default, _aten._unique2.default),
    *(_aten.unique_dim.default, _aten.unique_consecutive.default),
}

# Other libraries' ops whose kernels take and make such sizes themselves.
TAKING_SIZES: dict[Any, Any] = {}


class SizedOps(private.DispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if is_exporting() and op in TAKING_SIZES:
            return TAKING_SIZES[op](*args, **kwargs)
        if not (is_exporting() and _involves_sizes(op, trees.tree_leaves((args, kwargs)))):
            return op(*args, **kwargs)
        if torch.device(kwargs.get("device") or _device_of(args)).type != tensors.NAME:
            raise Unexportable(
                'it has a tensor on the CPU whose size is left to the page; pass device="webgpu"'
            )
        if (run := _direct(op)) is not None:
            return run(*args, **kwargs)
        with self:
            result = private.call_in_parts(op, *args, **kwargs)
        if result is NotImplemented:
            raise Unexportable(f"{op} cannot take a size that is left to the page")
        return result


def _involves_sizes(op: Any, leaves: list[Any]) -> bool:
    if any(isinstance(x, (SizedTensor, *_SYMBOLS)) for x in leaves):
        return True
    given = [x for x in leaves if isinstance(x, torch.Tensor)]
    if not given or not tensors.is_plain(given[0]):
        return False
    has_mask = any(x.dtype in (torch.bool, torch.uint8) for x in given[1:])
    return op in _MAKING_SIZES or (op is _aten.index.Tensor and has_mask)


def _device_of(args: Any) -> Any:
    given = [x for x in trees.tree_leaves(args) if isinstance(x, torch.Tensor)]
    return next((x.device for x in given if not x.is_cpu), "cpu")


@functools.cache
def _direct(op: Any) -> Any:
    """None for an op that has to be made of others."""
    if op is None:
        return None
    name, call = op.__name__, dispatch.CALLS.get(op)
    packet, _, overload = name.partition(".")
    if packet in _CHANGING_LAYOUT:
        return functools.partial(
            _change_layout, dispatch.overload_named(f"{packet[:-1]}.{overload}")
        )
    if name in lowerings.WITH_NUMBERS or name in lowerings.VIEWS or name in lowerings.FUNCTIONS:
        function: Any = _by_lowering
    elif op is _aten._local_scalar_dense.default:
        function = _item
    elif call is not None:
        function = _by_call if private.schema_of(op).is_mutable else _by_lowering
    elif packet.endswith("_") and _direct(dispatch.overload_named(f"{packet[:-1]}.{overload}")):
        function = _by_copy
    else:
        return None
    return dispatch.as_kernel(functools.partial(function, op), packet)


def _own(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        return own_tensor(x)
    return own_number(x) if isinstance(x, _SYMBOLS) else x


def _owns(op: Any, args: Any, kwargs: Any) -> Any:
    """Subscripts may be on the CPU."""
    is_indexing = op.__name__.startswith(("index.", "index_put", "_index_put"))
    if is_indexing:
        args = (
            args[0],
            [x.to(tensors.DEVICE) if x is not None and x.is_cpu else x for x in args[1]],
            *args[2:],
        )
    return trees.tree_map(_own, (args, kwargs))


def _theirs(x: Any) -> Any:
    return their_tensor(x) if isinstance(x, Tensor) else their_number(x)


def _item(op: Any, x: torch.Tensor) -> Any:
    own = own_tensor(x)
    return their_number(own.item() if own.dtype.category == INTEGER else own.numpy().item())


def _by_lowering(op: Any, *args: Any, **kwargs: Any) -> Any:
    own_args, own_kwargs = _owns(op, args, kwargs)
    if op.__name__ in lowerings.VIEWS:
        result = lowered(op, own_args, own_kwargs, None)
        return args[0] if private.schema_of(op).is_mutable else trees.tree_map(_theirs, result)
    try:
        expected = _expected(op, (args, kwargs))
    except Exception:
        # The sizes that were tried may be among some that do not suit the op, which this finds.
        first = next((x for x in args if isinstance(x, torch.Tensor)), torch.empty(0))
        lowered(op, own_args, own_kwargs, torch.empty(0, dtype=first.dtype))
        expected = _expected(op, (args, kwargs))
    return trees.tree_map(_theirs, lowered(op, own_args, own_kwargs, expected))


def _expected(op: Any, given: Any) -> Any:
    """PyTorch's own checks, dtypes and memory order, from tensors without data."""
    call = dispatch.CALLS.get(op)
    if call and not call.entry.takes_dtype and (call.entry.is_checked or not call.is_through_out):
        return None
    if op is _aten.index.Tensor or op is _aten.index_put.default:  # A mask would need its data.
        return _like_first(given[0][0])

    def typical(x: Any) -> Any:
        if isinstance(x, torch.Tensor) and not x.is_cpu:
            shape, strides = trees.tree_map(typical, (list(x.shape), list(x.stride())))
            return torch.empty_strided(shape, strides, dtype=x.dtype, device="meta")
        x = own_number(x) if isinstance(x, _SYMBOLS) else x
        return x.typical() if type(x) is Size else x

    args, kwargs = trees.tree_map(typical, given)
    if "device" in kwargs:
        kwargs = {**kwargs, "device": "meta", "pin_memory": None}
    return op(*args, **kwargs)


def _like_first(x: torch.Tensor) -> torch.Tensor:
    return torch.empty((1,) * x.dim(), dtype=x.dtype, device="meta")


def _by_call(op: Any, *args: Any, **kwargs: Any) -> Any:
    """An op that writes to its arguments."""
    call = dispatch.CALLS[op]
    if call.ends_in_generator and len(args) > len(call.defaults):
        args, kwargs["generator"] = args[:-1], args[-1]
    targets = [kwargs.pop(name) for name in call.outs] or list(args[: call.is_in_place])
    own, options = trees.tree_map(tensors.own_argument, _owns(op, args, kwargs))
    call.on_own_tensors(list(own), list(map(own_tensor, targets)), options, options.values())
    return targets[0] if len(targets) == 1 else tuple(targets) or None


def _by_copy(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    packet, _, overload = op.__name__.partition(".")
    result = _direct(dispatch.overload_named(f"{packet[:-1]}.{overload}"))(x, *args, **kwargs)
    if not torch.can_cast(result.dtype, x.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the output type {x.dtype}")
    lowerings.VIEWS["copy_.default"](own_tensor(x), own_tensor(result))
    return x


def _change_layout(view: Any, x: Any, *args: Any) -> Any:
    changed = _direct(view)(x, *args)
    private.take_layout(x, changed)
    x.own = own_tensor(changed)
    return x
