"""Hooks through which layers and optimizers show Python state to `wt.compile`.

Each also works outside a compiled function.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from wgtensor.cells.base import wrap
from wgtensor.core.late import host_effect, late_words
from wgtensor.core.state import on_base_level, state
from wgtensor.dtypes import float32, to_bits
from wgtensor.errors import keeping_name
from wgtensor.tensor import Tensor

T = TypeVar("T")


def is_compiling() -> bool:
    """Whether `wt.compile` is capturing in this thread.

    >>> wt.compiler.is_compiling()
    False
    """
    return state.capture is not None


def guard(read: Callable[[], T]) -> T:
    """`read()`. A compiled function captures again once that gives an unequal value.

    >>> settings = {"double": False}
    >>> f = wt.compile(lambda x: x * 2 if wt.compiler.guard(lambda: settings["double"]) else x)
    >>> before = f(wt.ones(1)).item()
    >>> settings["double"] = True
    >>> before, f(wt.ones(1)).item()
    (1.0, 2.0)
    """
    return read() if state.capture is None else state.capture.guard(read)


def scalars(read: Callable[[], Sequence[float]], count: int) -> tuple[Tensor, ...]:
    """The `count` floats that `read()` gives, as 0-d tensors, without an upload.

    A compiled function calls `read` exactly once in every call.

    >>> rates = iter([0.5, 0.25])
    >>> f = wt.compile(lambda x: x * wt.compiler.scalars(lambda: [next(rates)], 1)[0])
    >>> f(wt.ones(1)).item(), f(wt.ones(1)).item()
    (0.5, 0.25)
    """

    def _words() -> list[int]:
        numbers = read()
        if len(numbers) != count:
            raise ValueError(f"scalars: expected {count} scalars, but got {len(numbers)}")
        return [to_bits(float(number), float32) for number in numbers]

    return tuple(map(wrap, late_words(keeping_name(_words), count, float32, read)))


def effect(action: Callable[[], object]) -> None:
    """Run `action`, which changes Python state, now or once in every call of a compiled function.

    Effects and the reads of `scalars` keep their order, and come before the call's writes.

    >>> calls = []
    >>> f = wt.compile(lambda: wt.compiler.effect(lambda: calls.append("called")))
    >>> f(), f()
    (None, None)
    >>> calls
    ['called', 'called']
    """
    if not callable(action):
        raise TypeError(f"effect: needs a function, not {type(action).__name__}")
    host_effect(action)


@contextmanager
def outside() -> Iterator[None]:
    """Run the block at once, even during a capture. It is the place to make lasting state.

    >>> with wt.compiler.outside():
    ...     moment = wt.zeros(3)
    """
    with state.capture.unwatched() if state.capture else nullcontext(), on_base_level(None):
        yield
