"""Sorting and searching along the last axis. Both give indices, so neither has a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from wgtensor.core.primitive import EVERY_ARGUMENT, Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.dtypes import INT_MIN, int32, int64
from wgtensor.errors import error
from wgtensor.kernels import selection, sort
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.layout import replaced
from wgtensor.primitives.elementwise import apply
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.views import all_mapped, broadcast, move_axis


@dataclass(slots=True, unsafe_hash=True)
class ArgSort(Primitive):
    """The first `count` places of the stable order."""

    descending: bool
    count: int
    inlined = EVERY_ARGUMENT
    reserved_bindings = 2

    def spec(self, x: Typed) -> Spec:
        return Spec((*x.shape[:-1], self.count), int32)

    def run(self, x: Expr) -> Expr:
        keys = sort.keys_of(x, self.descending)
        if self.count == x.shape[-1]:
            return sort.sort_keys(keys, 32)[1]
        return selection.first_positions(keys, self.count)

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return bind(self, x)


@dataclass(slots=True, unsafe_hash=True)
class ArgRank(Primitive):
    """One place of the stable order, which is given for each row."""

    def spec(self, x: Typed, ranks: Typed) -> Spec:
        return Spec(ranks.shape, int32)

    def run(self, x: Array, ranks: Array) -> Expr:
        return selection.position_of_rank(sort.keys_of(x, False), ranks)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


@dataclass(slots=True, unsafe_hash=True)
class Search(Primitive):
    """The haystack and the needles agree on all axes but the last."""

    right: bool
    inlined = (1,)
    reserved_bindings = 2

    def spec(self, haystack: Typed, needles: Typed) -> Spec:
        return Spec(needles.shape, int32)

    def run(self, haystack: Expr, needles: Expr) -> Expr:
        return sort.search(haystack, needles, self.right)

    def batch(self, size: int, mapped: Sequence[bool], *args: Value) -> Value:
        return bind(self, *all_mapped(size, mapped, args))


def argsort(x: Value, axis: int, descending: bool = False, count: int | None = None) -> Value:
    """With `count`, only so many of the first places."""
    count, last = x.shape[axis] if count is None else count, len(x.shape) - 1
    if x.dtype.words > 1:  # Sorts are stable, so one by each word will do.
        _require_order(x)
        x = x if x.dtype is int64 else apply("sort_key", x, dtype=int64)
        low = apply("bitwise_xor", apply("low_word", x, dtype=int32), INT_MIN)
        by_low = argsort(low, axis, descending)
        high = gather(apply("high_word", x, dtype=int32), by_low, axis)
        return gather(by_low, argsort(high, axis, descending, count), axis)
    return move_axis(bind(ArgSort(descending, count), move_axis(x, axis, last)), last, axis)


def argrank(x: Value, axis: int, ranks: Value) -> Value:
    """`gather(argsort(x, axis), ranks, axis)`, for ranks that are 1 long on the axis."""
    if x.dtype.words > 1:
        return gather(argsort(x, axis), ranks, axis)
    last, ranks = len(x.shape) - 1, broadcast(ranks, replaced(x.shape, axis, 1))
    found = bind(ArgRank(), move_axis(x, axis, last), move_axis(ranks, axis, last))
    return move_axis(found, last, axis)


def search(haystack: Value, needles: Value, right: bool) -> Value:
    _require_order(haystack)
    return bind(Search(right), haystack, needles)


def _require_order(x: Value) -> None:
    if x.dtype.is_complex:
        raise error(TypeError, f"needs real numbers, not {x.dtype.name}")
