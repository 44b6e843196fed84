"""A trace that also notes which cells and gradients the function reads and reassigns.

Nothing outside the function changes while it is captured: writes go to an overlay.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wgtensor.cells.base import TensorBase, assemble, cell_of
from wgtensor.cells.cell import Storage, StoredCell
from wgtensor.compiler.guards import signature
from wgtensor.compiler.hooks import outside
from wgtensor.compiler.tracing import Trace, Traced
from wgtensor.core.capture import escaped_error
from wgtensor.core.value import Spec, Value
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.tensor import Tensor
from wgtensor.transforms.tape import AMBIENT, Node, Tracked, serials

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


class CallCapture(Trace):
    """Implements `wgtensor.core.capture.Capture`, whose methods are described there."""

    def __init__(self) -> None:
        super().__init__()
        self.first_serial = next(serials)
        self.guards: list[tuple[Callable[[], object], object]] = []
        self.host_steps: list[LateRead | HostEffect] = []
        self.inputs: list[TensorInput] = []
        self.stand_ins: dict[TensorInput, Tensor] = {}
        self.closed_over: dict[Storage, ClosedOver] = {}
        self.grads: dict[int, GradSlot] = {}
        self.is_aliased = False  # An argument's `.grad` was also reached by another name.
        self._late_count = 0

    def stand_in(self, fetch: Fetch, tensor: Tensor | None) -> Tensor | None:
        """What the function sees in the place of `tensor`."""
        with outside():
            given = TensorInput(fetch, signature(tensor))
            outer = None if tensor is None else tensor._node()
        self.inputs.append(given)
        if tensor is None:
            return None
        value: Value
        value = given.traced = Traced(self, tensor)
        if outer is not None:
            given.node = Node((None,) if outer.parents else ())
            given.node.serial = self.first_serial - 1
            value = Tracked(AMBIENT, value, given.node)
        cell = cell_of(value)
        cell.is_leaf = tensor._cell.is_leaf
        stand_in = self.stand_ins[given] = assemble(cell, None, value.shape, value.dtype)
        if given.node is not None and outer is not None and not outer.parents:
            given.node.owner, given.node.hooks = weakref.ref(stand_in), outer.hooks
        self.grads[id(stand_in)] = GradSlot(fetch, tensor)
        return stand_in

    def read(self, cell: StoredCell) -> Value:
        storage = cell.storage
        if storage.capture is self:
            return storage.data
        closed = self.closed_over.get(storage)
        if closed is None:
            if isinstance(storage.data, Traced):
                raise escaped_error()
            traced = Traced(self, storage.data)
            closed = self.closed_over[storage] = ClosedOver(traced, traced)
        if cell.capture is not self:
            closed.cells.setdefault(cell, cell.epoch)
        return closed.value

    def write(self, cell: StoredCell, data: Value) -> None:
        if cell.storage.capture is self:
            cell.storage.data = data
        else:
            self.read(cell)
            self.closed_over[cell.storage].value = data

    def late_words(
        self, read: Callable[[], Sequence[int]], count: int, dtype: DType
    ) -> tuple[Value, ...]:
        self.host_steps.append(LateRead(read))
        words = tuple(Traced(self, Spec((), dtype)) for _ in range(count))
        for word in words:
            word.late = self._late_count
            self._late_count += 1
        return words

    def add_host_effect(self, effect: Callable[[], object]) -> None:
        self.host_steps.append(HostEffect(effect))

    def add_guard(self, read: Callable[[], object], value: object) -> None:
        self.guards.append((read, value))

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
            slot.is_known = True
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
        self.stand_ins, self.grads = {}, {}

    def close(self) -> None:
        super().close()
        self.forget_tensors()
        self.guards, self.host_steps, self.inputs, self.closed_over = [], [], [], {}
