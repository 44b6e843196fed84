"""Cells. "In place" means giving a cell a new value; no buffer that anyone can see is written."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from wgtensor.cells.recovery import note_written
from wgtensor.core.state import is_grad_enabled, state
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.interrupts import Lock, uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.primitives.elementwise import apply
from wgtensor.primitives.views import Place, broadcast, covers, move_axis, reshape, strided
from wgtensor.transforms.batching import Batched, Batching
from wgtensor.transforms.donation import bind_update
from wgtensor.transforms.history import History, claim, extends, ignoring, join, rank_of, split

if TYPE_CHECKING:
    from wgtensor.cells.base import TensorBase

# A write reads a cell, computes a whole new value and stores it, so two at once would lose one,
# even to different rows. Whatever reads mutable state in order to replace it holds this lock. One
# lock for all cells cannot deadlock, and costs little, since the device takes one command at a
# time anyway. It is taken before the device's lock, never after. Reads need no lock.
write_lock = Lock()


class Storage:
    """Data without history. A tensor and its `detach()` share one, and so share writes."""

    __slots__ = ("__weakref__", "data", "is_blank", "rank")

    def __init__(self, data: Value) -> None:
        self.data = data
        self.is_blank = False  # Whether it only waits for a result, which then replaces nothing.
        self.rank = state.rank  # Of the transform that it was made in; no inner one may write here.
        if state.base_level is not None:
            state.base_level.adopt(self)

    def replace(self, data: Value) -> None:
        if state.base_level is not None:
            state.base_level.note_write(self)
        self.data = data
        if self.is_blank:
            self.is_blank = False
        else:
            note_in_place(self)


class Cell:
    """The mutable value that a tensor and its views share."""

    __slots__ = ()

    storage: Storage
    history: History
    epoch: int  # Changes with the history, after which views must derive theirs again.
    is_leaf: bool  # Whether it is, or is viewed by, a leaf that requires grad.

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def data(self) -> Value:
        """The value without its history."""
        raise NotImplementedError

    def read(self) -> Value:
        raise NotImplementedError

    def write(self, value: Value) -> None:
        raise NotImplementedError

    def detached(self) -> Cell:
        """A cell without history that shares this one's writes."""
        raise NotImplementedError

    def stored_at(self, layout: Layout) -> tuple[Cell, Layout | None]:
        """The cell that has the data, and the elements there of which the layout shows every bit.

        None stands for those of a view that may show only some of an element's bits.
        """
        return self, layout

    def data_at(self, layout: Layout) -> Value:
        return strided(self.data(), layout)

    def read_at(self, layout: Layout) -> Value:
        return strided(self.read(), layout)

    def write_at(self, layout: Layout, value: Value) -> None:
        if covers(layout, shape := self.shape):
            data, history = split(reshape(value, shape))
            self.write(join(trimmed(data), history))
        else:
            with self.keeping_history_whole(value):
                self.write(bind_update(self.storage, self.read, Place(layout), value))

    def keeping_history_whole(self, source: Value) -> AbstractContextManager[None]:
        """Ctrl-C must not come between a write to a donated buffer and its new history."""
        is_tracked = is_grad_enabled() and (self.history or type(source) is not Array)
        return uninterrupted() if is_tracked else nullcontext()


class StoredCell(Cell):
    """The usual cell: a storage and its history."""

    __slots__ = ("__weakref__", "epoch", "history", "is_leaf", "storage")

    def __init__(self, storage: Storage, history: History = ()) -> None:
        self.storage = storage
        self.history = history
        self.epoch = 0
        self.is_leaf = False

    @property
    def shape(self) -> Shape:
        return self.storage.data.shape

    def set_history(self, history: History) -> None:
        self.history = history
        self.epoch += 1

    def data(self) -> Value:
        read = state.export_read
        return self.storage.data if read is None else read(self.storage)

    def read(self) -> Value:
        return join(self.data(), self.history) if self.history else self.data()

    def write(self, value: Value) -> None:
        if self.history and is_grad_enabled() and not extends(value, self.history):
            value = ignoring(value, self.read())
        data, history = split(value)
        self._require_own_rank(data, history)
        if is_grad_enabled() and (history or self.history):
            if (level := state.base_level) is not None:
                undo = undoing(self, StoredCell.set_history, self.history)
                level.if_lost(self.storage, undo, self.storage)
            self.set_history(claim(history))
        self._store(data)

    def _require_own_rank(self, data: Value, history: History) -> None:
        if rank_of(join(data, history)) > self.storage.rank:
            raise _outside_write_error()

    def _store(self, data: Value) -> None:
        self.storage.replace(data)

    def detached(self) -> StoredCell:
        return StoredCell(self.storage)


class MappedCell(Cell):
    """One entry of a tensor that `vmap` maps over. Reads and writes go to that tensor."""

    __slots__ = ("_axis", "_level", "_outer")

    def __init__(self, outer: TensorBase, axis: int, level: Batching) -> None:
        self._outer, self._axis, self._level = outer, axis, level

    @property
    def storage(self) -> Storage:  # type: ignore[override]
        return self._outer._cell.storage

    @property
    def shape(self) -> Shape:
        shape = self._outer._shape
        return shape[: self._axis] + shape[self._axis + 1 :]

    @property
    def history(self) -> History:  # type: ignore[override]
        return split(self.read())[1]

    @property
    def epoch(self) -> int:  # type: ignore[override]
        return self._outer._cell.epoch

    @property
    def is_leaf(self) -> bool:  # type: ignore[override]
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


class BitsCell(StoredCell):
    """A tensor's bits as another dtype. Data goes to and from that tensor, but history does not."""

    __slots__ = ("_convert", "_last", "_outer", "_shape", "dtype")

    def __init__(
        self, outer: TensorBase, dtype: DType, convert: Callable[[Value, DType], Value]
    ) -> None:
        super().__init__(outer._cell.storage)
        self._outer, self.dtype, self._convert = outer._detached(), dtype, convert
        self._last: tuple[Value, Array] | None = None  # The outer data, and its converted copy.
        self._shape = self.data().shape

    @property
    def shape(self) -> Shape:
        return self._shape

    def data(self) -> Value:
        source, last = self.storage.data, self._last
        is_kept = last is not None and last[0] is source and state.export_read is None
        if last is not None and is_kept and not last[1].is_in_doubt():
            return last[1]
        bits = self._convert(self._outer._value(), self.dtype)
        self._last = (source, bits) if type(bits) is Array else None
        return bits

    def stored_at(self, layout: Layout) -> tuple[Cell, Layout | None]:
        cell, region = self._outer._cell.stored_at(self._outer._layout())
        return cell, region if covers(layout, self._shape) else None

    def _require_own_rank(self, data: Value, history: History) -> None:
        """The outer tensor judges the data, since it may be mapped."""
        if any(tape.rank > self.storage.rank for tape, _ in history):
            raise _outside_write_error()

    def _store(self, data: Value) -> None:
        self._outer._assign(self._convert(data, self._outer._dtype))

    def detached(self) -> BitsCell:
        twin = copy.copy(self)
        twin.history, twin.epoch, twin.is_leaf = (), 0, False
        return twin


def trimmed(data: Value) -> Value:
    """An op that has nothing to compute, such as a sum over a dim of 1, gives its input's buffer.
    Only a view may keep far more memory alive than it shows, so a cell takes a copy of a sliver."""
    if type(data) is not Array or not data.is_sliver():
        return data
    return broadcast(apply("copy", data.seen_as(data.layout.unexpanded())), data.shape)


def note_in_place(storage: Storage) -> None:
    note_written(storage)
    if state.base_level is not None:
        state.base_level.note_in_place(storage)


def undoing(target: object, action: Callable[..., object], *args: object) -> Callable[[], None]:
    """A way to call `action(target, *args)` later, which does not keep the target alive."""
    reference = weakref.ref(target)

    def undo() -> None:
        if (alive := reference()) is not None:
            action(alive, *args)

    return undo


def _outside_write_error() -> RuntimeError:
    return error(
        RuntimeError,
        "cannot write a value that belongs to vmap or func.grad into a tensor made outside of it; "
        "make the tensor inside the function, or use the out-of-place op",
    )
