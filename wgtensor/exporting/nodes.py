"""A traced function as a graph that knows which of its values are the same in every call."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wgtensor.compiler.graph import Result
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.export import Unexportable
from wgtensor.core.modes import call_on_level
from wgtensor.core.primitive import bind
from wgtensor.core.value import Spec, Typed, computed
from wgtensor.exporting.domains import Domain
from wgtensor.exporting.matching import Input, Matched, State, View, Weight, base_of
from wgtensor.exporting.sizes import Size, has_sizes
from wgtensor.exporting.tracing import Read, content_key
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.transfer import download
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.views import Ignore, Strided, covers

_numbers = itertools.count()
_OTHER_STATE = "the tensors that it keeps for the next call depend on the sizes"


class Node:
    """An op on other nodes or, without a primitive, a leaf with a `source`."""

    def __init__(
        self, spec: Typed, primitive: Any = None, args: Sequence[Node] = (), source: Any = None
    ) -> None:
        self.shape, self.dtype = spec.shape, spec.dtype
        self.primitive, self.args, self.source = primitive, tuple(args), source
        self.number = next(_numbers)  # Above its arguments'.
        # Whether it depends on no input, no size and no state.
        self.is_fixed: bool = type(source) not in (Input, State) and all(x.is_fixed for x in args)
        self.is_fixed &= not has_sizes(
            (self.shape, primitive, type(source) is Weight and source.data)
        )
        own = [self] * (type(source) is Input)
        self.inputs: frozenset[Node] = frozenset(own).union(*[x.inputs for x in args])
        self.line: str | None = None  # The user's.
        # Whether it is made from a tensor, where a plain number would be part of the program.
        is_tensor = type(source) is Weight and bool(source.storage or source.data.buffer)
        self.has_data: bool = is_tensor or type(source) is State or any(x.has_data for x in args)

    @cached_property
    def on_host(self) -> npt.NDArray[Any]:
        """The value of a fixed node."""
        if type(self.primitive) is Strided:  # It may be expanded.
            return seen_as(self.args[0].on_host, self.primitive.layout)
        return download(evaluated([self])[0])


class Function(NamedTuple):
    """What one case does."""

    outputs: list[Node]
    names: list[str]  # Theirs.
    nexts: dict[Node, Node]  # For each state, its value after a call.
    checks: list[Node]  # Those that the page must make, and its reads of sizes.

    @property
    def roots(self) -> list[Node]:
        return [*self.outputs, *self.nexts.values(), *self.checks]


def functions_of(cases: Sequence[Matched], inputs: Sequence[Typed]) -> list[Function]:
    """They share their nodes. The checks of fixed values are made here, and may raise."""
    cases = _with_replaced(cases)
    builder = _Builder(cases, inputs)
    functions = [builder.function_of(calls) for calls in cases]
    kinds = {(*each.names, *[x.dtype for x in each.outputs]) for each in functions}
    if len(kinds) > 1:
        raise Unexportable("its results' names or dtypes depend on the sizes")
    return functions


def _with_replaced(cases: Sequence[Matched]) -> list[Matched]:
    """A tensor that one case replaces is state there if another case reads it."""

    def storages(sources: Iterable[Any]) -> set[Any]:
        bases = [base_of(source) for source in sources]
        weights = [x for own in bases for x in (own.first if type(own) is State else [own])]
        return {x.storage for x in weights if type(x) is Weight}

    reads = [storages([*itertools.chain(*x.args), *x.outputs, *x.states]) for x in cases]
    found = []
    for calls, own in zip(cases, reads, strict=True):
        others = set().union(*[each for each in reads if each is not own]) - storages(calls.states)
        added: list[Any] = [state for old, state in calls.replaced.items() if old in others]
        if None in added:
            raise Unexportable(_OTHER_STATE)
        found.append(calls._replace(states=[*calls.states, *added]))
    return found


def _state_keys(states: Sequence[State]) -> dict[State, Hashable]:
    """A state is the same in another case if it starts as the same tensors."""
    counts: Counter[Hashable] = Counter()
    keys: dict[State, Hashable] = {}
    for each in states:
        start = tuple(_start_of(weight) for weight in each.first)
        keys[each] = start, counts[start]
        counts[start] += 1
    return keys


def _start_of(weight: Weight) -> Hashable:
    return weight.storage or weight.data, weight.data.layout


def _passes_on(node: Node) -> bool:
    """Whether it is fixed and just its first argument, so that a weight can keep its name."""
    is_copy = node.primitive == Elementwise("copy", node.dtype) and node.args[0].dtype is node.dtype
    return node.is_fixed and (is_copy or type(node.primitive) in (Check, Ignore))


class _Builder:
    """Fixed work that the function repeats becomes one node, so its result ships once.

    With sizes all work does, so that a case can use what was done before a read.
    """

    def __init__(self, cases: Sequence[Matched], inputs: Sequence[Typed]) -> None:
        self._known: dict[Hashable, Node] = {
            Input(number): Node(spec, source=Input(number)) for number, spec in enumerate(inputs)
        }
        self._shares_all = any(calls.trace.domains[-1].conditions for calls in cases if calls.args)
        self._states: dict[Hashable, Node] = {}
        for calls in cases:
            for each, key in _state_keys(calls.states).items():
                self._states.setdefault(key, Node(each.first[0].data, source=each))

    def function_of(self, calls: Matched) -> Function:
        trace, checks = calls.trace, dict[Node, None]()
        self._own: dict[Hashable, Node] = {
            each: self._states[key] for each, key in _state_keys(calls.states).items()
        }
        left_alone = [x.source for x in self._states.values() if x not in self._own.values()]
        self._left_alone = {weight.storage for each in left_alone for weight in each.first}
        for position, (op, sources) in enumerate(zip(trace.ops, calls.args, strict=True)):
            self._domain = trace.domains[position]
            node = self._op(op, op.primitive, [self._node_of(each) for each in sources])
            node.line = node.line or trace.lines[position]
            if op.primitive.has_effect:
                checks[node] = None
            self._own[position] = node.args[0] if _passes_on(node) else node
        self._domain = trace.scope.last.domain
        nexts = {self._node_of(each): self._node_of(each.next()) for each in calls.states}
        now = [x for x in checks if x.is_fixed and type(x.primitive) is not Read]
        try:
            for checked in evaluated(now):
                download(checked)
        except (ArithmeticError, LookupError, RuntimeError, ValueError):
            if trace.scope.last.has_example:
                raise
            now = []  # It fails only at other sizes, so the page raises.
        outputs = [self._node_of(each) for each in calls.outputs]
        return Function(outputs, trace.names, nexts, [x for x in checks if x not in now])

    def _node_of(self, source: Any) -> Node:
        if type(source) is View:
            return self._view(self._node_of(source.base), source.layout)
        if type(source) is not Weight:
            return (self._known if type(source) is Input else self._own)[source]
        if source.storage is None:
            return self._made_from_host_data(source.data)
        if source.storage not in self._left_alone:
            return self._known.setdefault(source, Node(source.data, source=source))
        start = (_start_of(source),)  # Another case writes it.
        if (start, 0) not in self._states or (start, 1) in self._states:
            raise Unexportable(_OTHER_STATE)
        return self._states[start, 0]

    def _made_from_host_data(self, whole: Array) -> Node:
        data = whole.seen_as(whole.layout.unexpanded()) if whole.buffer else whole
        leaf = self._known.setdefault(content_key(data), Node(data, source=Weight(data, None)))
        return self._strided(leaf, row_major(data.shape).broadcast(whole.shape))

    def _op(self, spec: Typed, primitive: Any, args: Sequence[Node]) -> Node:
        if type(primitive) is Strided:
            return self._view(args[0], primitive.layout)
        return self._shared(Node(spec, primitive, args))

    def _shared(self, node: Node) -> Node:
        is_shared = node.is_fixed or self._shares_all
        # A case may know a size's value, and its shapes then serve no other.
        key = node.primitive, node.args, node.shape
        return self._known.setdefault(key, node) if is_shared else node

    def _view(self, base: Node, layout: Layout) -> Node:
        """A fixed one is two: the first takes its own elements, and the second arranges them."""
        if not (base.is_fixed and base.has_data and layout.size):
            return self._strided(base, layout)
        if has_sizes(layout):
            hull, within = _hull_of(layout, prod(base.shape), self._domain)
            return self._strided(self._view(base, hull), within)
        while type(base.primitive) is Strided and (direct := base.primitive.layout.compose(layout)):
            base, layout = base.args[0], direct
        own, arranged = split_view(layout)
        return self._strided(
            base if covers(own, base.shape) else self._strided(base, own), arranged
        )

    def _strided(self, base: Node, layout: Layout) -> Node:
        return base if layout == row_major(base.shape) else self._shared(view_of(base, layout))


def view_of(base: Node, layout: Layout) -> Node:
    return Node(Spec(layout.shape, base.dtype), Strided(layout), [base])


def split_view(layout: Layout) -> tuple[Layout, Layout]:
    """A view's elements, each once and in the base's order, and the view as a layout over those.

    Where windows overlap, the first is all that lies between the view's ends.
    """
    low, high = layout.span()
    if layout.unexpanded().may_overlap():
        return Layout((high - low + 1,), (1,), low), layout._replace(offset=layout.offset - low)
    axes = [axis for axis, (size, stride) in enumerate(layout.dims()) if size > 1 and stride]
    axes.sort(key=lambda axis: -abs(layout.strides[axis]))
    shape = tuple(layout.shape[axis] for axis in axes)
    packed = dict(zip(axes, row_major(shape).strides, strict=True))
    arranged = Layout(layout.shape, tuple(packed.get(n, 0) for n in range(len(layout.shape))))
    for axis in axes:
        if layout.strides[axis] < 0:
            arranged = arranged.flip(axis)
    return Layout(shape, tuple(abs(layout.strides[axis]) for axis in axes), low), arranged


def _hull_of(layout: Layout, length: int, domain: Domain) -> tuple[Layout, Layout]:
    """A fixed view with all that this one shows at any size, and this one as a layout over that."""

    def extreme(x: Any, side: int) -> Any:
        return domain.bounds(domain.simplified(x.formula))[side] if type(x) is Size else x

    if not has_sizes(layout[1:]):
        shape = tuple(extreme(size, 1) if stride else 1 for size, stride in layout.dims())
        widest = layout._replace(shape=shape)
        if widest.size and widest.span()[0] >= 0 and widest.span()[1] < length:
            own, arranged = split_view(widest)
            return own, arranged._replace(shape=layout.shape)
    low = high = layout.offset
    for size, stride in layout.dims():
        low += stride * (size - 1) * (extreme(stride, 0) < 0)
        high += stride * (size - 1) * (extreme(stride, 1) > 0)
    low, high = min(max(0, extreme(low, 0)), length - 1), min(length - 1, extreme(high, 1))
    return Layout((max(1, high - low + 1),), (1,), low), layout._replace(offset=layout.offset - low)


def seen_as(array: npt.NDArray[Any], layout: Layout) -> npt.NDArray[Any]:
    """`Strided`, on the host. A view of a contiguous array shares its writes."""
    flat = array.ravel()
    strides = [stride * flat.itemsize for stride in layout.strides]
    return np.lib.stride_tricks.as_strided(flat[layout.offset :], layout.shape, strides)


def ancestors(roots: Iterable[Node], ends: Container[Node] = ()) -> list[Node]:
    """The roots and all that they are made from, in order, but nothing from behind the ends."""
    found: set[Node] = set()
    stack = list(roots)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += () if node in ends else node.args
    return sorted(found, key=lambda node: node.number)


def result_of(primitive: Any, args: Sequence[Any]) -> Any:
    """A node's op on values, within a running graph."""
    if type(primitive) is Result:
        return args[0][primitive.number]
    if primitive.waits_for_device:
        return call_on_level(None, bind, primitive, *computed(args))
    return bind(primitive, *args)


def evaluated(nodes: Sequence[Node]) -> list[Array]:
    """Fixed nodes' values. They are fused, so a large intermediate need not be stored."""

    def pending() -> list[Any]:
        values: dict[Node, Any] = {}
        for node in ancestors(nodes):
            args = [values[arg] for arg in node.args]
            if node.primitive is None:
                values[node] = node.source.data
            else:
                values[node] = result_of(node.primitive, args)
        return [values[node] for node in nodes]

    return LazyGraph().call(lambda: computed(pending()))
