"""An op that the table lacks: PyTorch's decomposition of it, or else an error or the CPU."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import warnings
from typing import Any

import torch
from torch.utils import _pytree as trees

from wgtensor.torch import tensors
from wgtensor.torch.aten.table import as_one_graph
from wgtensor.torch.dispatch import as_kernel, mixed_devices_error

_LIBRARY = torch.library.Library("_", "IMPL")
_warned: set[str] = set()


class _Decomposing(threading.local):
    def __init__(self) -> None:
        self.ops: list[Any] = []


_decomposing = _Decomposing()


class _MissingOpError(NotImplementedError):
    """Lets the op that the user called take the blame for one in its decomposition."""


def _run(op: Any, *args: Any, **kwargs: Any) -> Any:
    from torch._decomp import decomposition_table  # It is slow to import.

    # Some decompositions end in a primitive whose kernel is the op itself.
    if op in decomposition_table and _decomposing.ops.count(op.overloadpacket) < 2:
        try:
            return _decomposed(op, decomposition_table[op], args, dict(kwargs))
        except _MissingOpError:
            if _decomposing.ops:
                raise
    elif _decomposing.ops:
        raise _MissingOpError
    return missing(op, *args, **kwargs)


@functools.cache
def _parameters(function: Any) -> Any:
    return inspect.signature(function).parameters


def _decomposed(op: Any, decomposition: Any, args: Any, kwargs: Any) -> Any:
    inputs = [x for x in trees.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    if any(x.is_cpu and x.dim() for x in inputs):
        raise mixed_devices_error()
    depth = len(_decomposing.ops)
    try:
        _decomposing.ops.append(op.overloadpacket)
        with torch._C._AutoDispatchBelowADInplaceOrView():
            # Its steps fuse, and what it drops is never computed.
            return as_one_graph(_as_schema_says)(op, decomposition, inputs, args, kwargs)
    finally:
        del _decomposing.ops[depth:]


def _as_schema_says(op: Any, decomposition: Any, inputs: list[Any], args: Any, kwargs: Any) -> Any:
    """A decomposition may not take `out=`, or may return a view where the op gives a new tensor."""
    needed = {
        name for name, each in _parameters(decomposition).items() if each.default is each.empty
    }
    names = [each.name for each in op._schema.arguments if each.is_out]
    written = _written(op, args, kwargs)
    result = decomposition(
        *args, **{k: v for k, v in kwargs.items() if k in needed or k not in names}
    )
    returned = [each for each in op._schema.returns if each.alias_info]
    if returned and not returned[0].alias_info.is_write:
        return result
    if returned:
        # One that works in float32 writes to a copy of a half tensor.
        written = [kwargs[name] for name in names] or written[: len(returned)]
        for out, found in zip(written, result if len(returned) > 1 else [result]):
            if not torch.can_cast(found.dtype, out.dtype):
                raise RuntimeError(f"result type {found.dtype} can't be cast to {out.dtype}")
            if found is not out:
                out.resize_(found.shape).copy_(found)
        return written[0] if len(written) == 1 else tuple(written)
    seen = [x.untyped_storage() for x in inputs]

    def fresh(x: torch.Tensor) -> torch.Tensor:
        is_shared = any(x.untyped_storage() is storage for storage in seen)
        is_dense = tensors.memory_order(tensors.layout_of(x)) is not None
        seen.append(x.untyped_storage())
        return x.clone() if is_shared or not is_dense else x.detach()

    return trees.tree_map_only(torch.Tensor, fresh, result)


def _written(op: Any, args: Any, kwargs: Any) -> list[Any]:
    return [
        args[place] if place < len(args) else kwargs.get(each.name)
        for place, each in enumerate(op._schema.arguments)
        if each.alias_info and each.alias_info.is_write
    ]


def missing(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = op.name()
    is_view = any(each.alias_info and not each.alias_info.is_write for each in op._schema.returns)
    if is_view:  # A copy from the CPU could not stand in for it.
        raise NotImplementedError(f"{name} is not implemented on the webgpu device")
    if os.environ.get("WGTENSOR_TORCH_FALLBACK") != "1":
        raise NotImplementedError(
            f"{name} is not implemented on the webgpu device. Set WGTENSOR_TORCH_FALLBACK=1 to "
            "run it on the CPU, which is slower."
        )
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"{name} runs on the CPU, as the webgpu device lacks it", stacklevel=2)
    return _on_cpu(op, args, kwargs)


def _on_cpu(op: Any, args: Any, kwargs: Any) -> Any:
    def to_cpu(x: Any) -> Any:
        if isinstance(x, torch.device):
            return torch.device("cpu")
        return x.cpu() if isinstance(x, torch.Tensor) else x

    cpu_args, cpu_kwargs = trees.tree_map(to_cpu, (args, kwargs))
    result = op(*cpu_args, **cpu_kwargs)
    originals = {}
    written = (
        trees.tree_leaves(_written(op, *each)) for each in [(args, kwargs), (cpu_args, cpu_kwargs)]
    )
    for target, changed in zip(*written, strict=True):
        if target is not None:
            if target.shape != changed.shape and target.layout == torch.strided:
                target.resize_(changed.shape)
            originals[id(changed)] = target.copy_(changed)
    return trees.tree_map_only(
        torch.Tensor,
        lambda x: originals[id(x)] if id(x) in originals else x.to(tensors.NAME),
        result,
    )


def register() -> None:
    _LIBRARY.fallback(as_kernel(_run), tensors.KEY)
