"""Puts a user's gradient rule on every tape that tracks its inputs.

A tape may lie beneath a `vmap` that has returned by the time the rule runs. The rule was written
for one batch entry, so it then runs under a new level of the same size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

from wgtensor.core.state import entered
from wgtensor.core.value import Level, Spec, Value
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import zeros
from wgtensor.transforms.batching import Batched, Batching
from wgtensor.transforms.history import History, detached, join, split
from wgtensor.transforms.tape import JointNode, Node, ResultNode, Tape, Tracked

# Makes a saved value usable in the rule. The int says which output it is, if it is one.
Revive = Callable[[Value, int | None], Value]


class Rule(Protocol):
    materialize: bool

    def __call__(
        self, grads: Sequence[Value | None], inputs: Sequence[Spec], revive: Revive
    ) -> Sequence[Value | None]: ...


def _vmaps(value: Value) -> list[Batching]:
    levels, data = [], detached(value)
    while isinstance(data, Batched):
        levels.append(data.level)
        data = data.inner
    return levels


def _mapped_over(value: Value, levels: Sequence[Batching]) -> Value:
    """The same value with a batch axis for each of the levels, which are in rising rank."""
    if not levels:
        return value
    *outer, innermost = levels
    return Batched(innermost, _mapped_over(innermost.with_batch_axis(value), outer))


def attach(
    name: str,
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    constant: Sequence[bool],
    rule: Rule,
) -> list[Value]:
    """The outputs, which have no history, with one that leads to the inputs through the rule."""
    histories = [dict(split(value)[1]) for value in inputs]
    tapes = {level for history in histories for level in history}
    recording = sorted(
        (t for t in tapes if isinstance(t, Tape) and t.records()), key=lambda t: t.rank
    )
    if not recording:
        return list(outputs)
    vmaps = sorted(
        {level for x in (*inputs, *outputs) for level in _vmaps(x)}, key=lambda v: v.rank
    )
    outputs = [_mapped_over(output, vmaps) for output in outputs]
    gained: list[History] = [() for _ in outputs]
    for tape in recording:
        above = [level for level in vmaps if level.rank > tape.rank]
        parents = tuple(history.get(tape) for history in histories)
        node = _CustomNode(parents, name, rule, tape, above, inputs, outputs, list(gained))
        for number, output in enumerate(outputs):
            if output.dtype.is_inexact and not constant[number]:
                gained[number] = ((tape, ResultNode(node, number)), *gained[number])
    return [join(output, history) for output, history in zip(outputs, gained, strict=True)]


class _CustomNode(JointNode):
    __slots__ = ("above", "inputs", "lower", "name", "outputs", "rule", "tape")

    def __init__(
        self,
        parents: tuple[Node | None, ...],
        name: str,
        rule: Rule,
        tape: Tape,
        above: list[Batching],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        lower: list[History],
    ) -> None:
        super().__init__(parents)
        self.name, self.tape, self.above = name, tape, above
        self.rule: Any = rule
        self.inputs = [(Spec(value.shape, value.dtype), _vmaps(value)) for value in inputs]
        self.outputs = [Spec(value.shape, value.dtype) for value in outputs]
        self.lower = lower  # Each output's history on the tapes beneath this one.

    def backward(
        self, g: dict[int, Value], wanted: Sequence[bool], create_graph: bool
    ) -> Sequence[Any]:
        with ExitStack() as stack:
            renewed: dict[Level, Batching] = {
                old: Batching(old.size, old.randomness) for old in self.above
            }
            for level in renewed.values():
                stack.enter_context(entered(level))
            grads: list[Value | None] = []
            for number, spec in enumerate(self.outputs):
                grad = g.get(number)
                for level in renewed.values() if grad else ():
                    grad = grad and Batched(level, grad)
                grads.append(grad or (zeros(spec) if self.rule.materialize else None))

            def revive(value: Value, output: int | None) -> Value:
                if output is not None and self.outputs[output].dtype.is_inexact:
                    value = self._as_output(value, output)
                return self._relevelled(value, renewed, create_graph)

            results = self.rule(grads, [spec for spec, _ in self.inputs], revive)
            return [
                self._unmapped(result, levels, renewed) if want and result else None
                for result, (_, levels), want in zip(results, self.inputs, wanted, strict=True)
            ]

    def _as_output(self, value: Value, number: int) -> Value:
        data = detached(value)
        if not all(level in _vmaps(data) for level in self.above):
            return data  # It is the same for all batch entries, so no mapped input affects it.
        return join(data, ((self.tape, ResultNode(self, number)), *self.lower[number]))

    def _relevelled(
        self, value: Value, renewed: dict[Level, Batching], create_graph: bool
    ) -> Value:
        if isinstance(value, Batched) and value.level in renewed:
            return Batched(
                renewed[value.level], self._relevelled(value.inner, renewed, create_graph)
            )
        if isinstance(value, Tracked) and value.level.rank >= self.tape.rank + create_graph:
            return self._relevelled(value.inner, renewed, create_graph)
        return value

    def _unmapped(self, g: Value, own: list[Batching], renewed: dict[Level, Batching]) -> Value:
        for old in reversed(self.above):
            g = renewed[old].with_batch_axis(g)
            g = g if old in own else reduce("add", g, (0,))
        return g

    def release(self) -> None:
        if self.rule.saved:
            self.released, self.rule = True, None

    def __repr__(self) -> str:
        return f"<{self.name}Backward>"
