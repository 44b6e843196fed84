"""`Array`: an immutable value on the device."""

from __future__ import annotations

from wgtensor.dtypes import DType, Scalar, to_bits
from wgtensor.gpu.buffer import Buffer
from wgtensor.kernels.layout import Layout, Shape


class Array:
    """A buffer seen through a layout or, without a buffer, `bits` everywhere."""

    __slots__ = ("bits", "buffer", "dtype", "layout", "shape")

    def __init__(self, buffer: Buffer | None, dtype: DType, layout: Layout, bits: int = 0) -> None:
        self.buffer = buffer
        self.dtype = dtype
        self.layout = layout
        self.shape = layout.shape
        self.bits = bits

    def __repr__(self) -> str:
        return f"Array({self.dtype.name}, {self.layout})"

    def seen_as(self, layout: Layout) -> Array:
        return Array(self.buffer, self.dtype, layout, self.bits)

    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in row-major order."""
        layout = self.layout
        return (
            self.buffer is not None
            and self.buffer.nbytes == padded_bytes(layout.size, self.dtype)
            and not layout.offset
            and layout.is_contiguous()
        )


def padded_bytes(count: int, dtype: DType) -> int:
    """A buffer holds whole words."""
    return (count * dtype.itemsize + 3) & -4


def from_bits(bits: int, dtype: DType, shape: Shape = ()) -> Array:
    return Array(None, dtype, Layout(shape, (0,) * len(shape)), bits)


def constant(scalar: Scalar, dtype: DType, shape: Shape = ()) -> Array:
    return from_bits(to_bits(scalar, dtype), dtype, shape)


def wide_constant(scalar: Scalar, dtype: DType, shape: Shape = ()) -> Array:
    """A constant that is not rounded to `dtype`, so that `half * 1e-9` does not multiply by 0.

    It is only for an operand of arithmetic, whose result is rounded.
    """
    return from_bits(to_bits(scalar, dtype.compute), dtype, shape)
