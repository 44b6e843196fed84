"""The level on which a short formula of primitives becomes expressions, for one kernel to run.

It serves the library's own formulas, such as a gradient's. Its values never outlive the formula.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, ParamSpec

from wgtensor.core.inlining import inlinable, realize_all
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import Primitive
from wgtensor.core.state import state
from wgtensor.core.value import BaseLevel, Tracer, Value
from wgtensor.dtypes import DType
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.families import from_number_key, number_key
from wgtensor.kernels.plans import planned

P = ParamSpec("P")

_PLAIN = (int, float, bool, str, DType)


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
        return self.lazy(result) if is_single else list(map(self.lazy, result))

    def lazy(self, expr: Expr) -> Value:
        return expr if isinstance(expr, Array) else LazyExpr(self, expr)


def expressions(args: Sequence[Any]) -> list[Expr]:
    return [x.expr if type(x) is LazyExpr else x for x in args]


def as_expressions(formula: Callable[..., Sequence[Value]], *args: Any) -> list[Expr]:
    """For the `run` of a primitive that is itself a formula."""
    return expressions(call_on_level(Lazy(), formula, *args))


def launched(launcher: Callable[..., Sequence[Expr]], *args: Any) -> list[Value]:
    """A launcher's results, within such a formula."""
    return list(map(Lazy().lazy, launcher(*expressions(args))))


def runs_at_once(values: Iterable[object]) -> bool:
    """Whether primitives on these values would go straight to the device, with no transform."""
    return state.base_level is None and not any(isinstance(value, Tracer) for value in values)


def fused(function: Callable[P, Value]) -> Callable[P, Value]:
    """For a function that takes all of its values as positional arguments.

    Under a tape it runs op by op, since the tape must save arrays.
    """

    # A plan is found by the function and its arguments, which must be all that it depends on.
    is_closed = type(function) is FunctionType and function.__closure__ is None

    @functools.wraps(function)
    def _fusing(*args: P.args, **kwargs: P.kwargs) -> Value:
        if not runs_at_once(args):
            return function(*args, **kwargs)
        if is_closed and not kwargs and (options := _options(args)) is not None:
            arrays = [x for x in args if type(x) is Array]
            return planned(_run_formula, (function, options), arrays)[0][0]
        return realized([call_on_level(Lazy(), function, *args, **kwargs)])[0]  # type: ignore[no-any-return]

    return _fusing


def _options(args: Sequence[Any]) -> tuple[Any, ...] | None:
    """The arguments, with a mark for each array. None if one is not known to be a plain value."""
    found: list[Any] = []
    for x in args:
        if type(x) is Array:
            found.append(Array)
        elif type(x) is tuple and all(type(item) is int for item in x):
            found.append((tuple, x))
        elif x is None or type(x) in _PLAIN:
            found.append(number_key(x))
        else:
            return None
    return tuple(found)


def _run_formula(description: Any, arrays: list[Array]) -> tuple[list[Array], None]:
    (function, options), given = description, iter(arrays)
    args = [next(given) if x is Array else from_number_key(x) for x in options]
    return realized([call_on_level(Lazy(), function, *args)]), None


def realized(values: Sequence[Any]) -> list[Any]:
    """A formula's results, with an array in place of each expression."""
    arrays = iter(realize_all([x.expr for x in values if type(x) is LazyExpr]))
    return [next(arrays) if type(x) is LazyExpr else x for x in values]
