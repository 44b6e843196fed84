"""Values: concrete arrays, or wrappers that each belong to one transform's level."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from wgtensor.dtypes import DType
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Shape

if TYPE_CHECKING:
    from wgtensor.cells.cell import Storage
    from wgtensor.core.primitive import MultiPrimitive, Primitive

LAZY_RANK = 0
TRACE_RANK = 1
SPARSE_RANK = 2
AMBIENT_RANK = 3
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

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        raise NotImplementedError

    def process_multi(self, primitive: MultiPrimitive, args: Sequence[Value]) -> Sequence[Value]:
        raise NotImplementedError


class Tracer:
    __slots__ = ("dtype", "level", "shape")

    dtype: DType
    level: Level
    shape: Shape


Value = Array | Tracer


class BaseLevel(Level):
    """A level beneath the tapes. While it runs, it also takes the calls that have no tracer.

    Its values mean nothing once it ends, so it remembers the tensors that were made meanwhile.
    Those that are still alive at the end are given concrete data.
    """

    def __init__(self, rank: int) -> None:
        super().__init__(rank)
        self._owners: list[weakref.ref[Storage]] = []

    def adopt(self, owner: Storage) -> None:
        self._owners.append(weakref.ref(owner))

    def live_owners(self) -> list[Storage]:
        self._owners = [ref for ref in self._owners if ref() is not None]
        return [owner for ref in self._owners if (owner := ref()) is not None]
