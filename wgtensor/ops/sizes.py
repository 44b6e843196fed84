"""What a tensor's `shape` and `size` give."""

from __future__ import annotations

from math import prod
from typing import Any, overload

from wgtensor.cells.base import TensorBase
from wgtensor.errors import named_as
from wgtensor.ops.arguments import real_axis


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of ints.

    >>> wt.zeros(2, 3).shape.numel()
    6
    """

    __slots__ = ()

    def numel(self) -> int:
        return prod(self)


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


class SizeAttribute:
    def __get__(self, x: TensorBase | None, owner: type | None = None) -> ElementCount:
        if x is None or type(count := prod(x._shape)) is not int:  # An int would pin a symbol.
            return _size if x is None else _size.__get__(x)  # type: ignore[return-value]
        counted = ElementCount(count)
        counted._shape = x._shape
        return counted
