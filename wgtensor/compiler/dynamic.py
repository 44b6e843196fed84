"""`compile(dynamic=True)`: the Python runs in every call, and its primitives are only recorded.

Nothing is captured or replayed. Tensors simply hold nodes of a graph that has not run yet, so every
write, hook and host read means what it does in eager code. The graph runs when the host reads a
value and when the call ends, fused by the same rules as a replay. Only what those need is computed,
and a node that was inlined into its consumers can still be computed later, by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeVar

from wgtensor.cells.cell import write_lock
from wgtensor.compiler.fusion import SMALL_UPDATE, Decision, decisions, is_copy, run_node
from wgtensor.compiler.tracing import Result, Traced
from wgtensor.core.inlining import inlinable, realize_all
from wgtensor.core.lazy import Deferred, computed
from wgtensor.core.primitive import MultiPrimitive, Primitive, Update, bind
from wgtensor.core.state import on_base_level, state
from wgtensor.core.value import LAZY_RANK, BaseLevel, Spec, Value
from wgtensor.dtypes import float32
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Apply
from wgtensor.primitives.sparse import SparseRows
from wgtensor.primitives.views import Strided
from wgtensor.transforms.donation import run_update

T = TypeVar("T")

# A longer graph is run in parts, so that a loop does not pile up its inputs without limit.
MAX_RECORDED = 4096


class Recorded(Traced, Deferred):
    """A node that lets go of its arguments once it has data, so memory is freed as in eager."""

    __slots__ = ("data",)

    level: Dynamic
    data: Any  # None, an array, or the several arrays of a call.

    @staticmethod
    def compute_all(values: Sequence[Any]) -> list[Array]:
        if any(node.data is None for node in values):
            # The lock is for another thread, which may read a tensor that this call has written.
            with devices.get().lock, on_base_level(None):
                _run([node for node in values if node.data is None])
        return [node.data for node in values]


class Dynamic(BaseLevel):
    def __init__(self) -> None:
        super().__init__(LAZY_RANK)
        self._recorded = 0

    def process(self, primitive: Primitive, args: Sequence[Value]) -> Value:
        if state.base_level is not self or primitive.has_effect:
            # An index is checked at once, so that its error comes when it would in eager code.
            args = computed(args)
            with on_base_level(None if primitive.has_effect else state.base_level):
                return bind(primitive, *args)
        args = self._own(args)
        if type(primitive) is Strided and type(x := args[0]) is Array:
            view = x.layout.compose(primitive.layout)
            if view is not None:
                return x.seen_as(view)
        return self._node(primitive, args, primitive.spec(*args))

    def process_multi(self, primitive: MultiPrimitive, args: Sequence[Value]) -> Sequence[Value]:
        if state.base_level is not self:
            return bind(primitive, *computed(args))
        call = self._node(primitive, self._own(args), Spec((), float32))
        specs = primitive.specs(*args)
        return [self._node(Result(number), [call], spec) for number, spec in enumerate(specs)]

    def _own(self, args: Sequence[Value]) -> list[Value]:
        """The arguments as arrays, or as nodes of this level that have not run."""
        self._recorded += 1
        if self._recorded % MAX_RECORDED == 0:
            computed([owner.data for owner in self.live_owners()])
        return [
            arg
            if type(arg) is Array or (type(arg) is Recorded and self._is_pending(arg))
            else computed([arg])[0]
            for arg in args
        ]

    def _is_pending(self, node: Recorded) -> bool:
        return node.level is self and node.data is None

    def _node(self, primitive: Primitive | MultiPrimitive, args: list[Value], spec: Spec) -> Value:
        node = Recorded(self, spec, primitive, args)
        node.data = None
        return node

    def settle(self) -> None:
        with write_lock:
            owners = self.live_owners()
            sparse = [x.data for x in owners if isinstance(x.data, SparseRows)]
            parts = [part for each in sparse for part in (each.ids, each.rows)]
            results = self._computed([*[x.data for x in owners], *parts])
            for owner, data in zip(owners, results, strict=False):
                owner.data = data

    def _computed(self, values: list[Value]) -> list[Value]:
        return computed(values)


class Recomputing(Dynamic):
    """Computes the results from a copy of the graph, which is then dropped.

    So the nodes that a tape saved have no data. The backward pass computes them when it gets
    there, from the same inputs and the same random keys, and without the function's Python.
    """

    def _computed(self, values: list[Value]) -> list[Value]:
        return computed(self._copied(values))

    def _copied(self, values: list[Value]) -> list[Value]:
        twins: dict[int, Value] = {}
        for node in _unfinished_ancestors([x for x in values if type(x) is Recorded]):
            assert node.primitive is not None
            args = [twins.get(id(arg), arg) for arg in node.args]
            twins[id(node)] = self._node(node.primitive, args, Spec(node.shape, node.dtype))
        return [twins.get(id(x), x) for x in values]


def run_dynamic(function: Callable[[], T], kind: type[Dynamic] = Dynamic) -> T:
    """If the function raises, what it wrote so far stays valid, and is computed when it is used."""
    level = kind()
    try:  # Not a `with` block, whose exit Ctrl-C could skip.
        state.base_level = level
        returned = function()
    finally:
        state.base_level = None
    level.settle()
    return returned


def _run(wanted: list[Recorded]) -> None:
    graph = _unfinished_ancestors(wanted)
    positions = {id(node): position for position, node in enumerate(graph)}
    outputs = {positions[id(node)] for node in wanted}
    inlined: dict[int, Any] = {}  # The expressions of nodes that have no data, by position.
    plan = decisions(graph, wanted)
    graph.reverse()  # Each node leaves the list as it runs, so that its data can be freed.
    for position, decision in enumerate(plan):
        node = graph.pop()
        node.args = [_data_if_any(arg) for arg in node.args]
        args = [inlined[positions[id(x)]] if type(x) is Recorded else x for x in node.args]
        for each in decision.last_uses:
            inlined.pop(each, None)
        result = _run_one(node, args, decision, position in outputs)
        if isinstance(result, (Array, list)):
            node.data, node.args = result, ()
        else:
            inlined[position] = result
        del node, args, result
    unfinished = [node for node in wanted if node.data is None]
    arrays = realize_all([inlined[positions[id(node)]] for node in unfinished])
    for node, array in zip(unfinished, arrays, strict=True):
        node.data, node.args = array, ()


def _data_if_any(value: Value) -> Any:
    return value.data if type(value) is Recorded and value.data is not None else value


def _unfinished_ancestors(roots: list[Recorded]) -> list[Recorded]:
    found: set[Recorded] = set()
    stack: list[Value] = list(roots)
    while stack:
        node = stack.pop()
        if type(node) is Recorded and node.data is None and node not in found:
            found.add(node)
            stack.extend(node.args)
    return sorted(found, key=lambda node: node.number)


def _run_one(node: Recorded, args: list[Any], decision: Decision, is_output: bool) -> Any:
    primitive = node.primitive
    if isinstance(primitive, Update) and type(node.args[0]) is Array:
        _store_small_operands(node, args)
        operands = inlinable(primitive, args)[1:]
        args.clear()
        result = run_update(_Base(node), primitive, operands)
        return realize(result) if decision.is_stored else result
    if is_output and is_copy(primitive) and type(args[0]) is Array and not args[0].is_whole():
        return Apply("copy", node.dtype, args[0])  # A clone of a slice must not pin its base.
    return run_node(node, args, decision)


def _store_small_operands(update: Recorded, args: list[Any]) -> None:
    """Rows that are still to be gathered from the base would keep it from being donated."""
    for place, operand in enumerate(update.args):
        if type(operand) is Recorded and SMALL_UPDATE * prod(operand.shape) <= prod(update.shape):
            args[place] = operand.data = realize(args[place])
            operand.args = ()


class _Base:
    """A node as the owner of its first argument, which it gives up when it has run."""

    def __init__(self, node: Recorded) -> None:
        self._node = node

    @property
    def data(self) -> Value:
        return self._node.args[0]
