"""`torch.accelerator`. Its C++ asks for an allocator, which a device in Python cannot have."""

from __future__ import annotations

import inspect
from typing import Any, NoReturn

import torch

from wgtensor.torch import device_module, memory_counters
from wgtensor.torch.patching import redirect
from wgtensor.torch.tensors import require_only_device

_SAME_NAMES = ("synchronize", "current_stream", "set_stream", "get_device_capability")
_FUNCTIONS = {
    **{name: getattr(device_module, name) for name in (*_SAME_NAMES, *memory_counters.__all__)},
    "current_device_index": device_module.current_device,
    "set_device_index": device_module.set_device,
}


def _init_device_index(self: Any, device: int | None, /) -> None:
    require_only_device(device)
    self.idx = None  # So the block switches nothing.


def _refuse_graph(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("the webgpu device captures no graphs; use torch.compile")


def register() -> None:
    for name, ours in _FUNCTIONS.items():
        if theirs := getattr(torch.accelerator, name, None):  # Not every version has each.
            redirect(inspect.unwrap(theirs), ours)
    torch.accelerator.device_index.__init__ = _init_device_index
    if hasattr(torch.accelerator, "Graph"):
        torch.accelerator.Graph.__new__ = staticmethod(_refuse_graph)
