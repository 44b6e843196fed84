"""The norm of many tensors together, which gradient clipping needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from wgtensor.core.lazy import Lazy, Pending, expressions
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import Primitive
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import float32
from wgtensor.kernels import many
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import all_mapped, concatenate, unsqueeze


@dataclass(slots=True, unsafe_hash=True)
class PowerSum(Primitive):
    """The sum of all `abs(x) ** order`, or for an infinite order the maximum. No gradient."""

    order: float

    @property
    def _combine(self) -> str:
        return "maximum" if self.order == inf else "add"

    def _term(self, x: Value) -> Value:
        if self.order == 2:
            return ew.mul(x, x)
        size = ew.apply("abs", x)
        return size if self.order in (1, inf) else ew.apply("pow", size, self.order)

    def spec(self, *args: Typed) -> Spec:
        return Spec((), float32)

    def run(self, *args: Array) -> Expr:
        level = Lazy()
        (term,) = expressions([call_on_level(level, self._term, Pending(level, many.variable(0)))])
        return many.reduce_many(self._combine, term, args)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        each = [
            unsqueeze(reduce(self._combine, self._term(x), tuple(range(1, len(x.shape)))), 1)
            for x in all_mapped(size, mapped, args)
        ]
        return reduce(self._combine, concatenate(each, 1), (1,))
