"""Lets a reduction's kernel also do the work that spreads each total back over its row.

A norm that is written out, such as `x * rsqrt(mean(x * x) + eps) * weight`, is then one dispatch.
The total is added up as it is alone, so its bits stay the same.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from typing import Any, NamedTuple

from wgtensor.compiler.epilogues import MAX_DELAY, RESHAPE, SPREAD, STEP, TOTAL
from wgtensor.compiler.in_place import buffers_read
from wgtensor.core.inlining import fits_one_kernel
from wgtensor.gpu import device as devices
from wgtensor.kernels import reduce as reduce_kernel
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import (
    Expr,
    NotAViewError,
    Supplied,
    converted,
    has_loop,
    nodes,
    relayout,
    substituted,
)
from wgtensor.kernels.layout import Layout, merged, row_major
from wgtensor.primitives.averages import Average
from wgtensor.primitives.reductions import Reduce, kept_shape
from wgtensor.primitives.views import Strided
from wgtensor.symbols import shortcuts


def find(
    roles: Sequence[int],
    readers: Sequence[Collection[int]],
    is_busy: Sequence[bool],
    ends: Collection[int],
    needed: Collection[int],
) -> list[list[int]]:
    """The chains of steps that lead from a total, through one broadcast, to one of the `ends`.

    Those are stored in any case. No step on the way is `needed` for itself, and no other step in
    between `is_busy` with a kernel, so waiting keeps nothing alive for longer.
    """
    chains = []
    for start in [position for position, role in enumerate(roles) if role == TOTAL]:
        chain, is_spread = [start], False
        while (at := chain[-1]) not in needed and len(readers[at]) == 1:
            (after,) = readers[at]
            if roles[after] not in ((STEP,) if is_spread else (STEP, RESHAPE, SPREAD)):
                break
            if after - start > MAX_DELAY or any(is_busy[at + 1 : after]):
                break
            chain.append(after)
            if is_spread and after in ends:
                chains.append(chain)
                break
            is_spread |= roles[after] == SPREAD
    return chains


class WaitingTotal(NamedTuple):
    """A reduction that has not run, and the work after it so far."""

    combine: str
    axes: tuple[int, ...]
    terms: Expr
    of_row: Expr  # One value for each row, from its total, which is the supplied value 0.
    elements: Expr | None = None  # After the broadcast. The row's value is the supplied value 1.

    @staticmethod
    def of(primitive: Reduce | Average, x: Expr, *count: Expr) -> WaitingTotal | None:
        """None where the kernel could not take any further work."""
        if not reduce_kernel.can_spread(x.shape, x.dtype, primitive.axes):
            return None
        shape = primitive.spec(x, *count).shape
        if isinstance(primitive, Average):
            total, terms = primitive.total, primitive.total.terms(x)
            result = total.result(Supplied(0, shape, terms.dtype), *count)
            return WaitingTotal(total.combine, primitive.axes, terms, converted(result, x.dtype))
        if not x.dtype.is_floating_point or primitive.combine == "mul":
            return None
        result = converted(Supplied(0, shape, x.dtype.compute), x.dtype)
        return WaitingTotal(primitive.combine, primitive.axes, x, result)

    @property
    def exprs(self) -> list[Expr]:
        return [self.terms, self.of_row] + ([] if self.elements is None else [self.elements])

    def followed_by(self, primitive: Any, args: Sequence[Any]) -> WaitingTotal | None:
        """None if the kernel cannot do this step."""
        if type(primitive) is Strided:
            return self._seen_as(primitive.layout)
        longer = primitive.run(*[self.exprs[-1] if x is self else x for x in args])
        parts = nodes([*self.exprs, longer])
        if has_loop(longer) or not fits_one_kernel(parts, devices.get().max_bindings - 1):
            return None
        if self.elements is None:
            return self._replace(of_row=longer)
        return self._replace(elements=longer)

    @shortcuts
    def _seen_as(self, view: Layout) -> WaitingTotal | None:
        shape, elements = self.terms.shape, None
        if view.size != prod(self.of_row.shape):
            rows = row_major(kept_shape(shape, self.axes))
            is_over_rows = merged(view.dims()) == merged(rows.broadcast(shape).dims())
            if view.shape != shape or view.offset or not is_over_rows:
                return None
            view, elements = rows, Supplied(1, shape, self.of_row.dtype)
        try:
            of_row = relayout(self.of_row, lambda layout: layout.compose(view))
        except NotAViewError:
            return None
        return self._replace(of_row=of_row, elements=elements)

    def run(self) -> Expr:
        assert self.elements is not None
        # Apart, what only the terms read would be freed before the result takes its memory.
        if {*buffers_read(self.terms)} <= {None, *buffers_read(self.elements)}:
            parts = self.combine, self.terms, self.axes, self.of_row, self.elements
            if (result := reduce_kernel.reduce_and_spread(*parts)) is not None:
                return result
        return realize(self.given_up())

    def given_up(self) -> Expr:
        """The value so far, from the separate kernels that would have run."""
        totals = reduce_kernel.reduce(self.combine, self.terms, self.axes)
        reshaped = Strided(row_major(self.of_row.shape)).run(totals)
        value = _with_supplied(self.of_row, converted(reshaped, totals.dtype.compute))
        if self.elements is None:
            return value
        rows = realize(value)
        return _with_supplied(self.elements, rows.seen_as(rows.layout.broadcast(self.terms.shape)))


def _with_supplied(expr: Expr, value: Expr) -> Expr:
    """For an expression that reads only one of the two supplied values."""
    return substituted([expr], [value, value])[0]
