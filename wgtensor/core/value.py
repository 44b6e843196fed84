"""Values: concrete arrays, or wrappers that each belong to one transform's level."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from wgtensor.dtypes import DType
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Shape

if TYPE_CHECKING:
    from wgtensor.cells.cell import Storage

T = TypeVar("T")

BASE_RANK = 0
SPARSE_RANK = 1
AMBIENT_RANK = 2
_ranks = itertools.count(AMBIENT_RANK + 1)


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

    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        """The result or, for a `MultiPrimitive`, a sequence of them."""
        raise NotImplementedError


class Tracer:
    __slots__ = ("dtype", "level", "shape")

    dtype: DType
    level: Level
    shape: Shape

    def parts(self) -> Sequence[Value]:
        """The values that it wraps. One of a base level has none."""
        return ()


Value = Array | Tracer


class Pending(Tracer):
    """An op on immutable arrays that a graph has put off. It stays valid after its level ends."""

    __slots__ = ()

    @staticmethod
    def compute_all(values: Sequence[Any]) -> list[Array]:
        """Each is computed only once."""
        raise NotImplementedError


def computed(values: Sequence[T]) -> list[T | Array]:
    """The values, with an array in place of each pending one."""
    pending = [value for value in values if isinstance(value, Pending)]
    arrays = iter(pending[0].compute_all(pending) if pending else ())
    return [next(arrays) if isinstance(value, Pending) else value for value in values]


def innermost(value: Value) -> list[Value]:
    """The arrays and pending values beneath all of a value's wrappers."""
    if not isinstance(value, Tracer) or value.level.rank == BASE_RANK:
        return [value]
    return [each for part in value.parts() for each in innermost(part)]


class BaseLevel(Level):
    """A level beneath the tapes. While it runs, it also takes the calls that have no tracer.

    A level whose values tensors can hold must also hear of what happens to those tensors.
    """

    # Runs part of a backward pass as this level ran the forward one. The tape's nodes keep it.
    fuse_backward: Callable[[Callable[[], object]], object] | None = None

    def __init__(self) -> None:
        super().__init__(BASE_RANK)

    def adopt(self, owner: Storage) -> None:
        """The storage has just been made."""

    def note_write(self, owner: Storage) -> None:
        """The storage is about to get other data."""

    def note_in_place(self, owner: Storage) -> None:
        """The storage's data has taken the place of a tensor's earlier value."""

    def if_lost(
        self, owner: Storage | None, undo: Callable[[], object], replaced: Storage | None
    ) -> None:
        """Some state now has `owner` in place of `replaced`. The two may be the same.

        If the owner's pending data is lost to a failure, `undo` puts that state back. It must not
        keep the owner alive.
        """
