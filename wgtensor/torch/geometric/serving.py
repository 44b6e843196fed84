"""Calls wgtensor's own functions on PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from wgtensor.errors import named_as
from wgtensor.tensor import Tensor
from wgtensor.torch import tensors
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.private import trees


def served(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Pointers and seeds may be on the CPU, as PyG leaves them."""

    def serve(*args: Any) -> Any:
        results = named_as(name)(function)(
            *[tensors.unwrapped(x) if isinstance(x, torch.Tensor) else x for x in args]
        )
        return trees.tree_map_only(Tensor, lambda x: tensors.wrapped(x._value()), results)

    kernel = as_kernel(serve)
    return lambda *args: kernel(
        *[x.to(tensors.NAME) if isinstance(x, torch.Tensor) else x for x in args]
    )
