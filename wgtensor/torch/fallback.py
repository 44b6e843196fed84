"""An op that the device lacks, PyTorch's or another library's: the CPU runs it, or it is refused.

This is below autograd, so the op keeps its own gradient, whose ops may come here in turn.
PyTorch's Python decompositions are not used, since many differ from its kernels at the edges.
"""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import torch

from wgtensor.core.export import refuse_export
from wgtensor.errors import warn
from wgtensor.torch import private, tensors
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.private import trees

_VARIABLE = "WGTENSOR_TORCH_FALLBACK"
_LIBRARY = torch.library.Library("_", "IMPL")
_CPU_AUTOCAST = private.key_set("AutocastCPU")
_warned: set[str] = set()
_Copies = dict[int, tuple[torch.Tensor, torch.Tensor]]  # By its id, each argument and its copy.


def missing(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    problem = f"{op.name()} is not implemented on the webgpu device"
    if not _can_run_on_copies(op):
        raise NotImplementedError(problem)
    if os.environ.get(_VARIABLE, "").strip().lower() in ("0", "false", "no"):
        raise NotImplementedError(f"{problem}, and {_VARIABLE}=0 keeps it from the CPU")
    refuse_export(problem)
    copies: _Copies = {}
    cpu_args, cpu_kwargs = trees.tree_map(partial(_on_cpu, copies), (args, kwargs))
    declared = {id(x) for x in _written(op, args, kwargs)}
    # A schema may leave a write out, as those do that C++ infers from a kernel's signature.
    before = {key: _bytes_of(copy) for key, (_, copy) in copies.items() if key not in declared}
    try:
        with private.without_keys(_CPU_AUTOCAST):
            result = op(*cpu_args, **cpu_kwargs)
    except NotImplementedError as refusal:
        raise NotImplementedError(f"{problem}, nor on the CPU for these arguments") from refusal
    _warn_once(private.schema_of(op).name)  # It may raise, so nothing is written before it.
    originals = {}
    for key, (target, changed) in copies.items():
        if key in before and before[key] == _bytes_of(changed):
            continue
        if target.shape != changed.shape and target.layout == torch.strided:
            target.resize_(changed.shape)
        originals[id(changed)] = target.copy_(changed)
    return trees.tree_map_only(
        torch.Tensor,
        lambda x: originals[id(x)] if id(x) in originals else x.to(tensors.NAME),
        result,
    )


def _can_run_on_copies(op: Any) -> bool:
    """A copy cannot stand in for a view."""
    results = private.schema_of(op).returns
    is_view = any(each.alias_info and not each.alias_info.is_write for each in results)
    return not is_view and torch.Tag.inplace_view not in op.tags


def _on_cpu(copies: _Copies, x: Any) -> Any:
    """A tensor that is given twice is one tensor there too."""
    if not isinstance(x, torch.Tensor):
        return torch.device("cpu") if isinstance(x, torch.device) else x
    if id(x) not in copies:
        copies[id(x)] = x, x.cpu()
    return copies[id(x)][1]


def _bytes_of(x: torch.Tensor) -> bytes | None:
    """As bytes, a NaN equals itself."""
    if x.layout != torch.strided:
        return None
    flat = x.new_empty(x.shape).copy_(x.detach()).view(-1)
    return bytes(flat.view(torch.uint8).numpy())


def _written(op: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    found = [
        args[place] if place < len(args) else kwargs.get(each.name)
        for place, each in enumerate(private.schema_of(op).arguments)
        if each.alias_info and each.alias_info.is_write
    ]
    return [x for x in trees.tree_leaves(found) if x is not None]


def _warn_once(name: str) -> None:
    """An op's overloads and its in-place form count as one."""
    if (family := name.removesuffix("_")) not in _warned:
        warn(
            f"{name} runs on the CPU, with copies both ways, since the webgpu device lacks it. "
            f"{_VARIABLE}=0 makes this an error."
        )
        _warned.add(family)


def register() -> None:
    _LIBRARY.fallback(as_kernel(missing), tensors.KEY)
