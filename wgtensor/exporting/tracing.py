"""Runs the function's Python, and notes its ops and where each value from outside came from."""

from __future__ import annotations

import random
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import is_
from types import FrameType
from typing import Any

import numpy as np

from wgtensor import trees
from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Storage, write_lock
from wgtensor.compiler.graph import PendingOp
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.export import Unexportable
from wgtensor.core.primitive import Operation, Primitive
from wgtensor.core.state import state
from wgtensor.core.value import Typed, Value
from wgtensor.dtypes import DType
from wgtensor.errors import error, user_code
from wgtensor.exporting.guests import Guest
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr
from wgtensor.nn import pytorch
from wgtensor.ops.arguments import tensor_of
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.sparse import SparseRows, dense
from wgtensor.primitives.views import Strided
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

_FIXED = (bool, int, float, complex, str, type(None), DType, np.generic)
LIBRARIES = ("wgtensor", "numpy", "torch", "contextlib")


@dataclass(slots=True, frozen=True)
class Given(Primitive):
    """A value from outside the call. It hides the data, so that no op depends on that."""

    source: int | Storage | None  # An input's number, or a storage from before the export.
    is_cheap = True

    def run(self, data: Expr) -> Expr:
        return data


def is_given(value: Any) -> bool:
    """Whether it is from outside the call, or a view of such a value, which counts as no op."""
    if type(value) is not PendingOp or value.data is not None:
        return False
    kind = type(value.primitive)
    return kind is Given or (kind is Strided and is_given(value.args[0]))


class Changes:
    """What the traced calls did to tensors from before the export, so that it can be undone."""

    def __init__(self) -> None:
        self.made: weakref.WeakSet[Storage] = weakref.WeakSet()  # By any of the calls.
        self.originals: dict[Storage, Value] = {}
        self.undos: list[Callable[[], object]] = []

    def undo(self) -> None:
        with write_lock, uninterrupted():
            for undo in reversed(self.undos):
                undo()
            for storage, data in self.originals.items():
                storage.data = data


class Trace(LazyGraph):
    """One call. Its ops never run, unless a tensor that outlives the export is read."""

    is_bounded = False

    def __init__(self, changes: Changes) -> None:
        super().__init__()
        self.changes = changes
        self.ops: list[PendingOp] = []
        self.lines: list[str | None] = []  # The user's, for each op.
        self.inputs: list[PendingOp] = []
        self.outputs: list[Value] = []
        self.effects: list[PendingOp] = []
        self.written: dict[Storage, Value] = {}  # Those from before the export, as it left them.
        self._own: weakref.WeakSet[Storage] = weakref.WeakSet()  # Made or written by this call.
        self._given: weakref.WeakKeyDictionary[Storage, Value] = weakref.WeakKeyDictionary()

    def _add(self, spec: Typed, primitive: Operation, args: list[Any]) -> PendingOp:
        op = super()._add(spec, primitive, args)
        if not is_given(op):
            self.ops.append(op)
            self.lines.append(users_line(traceback.walk_stack(None)))
        return op

    def _require_room(self, *specs: Typed) -> None:
        """The browser's limits apply, and not this device's."""

    def adopt(self, owner: Storage) -> None:
        super().adopt(owner)
        self._own.add(owner)
        self.changes.made.add(owner)

    def note_write(self, owner: Storage) -> None:
        super().adopt(owner)
        self._own.add(owner)
        if owner not in self.changes.made:
            self.changes.originals.setdefault(owner, owner.data)

    def if_lost(
        self, owner: Storage | None, undo: Callable[[], object], replaced: Storage | None
    ) -> None:
        if replaced is None or replaced not in self.changes.made:
            self.changes.undos.append(undo)

    def _read(self, storage: Storage) -> Value:
        if storage in self._own:
            return storage.data
        if storage not in self._given:
            if isinstance(data := storage.data, SparseRows):
                raise Unexportable("it reads a sparse gradient from an earlier call")
            source = None if storage in self.changes.made else storage
            self._given[storage] = PendingOp(self, data, Given(source), [data])
        return self._given[storage]

    def trace(self, function: Callable[..., Any], args: tuple[Any, ...], guest: Guest) -> None:
        leaves, structure = trees.flatten(args)
        examples = {
            n: _example(x, guest) for n, x in enumerate(leaves) if not isinstance(x, _FIXED)
        }
        values = [dense(detached(example._value())) for example in examples.values()]
        self.inputs = [PendingOp(self, x, Given(n), [x]) for n, x in enumerate(values)]
        try:
            state.base_level, state.export_read = self, self._read
            stand_ins = [wrap(each) for each in self.inputs]
            for (place, example), stand_in in zip(examples.items(), stand_ins, strict=True):
                stand_in.requires_grad_(example.requires_grad)
                leaves[place] = guest.like(stand_in, leaves[place])
            passed = trees.unflatten(structure, leaves)
            with _refusing_host_draws():
                returned = trees.flatten(user_code(function)(*passed))[0]
            self.outputs = [_output(x, guest) for x in returned if x is not None]
            after, other = trees.flatten(passed)
            if other != structure or not all(map(is_, after, leaves)):
                raise Unexportable(
                    "it changes an argument's entries, which the caller would not see"
                )
            if not all(map(is_, [x._cell.storage.data for x in stand_ins], self.inputs)):
                raise Unexportable("it writes to an argument, which the caller would not see")
        finally:
            state.base_level = state.export_read = None
            self.effects, self.checks = self.checks, []

    def finish(self) -> None:
        """Make whatever outlives the call one of its ops, so that the next call can be matched."""
        for owner in self.live_owners():
            data: Any = owner.data
            if type(data) is Array or is_given(data):
                owner.data = self._add(data, Elementwise("copy", data.dtype), [data])
            if owner in self.changes.originals:
                self.written[owner] = owner.data

    def survivors(self) -> list[Storage]:
        """The storages that still hold a value from this call."""
        return [x for x in self.live_owners() if getattr(x.data, "level", None) is self]


def _example(value: Any, guest: Guest) -> Tensor:
    own = tensor_of(value) if isinstance(value, np.ndarray) else guest.own(value)
    if own is None:
        problem = f"an argument must be a tensor or a plain value, not {type(value).__name__}"
        hint = 'needs a dense tensor on "webgpu"' if pytorch.is_tensor(value) else problem
        raise error(TypeError, hint)
    return own


def _output(value: Any, guest: Guest) -> Value:
    if (own := guest.own(value)) is None:
        raise Unexportable(f"its result of type {type(value).__name__} is no device tensor")
    return dense(detached(own._value()))


@contextmanager
def _refusing_host_draws() -> Iterator[None]:
    """Two calls may take the same branch on a random number, so their ops need not show it."""
    python, numpy = random.getstate(), np.random.get_state()
    with ExitStack() as stack:
        stack.callback(random.setstate, python)
        stack.callback(np.random.set_state, numpy)
        yield
        after: Sequence[Any] = np.random.get_state()  # type: ignore[assignment]
        if random.getstate() != python or not all(map(np.array_equal, after, numpy)):
            raise Unexportable("it draws from random or numpy.random, or seeds them")


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """Of the first frame that is not a library's."""
    for frame, number in frames:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in LIBRARIES:
            return f"{frame.f_code.co_filename}, line {number}"
    return None
