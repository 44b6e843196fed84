"""Layer, RMS and batch normalisation, which differ in their axes and in whether they centre."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from wgtensor.core.value import Spec, Typed, Value
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import sum_to
from wgtensor.primitives.rowwise import RowKernel, fused_unless_transformed
from wgtensor.primitives.views import broadcast, narrow, zeros


class _Moments(NamedTuple):
    """The mean is in two parts, as in `ops/reduction/moments.py`: a pivot and an offset.

    All that follows `zoom` is of the data times that power of two, whose squares fit its dtype.
    """

    pivot: Value
    zoom: Value
    shifted: Value  # The data less the pivot.
    offset: Value
    variance: Value
    scale: Value  # One over the deviation.
    along: Value  # The total of a gradient times `shifted`, if there is one.


@dataclass(slots=True, unsafe_hash=True)
class _Norm(RowKernel):
    centres: bool
    by_channel: bool  # Whether the weight is constant along a row, as in batch norm.

    def moments(self, x: Value, eps: Value, g: Value | None = None) -> _Moments:
        x, count = ew.widened(x), prod([x.shape[axis] for axis in self.axes])
        pivot = offset = along = zeros(self.row_spec(x))
        centres = self.centres and 0 not in x.shape
        if centres:
            pivot = self._pivot(x, count)
        plain = ew.sub(x, pivot) if centres else x
        squares = self.total(ew.mul(plain, plain))
        zoom = ew.apply("zoom", ew.add(ew.div(squares, count), ew.apply("abs", eps)), pivot)
        shifted, differs = _shifted(x, pivot, zoom), ew.ne(zoom, 1)
        if centres:
            offset = ew.div(self.total_again(shifted, differs, lambda: self.total(plain)), count)
        if g is not None:
            terms = ew.mul(g, shifted)
            along = self.total_again(terms, differs, lambda: self.total(ew.mul(g, plain)))
        total = self.total_again(ew.mul(shifted, shifted), differs, lambda: squares)
        # The offset is far smaller than the spread, so taking its square off cancels nothing.
        variance = ew.sub(ew.div(total, count), ew.mul(offset, offset))
        scale = ew.apply("rsqrt", ew.add(variance, ew.mul(ew.mul(eps, zoom), zoom)))
        return _Moments(pivot, zoom, shifted, offset, variance, scale, along)

    def _pivot(self, x: Value, count: int) -> Value:
        first = x
        for axis in self.axes:
            first = narrow(first, axis, 0, 1)
        return ew.apply("pivot", first, ew.div(self.total(ew.sub(x, first)), count))


def _shifted(x: Value, pivot: Value, zoom: Value) -> Value:
    return ew.sub(ew.mul(x, zoom), ew.mul(pivot, zoom))


def _standardised(shifted: Value, offset: Value, scale: Value) -> Value:
    return ew.mul(ew.sub(shifted, offset), scale)


@dataclass(slots=True, unsafe_hash=True)
class Normalize(_Norm):
    """By channel, it also gives the mean and the variance, which have no gradient."""

    def specs(self, x: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(x.shape, x.dtype), *[self.row_spec(x)] * (2 * self.by_channel)]

    def formula(self, x: Value, weight: Value, bias: Value, eps: Value) -> Sequence[Value]:
        pivot, zoom, shifted, offset, variance, scale, _ = self.moments(x, eps)
        out = ew.mul(_standardised(shifted, offset, scale), ew.widened(weight))
        out = ew.cast(ew.add(out, ew.widened(bias)), x.dtype)
        if not self.by_channel:
            return [out]
        return [out, ew.add(pivot, ew.div(offset, zoom)), ew.div(ew.div(variance, zoom), zoom)]

    def saves(self, position: int) -> Collection[int]:
        return () if position == 2 else (0, 1, 3)

    def gradients(
        self, wanted: Sequence[bool], gs: Sequence[Any], outs: Sequence[Any], *args: Any
    ) -> Sequence[Value | None]:
        (x, weight, _, eps), g = args, gs[0]
        grads: list[Any] = [None] * 4
        if g is None:
            return grads
        if 0 in g.shape:  # The moments of no elements are NaN.
            return [zeros(arg) if want else None for arg, want in zip(args, wanted, strict=True)]
        grads[2] = ew.widened(g)
        if wanted[0] or wanted[1] or wanted[3]:
            backward = _NormalizeBackward(self.axes, self.centres, self.by_channel)
            grads[0], *by_row = fused_unless_transformed(backward, x, g, weight, eps)
            if self.by_channel:
                grads[1:3] = by_row
            elif wanted[1]:
                pivot, zoom, offset, scale = by_row
                standard = _standardised(_shifted(ew.widened(x), pivot, zoom), offset, scale)
                grads[1] = ew.mul(grads[2], standard)
        if wanted[3]:
            grads[3] = self._eps_gradient(ew.mul(ew.widened(g), ew.widened(weight)), x, eps)
        return [
            ew.cast(sum_to(grad, arg.shape), arg.dtype) if want else None
            for grad, arg, want in zip(grads, args, wanted, strict=True)
        ]

    def _eps_gradient(self, g: Value, x: Value, eps: Value) -> Value:
        _, zoom, shifted, offset, _, scale, _ = self.moments(x, eps)
        inverse_deviation = ew.mul(scale, zoom)
        slope = ew.mul(ew.mul(inverse_deviation, inverse_deviation), -0.5)
        return ew.mul(ew.mul(g, _standardised(shifted, offset, scale)), slope)


@dataclass(slots=True, unsafe_hash=True)
class _NormalizeBackward(_Norm):
    """The data's gradient. By channel, those of the weight and the bias follow it. Otherwise the
    moments do, for a reduction across the rows."""

    def specs(self, x: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(x.shape, x.dtype), *[self.row_spec(x)] * (2 if self.by_channel else 4)]

    def formula(self, x: Value, g: Value, weight: Value, eps: Value) -> Sequence[Value]:
        g, weight = broadcast(ew.widened(g), x.shape), ew.widened(weight)
        if not self.by_channel:
            g = ew.mul(g, weight)
        pivot, zoom, shifted, offset, _, scale, along = self.moments(x, eps, g)
        count = prod([x.shape[axis] for axis in self.axes])
        total = self.total(g) if self.centres else zeros(scale)
        along = ew.mul(ew.sub(along, ew.mul(offset, total)), scale)
        explained = ew.mul(_standardised(shifted, offset, scale), ew.div(along, count))
        rest = ew.sub(ew.sub(g, ew.div(total, count)), explained)
        inverse_deviation = ew.mul(scale, zoom)
        if self.by_channel:
            return ew.cast(ew.mul(rest, ew.mul(inverse_deviation, weight)), x.dtype), along, total
        return ew.cast(ew.mul(rest, inverse_deviation), x.dtype), pivot, zoom, offset, scale


@dataclass(slots=True, unsafe_hash=True)
class ThroughStatistics(RowKernel):
    """A centred norm's gradient for its data, given the mean and one over the deviation."""

    def specs(self, x: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(x.shape, x.dtype)]

    def formula(self, x: Value, *others: Value) -> Sequence[Value]:
        g, weight, mean, scale = map(ew.widened, others)
        standard = _standardised(ew.widened(x), mean, scale)
        slope = ew.mul(broadcast(g, x.shape), weight)
        count = prod([x.shape[axis] for axis in self.axes])
        unit = 0.5 ** count.bit_length()  # It rounds nothing, and keeps the sums within range.
        scaled = ew.mul(slope, unit)
        along, level = (
            ew.div(self.total(terms), count * unit) for terms in (ew.mul(scaled, standard), scaled)
        )
        rest = ew.sub(ew.sub(slope, level), ew.mul(standard, along))
        return [ew.cast(ew.mul(rest, scale), x.dtype)]
