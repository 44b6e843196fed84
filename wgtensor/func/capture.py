"""A trace that also notes which cells and gradients the function reads and reassigns.

Nothing outside the function changes while it is captured: writes go to an overlay.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Cell, Storage
from wgtensor.compiler import outside
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.tensor import Tensor
from wgtensor.transforms.tape import AMBIENT, Node, Tracked
from wgtensor.transforms.tracing import Trace, Traced, escaped_error

Fetch = Callable[[Sequence[Tensor]], Any]  # From a call's tensor arguments, a tensor or None.


def signature(tensor: Tensor | None) -> Hashable:
    if tensor is None:
        return None
    node = tensor._node()
    history = node and (bool(node.parents), *(() if node.parents else node.hooks or ()))
    return tensor._shape, tensor._dtype, tensor._cell.is_leaf, history


@dataclass(eq=False)
class Port:
    """A tensor that may be another in each call: an argument, or a `.grad`."""

    fetch: Fetch
    signature: Hashable
    input: Traced | None = None
    node: Node | None = None  # It stands for the tensor's history.


@dataclass(eq=False)
class Hidden:
    """A storage from outside, and the cells through which the function reached it."""

    input: Traced
    value: Value
    cells: dict[Cell, int] = field(default_factory=dict)  # With their epochs.

    def storage(self) -> Storage:
        return next(iter(self.cells)).storage


@dataclass(eq=False)
class GradSlot:
    owner: Fetch
    original: Tensor  # The owner in the call that is being captured.
    tensor: Tensor | None = None
    is_known: bool = False
    is_assigned: bool = False


class Capture(Trace):
    def __init__(self) -> None:
        super().__init__()
        self.storages: weakref.WeakSet[Storage] = weakref.WeakSet()  # Those made inside.
        self.guards: list[tuple[Callable[[], Any], Any]] = []
        self.ports: list[Port] = []
        self.stand_ins: dict[Port, Tensor] = {}
        self.hidden: dict[Storage, Hidden] = {}
        self.grads: dict[int, GradSlot] = {}
        self.is_aliased = False  # An argument's `.grad` was also reached by another name.

    def stand_in(self, fetch: Fetch, tensor: Tensor | None) -> Tensor | None:
        """What the function sees in the place of `tensor`."""
        with outside():
            port, outer = Port(fetch, signature(tensor)), None if tensor is None else tensor._node()
        self.ports.append(port)
        if tensor is None:
            return None
        value: Value
        value = port.input = Traced(self, tensor)
        if outer is not None:
            port.node = Node((None,) if outer.parents else ())
            port.node.serial = self.first_serial - 1
            value = Tracked(AMBIENT, value, port.node)
        stand_in = self.stand_ins[port] = wrap(value)
        stand_in._cell.is_leaf = tensor._cell.is_leaf
        if port.node is not None and outer is not None and not outer.parents:
            port.node.owner, port.node.hooks = weakref.ref(stand_in), outer.hooks
        self.grads[id(stand_in)] = GradSlot(fetch, tensor)
        return stand_in

    def read(self, cell: Cell) -> Value:
        storage = cell.storage
        if storage.trace is self:
            return storage.data
        hidden = self.hidden.get(storage)
        if hidden is None:
            if isinstance(storage.data, Traced):
                raise escaped_error()
            traced = Traced(self, storage.data)
            hidden = self.hidden[storage] = Hidden(traced, traced)
        if cell.trace is not self:
            hidden.cells.setdefault(cell, cell.epoch)
        return hidden.value

    def write(self, cell: Cell, data: Value) -> None:
        if cell.storage.trace is self:
            cell.storage.data = data.hold()
        else:
            self.read(cell)
            self.hidden[cell.storage].value = data.hold()

    def _slot(self, tensor: Tensor) -> GradSlot | None:
        if id(tensor) not in self.grads and tensor._cell.trace is not self:
            twins = [slot for slot in self.grads.values() if slot.original is tensor]
            self.is_aliased |= bool(twins)
            self.grads[id(tensor)] = twins[0] if twins else GradSlot(lambda _: tensor, tensor)
        return self.grads.get(id(tensor))

    def read_grad(self, tensor: Tensor) -> Tensor | None:
        slot = self._slot(tensor)
        if slot is None:
            return tensor._grad
        if not slot.is_known:
            owner = slot.owner
            slot.tensor = self.stand_in(lambda args: owner(args)._grad, slot.original._grad)
            slot.is_known = True
        return slot.tensor

    def write_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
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
        self.guards, self.ports, self.hidden = [], [], {}
