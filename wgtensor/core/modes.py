"""Calls that change this thread's mode, and restore it wherever Ctrl-C strikes.

Python can raise `KeyboardInterrupt` on entering any function, and that includes the `__exit__` of a
`with` block, which then restores nothing. It cannot do so in a `finally` that makes no call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from wgtensor.core.state import rank_to_pause_below, state
from wgtensor.core.value import BaseLevel

P = ParamSpec("P")
T = TypeVar("T")


def call_in_grad_mode(
    enabled: bool, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    previous = state.paused_below
    try:
        state.paused_below = rank_to_pause_below(enabled)
        return function(*args, **kwargs)
    finally:
        state.paused_below = previous


def call_on_level(
    level: BaseLevel | None, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Hand the function's primitives to the level. With None, they run at once."""
    previous = state.base_level
    try:
        state.base_level = level
        return function(*args, **kwargs)
    finally:
        state.base_level = previous
