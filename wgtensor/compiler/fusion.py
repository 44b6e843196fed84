"""Decides which of a graph's values to store, and inlines the rest into their consumers."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, cast

from wgtensor.compiler import epilogues
from wgtensor.compiler.epilogues import WaitingProduct
from wgtensor.compiler.tracing import Result, Traced, ancestors
from wgtensor.core.in_place import realize_over
from wgtensor.core.inlining import inlinable, realize_all
from wgtensor.core.primitive import MultiPrimitive, Operation, Update
from wgtensor.core.value import Value
from wgtensor.gpu.recording import Placeholder, Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, Lookup, bindings_needed, nodes
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.matmul import MatMul
from wgtensor.primitives.views import Strided

MAX_REPEATED_LOADS = 2  # An expression with more is stored if several kernels use it.
MAX_REPEATED_NODES = 8
SMALL_UPDATE = 4  # Storing operands this many times smaller than a base beats copying that.


class Decision(NamedTuple):
    """What to do with one node of a graph."""

    is_stored: bool
    is_shared: bool  # Several kernels would compute it, so it is stored unless that is cheap.
    last_uses: tuple[int, ...]  # The nodes, by position, that nothing after this one needs.
    has_epilogue: bool  # It is a product that waits for the elementwise work after it.


# A node without its sizes: whether it is cheap, whether it is a view, the positions of its
# arguments in the graph, those among them that it needs in memory, and its role in an epilogue.
_Outline = tuple[bool, bool, tuple[int, ...], tuple[int, ...], int]


def decisions(graph: Sequence[Traced], outputs: Collection[Value]) -> Sequence[Decision]:
    """They depend on the graph's structure and not on its sizes, and are cached by that."""
    positions: dict[object, int] = {node: position for position, node in enumerate(graph)}
    outlines = []
    for node in graph:
        primitive: Any = node.primitive
        is_view = type(primitive) is Strided
        args, stored = [], []
        for place, arg in enumerate(node.args):
            if (position := positions.get(arg)) is not None:
                args.append(position)
                # Inlined beneath a broadcast, a value would be computed once for each copy.
                widens = is_view and prod(node.shape) > prod(arg.shape)
                if widens or not primitive.inlines(place) or place in primitive.compares():
                    stored.append(position)
        role = epilogues.role_of(primitive, node.args)
        outlines.append((primitive.is_cheap, is_view, tuple(args), tuple(stored), role))
    return _decide(tuple(outlines), frozenset(positions[x] for x in outputs if x in positions))


@functools.lru_cache(maxsize=256)
def _decide(graph: tuple[_Outline, ...], outputs: frozenset[int]) -> Sequence[Decision]:
    stored: set[int] = set()
    readers: list[set[int]] = [set() for _ in graph]
    for reader, (_, _, args, needed, _) in enumerate(graph):
        for position in args:
            readers[position].add(reader)
        for position in needed:
            while graph[position][1] and graph[position][2]:  # It is a view's base that is stored.
                position = graph[position][2][0]
            stored.add(position)
    ends = epilogues.find([role for *_, role in graph], readers, stored | outputs)
    stored.update(ends.values())
    # For each node, the kernels that would compute it inline. The outputs count as one kernel.
    users: dict[int, set[int | None]] = {output: {None} for output in outputs}
    multiplied: set[int] = set()  # The nodes that a product would compute inline.
    backwards = []
    for position in reversed(range(len(graph))):
        is_cheap, is_view, args, _, role = graph[position]
        own = users.get(position, set())
        # A product reads an element many times, so it inlines only what nothing else needs.
        if position in multiplied and len(own) > 1 and not is_view:
            stored.add(position)
        is_inlined = is_cheap and position not in stored
        if role == epilogues.PRODUCT or (is_inlined and position in multiplied):
            multiplied.update(args)
        last_uses = tuple({arg for arg in args if arg not in users})
        for arg in args:
            known = users.setdefault(arg, set())
            if len(known) < 2:  # Only "more than one" matters.
                known |= own if is_inlined else {position}
        backwards.append(Decision(position in stored, len(own) > 1, last_uses, position in ends))
    return backwards[::-1]


def compared(graph: Sequence[Traced]) -> set[Value]:
    """The values that some gradient compares bit for bit, which must be computed only once."""
    return {
        _beneath_views(node.args[position])
        for node in graph
        if node.primitive is not None
        for position in range(len(node.args))
        if position in node.primitive.compares()
    }


def _beneath_views(value: Value) -> Value:
    while isinstance(value, Traced) and isinstance(value.primitive, Strided):
        value = value.args[0]
    return value


def is_copy(primitive: Operation | None) -> bool:
    return type(primitive) is Elementwise and primitive.function == "copy"


def run_node(node: Traced, args: Sequence[Any], decision: Decision) -> Any:
    """The node's expression, which is an array if it is stored; or a call's several arrays."""
    primitive = node.primitive
    assert primitive is not None
    if isinstance(primitive, MultiPrimitive):
        return realize_all(primitive.run(*inlinable(primitive, args)))
    if isinstance(primitive, Result):
        return args[0][primitive.number]
    if decision.has_epilogue:
        return WaitingProduct.of(cast(MatMul, primitive), *inlinable(primitive, args))
    for arg in args:
        if type(arg) is WaitingProduct:
            if product := arg.followed_by(primitive, args):
                return product.run() if decision.is_stored else product
            result = arg.run()
            args = [result if each is arg else each for each in args]
            break
    if is_copy(primitive) and args[0].dtype is node.dtype:
        expr = args[0]
    else:
        expr = primitive.run(*inlinable(primitive, args))
    if decision.is_stored or (decision.is_shared and not _worth_repeating(expr)):
        return realize(expr)
    return expr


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
    donated: Mapping[Traced, int],
) -> list[Array]:
    """Launch the kernels for the outputs and the effects. Nothing else in the graph runs.

    `donated` has the inputs that may be written, each with the output that is to replace it.
    """
    graph = [node for node in ancestors([*outputs, *effects], given) if node not in given]
    last_use = {arg: position for position, node in enumerate(graph) for arg in node.args}
    last_use |= dict.fromkeys(outputs, len(graph))
    read_only = recording.inputs - {given[node].buffer for node in donated}
    values: dict[Value, Any] = {node: array for node, array in given.items()}  # noqa: C416
    plan = decisions(graph, outputs)
    for position, (node, decision) in enumerate(zip(graph, plan, strict=True)):
        primitive, args = node.primitive, [values.get(arg, arg) for arg in node.args]
        recording.op = f"compile: {type(primitive).__name__.lower()}"
        for arg in node.args:
            if last_use[arg] == position:
                values.pop(arg, None)
        if isinstance(primitive, Update) and _is_free(args, values, read_only):
            values[node] = primitive.run_donated(args[0], *inlinable(primitive, args)[1:])
        else:
            values[node] = run_node(node, args, decision)
    recording.op = "compile: elementwise"
    replaced = {number: given[node] for node, number in donated.items()}
    exprs = [values.get(output, output) for output in outputs]
    return realize_over(exprs, [replaced.get(number) for number in range(len(exprs))])


def _is_free(args: list[Any], later: dict[Value, Any], read_only: Collection[object]) -> bool:
    """Whether an update may write to its base, once it has stored what is still to be read there.

    That is worth it only for a few rows. Integers are left alone, as groupings are cached on them.
    """
    base = args[0]
    if not (isinstance(base, Array) and isinstance(base.buffer, Placeholder)):
        return False
    if base.buffer in read_only or not base.dtype.is_floating_point or base.layout.may_overlap():
        return False

    def reads_base(value: Any) -> bool:
        parts = nodes(value if isinstance(value, list) else [value])
        return any(getattr(getattr(x, "table", x), "buffer", None) is base.buffer for x in parts)

    readers = {id(x): x for x in (*args[1:], *later.values()) if reads_base(x)}
    if any(isinstance(x, (Array, list)) for x in readers.values()):
        return False
    if SMALL_UPDATE * sum(prod(x.shape) for x in readers.values()) > prod(base.shape):
        return False
    stored = dict(zip(readers, realize_all(list(readers.values())), strict=True))
    args[1:] = [stored.get(id(x), x) for x in args[1:]]
    later.update({node: stored[id(x)] for node, x in later.items() if id(x) in stored})
    return True
