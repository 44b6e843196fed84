"""Cells. "In place" means giving a cell a new value; no buffer that anyone can see is written."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.core.value import Value, state
from wgtensor.errors import error
from wgtensor.kernels.array import Array
from wgtensor.primitives.views import move_axis
from wgtensor.transforms.batching import Batched, Batching
from wgtensor.transforms.history import History, claim, join, rank_of, split

if TYPE_CHECKING:
    from wgtensor.cells.base import TensorBase


class Storage:
    """Data without history. A tensor and its `detach()` share one, and so share writes."""

    __slots__ = ("__weakref__", "birth", "data", "trace")

    def __init__(self, data: Value) -> None:
        self.data = data.hold()
        self.birth = state.rank  # Only values of transforms up to this one may be written here.
        self.trace = state.trace
        if self.trace is not None:
            self.trace.storages.add(self)


class Cell:
    """A storage and its history. A tensor and its views share one."""

    __slots__ = ("_epoch", "history", "is_leaf", "storage", "trace")

    def __init__(self, storage: Storage, history: History = ()) -> None:
        self.storage = storage
        self.history = history
        self.is_leaf = False  # Whether it is, or is viewed by, a leaf that requires grad.
        self.trace = state.trace
        self._epoch = 0

    @property
    def epoch(self) -> int:
        """Changes whenever the history does, after which views must derive theirs again."""
        return self._epoch

    def set_history(self, history: History) -> None:
        trace = state.trace
        if trace is not None and trace is not self.trace:
            raise error(
                RuntimeError,
                "a compiled function cannot change the gradient history of a tensor from outside "
                "it; write under no_grad, detach the value, or pass the tensor as an argument",
            )
        self.history = history
        self._epoch += 1

    def data(self) -> Value:
        trace = state.trace
        if trace is None:
            return self.storage.data
        data: Value = trace.read(self)
        return data

    def read(self) -> Value:
        return join(self.data(), self.history) if self.history else self.data()

    def write(self, value: Value) -> None:
        data, history = split(value)
        if rank_of(join(data, history)) > self.storage.birth:
            raise outside_write_error()
        if state.floor <= state.rank and (history or self.history):
            self.set_history(claim(history))
        if state.trace is None:
            self.storage.data = data.hold()
        else:
            state.trace.write(self, data)

    def detached(self) -> Cell:
        if state.trace is not None:
            state.trace.read(self)
        return Cell(self.storage)

    def may_donate(self) -> bool:
        """Whether a write, which is sure to be accepted, may take over the buffer."""
        data = self.storage.data
        if state.trace is not None or state.levels or type(data) is not Array:
            return False
        return not data.layout.may_overlap()  # As in a gradient that is one row, broadcast.


class MappedCell(Cell):
    """One entry of a tensor that `vmap` maps over. Reads and writes go to that tensor."""

    __slots__ = ("_axis", "_level", "_outer")

    def __init__(self, outer: TensorBase, axis: int, level: Batching) -> None:
        super().__init__(outer._cell.storage)
        self._outer, self._axis, self._level = outer, axis, level

    @property
    def epoch(self) -> int:
        return self._outer._cell.epoch

    def data(self) -> Value:
        return split(self.read())[0]

    def read(self) -> Value:
        self._level.require_alive()
        return Batched(self._level, move_axis(self._outer._value(), self._axis, 0))

    def write(self, value: Value) -> None:
        if rank_of(join(*split(value))) > self._level.rank:
            raise outside_write_error()
        self._outer._assign(move_axis(self._level.with_batch_axis(value), 0, self._axis))

    def detached(self) -> Cell:
        return MappedCell(self._outer._detached(), self._axis, self._level)


def outside_write_error() -> RuntimeError:
    return error(
        RuntimeError,
        "cannot write a value that belongs to vmap or func.grad into a tensor made outside of it; "
        "make the tensor inside the function, or use the out-of-place op",
    )
