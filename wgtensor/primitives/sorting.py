"""Sorting and searching along the last axis. Both give indices, so neither has a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import INT_MIN, int32, int64
from wgtensor.kernels import sort
from wgtensor.kernels.expression import Expr
from wgtensor.primitives.elementwise import apply
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.views import all_mapped, move_axis


@dataclass(slots=True, unsafe_hash=True)
class ArgSort(Primitive):
    descending: bool

    def spec(self, x: Typed) -> Spec:
        return Spec(x.shape, int32)

    def inlines(self, position: int) -> bool:
        return True

    def run(self, x: Expr) -> Expr:
        return sort.argsort(x, self.descending)

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return bind(self, x)


@dataclass(slots=True, unsafe_hash=True)
class Search(Primitive):
    """The haystack and the needles agree on all axes but the last."""

    right: bool

    def spec(self, haystack: Typed, needles: Typed) -> Spec:
        return Spec(needles.shape, int32)

    def inlines(self, position: int) -> bool:
        return position == 1

    def reserved_bindings(self) -> int:
        return 2

    def run(self, haystack: Expr, needles: Expr) -> Expr:
        return sort.search(haystack, needles, self.right)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    if x.dtype is int64:  # Sorts are stable, so one by each word will do.
        low = apply("bitwise_xor", apply("low_word", x, dtype=int32), INT_MIN)
        by_low = argsort(low, axis, descending)
        high = gather(apply("high_word", x, dtype=int32), by_low, axis)
        return gather(by_low, argsort(high, axis, descending), axis)
    last = len(x.shape) - 1
    return move_axis(bind(ArgSort(descending), move_axis(x, axis, last)), last, axis)


def search(haystack: Value, needles: Value, right: bool) -> Value:
    return bind(Search(right), haystack, needles)
