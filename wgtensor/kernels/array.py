"""`Array`: an immutable value on the device."""

from __future__ import annotations

from math import prod
from typing import Any

from wgtensor.dtypes import DType, Number, to_bits
from wgtensor.gpu.buffer import ALIGNMENT, Buffer
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.symbols import shortcuts


class Array:
    """A buffer seen through a layout or, without a buffer, `bits` everywhere.

    While a plan is made, the bits may be a `Late`, whose value no launcher can know.
    """

    __slots__ = ("bits", "buffer", "dtype", "layout", "shape")

    def __init__(self, buffer: Buffer | None, dtype: DType, layout: Layout, bits: Any = 0) -> None:
        self.buffer = buffer
        self.dtype = dtype
        self.layout = layout
        self.shape = layout.shape
        self.bits = bits

    def __repr__(self) -> str:
        return f"Array({self.dtype.name}, {self.layout})"

    def seen_as(self, layout: Layout) -> Array:
        return Array(self.buffer, self.dtype, layout, self.bits)

    @shortcuts
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in row-major order."""
        layout = self.layout
        return (
            self.buffer is not None
            and self.buffer.nbytes == padded_bytes(layout.size, self.dtype)
            and not layout.offset
            and layout.is_contiguous()
        )

    def is_in_doubt(self) -> bool:
        """Whether an error may affect it, in which case no cache may hand it out again."""
        return self.buffer is not None and self.buffer.doubt is not None

    def is_sliver(self) -> bool:
        """Whether it shows under half of its buffer, so that a copy would free the rest."""
        if self.buffer is None or self.buffer.nbytes <= ALIGNMENT:  # No block is smaller.
            return False
        layout = self.layout.unexpanded() if 0 in self.layout.strides else self.layout
        return 2 * prod(layout.shape) * self.dtype.itemsize < self.buffer.nbytes


def padded_bytes(count: int, dtype: DType) -> int:
    """A buffer holds whole words."""
    return (count * dtype.itemsize + 3) & -4


def from_bits(bits: int, dtype: DType, shape: Shape = ()) -> Array:
    return Array(None, dtype, Layout(shape, (0,) * len(shape)), bits)


def constant(scalar: Number, dtype: DType, shape: Shape = ()) -> Array:
    return from_bits(to_bits(scalar, dtype), dtype, shape)


def wide_constant(scalar: Number, dtype: DType, shape: Shape = ()) -> Array:
    """A constant that is not rounded to `dtype`, so that `half * 1e-9` does not multiply by 0.

    It is only for an operand of arithmetic, whose result is rounded.
    """
    return from_bits(to_bits(scalar, dtype.compute), dtype, shape)
