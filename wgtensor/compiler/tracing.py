"""The base level that turns the primitives that reach it into a graph."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.core.capture import escaped_error
from wgtensor.core.primitive import MultiPrimitive, Primitive, bind
from wgtensor.core.state import state
from wgtensor.core.value import TRACE_RANK, BaseLevel, Spec, Tracer, Typed, Value
from wgtensor.dtypes import float32
from wgtensor.kernels.array import Array, from_bits
from wgtensor.primitives.views import Strided

numbers = itertools.count()


@dataclass(slots=True, unsafe_hash=True)
class Result(Primitive):
    """In a graph, one result of its argument, which is the call of a `MultiPrimitive`."""

    number: int


class Traced(Tracer):
    """A node of the graph. Without a primitive, it is an input or a late word.

    A `MultiPrimitive` has one node for the call, which no other code sees, and one for each result.
    """

    __slots__ = ("args", "late", "number", "primitive")

    def __init__(
        self,
        level: BaseLevel,
        spec: Typed,
        primitive: Primitive | MultiPrimitive | None = None,
        args: Sequence[Value] = (),
    ) -> None:
        self.level = level
        self.shape, self.dtype = spec.shape, spec.dtype
        self.primitive = primitive
        self.args = args
        self.late: int | None = None  # Its number among the words that each call reads anew.
        self.number = next(numbers)  # Above its arguments'.


class Trace(BaseLevel):
    def __init__(self) -> None:
        super().__init__(TRACE_RANK)
        self.device_effects: list[Traced] = []  # Nodes that run though nothing uses them.
        self._known: dict[Hashable, Traced] = {}

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        if type(primitive) is Strided and type(x := args[0]) is Array and x.buffer is None:
            return from_bits(x.bits, x.dtype, primitive.layout.shape)  # A number stays one.
        return self._node(primitive, args, primitive.spec(*args))

    def process_multi(self, primitive: MultiPrimitive, args: Sequence[Value]) -> Sequence[Value]:
        call = self._node(primitive, args, Spec((), float32))
        specs = primitive.specs(*args)
        return [self._node(Result(number), (call,), spec) for number, spec in enumerate(specs)]

    def _node(
        self, primitive: Primitive | MultiPrimitive, args: Sequence[Value], spec: Spec
    ) -> Traced:
        if state.base_level is not self or any(
            isinstance(x, Traced) and x.level is not self for x in args
        ):
            raise escaped_error()
        # Repeated work is found here, so it never enters the graph.
        key: Hashable = (primitive, *[_identity(arg) for arg in args])
        node: Traced | None = self._known.get(key)
        if node is None:
            node = self._known[key] = Traced(self, spec, primitive, args)
            if primitive.has_effect:
                self.device_effects.append(node)
        return node

    def close(self) -> None:
        """Keep nothing alive, since tensors made in the trace go on referring to it."""
        self.alive = False
        self.device_effects, self._known, self._owners = [], {}, []


def _identity(value: Value) -> Hashable:
    if isinstance(value, Array):
        return id(value.buffer), value.dtype, value.layout, value.bits
    return value


def ancestors(roots: Iterable[Value], stops: Collection[Traced] = ()) -> list[Traced]:
    """The nodes that the roots need, in program order. Those in `stops` count as inputs."""
    found: set[Traced] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if isinstance(node, Traced) and node not in found:
            found.add(node)
            if node not in stops:
                stack.extend(node.args)
    return sorted(found, key=lambda node: node.number)


def evaluate(roots: Sequence[Value], given: Mapping[Traced, Value]) -> list[Value]:
    """Run a graph through `bind`, so that it works under any transform."""
    values: dict[object, Any] = {node: value for node, value in given.items()}  # noqa: C416
    for node in ancestors(roots, given):
        if node not in values and (primitive := node.primitive) is not None:
            args = [values.get(arg, arg) for arg in node.args]
            if isinstance(primitive, Result):
                values[node] = args[0][primitive.number]
            else:
                values[node] = bind(primitive, *args)
    return [values.get(root, root) for root in roots]
