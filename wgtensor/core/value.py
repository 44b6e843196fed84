"""Values: concrete arrays, or wrappers that each belong to one transform's level."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from wgtensor.dtypes import DType
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Shape

if TYPE_CHECKING:
    from wgtensor.core.primitive import Primitive

TRACE_RANK = 0
AMBIENT_RANK = 1
_ranks = itertools.count(2)


class Spec(NamedTuple):
    """A value's type, without its data."""

    shape: Shape
    dtype: DType


class Typed(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


class Level:
    """One running transform. Wrappers nest by rank, with the highest outermost."""

    def __init__(self, rank: int | None = None) -> None:
        self.rank = next(_ranks) if rank is None else rank
        self.alive = True

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        raise NotImplementedError


class Tracer:
    __slots__ = ("dtype", "level", "shape")

    dtype: DType
    level: Level
    shape: Shape

    def hold(self) -> Value:
        """See `Array.hold`."""
        return self


Value = Array | Tracer


class _State(threading.local):
    def __init__(self) -> None:
        self.levels: list[Level] = []  # Running `vmap`s and `func.grad`s, the innermost last.
        self.rank = AMBIENT_RANK  # That of the innermost.
        self.floor = 0  # Tapes below this rank do not record.
        self.trace: Any = None  # The capture that `compile` is making.
        self.lazy = False  # Whether `bind` leaves elementwise work pending; see `fused`.


state = _State()


@contextmanager
def entered(level: Level) -> Iterator[None]:
    previous, depth = state.rank, len(state.levels)
    try:
        state.levels.append(level)
        state.rank = level.rank
        yield
    finally:
        del state.levels[depth:]
        state.rank = previous
        level.alive = False


@contextmanager
def grad_floor(floor: int) -> Iterator[None]:
    previous = state.floor
    try:
        state.floor = floor
        yield
    finally:
        state.floor = previous


def floor_for(grad_enabled: bool) -> int:
    """`no_grad` stops the tapes that are running now, but not a `func.grad` entered within it."""
    return 0 if grad_enabled else state.rank + 1
