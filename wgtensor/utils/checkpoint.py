"""Trades time for memory, by computing activations again in the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, TypeVar

from wgtensor.compiler.level import LazyGraph
from wgtensor.core.state import is_grad_enabled, state
from wgtensor.errors import error, named, user_code
from wgtensor.ops.arguments import one_of

__all__ = ["checkpoint"]

T = TypeVar("T")


class _Recomputing(LazyGraph):
    """Leaves all that the tape saved pending, so that the backward pass computes it when it gets
    there, from the same inputs and the same random keys."""

    keeps_held = False


@named
def checkpoint(
    function: Callable[..., T],
    /,
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], Iterable[object]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> T:
    """Return `function(*args, **kwargs)`, but keep only its inputs for the backward pass.

    That pass repeats the function's ops, and not its Python. So random draws are the same, and
    running statistics move once, whatever PyTorch's options say. A `context_fn` that does anything
    is refused. Inside `wt.compile`, which decides what to store, this only calls the function.

    >>> x = wt.zeros(2, requires_grad=True)
    >>> wt.utils.checkpoint.checkpoint(lambda x: x.sin().exp(), x).sum().backward()
    >>> x.grad.tolist()
    [1.0, 1.0]
    """
    one_of(determinism_check, "determinism_check", ("default", "none"))
    if context_fn and not all(isinstance(each, nullcontext) for each in user_code(context_fn)()):
        reason = "the function's Python runs only once; enter the context inside the function"
        raise error(NotImplementedError, f"context_fn is not supported, since {reason}")
    function = user_code(function)
    if state.base_level is not None or not is_grad_enabled():
        return function(*args, **kwargs)
    return _Recomputing().call(lambda: function(*args, **kwargs))
