"""Runs ATen's ops during an export, where a size may be left to the page.

The dispatcher would hand the device's kernels only plain ints. So an op that meets such a size, or
may make one, goes straight to the function that `torch.compile` uses for it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any
from unittest import mock

import torch

import wgtensor as wt
from wgtensor.core.export import Unexportable, in_place_of_view, is_exporting
from wgtensor.dtypes import INTEGER
from wgtensor.exporting.sizes import Size
from wgtensor.gpu.plan import Unplannable
from wgtensor.kernels.layout import Layout
from wgtensor.tensor import Tensor
from wgtensor.torch import dispatch, lowerings, private, tensors
from wgtensor.torch.graphs import lowered
from wgtensor.torch.private import trees
from wgtensor.torch.symbolic_sizes import (
    SizedTensor,
    own_number,
    own_tensor,
    sized,
    their_number,
    their_tensor,
)

_aten = torch.ops.aten
_SYMBOLS = torch.SymInt, torch.SymFloat, torch.SymBool
_CHANGING_LAYOUT = "squeeze_", "unsqueeze_", "t_", "transpose_"
_PLAIN_SIZES = "size.", "stride.", "numel.", "storage_offset."  # What C++ asks for, to get ints.
_MAKING_SIZES = {
    *(_aten.nonzero.default, _aten.masked_select.default, _aten._local_scalar_dense.default),
    *(_aten.repeat_interleave.Tensor, _aten.bincount.default, _aten._unique2.default),
    *(_aten.unique_dim.default, _aten.unique_consecutive.default),
}

# Ops whose kernels take and make such sizes themselves. Other libraries add theirs.
TAKING_SIZES: dict[Any, Any] = {
    # `TransformerEncoder` would read its mask, to choose nested tensors, which the device lacks.
    dispatch.overload_named("_nested_tensor_from_mask_left_aligned.default"): lambda *args: False
}


class SizedOps(private.DispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._in_parts: set[Any] = set()  # One that comes back to itself has no parts.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if is_exporting() and op in TAKING_SIZES:
            return TAKING_SIZES[op](*args, **kwargs)
        if not (is_exporting() and _involves_sizes(op, trees.tree_leaves((args, kwargs)))):
            return op(*args, **kwargs)
        if (run := _direct(op)) is not None:
            is_on_cpu = torch.device(kwargs.get("device") or _device_of(args)).type == "cpu"
            # `Unplannable` means that it would have to resize an `out`.
            with suppress(Unplannable), _inference_mode_for(op, args):
                return _as_if_on_cpu(op, run, args, kwargs) if is_on_cpu else run(*args, **kwargs)
        elif op is _aten.matmul.default:  # It comes here whole in inference mode.
            with self:
                return _matmul(*args)
        elif op not in self._in_parts and not op.__name__.startswith(_PLAIN_SIZES):
            with self, ExitStack() as stack:
                self._in_parts.add(op)
                stack.callback(self._in_parts.remove, op)
                if (result := private.call_in_parts(op, *args, **kwargs)) is not NotImplemented:
                    return result
        what = "one of PyTorch's ops" if op.__name__.startswith(_PLAIN_SIZES) else op
        raise Unexportable(f"{what} cannot take a size that is left to the page")


def _inference_mode_for(op: Any, args: Any) -> Any:
    """A view is an inference tensor just if its base is one, whatever the present mode."""
    if op.is_view and args[0].is_inference() != torch.is_inference_mode_enabled():
        return torch.inference_mode(args[0].is_inference())
    return nullcontext()


def _as_if_on_cpu(op: Any, run: Any, args: Any, kwargs: Any) -> Any:
    """As for `torch.arange(n).to(device)`. The page has no other place to do the work."""
    is_mutable = private.schema_of(op).is_mutable
    if torch.Tag.nondeterministic_seeded in op.tags:
        raise Unexportable("it draws numbers on the CPU")
    if (is_mutable or op.is_view) and not isinstance(args[0], SizedTensor):
        raise Unexportable(
            "it slices or writes a tensor on the CPU by a size that is left to the page"
        )

    def moved(x: torch.Tensor) -> torch.Tensor:
        return _on_device(x) if x.dim() else x

    args, kwargs = trees.tree_map_only(torch.Tensor, moved, (args, {**kwargs}))
    result = run(*args, **kwargs | {"device": tensors.DEVICE} if "device" in kwargs else kwargs)
    if is_mutable:
        return result
    return trees.tree_map_only(torch.Tensor, lambda x: sized(own_tensor(x), "cpu"), result)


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
    name, call = op.__name__, dispatch.CALLS.get(_served_as(op))
    packet, _, overload = name.partition(".")
    if packet in _CHANGING_LAYOUT:
        return functools.partial(_change_layout, getattr(wt, packet[:-1]))
    if name in lowerings.WITH_NUMBERS or name in lowerings.VIEWS or name in lowerings.FUNCTIONS:
        function: Any = _by_lowering
    elif name in _VIEWS:
        function = _by_view
    elif op is _aten._local_scalar_dense.default:
        function = _item
    elif call is not None:
        function = _by_call if private.schema_of(op).is_mutable else _by_lowering
    elif packet.endswith("_") and _direct(dispatch.overload_named(f"{packet[:-1]}.{overload}")):
        function = _by_copy
    else:
        return None
    return dispatch.as_kernel(functools.partial(function, op), packet)


@functools.cache
def _served_as(op: Any) -> Any:
    """The device has many ops only in their `out=` forms, which take the same arguments."""

    def arguments(each: Any) -> list[str]:
        return [str(x.type) for x in private.schema_of(each).arguments if not x.is_out]

    if op in dispatch.CALLS or private.schema_of(op).is_mutable:
        return op
    forms = [x for x in dispatch.CALLS if x.overloadpacket is op.overloadpacket]
    return next((x for x in forms if arguments(x) == arguments(op)), op)


def _as_strided(x: Tensor, shape: Any, strides: Any, offset: Any = None) -> Tensor:
    layout = Layout(tuple(shape), tuple(strides), x._layout().offset if offset is None else offset)
    return tensors.seen_through(x._cell, layout, x.dtype)


# A compiled graph leaves these to PyTorch, whose storages they depend on.
_VIEWS: dict[str, Any] = {
    "as_strided.default": _as_strided,
    "diagonal.default": wt.diagonal,
    "_conj.default": wt.conj,
    "_reshape_alias.default": _as_strided,
    "view.dtype": lambda x, dtype: x.view(tensors.own_dtype(dtype)),
    "unfold.default": Tensor.unfold,
    "view_as_real.default": wt.view_as_real,
    "view_as_complex.default": wt.view_as_complex,
}


def _by_view(op: Any, *args: Any) -> torch.Tensor:
    return their_tensor(_VIEWS[op.__name__](*trees.tree_map(_own, args)))


def _own(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        return own_tensor(x)
    return own_number(x) if isinstance(x, _SYMBOLS) else x


def _owns(op: Any, args: Any, kwargs: Any) -> Any:
    """Subscripts may be on the CPU."""
    is_indexing = op.__name__.startswith(("index.", "index_put", "_index_put"))
    if is_indexing:
        args = args[0], [x if x is None else _on_device(x) for x in args[1]], *args[2:]
    return trees.tree_map(_own, (args, kwargs))


def _on_device(x: torch.Tensor) -> torch.Tensor:
    """One with sizes is there already, whatever it says."""
    return x if isinstance(x, SizedTensor) else x.to(tensors.DEVICE)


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
    served = (
        op if op.__name__ in {*lowerings.WITH_NUMBERS, *lowerings.FUNCTIONS} else _served_as(op)
    )
    call = dispatch.CALLS.get(served)
    if (
        op.__name__ not in lowerings.FUNCTIONS
        and call
        and not call.entry.takes_dtype
        and (call.entry.is_checked or (served is op and not call.is_through_out))
    ):
        own, options = trees.tree_map(tensors.own_argument, (own_args, own_kwargs))
        results = list(map(_theirs, call.on_own_tensors(list(own), (), options, options.values())))
        return _returned(call, results)
    try:
        expected = _expected(op, (args, kwargs))
    except Exception:
        # The sizes that were tried may be among some that do not suit the op, which this finds.
        first = next((x for x in args if isinstance(x, torch.Tensor)), torch.empty(0))
        lowered(served, own_args, own_kwargs, torch.empty(0, dtype=first.dtype))
        expected = _expected(op, (args, kwargs))
    result = lowered(served, own_args, own_kwargs, expected)
    if op is _aten.clone.default:  # It may stand for `contiguous` or `reshape`.
        in_place_of_view(own_args[0], result)
    return trees.tree_map(_theirs, result)


def _expected(op: Any, given: Any) -> Any:
    """PyTorch's own checks, dtypes and memory order, from tensors without data."""
    if op is _aten.index.Tensor or op is _aten.index_put.default:  # A mask would need its data.
        return _like_first(given[0][0])

    def typical(x: Any) -> Any:
        if isinstance(x, SizedTensor) or (isinstance(x, torch.Tensor) and not x.is_cpu):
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
    made = call.on_own_tensors(list(own), list(map(own_tensor, targets)), options, options.values())
    return _returned(call, targets or list(map(_theirs, made)))


def _returned(call: Any, results: list[Any]) -> Any:
    if call.gives_list or not call.returns:
        return results if call.returns else None
    return results[0] if call.returns == 1 else tuple(results)


def _by_copy(op: Any, x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    packet, _, overload = op.__name__.partition(".")
    result = _direct(dispatch.overload_named(f"{packet[:-1]}.{overload}"))(x, *args, **kwargs)
    if not torch.can_cast(result.dtype, x.dtype):
        raise RuntimeError(f"result type {result.dtype} can't be cast to the output type {x.dtype}")
    lowerings.VIEWS["copy_.default"](own_tensor(x), own_tensor(result))
    return x


def _change_layout(view: Any, x: Any, *args: Any) -> Any:
    x.own = view(x.own, *args)
    private.take_layout(x, sized(x.own, x.device))
    return x


def _resized(name: str, usual: Any, x: torch.Tensor, size: Any, *others: Any) -> Any:
    """PyTorch's way from scale factors to sizes takes only plain ints."""
    if not isinstance(x, SizedTensor):
        return usual(x, size, *others)
    *options, factors = others
    size = size or [math.floor(length * factor) for length, factor in zip(x.shape[2:], factors)]
    return getattr(_aten, name).default(x, size, *options, *(factors or ()))


def resizing() -> Iterator[Any]:
    """Patches for `interpolate`."""
    for name in [x for x in dir(private.RESIZERS) if x.lstrip("_").startswith("upsample_")]:
        resize = functools.partial(_resized, name, getattr(private.RESIZERS, name))
        yield mock.patch.object(private.RESIZERS, name, resize)


def _matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if b.dim() == 1:
        return _matmul(a, b.unsqueeze(1)).squeeze(-1)
    if a.dim() == 1:
        return _matmul(a.unsqueeze(0), b).squeeze(-2)
    if b.dim() == 2:
        return a.flatten(0, -2).mm(b).view(*a.shape[:-1], b.shape[1])
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.expand(*batch, -1, -1).flatten(0, -3) for x in (a, b))
    return a.bmm(b).view(*batch, a.shape[1], b.shape[2])


@contextmanager
def with_sized_matmul() -> Iterator[None]:
    """Before torch 2.13, its own `matmul` takes only plain sizes."""
    with private.scoped_library("aten", "IMPL") as library:
        if torch.__version__ < "2.13":
            library.impl("matmul", _matmul, f"Autograd{tensors.KEY}")
        yield
