"""Gather and scatter, which are each other's gradient, and the checks of their indices.

An index has the rank of the data, and is 1 long on any other axis along which it is constant.
Neither primitive reports a bad index: a read gives 0 and a write is dropped. `Check` reports it,
once, so that a backward pass does not report it again.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from wgtensor.core.primitive import EVERY_ARGUMENT, OUTPUT, Primitive, Update, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import bool_, int32, int64
from wgtensor.gpu.faults import Site
from wgtensor.kernels import check, grouping
from wgtensor.kernels import gather as gather_kernel
from wgtensor.kernels import scatter as scatter_kernel
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr, converted
from wgtensor.kernels.layout import replaced
from wgtensor.kernels.narrowing import narrowed_index
from wgtensor.kernels.scatter import IndexRule as IndexRule
from wgtensor.kernels.totals import PRODUCT
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.scans import product_of_others
from wgtensor.primitives.views import all_mapped, iota, move_axis, reshape, roll, unsqueeze, zeros

PLAIN = IndexRule()


@dataclass(slots=True, unsafe_hash=True)
class Gather(Primitive):
    """Replaces `span` adjacent axes, flattened, with the index's axis."""

    axis: int
    span: int
    rule: IndexRule
    is_cheap = True
    inlined = (1,)
    reserved_bindings = 2

    def spec(self, x: Typed, index: Typed) -> Spec:
        return Spec(self._with_axis(x.shape, index.shape[self.axis]), x.dtype)

    def _with_axis(self, shape: tuple[int, ...], length: int) -> tuple[int, ...]:
        return (*shape[: self.axis], length, *shape[self.axis + self.span :])

    def run(self, x: Array, index: Expr) -> Expr:
        axes = slice(self.axis, self.axis + self.span)
        return gather_kernel.gather(x, index, axes, self.rule.wraps, self.spec(x, index).shape)

    def saves(self, position: int) -> Collection[int]:
        return (1,)

    def gradient(self, position: int, g: Value, out: Any, x: Typed, index: Value) -> Value:
        rows = self._with_axis(x.shape, prod(x.shape[self.axis : self.axis + self.span]))
        total = scatter("add", constant(0, x.dtype, rows), index, g, self.axis, self.rule)
        return reshape(total, x.shape)

    def batch(self, size: int, mapped: Sequence[bool], x: Value, index: Value) -> Value:
        (x,) = all_mapped(size, mapped[:1], [x])
        return gather(x, _batched_index(index, mapped[1]), self.axis + 1, self.rule, self.span)


@dataclass(slots=True, unsafe_hash=True)
class Scatter(Update):
    """Combines a source into a base: see `kernels.scatter.Options` for the ways."""

    combine: str
    axis: int
    rule: IndexRule
    base_competes: bool = True  # Whether a base that ties with an extreme shares its gradient.
    inlined = (2,)
    reserved_bindings = scatter_kernel.RESERVED_BINDINGS

    def compares(self) -> Collection[int]:
        return (0, 2) if self.combine in ("maximum", "minimum") else ()

    def run(self, base: Array, index: Array, source: Expr) -> Expr:
        # A base in memory may be updated in place instead, which leaves no room for a second word.
        if self.combine == "mul" and base.dtype.is_floating_point and base.buffer is None:
            options = self._options()._replace(combine=PRODUCT.combine)
            total = scatter_kernel.scatter(
                PRODUCT.terms(base), index, PRODUCT.terms(source), options
            )
            return converted(PRODUCT.result(total), base.dtype)
        return scatter_kernel.scatter(base, index, source, self._options())

    def run_donated(self, base: Array, index: Array, source: Expr) -> Array:
        scatter_kernel.scatter_in_place(base, index, source, self._options())
        return base

    def _options(self) -> scatter_kernel.Options:
        return scatter_kernel.Options(self.axis, self.combine, self.rule)

    def saves(self, position: int) -> Collection[int]:
        if self.combine in ("add", "assign", "unique"):
            return (1,)
        return (0, 1, 2) if self.combine == "mul" else (0, 1, 2, OUTPUT)

    def gradient(
        self, position: int, g: Value, out: Any, base: Any, index: Value, source: Any
    ) -> Value:
        if self.combine == "add":
            return self._gather(g, index) if position else g
        if self.combine in ("assign", "unique"):
            if not position:
                return self._scatter("assign", g, index, zeros(source))
            read = self._gather(g, index)
            return read if self.combine == "unique" else ew.where(self._wins(base, index), read, 0)
        if g.dtype.is_half:
            return ew.gradient_in_float32(self, position, g, out, base, index, source)
        if self.combine == "mul":
            if not position:
                return ew.mul(g, self._scatter("mul", constant(1, g.dtype, g.shape), index, source))
            return self._product_gradient(ew.mul(g, base), index, source)
        return self._extreme_gradient(position, g, out, base, index, source)

    def _gather(self, x: Value, index: Value) -> Value:
        return gather(x, index, self.axis, self.rule)

    def _scatter(self, combine: str, base: Value, index: Value, source: Value) -> Value:
        rule = self.rule._replace(is_sorted=False) if combine == "assign" else self.rule
        return scatter(combine, base, index, source, self.axis, rule)

    def _wins(self, base: Typed, index: Value) -> Value:
        """Whether each position of the index is its row's last writer."""
        own = iota(index.shape, self.axis)
        rows = constant(-1, int32, replaced(index.shape, self.axis, base.shape[self.axis]))
        return ew.eq(self._gather(self._scatter("assign", rows, index, own), index), own)

    def _product_gradient(self, g: Value, index: Value, source: Value) -> Value:
        axis, size, last = self.axis, g.shape[self.axis], len(index.shape) - 1
        rows = grouping.Rows(size, self.rule.wraps)
        order = move_axis(bind(Ranking(rows), move_axis(index, axis, last)), last, axis)
        ids = ew.apply("wrap_index", index, size) if self.rule.wraps else index
        ids = gather(ids, order, axis)
        starts = ew.logical_or(ew.ne(ids, roll(ids, axis, 1)), ew.eq(iota(ids.shape, axis), 0))
        # Dropped rows may hold NaN, so they are left out before any arithmetic.
        factors = ew.where(in_range(ids, size), gather(source, order, axis), 1)
        others = product_of_others(factors, starts, axis)
        return ew.mul(self._gather(g, index), scatter("unique", zeros(source), order, others, axis))

    def _extreme_gradient(
        self, position: int, g: Value, out: Value, base: Value, index: Value, source: Value
    ) -> Value:
        ties = ew.same(source, self._gather(out, index))
        count = self._scatter("add", zeros(g), index, ew.cast(ties, g.dtype))
        base_ties = ew.same(base, out) if self.base_competes else ew.eq(count, 0)
        share = ew.div(g, ew.add(count, ew.cast(base_ties, g.dtype)))
        return (
            ew.where(ties, self._gather(share, index), 0)
            if position
            else ew.where(base_ties, share, 0)
        )

    def batch(
        self, size: int, mapped: Sequence[bool], base: Value, index: Value, source: Value
    ) -> Value:
        base, source = all_mapped(size, mapped[::2], [base, source])
        shifted = replace(self, axis=self.axis + 1)
        return bind(shifted, base, _batched_index(index, mapped[1]), source)


@dataclass(slots=True, unsafe_hash=True)
class Ranking(Primitive):
    """The stable argsort of an index along its last axis, cached on its buffer."""

    rows: grouping.Rows

    def run(self, index: Array) -> Expr:
        return grouping.ranking(index, self.rows)

    def batch(self, size: int, mapped: Sequence[bool], index: Value) -> Value:
        return bind(self, index)


@dataclass(slots=True, unsafe_hash=True)
class Narrow(Primitive):
    """An int64 index as the int32 that kernels take, cached on its buffer."""

    is_immediate = True
    inlined = EVERY_ARGUMENT

    def spec(self, index: Typed) -> Spec:
        return Spec(index.shape, int32)

    def run(self, index: Expr) -> Expr:
        return narrowed_index(index)

    def batch(self, size: int, mapped: Sequence[bool], index: Value) -> Value:
        return bind(self, index)


@dataclass(slots=True, unsafe_hash=True)
class Check(Primitive):
    """Reports values outside `[low, limit)` or, without `low`, ids that are not sorted."""

    site: Site
    low: int | None
    limit: int
    ignored: int | None = None  # A value that passes, though it is out of range.
    has_effect = is_immediate = True

    def run(self, index: Array) -> Expr:
        if self.low is None:
            check.check_sorted(index, self.limit, self.site)
        else:
            check.check_range(index, self.low, self.limit, self.site, self.ignored)
        return index

    def batch(self, size: int, mapped: Sequence[bool], index: Value) -> Value:
        return bind(self, index)


def _batched_index(index: Value, mapped: bool) -> Value:
    return index if mapped else unsqueeze(index, 0)


def as_index(integers: Value) -> Value:
    return bind(Narrow(), integers) if integers.dtype is int64 else ew.cast(integers, int32)


def in_range(index: Value, size: int) -> Value:
    return ew.apply("in_range", index, size, dtype=bool_)


def gather(x: Value, index: Value, axis: int, rule: IndexRule = PLAIN, span: int = 1) -> Value:
    return bind(Gather(axis, span, rule), x, index)


def scatter(
    combine: str,
    base: Value,
    index: Value,
    source: Value,
    axis: int,
    rule: IndexRule = PLAIN,
    base_competes: bool = True,
) -> Value:
    return bind(Scatter(combine, axis, rule, base_competes), base, index, source)
