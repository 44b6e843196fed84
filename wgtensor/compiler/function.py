"""A compiled function: its Python runs in every call, and its ops run as cached plans."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any, cast

from wgtensor.compiler.level import LazyGraph
from wgtensor.core.export import is_exporting
from wgtensor.core.state import is_grad_enabled, state
from wgtensor.errors import FunctionT, error, keeping_name, named_as, user_code
from wgtensor.kernels.plans import PlanCache
from wgtensor.ops.arguments import int_of
from wgtensor.tensor import Tensor


class CompiledCall(LazyGraph):
    """Only its class tells it from the graphs that the library makes for itself."""


class Compiled:
    def __init__(
        self, function: Callable[..., Any], cache_size: int = 8, dynamic: bool | None = None
    ) -> None:
        if not callable(function):
            raise error(TypeError, f"needs a function, not {type(function).__name__}")
        if dynamic is not None and not isinstance(dynamic, bool):
            raise error(TypeError, f"dynamic must be True, False or None, not {dynamic!r}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._plans = PlanCache(int_of(cache_size, "cache_size", low=1), label="compile")

    @property
    def captures(self) -> int:
        """How many plans its calls have made."""
        return self._plans.made

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._function, self._plans.size)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        """A callable object's own attributes can still be reached."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._function, name)

    @named_as("compile")
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run_python = functools.partial(user_code(self._function), *args, **kwargs)
        if state.levels or state.base_level is not None:
            return run_python()
        return CompiledCall(self._plans).call(run_python)


def fuse(function: FunctionT) -> FunctionT:
    """Fuse a function, unless a gradient or vmap is involved. An elementwise one is one dispatch.

    It is `wt.compile` for the inside of a layer: eager code around it keeps its eager backward
    pass, and it has no cache of its own.

    >>> wt.compiler.fuse(lambda x, y: (x + y) * y)(wt.ones(1), wt.ones(1)).item()
    2.0
    """

    @functools.wraps(function)
    def _fusing(*args: Any, **kwargs: Any) -> Any:
        tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        is_tracked = is_grad_enabled() and any(x._history() for x in tensors)
        if is_tracked or state.levels or state.base_level is not None:
            return function(*args, **kwargs)
        run_python = keeping_name(functools.partial(function, *args, **kwargs))
        return named_as("fuse")(LazyGraph().call)(run_python)

    return cast(FunctionT, _fusing)


def is_compiling() -> bool:
    """Whether this thread is inside a compiled function, or one that is being exported.

    >>> wt.compiler.is_compiling(), wt.compile(wt.compiler.is_compiling)()
    (False, True)
    """
    return type(state.base_level) is CompiledCall or is_exporting()
