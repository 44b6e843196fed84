"""Calls wgtensor's own functions on PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from wgtensor.core.export import is_exporting
from wgtensor.errors import named_as
from wgtensor.tensor import Tensor
from wgtensor.torch import tensors
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.private import trees
from wgtensor.torch.symbolic_sizes import SizedTensor, their_tensor


def served(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Pointers and seeds may be on the CPU, as PyG leaves them."""

    def serve(*args: Any) -> Any:
        results = named_as(name)(function)(
            *[_own(x) if isinstance(x, torch.Tensor) else x for x in args]
        )
        return trees.tree_map_only(Tensor, _theirs, results)

    kernel = as_kernel(serve)
    return lambda *args: kernel(*map(_on_device, args))


def _on_device(x: Any) -> Any:
    is_plain = isinstance(x, torch.Tensor) and not isinstance(x, SizedTensor)
    return x.to(tensors.NAME) if is_plain else x


def _own(x: torch.Tensor) -> Tensor:
    return x.own if isinstance(x, SizedTensor) else tensors.unwrapped(x)


def _theirs(x: Tensor) -> torch.Tensor:
    return their_tensor(x) if is_exporting() else tensors.wrapped(x._value())
