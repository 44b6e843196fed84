"""One capture of a function: when it still applies, and how to replay it with its effects."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Storage
from wgtensor.core.value import Value, floor_for, grad_floor, state
from wgtensor.func.capture import Capture, Fetch, signature
from wgtensor.func.trees import flatten, unflatten
from wgtensor.kernels.array import Array
from wgtensor.tensor import Tensor
from wgtensor.transforms.executable import Executable
from wgtensor.transforms.history import detached
from wgtensor.transforms.pullback import CompiledNode, Pullback
from wgtensor.transforms.sweep import reachable
from wgtensor.transforms.tape import AMBIENT, Node, ResultNode, Tracked
from wgtensor.transforms.tracing import Traced, escaped_error


class _Output(NamedTuple):
    """A tensor to make from the executable's results."""

    number: int
    is_leaf: bool = False  # The function made it require grad.


class Program:
    def __init__(self, body: Callable[[list[Any]], Any], args: Sequence[Tensor]) -> None:
        """Capture `body`, which takes stand-ins for the distinct tensor arguments."""
        capture = Capture()
        self._values: list[Value] = []
        self._tracked: dict[int, Node] = {}  # By output number.
        try:
            state.trace = capture
            self._trace_body(capture, body, args)
            self._trace_pullback(capture)
            capture.forget_tensors()
            if capture.storages:
                gc.collect()  # A cycle must not pass for an escape.
            self._escaped = [(each, self._output(capture, each.data)) for each in capture.storages]
            self.is_reusable, self._is_aliased = not self._escaped, capture.is_aliased
            self._guards, self._ports = capture.guards, capture.ports
            self._hidden = list(capture.hidden.values())
            self._late_reads = capture.late_reads
            self._writes = [
                (h, self._output(capture, h.value)) for h in self._hidden if h.value is not h.input
            ]
            residuals = self._pullback.residuals if self._pullback else []
            self._executable = Executable([*self._values, *residuals], capture.effects)
        finally:
            state.trace = None
            capture.close()

    def _output(self, capture: Capture, value: Value) -> _Output:
        data, node = AMBIENT.unwrap(value)
        if not isinstance(data, Array) and not (isinstance(data, Traced) and data.level is capture):
            raise escaped_error()
        self._values.append(data.hold())
        is_leaf = node is not None and not node.parents and node.serial > capture.first_serial
        if node is not None and not is_leaf:
            self._tracked[len(self._values) - 1] = node
        return _Output(len(self._values) - 1, is_leaf)

    def _trace_body(
        self, capture: Capture, body: Callable[[list[Any]], Any], args: Sequence[Tensor]
    ) -> None:
        leaves, self._structure = flatten(
            body([capture.stand_in(itemgetter(n), x) for n, x in enumerate(args)])
        )
        self._results = [
            self._output(capture, x._value()) if isinstance(x, Tensor) else x for x in leaves
        ]
        self._port_writes: list[tuple[Fetch, _Output, bool]] = []
        for port, stand_in in capture.stand_ins.items():
            value, has_new_history = stand_in._value(), stand_in._cell.epoch > 0
            if detached(value) is not port.input or has_new_history:
                output = self._output(capture, value if has_new_history else detached(value))
                self._port_writes.append((port.fetch, output, has_new_history))
        self._grad_owners = [slot.owner for slot in capture.grads.values() if slot.is_known]
        self._grad_writes = [
            (
                slot.owner,
                None if slot.tensor is None else self._output(capture, slot.tensor._value()),
            )
            for slot in capture.grads.values()
            if slot.is_assigned
        ]

    def _trace_pullback(self, capture: Capture) -> None:
        """Outputs whose graph is already swept, such as a training step's loss, get no history."""
        outputs: dict[int, tuple[Value, Node]] = {}
        sources: dict[Node, None] = {}
        for number, node in self._tracked.items():
            reached = reachable([node], capture.first_serial)
            outer = [each for each in reached if each.serial < capture.first_serial]
            if outer and not any(
                each.released for each in reached if each.serial > capture.first_serial
            ):
                outputs[number] = self._values[number], node
                sources |= dict.fromkeys(outer)
        self._tracked, self._sources, self._differentiable = {}, list(sources), list(outputs)
        self._pullback = (
            Pullback(capture, list(outputs.values()), self._sources) if outputs else None
        )

    def applies_to(self, args: Sequence[Tensor]) -> bool:
        for hidden in self._hidden:
            storage = hidden.storage()
            if any(
                cell.epoch != epoch or cell.storage is not storage
                for cell, epoch in hidden.cells.items()
            ):
                return False
        return all(read() == value for read, value in self._guards) and all(
            signature(port.fetch(args)) == port.signature for port in self._ports
        )

    def has_aliased_writes(self, args: Sequence[Tensor]) -> bool:
        """Whether a tensor that it writes reaches it twice. The capture saw two tensors there."""
        written: list[object] = [hidden.storage() for hidden, _ in self._writes]
        written += [fetch(args)._cell.storage for fetch, _, _ in self._port_writes]
        written += [owner(args) for owner, _ in self._grad_writes]
        if self._is_aliased or not written:
            return self._is_aliased
        seen: list[object] = [hidden.storage() for hidden in self._hidden]
        seen += [port.fetch(args)._cell.storage for port in self._ports if port.input]
        seen += [owner(args) for owner in self._grad_owners]
        counts = Counter(map(id, seen))
        return any(counts[id(each)] > 1 for each in written)

    def run(self, args: Sequence[Tensor]) -> Any:
        targets = [(fetch(args), output, tracks) for fetch, output, tracks in self._port_writes]
        grad_owners = [owner(args) for owner, _ in self._grad_writes]
        with grad_floor(floor_for(False)):
            for target, _, _ in targets:
                target._require_writable()
        values = self._execute(args)
        for hidden, output in self._writes:
            hidden.storage().data = values[output.number].hold()
        for target, output, tracks in targets:
            with grad_floor(floor_for(tracks)):
                target._assign(values[output.number])
        for owner, (_, grad) in zip(grad_owners, self._grad_writes, strict=True):
            owner._grad = grad and _tensor(grad, values)
        self._fill_escaped(values)
        results = [_tensor(x, values) if isinstance(x, _Output) else x for x in self._results]
        return unflatten(self._structure, results)

    def _execute(self, args: Sequence[Tensor]) -> list[Value]:
        given: dict[Traced, Any] = {hidden.input: hidden.storage().data for hidden in self._hidden}
        nodes: dict[Node, Node | None] = {}
        for port in self._ports:
            if port.input is not None:
                given[port.input], node = AMBIENT.unwrap(port.fetch(args)._value())
                if port.node is not None:
                    nodes[port.node] = node
        if not all(isinstance(value, Array) for value in given.values()):
            raise escaped_error()
        late: list[int] = []

        def read_late() -> list[int]:
            late.extend(word for read in self._late_reads for word in read())
            return late

        arrays = self._executable(given, read_late)
        values: list[Value] = list(arrays[: len(self._values)])
        if self._pullback is not None:
            parents = tuple(nodes.get(source, source) for source in self._sources)
            joint = CompiledNode(parents, self._pullback, arrays[len(values) :], late)
            for place, number in enumerate(self._differentiable):
                values[number] = Tracked(AMBIENT, values[number], ResultNode(joint, place))
        return values

    def _fill_escaped(self, values: Sequence[Value]) -> None:
        escaped: list[tuple[Storage, _Output]] = self._escaped
        for storage, output in escaped:
            storage.data, storage.trace = values[output.number].hold(), None
        self._escaped = []


def _tensor(output: _Output, values: Sequence[Value]) -> Tensor:
    tensor = wrap(values[output.number])
    return tensor.requires_grad_() if output.is_leaf else tensor
