"""Running sums, and the linear recurrence that carries products and their gradients."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import EVERY_ARGUMENT, OUTPUT, Primitive, bind
from wgtensor.core.value import Typed, Value
from wgtensor.kernels import scan as scan_kernel
from wgtensor.kernels.expression import Expr
from wgtensor.primitives.elementwise import cast, gradient_in_float32, mul, where
from wgtensor.primitives.views import all_mapped, broadcast, roll


@dataclass(slots=True, unsafe_hash=True)
class Scan(Primitive):
    """An inclusive scan. Only `add` is for floats; integers may use any combining function."""

    combine: str
    axis: int
    reverse: bool
    inlined = EVERY_ARGUMENT
    reserved_bindings = 2

    def run(self, x: Expr) -> Expr:
        return scan_kernel.scan(self.combine, [x], self.axis, self.reverse)

    def gradient(self, position: int, g: Value, out: Any, x: Typed) -> Value:
        return scan("add", g, self.axis, not self.reverse)

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return scan(self.combine, x, self.axis + 1, self.reverse)


@dataclass(slots=True, unsafe_hash=True)
class Recurrence(Primitive):
    """`y[i] = b[i] if starts[i] else a[i] * y[i - 1] + b[i]`. The first element must be a start.

    Its gradient is itself, reversed, so it differentiates to any order without a division.
    """

    axis: int
    reverse: bool

    def run(self, *args: Expr) -> Expr:
        return scan_kernel.scan("recurrence", args, self.axis, self.reverse)

    def saves(self, position: int) -> Collection[int]:
        return (0, 2) if position else (0, 2, OUTPUT)

    def gradient(self, position: int, g: Value, out: Any, a: Value, b: Any, starts: Value) -> Value:
        if g.dtype.is_half:
            return gradient_in_float32(self, position, g, out, a, b, starts)
        axis, ahead = self.axis, 1 if self.reverse else -1
        adjoint = recurrence(
            roll(a, axis, ahead), g, roll(starts, axis, ahead), axis, not self.reverse
        )
        if position:
            return adjoint
        return mul(where(starts, 0, adjoint), where(starts, 0, roll(out, axis, -ahead)))

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(Recurrence(self.axis + 1, self.reverse), *all_mapped(size, mapped, args))


def scan(combine: str, x: Value, axis: int, reverse: bool = False) -> Value:
    return bind(Scan(combine, axis, reverse), x)


def recurrence(a: Value, b: Value, starts: Value, axis: int, reverse: bool = False) -> Value:
    return bind(Recurrence(axis, reverse), a, broadcast(b, a.shape), broadcast(starts, a.shape))


def product_of_others(x: Value, starts: Value, axis: int) -> Value:
    """For each element, the product of the rest of its run. A run begins at each start."""
    ends = roll(starts, axis, -1)
    before = recurrence(roll(x, axis, 1), cast(starts, x.dtype), starts, axis)
    after = recurrence(roll(x, axis, -1), cast(ends, x.dtype), ends, axis, reverse=True)
    return mul(before, after)
