"""One capture of a function: when it still applies, and how to replay it with its effects."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from operator import itemgetter
from typing import Any, NamedTuple, cast

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import Storage
from wgtensor.compiler.capture import CallCapture, Fetch, HostEffect
from wgtensor.compiler.guards import signature
from wgtensor.compiler.planning import Executable
from wgtensor.compiler.pullback import CompiledNode, Pullback
from wgtensor.compiler.tracing import Traced
from wgtensor.core.capture import escaped_error
from wgtensor.core.lazy import computed
from wgtensor.core.state import grad_mode, on_base_level
from wgtensor.core.value import Value
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached
from wgtensor.transforms.sweep import reachable
from wgtensor.transforms.tape import AMBIENT, Node, ResultNode, Tracked
from wgtensor.trees import flatten, unflatten


class _Output(NamedTuple):
    """A tensor to make from the executable's results."""

    number: int
    is_leaf: bool = False  # The function made it require grad.


class Program:
    def __init__(self, body: Callable[[list[Any]], Any], args: Sequence[Tensor]) -> None:
        """Capture `body`, which takes stand-ins for the distinct tensor arguments."""
        capture = CallCapture()
        self._values: list[Value] = []
        self._tracked: dict[int, Node] = {}  # By output number.
        try:
            with on_base_level(capture, capture):
                self._trace_body(capture, body, args)
                self._trace_pullback(capture)
            capture.forget_tensors()
            if capture.live_owners():
                gc.collect()  # A cycle must not pass for an escape.
            escaped = cast(list[Storage], capture.live_owners())
            self._escaped = [(each, self._output(capture, each.data)) for each in escaped]
            self.is_reusable, self._is_aliased = not escaped, capture.is_aliased
            self._guards, self._inputs = capture.guards, capture.inputs
            self._closed_over = list(capture.closed_over.values())
            self._host_steps = capture.host_steps
            self._writes = [
                (closed, self._output(capture, closed.value))
                for closed in self._closed_over
                if closed.value is not closed.traced
            ]
            self.has_effects = bool(
                self._writes or self._input_writes or self._grad_writes or self._host_steps
            )
            residuals = self._pullback.residuals if self._pullback else []
            self._executable = Executable([*self._values, *residuals], capture.device_effects)
        finally:
            capture.close()

    def _output(self, capture: CallCapture, value: Value) -> _Output:
        data, node = AMBIENT.unwrap(value)
        if not isinstance(data, Array) and not (isinstance(data, Traced) and data.level is capture):
            raise escaped_error()
        self._values.append(data)
        is_leaf = node is not None and not node.parents and node.serial > capture.first_serial
        if node is not None and not is_leaf:
            self._tracked[len(self._values) - 1] = node
        return _Output(len(self._values) - 1, is_leaf)

    def _trace_body(
        self, capture: CallCapture, body: Callable[[list[Any]], Any], args: Sequence[Tensor]
    ) -> None:
        leaves, self._structure = flatten(
            body([capture.stand_in(itemgetter(n), x) for n, x in enumerate(args)])
        )
        self._results = [
            self._output(capture, x._value()) if isinstance(x, Tensor) else x for x in leaves
        ]
        self._input_writes: list[tuple[Fetch, _Output, bool]] = []
        for given, stand_in in capture.stand_ins.items():
            value, has_new_history = stand_in._value(), stand_in._cell.epoch > 0
            if detached(value) is not given.traced or has_new_history:
                output = self._output(capture, value if has_new_history else detached(value))
                self._input_writes.append((given.fetch, output, has_new_history))
        self._grad_owners = [slot.owner for slot in capture.grads.values() if slot.is_known]
        self._grad_writes = [
            (
                slot.owner,
                None if slot.tensor is None else self._output(capture, slot.tensor._value()),
            )
            for slot in capture.grads.values()
            if slot.is_assigned
        ]

    def _trace_pullback(self, capture: CallCapture) -> None:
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
        for closed in self._closed_over:
            storage = closed.storage()
            if any(
                cell.epoch != epoch or cell.storage is not storage
                for cell, epoch in closed.cells.items()
            ):
                return False
        return all(read() == value for read, value in self._guards) and self.inputs_match(args)

    def inputs_match(self, args: Sequence[Tensor]) -> bool:
        return all(signature(given.fetch(args)) == given.signature for given in self._inputs)

    def has_aliased_writes(self, args: Sequence[Tensor]) -> bool:
        """Whether a tensor that it writes reaches it twice. The capture saw two tensors there."""
        written: list[object] = [closed.storage() for closed, _ in self._writes]
        written += [fetch(args)._cell.storage for fetch, _, _ in self._input_writes]
        written += [owner(args) for owner, _ in self._grad_writes]
        if self._is_aliased or not written:
            return self._is_aliased
        seen: list[object] = [closed.storage() for closed in self._closed_over]
        seen += [given.fetch(args)._cell.storage for given in self._inputs if given.traced]
        seen += [owner(args) for owner in self._grad_owners]
        counts = Counter(map(id, seen))
        return any(counts[id(each)] > 1 for each in written)

    def run(self, args: Sequence[Tensor]) -> Any:
        targets = [(fetch(args), output, tracks) for fetch, output, tracks in self._input_writes]
        grad_owners = [owner(args) for owner, _ in self._grad_writes]
        with grad_mode(False):
            for target, _, _ in targets:
                target._require_writable()
        with ExitStack() as commitment:
            values = self._execute(args, commitment)
            for closed, output in self._writes:
                closed.storage().data = values[output.number]
            for target, output, tracks in targets:
                with grad_mode(tracks):
                    target._assign(values[output.number])
            for owner, (_, grad) in zip(grad_owners, self._grad_writes, strict=True):
                owner._grad = grad and _tensor(grad, values)
            for storage, output in self._escaped:
                storage.data, storage.capture = values[output.number], None
            self._escaped = []
        results = [_tensor(x, values) if isinstance(x, _Output) else x for x in self._results]
        return unflatten(self._structure, results)

    def _execute(self, args: Sequence[Tensor], commitment: ExitStack) -> list[Value]:
        """Replay the dispatches. From the first effect on, `commitment` puts off Ctrl-C."""
        data: dict[Traced, Any] = {x.traced: x.storage().data for x in self._closed_over}
        nodes: dict[Node, Node | None] = {}
        for given in self._inputs:
            if given.traced is not None:
                data[given.traced], node = AMBIENT.unwrap(given.fetch(args)._value())
                if given.node is not None:
                    nodes[given.node] = node
        data = dict(zip(data, computed(list(data.values())), strict=True))
        if not all(isinstance(value, Array) for value in data.values()):
            raise escaped_error()
        late: list[int] = []

        def run_host_steps() -> list[int]:
            # These advance step counts, schedules and generators, so the writes that go with them
            # must follow. The slow work before them, such as building pipelines, changes nothing.
            if self.has_effects:
                commitment.enter_context(uninterrupted())
            for step in self._host_steps:
                if isinstance(step, HostEffect):
                    step.run()
                else:
                    late.extend(step.read())
            return late

        arrays = self._executable(data, run_host_steps)
        values: list[Value] = list(arrays[: len(self._values)])
        if self._pullback is not None:
            parents = tuple(nodes.get(source, source) for source in self._sources)
            joint = CompiledNode(parents, self._pullback, arrays[len(values) :], late)
            for place, number in enumerate(self._differentiable):
                values[number] = Tracked(AMBIENT, values[number], ResultNode(joint, place))
        return values


def _tensor(output: _Output, values: Sequence[Value]) -> Tensor:
    tensor = wrap(values[output.number])
    return tensor.requires_grad_() if output.is_leaf else tensor
