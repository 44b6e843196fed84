"""Hooks through which layers and optimizers show Python state to `wt.compile`.

Each also works outside a compiled function.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from wgtensor.cells.base import wrap
from wgtensor.cells.late import late_words
from wgtensor.core.fused import can_fuse, lazily, realize_all
from wgtensor.core.value import floor_for, grad_floor, state
from wgtensor.dtypes import float32, to_bits
from wgtensor.errors import error
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

__all__ = ["fuse", "guard", "is_compiling", "outside", "scalars"]

T = TypeVar("T")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether `wt.compile` is capturing in this thread.

    >>> wt.compiler.is_compiling()
    False
    """
    return state.trace is not None


def guard(read: Callable[[], T]) -> T:
    """`read()`. A compiled function captures again once that gives an unequal value.

    >>> settings = {"double": False}
    >>> f = wt.compile(lambda x: x * 2 if wt.compiler.guard(lambda: settings["double"]) else x)
    >>> before = f(wt.ones(1)).item()
    >>> settings["double"] = True
    >>> before, f(wt.ones(1)).item()
    (1.0, 2.0)
    """
    value = read()
    if state.trace is not None:
        state.trace.guards.append((read, value))
    return value


def scalars(read: Callable[[], Sequence[float]], count: int) -> tuple[Tensor, ...]:
    """The `count` floats that `read()` gives, as 0-d tensors, without an upload.

    A compiled function calls `read` exactly once in every call, so it may have an effect.

    >>> rates = iter([0.5, 0.25])
    >>> f = wt.compile(lambda x: x * wt.compiler.scalars(lambda: [next(rates)], 1)[0])
    >>> f(wt.ones(1)).item(), f(wt.ones(1)).item()
    (0.5, 0.25)
    """

    def _words() -> list[int]:
        numbers = read()
        if len(numbers) != count:
            raise error(ValueError, f"expected {count} scalars, but got {len(numbers)}")
        return [to_bits(float(number), float32) for number in numbers]

    return tuple(map(wrap, late_words(_words, count, float32)))


@contextmanager
def outside() -> Iterator[None]:
    """Run the block at once, even during a capture. It is the place to make lasting state.

    >>> with wt.compiler.outside():
    ...     moment = wt.zeros(3)
    """
    trace = state.trace
    try:
        state.trace = None
        yield
    finally:
        state.trace = trace


def fuse(function: FunctionT) -> FunctionT:
    """Run an elementwise function as one dispatch, when no gradient or vmap is involved.

    It must take all its tensors as arguments, write to none, and return a tensor or a tuple.

    >>> wt.compiler.fuse(lambda x, y: (x + y) * y)(wt.ones(1), wt.ones(1)).item()
    2.0
    """

    @functools.wraps(function)
    def _fusing(*args: Any, **kwargs: Any) -> Any:
        values = [x._value() for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        if not can_fuse([detached(x) for x in values] if state.floor > state.rank else values):
            return function(*args, **kwargs)
        with lazily(), grad_floor(floor_for(False)):
            returned = function(*args, **kwargs)
            results = returned if isinstance(returned, tuple) else (returned,)
            pending = [detached(x._value()) if isinstance(x, Tensor) else None for x in results]
        done = [
            x if v is None else wrap(v) for x, v in zip(results, realize_all(pending), strict=True)
        ]
        return tuple(done) if isinstance(returned, tuple) else done[0]

    return cast(FunctionT, _fusing)
