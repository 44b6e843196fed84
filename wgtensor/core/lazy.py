"""The level on which a short formula of primitives becomes expressions, for one kernel to run.

It serves the library's own formulas, such as a gradient's. Its values never outlive the formula.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec

from wgtensor.core.inlining import inlinable, realize_all
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import Primitive
from wgtensor.core.state import state
from wgtensor.core.value import BaseLevel, Tracer, Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr

P = ParamSpec("P")


class LazyExpr(Tracer):
    __slots__ = ("expr",)

    def __init__(self, level: Lazy, expr: Expr) -> None:
        self.level = level
        self.expr = expr
        self.shape = expr.shape
        self.dtype = expr.dtype


class Lazy(BaseLevel):
    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        result = primitive.run(*inlinable(primitive, expressions(args)))
        is_single = isinstance(primitive, Primitive)
        return self._lazy(result) if is_single else list(map(self._lazy, result))

    def _lazy(self, expr: Expr) -> Value:
        return expr if isinstance(expr, Array) else LazyExpr(self, expr)


def expressions(args: Sequence[Any]) -> list[Expr]:
    return [x.expr if type(x) is LazyExpr else x for x in args]


def runs_at_once(values: Iterable[object]) -> bool:
    """Whether primitives on these values would go straight to the device, with no transform."""
    return state.base_level is None and not any(isinstance(value, Tracer) for value in values)


def fused(function: Callable[P, Value]) -> Callable[P, Value]:
    """For a function that takes all of its values as positional arguments.

    Under a tape it runs op by op, since the tape must save arrays.
    """

    @functools.wraps(function)
    def _fusing(*args: P.args, **kwargs: P.kwargs) -> Value:
        if not runs_at_once(args):
            return function(*args, **kwargs)
        return realized([call_on_level(Lazy(), function, *args, **kwargs)])[0]  # type: ignore[no-any-return]

    return _fusing


def realized(values: Sequence[Any]) -> list[Any]:
    """A formula's results, with an array in place of each expression."""
    arrays = iter(realize_all([x.expr for x in values if type(x) is LazyExpr]))
    return [next(arrays) if type(x) is LazyExpr else x for x in values]
