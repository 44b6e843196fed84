"""One capture of a function: when it still applies, and how to replay it with its effects."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from operator import itemgetter
from typing import Any, NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Storage
from wgtensor.compiler.capture import CallCapture, HostEffect, TensorInput
from wgtensor.compiler.guards import signature, view_signature
from wgtensor.compiler.holders import Slot
from wgtensor.compiler.planning import Executable
from wgtensor.compiler.pullback import CompiledNode, Pullback
from wgtensor.compiler.python_state import PythonState
from wgtensor.compiler.results import Maker, Output, recipes
from wgtensor.compiler.templates import Arguments
from wgtensor.compiler.tracing import Traced
from wgtensor.core.capture import Unreplayable, escaped_error
from wgtensor.core.lazy import computed
from wgtensor.core.state import grad_mode, on_base_level
from wgtensor.core.value import Value
from wgtensor.gpu import device as devices
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.primitives.sparse import dense
from wgtensor.tensor import Tensor
from wgtensor.transforms.donation import donated_data
from wgtensor.transforms.history import detached, join
from wgtensor.transforms.sweep import reachable
from wgtensor.transforms.tape import AMBIENT, Node, ResultNode, Tracked


class _InputChange(NamedTuple):
    """What the function did to an argument, or to a `.grad` that it found."""

    number: int  # Among the capture's inputs.
    written: Output | None
    is_tracked: bool  # Whether the write gave it a new history.
    new_data: Output | None  # Assigned to `.data`.
    requires_grad: bool | None  # Set or cleared.


class Program:
    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, slots: Sequence[Slot]
    ) -> None:
        """Capture the function. The last of the arguments are the values that `slots` hold."""
        capture = CallCapture()
        self.python = PythonState()
        self._values: list[Value] = []
        self._tracked: dict[int, Node] = {}  # By output number.
        self._new_leaves: set[Node] = set()
        try:
            with on_base_level(capture, capture):
                self._trace(capture, function, arguments, slots)
            capture.forget_tensors()
            if capture.live_owners():
                gc.collect()  # A cycle must not pass for an escape.
            self._escaped = [(x, self._output(capture, x.data)) for x in capture.live_owners()]
            self.is_reusable, self._is_aliased = not self._escaped, capture.is_aliased
            self._guards, self._inputs = list(capture.guards.values()), capture.inputs
            self._closed_over = list(capture.closed_over.values())
            self._host_steps = capture.host_steps
            self._writes = [
                (closed, self._output(capture, closed.value))
                for closed in self._closed_over
                if closed.value is not closed.traced
            ]
            self._views = (
                self._view_signatures(arguments.tensors) if capture.reads_layouts else None
            )
            self._needs_whole_inputs = capture.reads_bases
            changes = self._writes, self._input_changes, self._grad_writes, self._rebinds
            self.has_effects = any(changes) or bool(self._host_steps or self.python.writes)
            residuals = self._pullback.residuals if self._pullback else []
            self._executable = Executable([*self._values, *residuals], capture.device_effects)
        finally:
            capture.close()

    def _trace(
        self,
        capture: CallCapture,
        function: Callable[..., Any],
        arguments: Arguments,
        slots: Sequence[Slot],
    ) -> None:
        stand_ins = [capture.stand_in(itemgetter(n), x) for n, x in enumerate(arguments.tensors)]
        with self.python.capturing(capture, function, arguments, slots, stand_ins) as tensors:
            self._describe_tensors(capture, tensors)
            uploaded = set(map(id, arguments.uploaded))
            for number, *_ in self._input_changes:
                if number < len(stand_ins) and id(arguments.tensors[number]) in uploaded:
                    raise Unreplayable("it writes to a NumPy array that it is given")
            if capture.reads_bases and not self._are_whole(capture.inputs, arguments.tensors):
                raise Unreplayable("it looks at the base of an argument that is a view")
            self._trace_pullback(capture)

    def _output(self, capture: CallCapture, value: Value) -> Output:
        data, node = AMBIENT.unwrap(dense(value))
        if not isinstance(data, Array) and not (isinstance(data, Traced) and data.level is capture):
            raise escaped_error()
        self._values.append(data)
        is_leaf = node is not None and not node.parents and node.serial > capture.first_serial
        if node is not None and is_leaf:
            self._new_leaves.add(node)
        elif node is not None:
            self._tracked[len(self._values) - 1] = node
        return Output(len(self._values) - 1, is_leaf)

    def _describe_tensors(self, capture: CallCapture, tensors: list[Tensor]) -> None:
        assigned = [slot for slot in capture.grads.values() if slot.is_assigned]
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        for slot in assigned:
            if slot.tensor is not None and id(slot.tensor) not in places:
                places[id(slot.tensor)] = len(tensors)
                tensors.append(slot.tensor)
        self._recipes = recipes(capture, tensors, lambda value: self._output(capture, value))
        self._grad_owners = [slot.owner for slot in capture.grads.values() if slot.is_known]
        self._grad_writes = [(slot.owner, places.get(id(slot.tensor))) for slot in assigned]
        self._stale_grads = [slot.owner for slot in assigned if not slot.was_read]
        changes = [self._input_change(capture, n, x) for n, x in enumerate(capture.inputs)]
        self._input_changes = [change for change in changes if change is not None]
        self._rebinds = [
            (cell, self._output(capture, storage.data))
            for cell, storage in capture.rebound.items()
            if cell.capture is not capture
        ]

    def _input_change(
        self, capture: CallCapture, number: int, given: TensorInput
    ) -> _InputChange | None:
        stand_in = capture.stand_ins.get(given)
        if stand_in is None:
            return None
        cell = stand_in._cell
        data, history = cell.storage.data, stand_in._history()
        storage = capture.storage_of(cell)
        requires_grad = None
        if cell.is_leaf != given.is_leaf or (given.node is not None and not history):
            requires_grad = cell.is_leaf
            self._new_leaves.update(node for _, node in history)
        is_tracked = cell.epoch > 0 and requires_grad is None
        if is_tracked and storage is not cell.storage:
            raise Unreplayable("it gives an argument both a new .data and a new history")
        written = new_data = None
        if data is not given.traced or is_tracked:
            written = self._output(capture, join(data, history) if is_tracked else data)
        if storage is not cell.storage:
            new_data = self._output(capture, detached(storage.data))
        if written is None and new_data is None and requires_grad is None:
            return None
        return _InputChange(number, written, is_tracked, new_data, requires_grad)

    def _trace_pullback(self, capture: CallCapture) -> None:
        """Outputs whose graph is already swept, such as a training step's loss, get no history."""
        outputs: dict[int, tuple[Value, Node]] = {}
        sources: dict[Node, None] = {}
        for number, node in self._tracked.items():
            reached = reachable([node], capture.first_serial)
            inner = [each for each in reached if each.serial > capture.first_serial]
            if any(each.released for each in inner):
                continue
            if any(each in self._new_leaves or (each.parents and each.owner) for each in inner):
                raise Unreplayable("a backward pass after it would give one of its tensors a .grad")
            if outer := [each for each in reached if each.serial < capture.first_serial]:
                outputs[number] = self._values[number], node
                sources |= dict.fromkeys(outer)
        self._tracked, self._new_leaves = {}, set()
        self._sources, self._differentiable = list(sources), list(outputs)
        self._pullback = (
            Pullback(capture, list(outputs.values()), self._sources) if outputs else None
        )

    def applies_to(self, args: Sequence[Tensor]) -> bool:
        """Whether the tensors are as the capture assumed. `python` answers for the rest."""
        for closed in self._closed_over:
            storage = closed.storage()
            if any(
                cell.epoch != epoch or cell.storage is not storage
                for cell, epoch in closed.cells.items()
            ):
                return False
        return (
            all(read() == value for read, value in self._guards)
            and self.inputs_match(args)
            and (self._views is None or self._views == self._view_signatures(args))
            and (not self._needs_whole_inputs or self._are_whole(self._inputs, args))
        )

    def inputs_match(self, args: Sequence[Tensor]) -> bool:
        return all(signature(given.fetch(args)) == given.signature for given in self._inputs)

    def _view_signatures(self, args: Sequence[Tensor]) -> list[object]:
        return [view_signature(given.fetch(args)) for given in self._inputs]

    @staticmethod
    def _are_whole(inputs: Sequence[TensorInput], args: Sequence[Tensor]) -> bool:
        return all(given.traced is None or given.fetch(args)._view is None for given in inputs)

    def has_aliased_writes(self, arguments: Arguments) -> bool:
        """Whether something that it writes reaches it twice. The capture saw two things there."""
        if self._is_aliased or not self.has_effects:
            return self._is_aliased
        args = arguments.tensors
        inputs = [given.fetch(args) for given in self._inputs]
        written: list[object] = [closed.storage() for closed, _ in self._writes]
        written += [cell.storage for cell, _ in self._rebinds]
        written += [inputs[change.number]._cell.storage for change in self._input_changes]
        written += [owner(args) for owner, _ in self._grad_writes]
        seen: list[object] = [closed.storage() for closed in self._closed_over]
        seen += [tensor._cell.storage for tensor in inputs if tensor is not None]
        seen += [owner(args) for owner in self._grad_owners]
        counts = Counter(map(id, seen))
        is_aliased = any(counts[id(each)] > 1 for each in written)
        return is_aliased or self.python.has_aliased_writes(arguments)

    def run(self, arguments: Arguments) -> Any:
        args = arguments.tensors
        inputs = [given.fetch(args) for given in self._inputs]
        grad_owners = [owner(args) for owner, _ in self._grad_writes]
        with grad_mode(False):
            for change in self._input_changes:
                if change.written is not None:
                    inputs[change.number]._require_writable()
        with ExitStack() as commitment:
            values = self._execute(args, inputs, commitment)
            for closed, output in self._writes:
                closed.storage().data = values[output.number]
            for cell, output in self._rebinds:
                cell.storage = Storage(values[output.number])
            for change in self._input_changes:
                _apply(change, inputs[change.number], values)
            for storage, output in self._escaped:
                storage.data, storage.capture = values[output.number], None
            self._escaped = []
            tensors = list(map(Maker(values, inputs).make, self._recipes))
            for owner, (_, place) in zip(grad_owners, self._grad_writes, strict=True):
                owner._grad = None if place is None else tensors[place]
            return self.python.finish_call(arguments, tensors)

    def _donated(self, inputs: Sequence[Tensor]) -> dict[Traced, int]:
        """The inputs that this call replaces and nothing else holds, with the outputs to come."""
        replaced = [(closed.traced, closed.storage(), output) for closed, output in self._writes]
        for number, written, *_ in self._input_changes:
            tensor, traced = inputs[number], self._inputs[number].traced
            if written is not None and traced is not None and tensor._view is None:
                replaced.append((traced, tensor._cell.storage, written))
        return {node: output.number for node, owner, output in replaced if donated_data(owner)}

    def _execute(
        self, args: Sequence[Tensor], inputs: Sequence[Tensor], commitment: ExitStack
    ) -> list[Value]:
        """Replay the dispatches. From the first effect on, `commitment` puts off Ctrl-C."""
        if not self.has_effects:
            return self._replay(args, inputs, {}, commitment)
        with devices.get().lock:
            return self._replay(args, inputs, self._donated(inputs), commitment)

    def _replay(
        self,
        args: Sequence[Tensor],
        inputs: Sequence[Tensor],
        donated: dict[Traced, int],
        commitment: ExitStack,
    ) -> list[Value]:
        data: dict[Traced, Any] = {x.traced: x.storage().data for x in self._closed_over}
        nodes: dict[Node, Node | None] = {}
        for given, tensor in zip(self._inputs, inputs, strict=True):
            if given.traced is not None:
                data[given.traced], node = AMBIENT.unwrap(tensor._value())
                if given.node is not None:
                    nodes[given.node] = node
        if not all(type(value) is Array for value in data.values()):
            data = dict(zip(data, computed(list(map(dense, data.values()))), strict=True))
            if not all(type(value) is Array for value in data.values()):
                raise escaped_error()
        run = self._executable.planned(data, donated)
        # Host steps advance counts, schedules and generators, so the writes that go with them must
        # follow. The slow work before this point, such as building pipelines, changed nothing.
        if self.has_effects:
            commitment.enter_context(uninterrupted())
        for owner in self._stale_grads:
            owner(args)._grad = None  # As after `zero_grad`, the new one can have its memory.
        late: list[int] = []

        def run_host_steps() -> list[int]:
            for step in self._host_steps:
                if isinstance(step, HostEffect):
                    step.run()
                else:
                    late.extend(step.read())
            return late

        arrays = run(run_host_steps)
        values: list[Value] = list(arrays[: len(self._values)])
        if self._pullback is not None:
            parents = tuple(nodes.get(source, source) for source in self._sources)
            joint = CompiledNode(parents, self._pullback, arrays[len(values) :], late)
            for place, number in enumerate(self._differentiable):
                values[number] = Tracked(AMBIENT, values[number], ResultNode(joint, place))
        return values


def _apply(change: _InputChange, tensor: Tensor, values: Sequence[Value]) -> None:
    if change.written is not None:
        with grad_mode(change.is_tracked):
            tensor._assign(values[change.written.number])
    if change.new_data is not None:
        tensor.data = wrap(values[change.new_data.number])
    if change.requires_grad is False and not tensor.is_leaf:
        tensor.detach_()
    elif change.requires_grad is not None:
        tensor.requires_grad_(change.requires_grad)
