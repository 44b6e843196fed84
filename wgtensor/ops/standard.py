"""What the array API standard asks of a tensor itself, beyond what PyTorch's have."""

from __future__ import annotations

import importlib
from typing import Any, Self

from wgtensor.cells.base import TensorBase
from wgtensor.errors import error, named
from wgtensor.ops.conversion import Device, require_device


class StandardMethods(TensorBase):
    __slots__ = ()

    @named
    def to_device(self, device: Device, /, *, stream: Any = None) -> Self:
        """This tensor, since there is one device."""
        require_device(device)
        return self

    @named
    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        namespace = importlib.import_module("wgtensor.array_api")
        if api_version not in (None, *namespace.VERSIONS):
            raise error(ValueError, f"version {api_version!r} is not one of {namespace.VERSIONS}")
        return namespace
