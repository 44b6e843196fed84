"""What the array API standard asks of a tensor itself, beyond what PyTorch's have."""

from __future__ import annotations

import importlib
from math import prod
from typing import Any, Self, overload

from wgtensor.cells.base import TensorBase
from wgtensor.errors import error, named, named_as
from wgtensor.ops.arguments import real_axis
from wgtensor.ops.conversion import Device, Size, require_device


class ElementCount(int):
    """`x.size` is a number in NumPy and in the standard, and a method in PyTorch. This is both."""

    _shape: tuple[int, ...]

    @overload
    def __call__(self) -> Size: ...
    @overload
    def __call__(self, dim: int) -> int: ...
    def __call__(self, dim: int | None = None) -> Any:
        return _size(self, dim)


@named_as("size")
def _size(x: Any, dim: int | None = None) -> Any:
    """The shape, or the length of one dim. Without a call, `x.size` is the number of elements."""
    return Size(x._shape) if dim is None else x._shape[real_axis(dim, x._shape)]


class _SizeAttribute:
    def __get__(self, x: TensorBase | None, owner: type | None = None) -> ElementCount:
        if x is None or type(count := prod(x._shape)) is not int:  # An int would pin a symbol.
            return _size if x is None else _size.__get__(x)  # type: ignore[return-value]
        counted = ElementCount(count)
        counted._shape = x._shape
        return counted


class StandardMethods(TensorBase):
    __slots__ = ()

    size = _SizeAttribute()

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
