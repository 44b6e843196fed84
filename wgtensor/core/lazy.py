"""The level that leaves elementwise work pending, so that later kernels can take it inline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from wgtensor.core.inlining import inlinable, realize_all
from wgtensor.core.primitive import MultiPrimitive, Primitive, bind
from wgtensor.core.state import state
from wgtensor.core.value import LAZY_RANK, BaseLevel, Tracer, Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr

T = TypeVar("T")


class Deferred(Tracer):
    """Work on immutable arrays that has not run yet. It stays valid after its level has ended."""

    __slots__ = ()

    @staticmethod
    def compute_all(values: Sequence[Any]) -> list[Array]:
        """The arrays for some values of this class. Each is computed only once."""
        raise NotImplementedError


class Pending(Deferred):
    """An elementwise expression."""

    __slots__ = ("expr",)

    def __init__(self, level: Lazy, expr: Expr) -> None:
        self.level = level
        self.expr = expr
        self.shape = expr.shape
        self.dtype = expr.dtype

    @staticmethod
    def compute_all(values: Sequence[Any]) -> list[Array]:
        arrays = realize_all([value.expr for value in values])
        for value, array in zip(values, arrays, strict=True):
            value.expr = array
        return arrays


class Lazy(BaseLevel):
    def __init__(self) -> None:
        super().__init__(LAZY_RANK)

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        if state.base_level is not self:
            return bind(primitive, *computed(args))
        return self._pending(primitive.run(*inlinable(primitive, expressions(args))))

    def process_multi(self, primitive: MultiPrimitive, args: Sequence[Value]) -> Sequence[Value]:
        if state.base_level is not self:
            return bind(primitive, *computed(args))
        return [self._pending(x) for x in primitive.run(*inlinable(primitive, expressions(args)))]

    def _pending(self, expr: Expr) -> Value:
        return expr if isinstance(expr, Array) else Pending(self, expr)

    def settle(self) -> None:
        """Compute what the tensors that outlive this level hold."""
        owners = self.live_owners()
        for owner, data in zip(owners, computed([x.data for x in owners]), strict=True):
            owner.data = data


def expressions(args: Sequence[Any]) -> list[Expr]:
    return [
        arg if type(arg) is Array else arg.expr if type(arg) is Pending else computed([arg])[0]
        for arg in args
    ]


def computed(values: Sequence[T]) -> list[T | Array]:
    """The values, with an array in place of each deferred one."""
    results: list[Any] = list(values)
    by_class: dict[type[Deferred], list[int]] = {}
    for place, value in enumerate(values):
        if isinstance(value, Deferred):
            by_class.setdefault(type(value), []).append(place)
    for kind, places in by_class.items():
        for place, array in zip(places, kind.compute_all([values[n] for n in places]), strict=True):
            results[place] = array
    return results
