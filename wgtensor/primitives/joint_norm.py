"""The norm of many tensors together, which gradient clipping needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from wgtensor.core.lazy import Lazy, LazyExpr, expressions
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import float32
from wgtensor.kernels import many
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.totals import ROOT_MEAN_SQUARE
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.averages import average
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import all_mapped, concatenate, reshape, unsqueeze


@dataclass(slots=True, unsafe_hash=True)
class PowerSum(Primitive):
    """The sum of all `abs(x) ** order` in float32 arrays. No gradient.

    For an order of 2 or infinity it is the norm itself, which may fit where the sum does not.
    """

    order: float

    @property
    def _combine(self) -> str:
        return "maximum" if self.order == inf else "add"

    def _term(self, x: Value) -> Value:
        size = ew.apply("abs", x)
        return size if self.order in (1, inf) else ew.apply("pow", size, self.order)

    def spec(self, *args: Typed) -> Spec:
        return Spec((), float32)

    def run(self, *args: Array) -> Expr:
        if self.order == 2:
            squares = ROOT_MEAN_SQUARE.terms(many.variable(0))
            return ROOT_MEAN_SQUARE.result(
                many.reduce_many(ROOT_MEAN_SQUARE.combine, squares, args)
            )
        level = Lazy()
        element = LazyExpr(level, many.variable(0))
        (term,) = expressions([call_on_level(level, self._term, element)])
        return many.reduce_many(self._combine, term, args)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return self.of_each_entry(all_mapped(size, mapped, args))

    def of_each_entry(self, batches: Sequence[Value]) -> Value:
        """With a reduction for each argument, which serves any float dtype."""
        each = [unsqueeze(self._total(x if self.order == 2 else self._term(x)), 1) for x in batches]
        return self._total(concatenate(each, 1))

    def _total(self, x: Value) -> Value:
        axes = tuple(range(1, len(x.shape)))
        if self.order == 2:
            return average(ROOT_MEAN_SQUARE, x, axes, 1)
        return reduce(self._combine, x, axes)


def power_sum(order: float, values: Sequence[Value]) -> Value:
    """For values that are all float32 or all float64."""
    if values[0].dtype is float32:
        return bind(PowerSum(order), *values)
    return reshape(PowerSum(order).of_each_entry([unsqueeze(x, 0) for x in values]), ())
