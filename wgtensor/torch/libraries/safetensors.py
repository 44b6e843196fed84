"""safetensors refuses a device that it does not know, so each tensor is mapped and then uploaded.

`load_file` and `load_model` call `safe_open`.
"""

from __future__ import annotations

from typing import Any

import torch
import wrapt

from wgtensor.torch.libraries.wrappers import wrap_everywhere
from wgtensor.torch.tensors import NAME, require_only_device


class _Slice(wrapt.ObjectProxy):  # type: ignore[misc]
    def __getitem__(self, index: Any) -> torch.Tensor:
        return self.__wrapped__[index].to(NAME)


class _File(wrapt.ObjectProxy):  # type: ignore[misc]
    def __enter__(self) -> _File:
        self.__wrapped__.__enter__()
        return self

    def get_tensor(self, name: str) -> torch.Tensor:
        return self.__wrapped__.get_tensor(name).to(NAME)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        return {name: self.get_tensor(name) for name in self.offset_keys()}

    def get_slice(self, name: str) -> _Slice:
        return _Slice(self.__wrapped__.get_slice(name))


def _is_ours(framework: Any = None, device: Any = None) -> bool:
    """A bare index means the accelerator, as it does to PyTorch."""
    is_index = isinstance(device, int) and device >= 0
    is_named = str(device).partition(":")[0] == NAME
    return framework in ("pt", "torch", "pytorch") and (is_index or is_named)


def _opened(safe_open: Any, owner: None, args: Any, kwargs: Any) -> Any:
    given = dict(zip(("filename", "framework", "device"), args)) | kwargs
    if not _is_ours(given.get("framework"), given.get("device")):
        return safe_open(*args, **kwargs)
    require_only_device(given["device"])
    return _File(safe_open(**given | {"device": "cpu"}))


def adapt(module: Any) -> None:
    wrap_everywhere(module, "safe_open", _opened)  # It is a compiled class, and cannot be changed.
