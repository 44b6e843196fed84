"""Cells. "In place" means giving a cell a new value; no buffer that anyone can see is written."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Protocol

from wgtensor.core.capture import Capture, Unreplayable
from wgtensor.core.lazy import Deferred, Pending, computed
from wgtensor.core.state import is_grad_enabled, state
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.kernels.layout import Shape
from wgtensor.primitives.views import move_axis
from wgtensor.transforms.batching import Batched, Batching
from wgtensor.transforms.history import History, claim, extends, ignoring, join, rank_of, split

if TYPE_CHECKING:
    from wgtensor.cells.base import TensorBase

# A write reads a cell, computes a whole new value and stores it, so two at once would lose one,
# even to different rows. Whatever reads mutable state in order to replace it holds this lock. One
# lock for all cells cannot deadlock, and costs little, since the device takes one command at a
# time anyway. It is taken before the device's lock, never after. Reads need no lock.
write_lock = threading.RLock()


class Storage:
    """Data without history. A tensor and its `detach()` share one, and so share writes."""

    __slots__ = ("__weakref__", "capture", "data", "rank")

    def __init__(self, data: Value) -> None:
        self.data = data
        self.rank = state.rank  # Of the transform that it was made in; no inner one may write here.
        self.capture = state.capture  # The one that it was made in.
        if state.base_level is not None:
            state.base_level.adopt(self)


class Cell(Protocol):
    """The mutable value that a tensor and its views share."""

    @property
    def storage(self) -> Storage:
        """Where writes end up."""

    @property
    def shape(self) -> Shape: ...

    @property
    def history(self) -> History: ...

    @property
    def epoch(self) -> int:
        """Changes whenever the history does, after which views must derive theirs again."""

    @property
    def is_leaf(self) -> bool:
        """Whether it is, or is viewed by, a leaf that requires grad."""

    @property
    def capture(self) -> Capture | None:
        """The capture that it was made in."""

    def data(self) -> Value:
        """The value without its history."""

    def read(self) -> Value: ...

    def write(self, value: Value) -> None: ...

    def detached(self) -> Cell:
        """A cell without history that shares this one's writes."""


class StoredCell:
    """The usual cell: a storage and its history."""

    __slots__ = ("capture", "epoch", "history", "is_leaf", "storage")

    def __init__(self, storage: Storage, history: History = ()) -> None:
        self.storage = storage
        self.history = history
        self.epoch = 0
        self.is_leaf = False
        self.capture = state.capture

    @property
    def shape(self) -> Shape:
        return self.storage.data.shape

    def set_history(self, history: History) -> None:
        if state.capture is not None and state.capture is not self.capture:
            raise Unreplayable("it changes requires_grad or the history of a tensor from outside")
        self.history = history
        self.epoch += 1

    def note_departure(self) -> None:
        """Say that a tensor is moving to another cell.

        A compiled function that closed over the tensor knows only this cell. The new epoch makes it
        capture again. A move during a capture ends it, like any other change of history.
        """
        self.set_history(self.history)

    def data(self) -> Value:
        capture = state.capture
        return self.storage.data if capture is None else capture.read(self)

    def read(self) -> Value:
        return join(self.data(), self.history) if self.history else self.data()

    def write(self, value: Value) -> None:
        if self.history and is_grad_enabled() and not extends(value, self.history):
            value = ignoring(value, self.read())
        data, history = split(value)
        if rank_of(join(data, history)) > self.storage.rank:
            raise _outside_write_error()
        if (
            type(data) is Pending
        ):  # The lazy level settles without the lock, so only its own storages.
            (data,) = computed([data])
        elif isinstance(data, Deferred) and state.base_level is not None:
            state.base_level.adopt(self.storage)
        if is_grad_enabled() and (history or self.history):
            self.set_history(claim(history))
        if state.capture is None:
            self.storage.data = data
        else:
            state.capture.write(self, data)

    def detached(self) -> StoredCell:
        if state.capture is None:
            return StoredCell(self.storage)
        state.capture.read(self)  # Replays find the storage through the cells from outside.
        return StoredCell(state.capture.storage_of(self))

    def rebind(self, storage: Storage) -> None:
        if state.capture is None:
            self.storage = storage
        else:
            state.capture.rebind(self, storage)


class MappedCell:
    """One entry of a tensor that `vmap` maps over. Reads and writes go to that tensor."""

    __slots__ = ("_axis", "_level", "_outer", "capture")

    def __init__(self, outer: TensorBase, axis: int, level: Batching) -> None:
        self._outer, self._axis, self._level = outer, axis, level
        self.capture = state.capture

    @property
    def storage(self) -> Storage:
        return self._outer._cell.storage

    @property
    def shape(self) -> Shape:
        shape = self._outer._shape
        return shape[: self._axis] + shape[self._axis + 1 :]

    @property
    def history(self) -> History:
        return split(self.read())[1]

    @property
    def epoch(self) -> int:
        return self._outer._cell.epoch

    @property
    def is_leaf(self) -> bool:
        return self._outer._cell.is_leaf

    def data(self) -> Value:
        return split(self.read())[0]

    def read(self) -> Value:
        self._level.require_alive()
        return Batched(self._level, move_axis(self._outer._value(), self._axis, 0))

    def write(self, value: Value) -> None:
        if rank_of(join(*split(value))) > self._level.rank:
            raise _outside_write_error()
        self._outer._assign(move_axis(self._level.with_batch_axis(value), 0, self._axis))

    def detached(self) -> MappedCell:
        return MappedCell(self._outer._detached(), self._axis, self._level)


def _outside_write_error() -> RuntimeError:
    return error(
        RuntimeError,
        "cannot write a value that belongs to vmap or func.grad into a tensor made outside of it; "
        "make the tensor inside the function, or use the out-of-place op",
    )
