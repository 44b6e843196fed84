"""Runs a composition of primitives in as few dispatches as possible, without `compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import ParamSpec

from wgtensor.core.lazy import computed
from wgtensor.core.modes import call_lazily
from wgtensor.core.state import state
from wgtensor.core.value import Tracer, Value

P = ParamSpec("P")


def runs_at_once(values: Iterable[object]) -> bool:
    """Whether primitives on these values would go straight to the device, with no transform."""
    return state.base_level is None and not any(isinstance(value, Tracer) for value in values)


def fused(function: Callable[P, Value]) -> Callable[P, Value]:
    """For a function that takes all of its values as positional arguments.

    Under a tape it runs op by op. The tape would save pending values, and the backward pass would
    then have to compute them again.
    """

    @functools.wraps(function)
    def _fusing(*args: P.args, **kwargs: P.kwargs) -> Value:
        if not runs_at_once(args):
            return function(*args, **kwargs)
        return computed([call_lazily(function, *args, **kwargs)])[0]

    return _fusing
