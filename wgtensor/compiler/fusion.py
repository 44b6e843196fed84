"""Decides which of a graph's values to store, and inlines the rest into their consumers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from wgtensor.compiler.tracing import Result, Traced, ancestors
from wgtensor.core.inlining import inlinable, realize_all
from wgtensor.core.primitive import MultiPrimitive
from wgtensor.core.value import Value
from wgtensor.gpu.recording import Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, Lookup, bindings_needed, nodes
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.views import Strided

MAX_REPEATED_LOADS = 2  # An expression with more is stored if several kernels use it.
MAX_REPEATED_NODES = 8


def beneath_views(value: Value) -> Value:
    while isinstance(value, Traced) and isinstance(value.primitive, Strided):
        value = value.args[0]
    return value


def compared(graph: Sequence[Traced]) -> set[Value]:
    """The values that some gradient compares bit for bit, which must be computed only once."""
    return {
        beneath_views(node.args[position])
        for node in graph
        if node.primitive is not None
        for position in range(len(node.args))
        if position in node.primitive.compares()
    }


def _to_store(graph: Sequence[Traced]) -> set[Value]:
    stored = compared(graph)
    for node in graph:
        primitive = node.primitive
        for position, arg in enumerate(node.args):
            assert primitive is not None
            # Inlined beneath a broadcast, a value would be computed once for each copy.
            widens = isinstance(primitive, Strided) and prod(node.shape) > prod(arg.shape)
            if widens or not primitive.inlines(position):
                stored.add(beneath_views(arg))
    return stored


def _kernels_using(
    graph: Sequence[Traced], outputs: Sequence[Value], stored: set[Value]
) -> dict[Value, set[object]]:
    """For each value, the kernels that would compute it inline. The outputs count as one."""
    users: dict[Value, set[object]] = {output: {None} for output in outputs}
    for node in reversed(graph):
        inlined = node.primitive is not None and node.primitive.is_cheap and node not in stored
        for arg in node.args:
            known = users.setdefault(arg, set())
            if len(known) < 2:  # Only "more than one" matters.
                known |= users.get(node, set()) if inlined else {node}
    return users


def _worth_repeating(expr: Expr) -> bool:
    """Gathered rows always are: storing them is the edges x features tensor that fusion avoids."""
    parts = nodes([expr])
    if any(isinstance(part, Lookup) for part in parts):
        return True
    return len(parts) <= MAX_REPEATED_NODES and bindings_needed([expr]) <= MAX_REPEATED_LOADS


def run_fused(
    outputs: Sequence[Value],
    effects: Sequence[Traced],
    given: Mapping[Traced, Array],
    recording: Recording,
) -> list[Array]:
    """Launch the kernels for the outputs and the effects. Nothing else in the graph runs."""
    graph = [node for node in ancestors([*outputs, *effects], given) if node not in given]
    stored = _to_store(graph)
    users = _kernels_using(graph, outputs, stored)
    values: dict[object, Any] = {node: array for node, array in given.items()}  # noqa: C416
    for node in graph:
        primitive = node.primitive
        assert primitive is not None
        recording.op = f"compile: {type(primitive).__name__.lower()}"
        args = [values.get(arg, arg) for arg in node.args]
        if isinstance(primitive, MultiPrimitive):
            values[node] = realize_all(primitive.run(*inlinable(primitive, args)))
            continue
        if isinstance(primitive, Result):
            expr = args[0][primitive.number]
        elif primitive == Elementwise("copy", args[0].dtype if args else node.dtype):
            expr = args[0]
        else:
            expr = primitive.run(*inlinable(primitive, args))
        shared = len(users.get(node, ())) > 1 and not isinstance(expr, Array)
        values[node] = (
            realize(expr) if node in stored or (shared and not _worth_repeating(expr)) else expr
        )
    recording.op = "compile: elementwise"
    return realize_all([values.get(output, output) for output in outputs])
