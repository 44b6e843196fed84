"""A traced function as a graph that knows which of its values are the same in every call."""

from __future__ import annotations

import itertools
from collections.abc import Container, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from wgtensor.compiler.graph import Result
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.primitive import bind
from wgtensor.core.value import Spec, Typed, computed
from wgtensor.exporting.matching import Input, Matched, Source, State, View, Weight
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.transfer import download
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.views import Ignore, Strided, covers

_numbers = itertools.count()


class Node:
    """An op on other nodes or, without a primitive, a leaf with a `source`."""

    def __init__(
        self, spec: Typed, primitive: Any = None, args: Sequence[Node] = (), source: Any = None
    ) -> None:
        self.shape, self.dtype = spec.shape, spec.dtype
        self.primitive, self.args, self.source = primitive, tuple(args), source
        self.number = next(_numbers)  # Above its arguments'.
        # Whether it depends on no input and no state.
        self.is_fixed: bool = type(source) not in (Input, State) and all(x.is_fixed for x in args)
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
    outputs: list[Node]
    nexts: dict[Node, Node]  # For each state, its value after a call.
    checks: list[Node]  # Those that the page must make.


def function_of(calls: Matched, inputs: Sequence[Typed]) -> Function:
    """The checks of fixed values are made here, and raise what a call would."""
    builder = _Builder(inputs)
    checks = []
    for position, (op, sources) in enumerate(zip(calls.ops, calls.args, strict=True)):
        node = builder.op(op, op.primitive, [builder.node_of(each) for each in sources])
        if op.primitive.has_effect:
            checks.append(node)
        builder.known[position] = node.args[0] if _passes_on(node) else node
    nexts = {builder.node_of(each): builder.node_of(each.next()) for each in calls.states}
    for checked in evaluated([check for check in checks if check.is_fixed]):
        download(checked)
    outputs = [builder.node_of(each) for each in calls.outputs]
    return Function(outputs, nexts, [check for check in checks if not check.is_fixed])


def _passes_on(node: Node) -> bool:
    """Whether it is fixed and just its first argument, so that a weight can keep its name."""
    is_copy = node.primitive == Elementwise("copy", node.dtype) and node.args[0].dtype is node.dtype
    return node.is_fixed and (is_copy or type(node.primitive) in (Check, Ignore))


class _Builder:
    """Fixed work that the function repeats becomes one node, so its result ships once."""

    def __init__(self, inputs: Sequence[Typed]) -> None:
        self.known: dict[Hashable, Node] = {
            Input(number): Node(spec, source=Input(number)) for number, spec in enumerate(inputs)
        }

    def node_of(self, source: Source) -> Node:
        if source not in self.known:
            self.known[source] = self._new(source)
        return self.known[source]

    def _new(self, source: Any) -> Node:
        if type(source) is View:
            return self._view(self.node_of(source.base), source.layout)
        if type(source) is State:
            return Node(source.first[0].data, source=source)
        if source.storage is not None:
            return Node(source.data, source=source)
        whole = source.data
        data = whole.seen_as(whole.layout.unexpanded()) if whole.buffer else whole
        key = data.buffer, data.bits, data.dtype, data.layout
        leaf = self.known.setdefault(key, Node(data, source=Weight(data, None)))
        return self._strided(leaf, row_major(data.shape).broadcast(whole.shape))

    def op(self, spec: Typed, primitive: Any, args: Sequence[Node]) -> Node:
        if type(primitive) is Strided:
            return self._view(args[0], primitive.layout)
        return self._shared(Node(spec, primitive, args))

    def _shared(self, node: Node) -> Node:
        return self.known.setdefault((node.primitive, node.args), node) if node.is_fixed else node

    def _view(self, base: Node, layout: Layout) -> Node:
        """A fixed one is two: the first takes its own elements, and the second arranges them."""
        if not (base.is_fixed and base.has_data and layout.size):
            return self._strided(base, layout)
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


def evaluated(nodes: Sequence[Node]) -> list[Array]:
    """Fixed nodes' values. They are fused, so a large intermediate need not be stored."""

    def pending() -> list[Any]:
        values: dict[Node, Any] = {}
        for node in ancestors(nodes):
            args = [values[arg] for arg in node.args]
            if node.primitive is None:
                values[node] = node.source.data
            elif type(node.primitive) is Result:
                values[node] = args[0][node.primitive.number]
            else:
                values[node] = bind(node.primitive, *args)
        return [values[node] for node in nodes]

    return LazyGraph().call(lambda: computed(pending()))
