"""Layer, RMS and batch normalisation, which differ in their axes and in whether they centre."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import bool_
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import sum_to
from wgtensor.primitives.rowwise import RowKernel, fused_unless_transformed
from wgtensor.primitives.views import broadcast, narrow, zeros


class _Moments(NamedTuple):
    """The mean is in two parts, as in `ops/reduction/moments.py`: a pivot and an offset."""

    pivot: Value
    shifted: Value  # The data less the pivot.
    offset: Value
    variance: Value
    scale: Value  # One over the deviation.


@dataclass(slots=True, unsafe_hash=True)
class _Norm(RowKernel):
    centres: bool
    by_channel: bool  # Whether the weight is constant along a row, as in batch norm.

    def moments(self, x: Value, eps: Value) -> _Moments:
        x = ew.widened(x)
        pivot = offset = zeros(self.row_spec(x))
        if self.centres and 0 not in x.shape:
            pivot = self._pivot(x)
            x = ew.sub(x, pivot)
            offset = self.mean(x)
        # The offset is far smaller than the spread, so taking its square off cancels nothing.
        variance = ew.sub(self.mean(ew.mul(x, x)), ew.mul(offset, offset))
        return _Moments(pivot, x, offset, variance, ew.apply("rsqrt", ew.add(variance, eps)))

    def _pivot(self, x: Value) -> Value:
        first = x
        for axis in self.axes:
            first = narrow(first, axis, 0, 1)
        share = 1 / prod([x.shape[axis] for axis in self.axes])
        rough = ew.add(first, self.total(ew.mul(ew.sub(x, first), share)))
        return ew.where(ew.apply("isfinite", rough, dtype=bool_), rough, 0)


def _standardised(shifted: Value, offset: Value, scale: Value) -> Value:
    return ew.mul(ew.sub(shifted, offset), scale)


@dataclass(slots=True, unsafe_hash=True)
class Normalize(_Norm):
    """By channel, it also gives the mean and the variance, which have no gradient."""

    def specs(self, x: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(x.shape, x.dtype), *[self.row_spec(x)] * (2 * self.by_channel)]

    def formula(self, x: Value, weight: Value, bias: Value, eps: Value) -> Sequence[Value]:
        pivot, shifted, offset, variance, scale = self.moments(x, eps)
        out = ew.mul(_standardised(shifted, offset, scale), ew.widened(weight))
        out = ew.cast(ew.add(out, ew.widened(bias)), x.dtype)
        return [out, ew.add(pivot, offset), variance] if self.by_channel else [out]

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
                pivot, offset, scale = by_row
                standard = _standardised(ew.sub(ew.widened(x), pivot), offset, scale)
                grads[1] = ew.mul(grads[2], standard)
        if wanted[3]:
            grads[3] = self._eps_gradient(ew.mul(ew.widened(g), ew.widened(weight)), x, eps)
        return [
            ew.cast(sum_to(grad, arg.shape), arg.dtype) if want else None
            for grad, arg, want in zip(grads, args, wanted, strict=True)
        ]

    def _eps_gradient(self, g: Value, x: Value, eps: Value) -> Value:
        _, shifted, offset, _, scale = self.moments(x, eps)
        slope = ew.mul(ew.mul(scale, scale), -0.5)
        return ew.mul(ew.mul(g, _standardised(shifted, offset, scale)), slope)


@dataclass(slots=True, unsafe_hash=True)
class _NormalizeBackward(_Norm):
    """The data's gradient. By channel, those of the weight and the bias follow it. Otherwise the
    moments do, for a reduction across the rows."""

    def specs(self, x: Typed, *others: Typed) -> Sequence[Spec]:
        return [Spec(x.shape, x.dtype), *[self.row_spec(x)] * (2 if self.by_channel else 3)]

    def formula(self, x: Value, g: Value, weight: Value, eps: Value) -> Sequence[Value]:
        pivot, shifted, offset, _, scale = self.moments(x, eps)
        g, weight = broadcast(ew.widened(g), x.shape), ew.widened(weight)
        if not self.by_channel:
            g = ew.mul(g, weight)
        count = prod([x.shape[axis] for axis in self.axes])
        total = self.total(g) if self.centres else zeros(scale)
        along = ew.mul(ew.sub(self.total(ew.mul(g, shifted)), ew.mul(offset, total)), scale)
        explained = ew.mul(_standardised(shifted, offset, scale), ew.div(along, count))
        rest = ew.sub(ew.sub(g, ew.div(total, count)), explained)
        if self.by_channel:
            return ew.cast(ew.mul(rest, ew.mul(scale, weight)), x.dtype), along, total
        return ew.cast(ew.mul(rest, scale), x.dtype), pivot, offset, scale
