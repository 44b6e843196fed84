"""Reductions over the differences of two broadcast operands, which are never stored.

Between `n` and `m` rows of width `d` there are `n * m * d` differences. A tape would store them for
the backward pass, and their gradient would be as large again. These primitives compute them inside
the reduction. Each derivative of `GapSum` is another `GapSum`, so that holds to any order.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from wgtensor.core.primitive import OUTPUT, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import bool_
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import fill
from wgtensor.kernels.expression import Apply, Expr
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.kernels.reduce import reduce_in_pieces
from wgtensor.kernels.splitting import Limit, pieces
from wgtensor.kernels.totals import ROOT_MEAN_SQUARE
from wgtensor.primitives.elementwise import div, eq, mul, where
from wgtensor.primitives.views import unsqueeze

MAX_GAPS = 2**26  # In one piece. The partial sums of a piece then take a few megabytes.
MAX_TOTALS = 2**22


@dataclass(slots=True, unsafe_hash=True)
class GapSum(Primitive):
    """With `t = a - b`, sums `sign(t)**signs * abs(t)**power`, times the weights, down to `shape`.

    The operands are `a`, `b` and any number of weights, of one dtype and of the rank of `shape`.
    With `at_peak`, the first weight is no factor: a term counts only where `abs(t)` equals it.
    With `in_units`, it is none either: it divides `t`. In both cases its gradient is left as 0.
    """

    shape: Shape
    power: float
    signs: int = 0
    weights: int = 0
    at_peak: bool = False
    in_units: bool = False

    def spec(self, *args: Typed) -> Spec:
        return Spec(self.shape, args[0].dtype)

    def run(self, *args: Array) -> Expr:
        a, b, *weights = _spread(args, self.shape)
        gap = _apply("sub", a, b)
        term = self._term(_apply("div", gap, weights.pop(0)) if self.in_units else gap)
        is_peak = Apply("same", bool_, _apply("abs", gap), weights.pop(0)) if self.at_peak else None
        for weight in weights:
            term = _apply("mul", term, weight)
        if is_peak is not None:
            term = _apply("select_word", is_peak, term, 0)
        return _reduced("add", term, self.shape)

    def _term(self, gap: Expr) -> Expr:
        if (self.power, self.signs) == (1, 1):
            return gap
        size = _apply("abs", gap)
        if not self.power:
            signed = _apply("sign", gap if self.signs == 1 else size)
            return signed if self.signs else constant(1, gap.dtype, gap.shape)
        if self.power == 2:
            size = _apply("mul", gap, gap)
        elif self.power != 1:  # A negative power of 0 counts as 0, as in the gradient of `norm`.
            is_zero = Apply("eq", bool_, gap, constant(0, gap.dtype, gap.shape))
            size = _apply("select_word", is_zero, 0, _apply("pow", size, self.power))
        return _apply("mul", size, _apply("sign", gap)) if self.signs == 1 else size

    def saves(self, position: int) -> Collection[int]:
        return [n for n in range(2 + self.weights) if n != position or position < 2]

    def gradient(self, position: int, g: Value, out: Any, *args: Any) -> Value:
        shape = args[position].shape
        if position >= 2 + (self.at_peak or self.in_units):
            return bind(replace(self, shape=shape), *args[:position], g, *args[position + 1 :])
        if position == 2 or not self.power:
            # Zeros that a tape still tracks, so that they can be differentiated again.
            return where(constant(False, bool_), args[position], 0)
        power, signs = self.power - 1, 1 - self.signs % 2
        slope = replace(self, shape=shape, power=power, signs=signs, weights=self.weights + 1)
        g = div(g, args[2]) if self.in_units else g
        return mul(bind(slope, *args, g), -self.power if position else self.power)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(replace(self, shape=(size, *self.shape)), *_with_batch_axis(mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class GapPeak(Primitive):
    """The largest `abs(a - b)`, down to `shape`. Ties share the gradient."""

    shape: Shape

    def spec(self, a: Typed, b: Typed) -> Spec:
        return Spec(self.shape, a.dtype)

    def run(self, *args: Array) -> Expr:
        gap = _apply("sub", *_spread(args, self.shape))
        return _reduced("maximum", _apply("abs", gap), self.shape)

    def saves(self, position: int) -> Collection[int]:
        return (0, 1, OUTPUT)

    def gradient(self, position: int, g: Value, out: Value, a: Value, b: Value) -> Value:
        share = div(g, bind(GapSum(self.shape, 0, weights=1, at_peak=True), a, b, out))
        own, other = (b, a) if position else (a, b)
        return bind(GapSum(own.shape, 0, signs=1, weights=2, at_peak=True), own, other, out, share)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(GapPeak((size, *self.shape)), *_with_batch_axis(mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class GapLength(Primitive):
    """The root of the sum of the squares of `a - b` on the last axis. At 0 its gradient is 0."""

    shape: Shape

    def spec(self, a: Typed, b: Typed) -> Spec:
        return Spec(self.shape, a.dtype)

    def run(self, *args: Array) -> Expr:
        squares = ROOT_MEAN_SQUARE.terms(_apply("sub", *_spread(args, self.shape)))
        if not prod(squares.shape):
            return constant(0, args[0].dtype, self.shape)
        result = empty(self.shape[:-1], args[0].dtype)
        # A total is twice as wide, so only those of one piece are stored at a time.
        for piece in pieces(squares.shape, limits=[Limit(range(len(result.shape)), MAX_TOTALS)]):
            target = piece.of(result)
            total = _reduced(ROOT_MEAN_SQUARE.combine, piece.of(squares), (*target.shape, 1))
            fill([target], [ROOT_MEAN_SQUARE.result(total.seen_as(row_major(target.shape)))])
        return result.seen_as(row_major(self.shape))

    def saves(self, position: int) -> Collection[int]:
        return (0, 1, OUTPUT)

    def gradient(self, position: int, g: Value, out: Value, a: Value, b: Value) -> Value:
        is_zero = eq(out, 0)
        share = where(is_zero, 0, div(g, where(is_zero, 1, out)))
        own, other = (b, a) if position else (a, b)
        return bind(GapSum(own.shape, 1, signs=1, weights=1), own, other, share)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(GapLength((size, *self.shape)), *_with_batch_axis(mapped, args))


def _with_batch_axis(mapped: Sequence[bool], args: Sequence[Value]) -> list[Value]:
    """An unmapped operand is not repeated, so its gradient is not stored for each entry."""
    return [x if is_mapped else unsqueeze(x, 0) for is_mapped, x in zip(mapped, args, strict=True)]


def _spread(args: Sequence[Array], result: Shape) -> list[Array]:
    """The arrays, broadcast together. That shape may have more elements than a tensor can."""
    axes = zip(result, *[each.shape for each in args], strict=True)
    shape = tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)
    return [each.seen_as(each.layout.broadcast(shape)) for each in args]


def _apply(function: str, first: Expr, *others: Expr | float) -> Expr:
    dtype = [x for x in (first, *others) if not isinstance(x, (int, float))][-1].dtype
    rest = [constant(x, dtype, first.shape) if isinstance(x, (int, float)) else x for x in others]
    return Apply(function, dtype, first, *rest)


def _reduced(combine: str, terms: Expr, shape: Shape) -> Array:
    if not prod(terms.shape):
        return constant(0, terms.dtype, shape)
    axes = tuple(axis for axis, size in enumerate(shape) if size != terms.shape[axis])
    total = reduce_in_pieces(combine, terms, axes, terms.dtype, MAX_GAPS)
    return total.seen_as(row_major(shape))
