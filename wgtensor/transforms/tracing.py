"""The level beneath all others, which turns the primitives that reach it into a graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import TRACE_RANK, Level, Spec, Tracer, Typed, Value, state
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.kernels.array import Array
from wgtensor.transforms.tape import serials


class Traced(Tracer):
    """A node of the graph. Without a primitive, it is an input or a late word."""

    __slots__ = ("args", "late", "number", "primitive")

    def __init__(
        self,
        trace: Trace,
        spec: Typed,
        primitive: Primitive | None = None,
        args: Sequence[Value] = (),
    ) -> None:
        self.level = trace
        self.shape, self.dtype = spec.shape, spec.dtype
        self.primitive = primitive
        self.args = args
        self.late: int | None = None  # Its number among the words that each call reads anew.
        self.number = trace.count  # Above its arguments'.
        trace.count += 1


class Trace(Level):
    def __init__(self) -> None:
        super().__init__(TRACE_RANK)
        self.first_serial = next(serials)  # Older nodes of the tape are from outside.
        self.count = 0
        self.effects: list[Traced] = []
        self.late_reads: list[Callable[[], Sequence[int]]] = []
        self._late_count = 0
        self._known: dict[Hashable, Traced] = {}

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        if state.trace is not self or any(
            isinstance(x, Traced) and x.level is not self for x in args
        ):
            raise escaped_error()
        # Repeated work is found here, so it never enters the graph.
        key: Hashable = (primitive, *[_identity(arg) for arg in args])
        node: Traced | None = self._known.get(key)
        if node is None:
            held = [arg.hold() for arg in args]
            node = self._known[key] = Traced(self, primitive.spec(*args), primitive, held)
            if primitive.has_effect:
                self.effects.append(node)
        return node

    def late(
        self, read: Callable[[], Sequence[int]], count: int, dtype: DType
    ) -> tuple[Traced, ...]:
        self.late_reads.append(read)
        words = tuple(Traced(self, Spec((), dtype)) for _ in range(count))
        for word in words:
            word.late = self._late_count
            self._late_count += 1
        return words

    def close(self) -> None:
        """Keep nothing alive, since tensors made in the trace go on referring to it."""
        self.alive = False
        self.effects, self.late_reads, self._known = [], [], {}


def escaped_error() -> RuntimeError:
    return error(
        RuntimeError,
        "a tensor from inside a compiled function was used outside it; return it instead",
    )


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
    values: dict[object, Value] = {node: value for node, value in given.items()}  # noqa: C416
    for node in ancestors(roots, given):
        if node not in values and node.primitive is not None:
            values[node] = bind(node.primitive, *[values.get(arg, arg) for arg in node.args])
    return [values.get(root, root) for root in roots]
