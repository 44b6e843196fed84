"""`compiler.fuse`: a function on tensors, run on the lazy level."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from wgtensor.core.fused import runs_at_once
from wgtensor.core.lazy import Lazy
from wgtensor.core.modes import call_on_level
from wgtensor.core.state import is_grad_enabled, state
from wgtensor.errors import named_as
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def fuse(function: FunctionT) -> FunctionT:
    """Run an elementwise function as one dispatch, when no gradient or vmap is involved.

    Any function gives the results, gradients and writes that it gives without `fuse`. A write, a
    read to the host or an op that is not elementwise only costs more dispatches.

    >>> wt.compiler.fuse(lambda x, y: (x + y) * y)(wt.ones(1), wt.ones(1)).item()
    2.0
    """

    @functools.wraps(function)
    def _fusing(*args: Any, **kwargs: Any) -> Any:
        if state.levels or not _are_concrete([*args, *kwargs.values()]):
            return function(*args, **kwargs)
        level = Lazy()
        returned = call_on_level(level, function, *args, **kwargs)
        named_as("fuse")(level.settle)()
        return returned

    return cast(FunctionT, _fusing)


def _are_concrete(args: list[Any]) -> bool:
    values = [x._value() for x in args if isinstance(x, Tensor)]
    return runs_at_once(values if is_grad_enabled() else map(detached, values))
