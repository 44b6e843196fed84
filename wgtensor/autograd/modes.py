"""Turning the recording of gradients off and on, for one thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Generator
from typing import Any, Self, cast, overload

from wgtensor.core.modes import call_in_grad_mode
from wgtensor.core.state import is_grad_enabled as is_grad_enabled  # Pickles name it here.
from wgtensor.core.state import rank_to_pause_below, state
from wgtensor.errors import FunctionT


class _GradMode:
    """A context manager that also decorates, with or without parentheses."""

    _enabled: bool

    @overload
    def __new__(cls, function: FunctionT, /) -> FunctionT: ...  # type: ignore[misc]
    @overload
    def __new__(cls) -> Self: ...
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if args and callable(args[0]):
            return cls()(args[0])
        return super().__new__(cls)

    def __enter__(self) -> None:
        state.outer_modes.append(state.paused_below)
        state.paused_below = rank_to_pause_below(self._enabled)

    def __exit__(self, *exception: object) -> None:
        state.paused_below = state.outer_modes.pop()

    def __call__(self, function: FunctionT) -> FunctionT:
        enabled = self._enabled

        def _called(*args: Any, **kwargs: Any) -> Any:
            return call_in_grad_mode(enabled, function, *args, **kwargs)

        def _iterated(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner, sent = function(*args, **kwargs), None
            while True:
                try:
                    item = call_in_grad_mode(enabled, inner.send, sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        wrapper = _iterated if inspect.isgeneratorfunction(function) else _called
        return cast(FunctionT, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """Record nothing within the block, or the decorated function.

    >>> x = wt.ones(2, requires_grad=True)
    >>> with wt.no_grad():
    ...     (x * 2).requires_grad
    False
    """

    _enabled = False


class enable_grad(_GradMode):
    """Record again, within `no_grad`.

    >>> with wt.no_grad(), wt.enable_grad():
    ...     wt.is_grad_enabled()
    True
    """

    _enabled = True


class inference_mode(_GradMode):
    """`no_grad` or, given False, `enable_grad`. Its results are ordinary tensors.

    >>> with wt.inference_mode():
    ...     wt.is_grad_enabled()
    False
    """

    def __init__(self, mode: bool = True) -> None:
        self._enabled = not mode


class set_grad_enabled(_GradMode):
    """Set the mode at once. Used in `with`, the end of the block restores it.

    >>> with wt.set_grad_enabled(False):
    ...     wt.is_grad_enabled()
    False
    """

    def __init__(self, mode: bool) -> None:
        self._enabled, self._before = bool(mode), state.paused_below
        state.paused_below = rank_to_pause_below(self._enabled)

    def __enter__(self) -> None:
        state.paused_below = self._before
        super().__enter__()

    def __call__(self, function: FunctionT) -> FunctionT:
        state.paused_below = self._before
        return super().__call__(function)
