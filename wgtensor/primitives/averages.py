"""Means of elements or of their squares, which are right wherever the result fits its dtype."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wgtensor.core.primitive import OUTPUT, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import reduce as reduce_kernel
from wgtensor.kernels import scatter as scatter_kernel
from wgtensor.kernels.array import constant
from wgtensor.kernels.expression import Expr, converted
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.totals import MEAN, MEAN_SQUARE, WideTotal
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import IndexRule, gather
from wgtensor.primitives.views import all_mapped, broadcast, iota, reshape, unsqueeze


@dataclass(slots=True, unsafe_hash=True)
class Average(Primitive):
    """A total along `axes`, over a count in the compute dtype, of the result's shape."""

    total: WideTotal
    axes: tuple[int, ...]
    inlined = (0,)

    def spec(self, x: Typed, count: Typed) -> Spec:
        return Spec(count.shape, x.dtype)

    def run(self, x: Expr, count: Expr) -> Expr:
        total = reduce_kernel.reduce(self.total.combine, self.total.terms(x), self.axes)
        kept = total.seen_as(total.layout.reshape(count.shape) or row_major(count.shape))
        return converted(self.total.result(kept, count), x.dtype)

    def saves(self, position: int) -> Collection[int]:
        if self.total is MEAN:
            return (1, OUTPUT) if position else (1,)
        return (0, 1) if self.total is MEAN_SQUARE else (0, 1, OUTPUT)

    def gradient(self, position: int, g: Value, out: Any, x: Any, count: Value) -> Value:
        """Only a plain mean's count may need one."""
        share = ew.div(ew.widened(g), count)
        if position:
            return ew.neg(ew.mul(share, ew.widened(out)))
        if self.total is MEAN:
            return broadcast(ew.cast(share, x.dtype), x.shape)
        if self.total is MEAN_SQUARE:
            return ew.mul(x, ew.mul(share, 2))
        is_zero = ew.eq(out, 0)  # There the gradient is 0, as for `abs`.
        return ew.mul(ew.div(x, ew.where(is_zero, 1, out)), ew.where(is_zero, 0, share))

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        shifted = replace(self, axes=tuple(axis + 1 for axis in self.axes))
        return bind(shifted, *all_mapped(size, mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class ScatterMean(Primitive):
    """A scatter that adds, over a count for each element of the base. For float32 or float64."""

    axis: int
    rule: IndexRule
    inlined = (2, 3)
    reserved_bindings = scatter_kernel.RESERVED_BINDINGS

    def run(self, base: Expr, index: Any, source: Expr, count: Expr) -> Expr:
        options = scatter_kernel.Options(self.axis, MEAN.combine, self.rule)
        total = scatter_kernel.scatter(MEAN.terms(base), index, MEAN.terms(source), options)
        return MEAN.result(total, count)

    def saves(self, position: int) -> Collection[int]:
        return (1, 3)

    def gradient(
        self, position: int, g: Value, out: Any, base: Any, index: Value, source: Any, count: Value
    ) -> Value:
        share = ew.div(g, count)
        return gather(share, index, self.axis, self.rule) if position else share

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        base, index, source, count = all_mapped(size, mapped, args)
        index = index if mapped[1] else unsqueeze(args[1], 0)
        return bind(replace(self, axis=self.axis + 1), base, index, source, count)


def average(
    total: WideTotal, x: Value, axes: tuple[int, ...], count: Value | float, keepdim: bool = False
) -> Value:
    """Halves may take only a plain mean. A count that is a value has one for each result."""
    if x.dtype.is_complex:
        return _of_complex(total, x, axes, count, keepdim)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    is_number = isinstance(count, (int, float))
    counts = constant(count, x.dtype.compute, kept) if is_number else reshape(count, kept)  # type: ignore[arg-type]
    result = bind(Average(total, axes), x, counts)
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return result if keepdim else reshape(result, shape)


def _of_complex(
    total: WideTotal, z: Value, axes: tuple[int, ...], count: Value | float, keepdim: bool
) -> Value:
    """A square is that of the size, so the two parts are summed as one more axis."""
    if total is MEAN:
        parts = ew.real(z), ew.imag(z)
        return ew.make_complex(*[average(MEAN, x, axes, count, keepdim) for x in parts])
    last = len(z.shape)
    z = unsqueeze(z, last)
    both = ew.where(ew.eq(iota((2,), 0), 0), ew.real(z), ew.imag(z))
    result = average(total, both, (*axes, last), count, keepdim)
    return reshape(result, result.shape[:-1]) if keepdim else result
