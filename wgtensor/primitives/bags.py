"""Sums of gathered rows, without storing the rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import gather as gather_kernel
from wgtensor.kernels import scatter as scatter_kernel
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Apply, Expr, converted
from wgtensor.kernels.layout import replaced
from wgtensor.primitives.elementwise import cast, mul
from wgtensor.primitives.indexing import IndexRule, gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import all_mapped


@dataclass(slots=True, unsafe_hash=True)
class BagSum(Primitive):
    """`out[bags[i]] += weights[i] * table[ids[i]]`, in the compute dtype, for bags that ascend.

    The table is (..., rows, width), and the others are (..., count, 1). The weights are optional.
    The gradients are plain gathers and scatters, which a backward step fuses in the same way.
    """

    size: int
    rule: IndexRule
    is_weighted: bool

    def spec(self, table: Typed, *_: Typed) -> Spec:
        return Spec(replaced(table.shape, len(table.shape) - 2, self.size), table.dtype.compute)

    def run(self, table: Array, ids: Array, bags: Array, *weights: Array) -> Expr:
        axis, dtype = len(table.shape) - 2, table.dtype.compute
        shape = (*ids.shape[:-1], table.shape[-1])
        rows = converted(
            gather_kernel.gather(table, ids, slice(axis, axis + 1), False, shape), dtype
        )
        for each in weights:
            rows = Apply("mul", dtype, rows, each.seen_as(each.layout.broadcast(shape)))
        options = scatter_kernel.Options(axis, "add", self.rule._replace(is_sorted=True))
        return scatter_kernel.scatter(
            constant(0, dtype, self.spec(table).shape), bags, rows, options
        )

    def saves(self, position: int) -> Collection[int]:
        return (0, 1, 2) if position else (1, 2, 3)[: 2 + self.is_weighted]

    def gradient(
        self, position: int, g: Value, out: Any, table: Any, ids: Value, bags: Value, *weights: Any
    ) -> Value:
        axis = len(g.shape) - 2
        spread = gather(g, bags, axis, self.rule._replace(is_sorted=True))
        if position:
            rows = cast(gather(table, ids, axis, self.rule), g.dtype)
            return reduce("add", mul(spread, rows), (axis + 1,), keepdim=True)
        source = cast(mul(spread, *weights) if weights else spread, table.dtype)
        return scatter("add", constant(0, table.dtype, table.shape), ids, source, axis, self.rule)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))
