"""Complex numbers as pairs of real ones. Where strides allow it, nothing is copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import elementwise
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Apply, Expr
from wgtensor.kernels.layout import Layout
from wgtensor.primitives.elementwise import Elementwise

PARTS = ("real", "imag")


@dataclass(slots=True, unsafe_hash=True)
class AsReal(Primitive):
    """Adds a last axis, with the real and the imaginary part."""

    is_immediate = True

    def spec(self, z: Typed) -> Spec:
        return Spec((*z.shape, 2), z.dtype.real)

    def run(self, z: Array) -> Expr:
        z = elementwise.in_memory(z)
        return Array(z.buffer, z.dtype.real, of_parts(z.layout))

    def gradient(self, position: int, g: Value, out: Any, z: Typed) -> Value:
        return as_complex(g)

    def batch(self, size: int, mapped: Sequence[bool], z: Value) -> Value:
        return as_real(z)


@dataclass(slots=True, unsafe_hash=True)
class AsComplex(Primitive):
    """The inverse of `AsReal`."""

    is_immediate = True

    def spec(self, x: Typed) -> Spec:
        return Spec(x.shape[:-1], x.dtype.to_complex())

    def run(self, x: Array) -> Expr:
        dtype, layout = x.dtype.to_complex(), of_pairs(x.layout)
        if layout is None or x.buffer is None or x.buffer.nbytes % dtype.itemsize:
            x = elementwise.copy(x)
            layout = of_pairs(x.layout)
        assert layout is not None
        return Array(x.buffer, dtype, layout)

    def gradient(self, position: int, g: Value, out: Any, x: Typed) -> Value:
        return as_real(g)

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return as_complex(x)


@dataclass(slots=True, unsafe_hash=True)
class Part(Elementwise):
    """`real` or `imag`. It fuses like any function, but of an array it is a view."""

    is_immediate = True

    def run(self, *args: Expr) -> Expr:
        (z,) = args
        if type(z) is not Array or z.buffer is None:
            return Apply(self.function, self.dtype, z)
        return Array(z.buffer, self.dtype, of_part(z.layout, PARTS.index(self.function)))


def as_real(z: Value) -> Value:
    return bind(AsReal(), z)


def as_complex(x: Value) -> Value:
    """From float32 or float64, with a last axis of size 2."""
    return bind(AsComplex(), x)


def part(z: Value, number: int) -> Value:
    """The real part for 0, and the imaginary one for 1."""
    return bind(Part(PARTS[number], z.dtype.real), z)


def of_part(layout: Layout, number: int) -> Layout:
    """Where one part of each of these complex numbers lies, counting real numbers."""
    strides = tuple([2 * stride for stride in layout.strides])
    return Layout(layout.shape, strides, 2 * layout.offset + number)


def of_parts(layout: Layout) -> Layout:
    shape, strides, offset = of_part(layout, 0)
    return Layout((*shape, 2), (*strides, 1), offset)


def of_owners(layout: Layout) -> Layout | None:
    """The inverse of `of_part`. None if the layout has both real and imaginary parts."""
    if 0 not in layout.shape and any(size > 1 and stride % 2 for size, stride in layout.dims()):
        return None
    strides = tuple([stride // 2 for stride in layout.strides])
    return Layout(layout.shape, strides, layout.offset // 2)


def of_pairs(layout: Layout) -> Layout | None:
    """The inverse of `of_parts`. None if its pairs are not those of complex numbers."""
    if 0 not in layout.shape and (layout.strides[-1] != 1 or layout.offset % 2):
        return None
    return of_owners(layout.select(len(layout.shape) - 1, 0))
