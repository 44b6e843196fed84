"""Runs the function's Python, and notes its ops and where each value from outside came from."""

from __future__ import annotations

import random
import traceback
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import permutations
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
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import Operation, Primitive
from wgtensor.core.state import state
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.errors import user_code
from wgtensor.exporting.arguments import Arguments, names_of, places_in
from wgtensor.exporting.domains import Domain
from wgtensor.exporting.formulas import size
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.sizes import Size, has_sizes, moved_to
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import packed
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.transfer import download
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.sparse import SparseRows, dense
from wgtensor.primitives.views import Strided
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

LIBRARIES = ("wgtensor", "numpy", "torch", "contextlib")


@dataclass(slots=True, frozen=True)
class Given(Primitive):
    """A value from outside the call. It hides the data, so that no op depends on that."""

    source: int | Storage | None  # An input's number, or a storage from before the export.
    is_cheap = True

    def run(self, data: Expr) -> Expr:
        return data


@dataclass(slots=True, frozen=True)
class Read(Primitive):
    """The page reads its argument, one int32, which is from then on the size of this number."""

    size: int
    has_effect = True

    def run(self, count: Array) -> Expr:
        return packed(count)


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

    def __init__(self, changes: Changes, scope: Any) -> None:
        """The scope is that of this call's sizes: see `cases.py`."""
        super().__init__()
        self.changes, self.scope = changes, scope
        self.ops: list[PendingOp] = []
        self.lines: list[str | None] = []  # The user's, for each op.
        self.domains: list[Domain] = []  # What was known of the sizes at each op.
        self.names: list[str] = []  # Of the outputs.
        self._views: list[PendingOp] = []  # Of values from outside.
        self._keys: dict[PendingOp, int] = {}
        # A copy and its source, each with the other and the gaps that could have made them one.
        self._twins: weakref.WeakKeyDictionary[Storage, list[Any]] = weakref.WeakKeyDictionary()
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
            self.domains.append(self.scope.domain)
        else:
            self._views.append(op)
        return op

    def process(self, primitive: Any, args: Sequence[Value]) -> Any:
        first = args[0] if args else None
        if type(first) is Array and first.buffer is not None and has_sizes(primitive):
            # A view or a check of an array would be made at once, and on this device.
            args = [PendingOp(self, first, Given(None), [first]), *args[1:]]
        return super().process(primitive, args)

    def size_from(self, count: Value, bounds: tuple[Any, Any]) -> Any:
        """The same work on the same tensors gives the same size, which then costs one read."""
        for op in self.ops[len(self._keys) :]:
            self._keys[op] = self._new_key(op)
        if (key := self._key_of(count)) in self.scope.known:
            return self.scope.known[key]
        if key not in self.scope.reads:
            self.process(Read(self.scope.samples.count), [count])
            self.scope.read(key, bounds)
        return self.scope.number(self.scope.domain.simplified(size(self.scope.reads[key])))

    def _key_of(self, value: Any) -> int:
        return self._keys[value] if value in self._keys else self._new_key(value)

    def _new_key(self, x: Any) -> int:
        parts: Any
        if type(x) is Array:
            parts = content_key(moved_to(self.scope.settled, x))
        elif x.level is not self:
            parts = x.number
        elif type(x.primitive) is Given and x.primitive.source is not None:
            parts = x.primitive
        else:
            parts = moved_to(self.scope.settled, x.primitive), *map(self._key_of, x.args)
        keys: dict[Any, int] = self.scope.keys
        return keys.setdefault(parts, len(keys))

    def _require_room(self, *specs: Typed) -> None:
        """The browser's limits apply, and not this device's."""

    def adopt(self, owner: Storage) -> None:
        super().adopt(owner)
        self._own.add(owner)
        self.changes.made.add(owner)

    def note_copy(self, source: Tensor, copy: Tensor) -> None:
        """Where a size is 1 or two axes meet, it could be a view. That shows only after a write."""
        dims = list(source._layout().dims())
        gaps: list[Any] = [x - 1 for dim in dims for x in dim]
        gaps += [outer - size * inner for (_, outer), (size, inner) in permutations(dims, 2)]
        formulas = [x.formula for x in gaps if type(x) is Size]
        if formulas and not source._layout().is_contiguous():
            for own, other in permutations([source._cell.storage, copy._cell.storage]):
                self._twins.setdefault(own, []).append((weakref.ref(other), formulas))

    def note_write(self, owner: Storage) -> None:
        for other, gaps in self._twins.get(owner, ()):
            self.scope.gaps.update(dict.fromkeys(gaps if other() else ()))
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

    def trace(self, function: Callable[..., Any], arguments: Arguments, guest: Guest) -> None:
        for number, (_, example, shape, _) in enumerate(arguments.inputs):
            value = dense(detached(example._value()))
            own = tuple(self.scope.number(self.scope.domain.simplified(x)) for x in shape)
            self.inputs.append(PendingOp(self, Spec(own, value.dtype), Given(number), [value]))
        try:
            state.base_level, state.export_read = self, self._read
            stand_ins = [
                wrap(op).requires_grad_(x.tensor.requires_grad)
                for op, x in zip(self.inputs, arguments.inputs, strict=True)
            ]
            passed = arguments.around(
                [guest.like(x, each.given) for x, each in zip(stand_ins, arguments.inputs)]
            )
            leaves, structure = trees.flatten(passed)
            with _refusing_host_draws():
                returned = user_code(function)(*passed)
            results = [x for x in places_in(returned, ("output",)) if x[1] is not None]
            self.outputs = [_output(x, guest) for _, x in results]
            # The page gives an array that also has these names.
            self.names = names_of(
                [x for x, _ in results], ["length", *map(str, range(len(results)))]
            )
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
            self.scope.end()

    def finish(self) -> None:
        """Make whatever outlives the call one of its ops, so that the next call can be matched."""
        for owner in self.live_owners():
            data: Any = owner.data
            if type(data) is Array or is_given(data):
                owner.data = self._add(data, Elementwise("copy", data.dtype), [data])
            if owner in self.changes.originals:
                self.written[owner] = owner.data
        if self.scope.samples.count:  # Their sizes can then be compared with another call's.
            for op in (*self.inputs, *self._views, *self.ops):
                parts = op.shape, op.primitive, op.args
                op.shape, op.primitive, op.args = moved_to(self.scope.settled, parts)
            self.outputs = moved_to(self.scope.settled, self.outputs)

    def survivors(self) -> list[Storage]:
        """The storages that still hold a value from this call."""
        return [x for x in self.live_owners() if getattr(x.data, "level", None) is self]


def content_key(x: Array) -> Hashable:
    """The same for equal constants, and for equal uploads, which each call may make anew."""
    if x.buffer is None:
        return x.dtype, x.shape, x.bits
    own = x.seen_as(x.layout.unexpanded())
    return x.dtype, x.shape, own.shape, call_on_level(None, download, own).tobytes()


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
