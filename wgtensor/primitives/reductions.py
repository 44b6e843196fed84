"""Reductions along axes, and softmax."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from wgtensor.core.primitive import EVERY_ARGUMENT, OUTPUT, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import reduce as reduce_kernel
from wgtensor.kernels import softmax as softmax_kernel
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr, converted
from wgtensor.kernels.layout import Shape, inverse
from wgtensor.kernels.totals import PRODUCT
from wgtensor.primitives.elementwise import (
    cast,
    div,
    eq,
    exp,
    gradient_in_float32,
    mul,
    same,
    sub,
    where,
)
from wgtensor.primitives.scans import product_of_others
from wgtensor.primitives.views import broadcast, iota, permute, reshape
from wgtensor.symbols import shortcuts


@dataclass(slots=True, unsafe_hash=True)
class Reduce(Primitive):
    """Removes the sorted `axes` with `add`, `mul`, `maximum` or `minimum`."""

    combine: str
    axes: tuple[int, ...]
    inlined = EVERY_ARGUMENT

    def spec(self, x: Typed) -> Spec:
        return Spec(tuple(n for axis, n in enumerate(x.shape) if axis not in self.axes), x.dtype)

    def compares(self) -> Collection[int]:
        return (0,) if self.combine in ("maximum", "minimum") else ()

    def run(self, x: Expr) -> Expr:
        if self.combine == "mul" and x.dtype.is_floating_point:
            total = reduce_kernel.reduce(PRODUCT.combine, PRODUCT.terms(x), self.axes)
            return converted(PRODUCT.result(total), x.dtype)
        return reduce_kernel.reduce(self.combine, x, self.axes)

    def saves(self, position: int) -> Collection[int]:
        return {"add": (), "mul": (0,)}.get(self.combine, (0, OUTPUT))

    def gradient(self, position: int, g: Value, out: Any, x: Any) -> Value:
        if g.dtype.is_half and self.combine != "add":
            return gradient_in_float32(self, position, g, out, x)
        kept = kept_shape(x.shape, self.axes)
        g = reshape(g, kept)
        if self.combine == "add":
            return broadcast(g, x.shape)
        if self.combine == "mul":
            return mul(g, self._others(x))
        ties = same(x, reshape(out, kept))
        return where(ties, div(g, reduce("add", cast(ties, g.dtype), self.axes, keepdim=True)), 0)

    def _others(self, x: Value) -> Value:
        order = (*[axis for axis in range(len(x.shape)) if axis not in self.axes], *self.axes)
        moved = permute(x, order)
        kept = moved.shape[: len(order) - len(self.axes)]
        rows = reshape(moved, (*kept, prod(moved.shape[len(kept) :])))
        starts = eq(iota(rows.shape, len(kept)), 0)
        others = product_of_others(rows, starts, len(kept))
        return permute(reshape(others, moved.shape), inverse(order))

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return reduce(self.combine, x, tuple(axis + 1 for axis in self.axes))


@dataclass(slots=True, unsafe_hash=True)
class Softmax(Primitive):
    axis: int
    log: bool

    def run(self, x: Array) -> Expr:
        return softmax_kernel.softmax(x, self.axis, self.log)

    def saves(self, position: int) -> Collection[int]:
        return (OUTPUT,)

    def gradient(self, position: int, g: Value, out: Value, x: Typed) -> Value:
        if g.dtype.is_half:
            return gradient_in_float32(self, position, g, out, x)
        if self.log:
            return sub(g, mul(exp(out), reduce("add", g, (self.axis,), keepdim=True)))
        return mul(out, sub(g, reduce("add", mul(g, out), (self.axis,), keepdim=True)))

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return softmax(x, self.axis + 1, self.log)


def kept_shape(shape: Shape, axes: Collection[int]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


@shortcuts
def reduce(combine: str, x: Value, axes: tuple[int, ...], keepdim: bool = False) -> Value:
    primitive = Reduce(combine, axes)
    shape = kept_shape(x.shape, axes) if keepdim else primitive.spec(x).shape
    return reshape(x if all(x.shape[axis] == 1 for axis in axes) else bind(primitive, x), shape)


@shortcuts
def sum_to(x: Value, shape: Shape) -> Value:
    """Undo a broadcast from `shape`, which has the same rank."""
    if x.shape == shape:
        return x
    axes = tuple(axis for axis, size in enumerate(shape) if size != x.shape[axis])
    return reduce("add", x, axes, keepdim=True)


def softmax(x: Value, axis: int, log: bool) -> Value:
    return bind(Softmax(axis, log), x)
