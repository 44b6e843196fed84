"""An op that the table lacks: an error, or the CPU.

PyTorch's Python decompositions are not used, since many differ from its kernels at the edges.
"""

from __future__ import annotations

import os
import warnings
from typing import Any

import torch

from wgtensor.torch import private, tensors
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.private import trees

_LIBRARY = torch.library.Library("_", "IMPL")
_warned: set[str] = set()


def _written(op: Any, args: Any, kwargs: Any) -> list[Any]:
    return [
        args[place] if place < len(args) else kwargs.get(each.name)
        for place, each in enumerate(private.schema_of(op).arguments)
        if each.alias_info and each.alias_info.is_write
    ]


def missing(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    name = op.name()
    is_view = any(
        each.alias_info and not each.alias_info.is_write for each in private.schema_of(op).returns
    )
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
    _LIBRARY.fallback(as_kernel(missing), tensors.KEY)
