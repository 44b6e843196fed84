"""A trace that also notes which cells and gradients the function reads and reassigns.

Nothing outside the function changes while it is captured: writes go to an overlay.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from wgtensor.cells.base import TensorBase, View, assemble, cell_of
from wgtensor.cells.cell import Cell, Storage, StoredCell
from wgtensor.compiler.guards import plain_key, signature
from wgtensor.compiler.records import Policy
from wgtensor.compiler.tracing import Trace, Traced
from wgtensor.compiler.watch import Watch
from wgtensor.core.capture import Unreplayable, escaped_error
from wgtensor.core.state import on_base_level
from wgtensor.core.value import Spec, Value
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.kernels.layout import row_major
from wgtensor.primitives.sparse import SparseRows
from wgtensor.tensor import Tensor
from wgtensor.transforms.tape import AMBIENT, Node, Tracked, serials

T = TypeVar("T")
Fetch = Callable[[Sequence[Tensor]], Any]  # From a call's tensor arguments, a tensor or None.


class LateRead(NamedTuple):
    read: Callable[[], Sequence[int]]


class HostEffect(NamedTuple):
    run: Callable[[], object]


@dataclass(eq=False)
class TensorInput:
    """A tensor that may be another in each call: an argument, or a `.grad`."""

    fetch: Fetch
    signature: Hashable
    is_leaf: bool = False
    traced: Traced | None = None
    node: Node | None = None  # It stands for the tensor's history.


@dataclass(eq=False)
class ClosedOver:
    """A storage from outside, and the cells through which the function reached it."""

    traced: Traced  # Its data when the call starts.
    value: Value  # And after the function's writes so far.
    cells: dict[StoredCell, int] = field(default_factory=dict)  # With their epochs.

    def storage(self) -> Storage:
        return next(iter(self.cells)).storage


@dataclass(eq=False)
class GradSlot:
    owner: Fetch
    original: TensorBase  # The owner in the call that is being captured.
    tensor: Tensor | None = None
    is_known: bool = False
    is_assigned: bool = False
    was_read: bool = False  # Whether the function saw the `.grad` from before the call.


class CallCapture(Trace):
    """Implements `wgtensor.core.capture.Capture`, whose methods are described there."""

    is_export = False

    def __init__(self) -> None:
        super().__init__()
        self.first_serial = next(serials)
        self.watch = Watch()
        self.guards: dict[int, tuple[Callable[[], object], object]] = {}
        self.host_steps: list[LateRead | HostEffect] = []
        self.late_changes: list[tuple[object, str]] = []
        self.inputs: list[TensorInput] = []
        self.stand_ins: dict[TensorInput, Tensor] = {}
        self.closed_over: dict[Storage, ClosedOver] = {}
        self.rebound: dict[StoredCell, Storage] = {}
        self.grads: dict[int, GradSlot] = {}
        self.is_aliased = False  # An argument's `.grad` was also reached by another name.
        self.reads_layouts = self.reads_bases = self.reads_on_host = False
        self._late_count = 0
        self._options: dict[int, dict[Any, Any]] = {}  # As the last host step found them.

    def stand_in(self, fetch: Fetch, tensor: Tensor | None) -> Tensor | None:
        """What the function sees in the place of `tensor`."""
        with on_base_level(None):
            given = TensorInput(fetch, signature(tensor))
            outer = None if tensor is None else tensor._node()
        self.inputs.append(given)
        if tensor is None:
            return None
        _refuse_sparse(tensor._cell.storage)
        value: Value
        value = given.traced = Traced(self, tensor)
        if outer is not None:
            given.node = Node((None,) if outer.parents else ())
            given.node.serial = self.first_serial - 1
            value = Tracked(AMBIENT, value, given.node)
        cell = cell_of(value)
        cell.is_leaf = given.is_leaf = tensor._cell.is_leaf
        view = None
        if not tensor._layout().is_contiguous():  # `reshape` and `contiguous` must still copy it.
            view = View(row_major(value.shape), cell.history, cell.epoch, read_only=False)
            view.outer = tensor._layout()
        stand_in = self.stand_ins[given] = assemble(cell, view, value.shape, value.dtype)
        if type(tensor) is not Tensor or vars(tensor):
            with suppress(TypeError):  # Python refuses it for a subclass with slots of its own.
                stand_in.__class__ = type(tensor)
            vars(stand_in).update(vars(tensor))
        if given.node is not None and outer is not None:
            given.node.hooks = outer.hooks
            given.node.owner = None if outer.parents else weakref.ref(stand_in)
        self.grads[id(stand_in)] = GradSlot(fetch, tensor)
        return stand_in

    def read(self, cell: StoredCell) -> Value:
        storage = self.storage_of(cell)
        if storage.capture is self:
            return storage.data
        closed = self.closed_over.get(storage)
        if closed is None:
            if type(storage.data) is Traced:
                raise escaped_error()
            _refuse_sparse(storage)
            traced = Traced(self, storage.data)
            closed = self.closed_over[storage] = ClosedOver(traced, traced)
        if cell.capture is not self:
            closed.cells.setdefault(cell, cell.epoch)
        return closed.value

    def write(self, cell: StoredCell, data: Value) -> None:
        storage = self.storage_of(cell)
        if storage.capture is self:
            storage.data = data
        else:
            self.read(cell)
            self.closed_over[storage].value = data

    def storage_of(self, cell: Cell) -> Storage:
        return self.rebound.get(cell, cell.storage) if type(cell) is StoredCell else cell.storage

    def rebind(self, cell: StoredCell, storage: Storage) -> None:
        if cell.capture is self and all(x._cell is not cell for x in self.stand_ins.values()):
            cell.storage = storage
        else:
            self.rebound[cell] = storage

    def outer_cells(self) -> list[StoredCell]:
        return [cell for closed in self.closed_over.values() for cell in closed.cells]

    def has_read(self, tensor: Tensor) -> bool:
        return tensor._cell.storage in self.closed_over

    def note_layout_read(self, of_base: bool = False) -> None:
        self.reads_layouts = True
        self.reads_bases |= of_base

    def note_host_read(self) -> None:
        self.reads_on_host = True

    def note_host_work(self, source: object) -> None:
        pass

    def late_words(
        self, read: Callable[[], Sequence[int]], count: int, dtype: DType
    ) -> tuple[Value, ...]:
        self.note_option_writes()
        self.host_steps.append(LateRead(read))
        words = tuple(Traced(self, Spec((), dtype)) for _ in range(count))
        for word in words:
            word.late = self._late_count
            self._late_count += 1
        return words

    def add_host_effect(
        self, effect: Callable[[], object], changes: Iterable[tuple[object, str]] = ()
    ) -> None:
        self.note_option_writes()
        self.host_steps.append(HostEffect(effect))
        self.late_changes += changes

    def note_option_writes(self) -> None:
        """Optimizers read their options late, so a write to one must keep its place among those."""
        with self.watch.paused():
            for key, record in self.watch.records.items():
                if record.policy is Policy.OPTIONS:
                    for (holder, name), _, _, new, *_ in record.changes(self._options.get(key)):
                        if holder.can_store and plain_key(new, with_containers=False) is not None:
                            write = partial(holder.store_all, [(name, new)])
                            self.host_steps.append(HostEffect(write))
                    self._options[key] = record.holder.entries()

    def follow(self, owner: object, attributes: Collection[str] = ()) -> None:
        self.watch.follow(owner, attributes)

    def ignore(self, owner: object) -> None:
        self.watch.ignore(owner)

    def guard(self, read: Callable[[], T]) -> T:
        with self.watch.paused():
            value = read()
        self.guards.setdefault(id(read), (read, value))
        return value

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        with self.watch.accepting_changes():
            yield
        if self.watch.is_provisional:
            self.guard(object)  # No two are equal, so the next call captures again.

    def note_sweep(self, reached: Sequence[Node]) -> None:
        own = {given.node for given in self.inputs}  # The inputs' signatures cover their hooks.
        for node in reached:
            if node.serial < self.first_serial:
                if node not in own:
                    self.guard(partial(_hooks_of, node))
                for hook in (node.hooks or {}).values():
                    self.follow(hook)

    def note_hook(self, node: Node) -> None:
        if node.serial < self.first_serial:
            raise Unreplayable("it adds a hook to a tensor from outside it, or retains its grad")

    def note_new_shape(self, tensor: TensorBase) -> None:
        if self._slot(tensor) is not None:
            raise Unreplayable("it changes the shape of a tensor from outside it, in place")

    def _slot(self, tensor: TensorBase) -> GradSlot | None:
        if id(tensor) not in self.grads and tensor._cell.capture is not self:
            twins = [slot for slot in self.grads.values() if slot.original is tensor]
            self.is_aliased |= bool(twins)
            self.grads[id(tensor)] = twins[0] if twins else GradSlot(lambda _: tensor, tensor)
        return self.grads.get(id(tensor))

    def read_grad(self, tensor: TensorBase) -> Tensor | None:
        slot = self._slot(tensor)
        if slot is None:
            return tensor._grad
        if not slot.is_known:
            owner = slot.owner
            slot.tensor = self.stand_in(lambda args: owner(args)._grad, slot.original._grad)
            slot.is_known = slot.was_read = True
        return slot.tensor

    def write_grad(self, tensor: TensorBase, grad: Tensor | None) -> None:
        slot = self._slot(tensor)
        if slot is None:
            tensor._grad = grad
        else:
            slot.tensor, slot.is_known, slot.is_assigned = grad, True, True

    def require_leaves(self, reached: Sequence[Node]) -> None:
        if any(node.serial < self.first_serial and node.parents for node in reached):
            raise error(
                RuntimeError,
                "inside a compiled function, the pass cannot go on into a graph that was recorded "
                "outside it; detach that input, or compute it inside the function",
            )

    def forget_tensors(self) -> None:
        """After this, a storage made inside is alive only if the function let it escape."""
        self.stand_ins, self.grads, self.rebound, self._options = {}, {}, {}, {}
        self.watch.close()

    def close(self) -> None:
        super().close()
        self.forget_tensors()
        self.guards, self.closed_over = {}, {}
        self.host_steps, self.late_changes, self.inputs = [], [], []


def _refuse_sparse(storage: Storage) -> None:
    if isinstance(storage.data, SparseRows):
        raise Unreplayable("it reads a sparse gradient from an earlier call, of any number of rows")


def _hooks_of(node: Node) -> tuple[object, ...]:
    return tuple(node.hooks or ())
