"""Rewrites a graph for tensors that ship in another *form*: rounded, or cut into shards.

A form stands for its tensor. It passes through views, and gathers and products read it as it lies,
so the page never holds the tensor itself for their sake. Any other op asks it for the whole value.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from wgtensor.core.value import Spec
from wgtensor.dtypes import DType
from wgtensor.exporting.contents import Entry
from wgtensor.exporting.folding import Cut
from wgtensor.exporting.matching import Weight
from wgtensor.exporting.needs import ALL
from wgtensor.exporting.nodes import Function, Node, ancestors, view_of
from wgtensor.exporting.sizes import has_sizes
from wgtensor.kernels.array import constant
from wgtensor.kernels.expression import cast_function
from wgtensor.kernels.layout import Layout, Shape, moved_axes, row_major
from wgtensor.primitives.bags import BagSum
from wgtensor.primitives.elementwise import Cast, Elementwise
from wgtensor.primitives.indexing import PLAIN, Gather, Scatter
from wgtensor.primitives.matmul import MatMul
from wgtensor.primitives.views import Strided


class Model(NamedTuple):
    """All the cases' graphs, and the tensors that ship for them."""

    functions: list[Function]
    cut: Cut
    entries: dict[Node, Entry]

    @property
    def roots(self) -> list[Node]:
        return [root for each in self.functions for root in each.roots]

    @property
    def work(self) -> list[Node]:
        """The page's ops, in order."""
        return [x for x in reversed(self.cut.needed) if x.args and x not in self.entries]


class Form(Protocol):
    """A method gives None where it has no better way than through the whole value."""

    def viewed(self, layout: Layout) -> Form | None: ...
    def gathered(self, primitive: Gather, index: Node) -> Node | None: ...
    def multiplied(self, left: Node, primitive: MatMul) -> Node | None: ...
    def whole(self, user: Node | None) -> Node: ...


class Piece(NamedTuple):
    """One of a form's leaves."""

    node: Node
    entry: Entry
    suffix: str  # For its name in the file.


class Stored(NamedTuple):
    form: Form
    pieces: list[Piece]


def rewritten(model: Model, stored: Mapping[Node, Stored]) -> Model:
    """Every op is made anew, so that they all keep their order."""
    if not stored:
        return model
    new: dict[Node, Any] = {node: each.form for node, each in stored.items()}
    for node in model.work:
        new[node] = result = _op_on(node, [new.get(x, x) for x in node.args])
        if type(result) is Node:
            result.line = node.line

    def root(node: Node) -> Node:
        new[node] = found = _whole(new.get(node, node), None)
        return found

    functions = [
        each._replace(
            outputs=list(map(root, each.outputs)),
            nexts={state: root(x) for state, x in each.nexts.items()},
            checks=list(map(root, each.checks)),
        )
        for each in model.functions
    ]
    entries: dict[Node, Entry] = {}
    taken = {entry.name for entry in model.entries.values()}
    for node, entry in model.entries.items():
        pieces = stored[node].pieces if node in stored else [Piece(node, entry, "")]
        entries |= _named_apart(pieces, entry.name, taken)
    unneeded = set(ancestors(model.roots)).difference(model.cut.needed)
    nodes = ancestors([x for each in functions for x in each.roots], unneeded.union(entries))
    needed = {x: ALL for x in reversed(nodes) if x not in unneeded}
    for node in needed:
        for arg in node.args:
            arg.line = arg.line or node.line
    return Model(functions, Cut([x for x in entries if x.is_fixed], needed), entries)


def _named_apart(pieces: Sequence[Piece], name: str, taken: set[str]) -> dict[Node, Entry]:
    found = {}
    for node, entry, suffix in pieces:
        while suffix and name + suffix in taken:
            suffix += "_"
        taken.add(name + suffix)
        found[node] = entry._replace(name=name + suffix)
    return found


def _op_on(node: Node, args: Sequence[Any]) -> Node | Form:
    primitive, found = node.primitive, None
    is_form = [type(x) is not Node for x in args]
    if type(primitive) is MatMul and is_form[1]:
        found = args[1].multiplied(_whole(args[0], node), primitive)
    elif primitive == MatMul() and is_form[0]:  # Kernels convert only the operand on the right.
        turned = args[0].viewed(_transposing(node.args[0].shape))
        found = turned and turned.multiplied(_transposed(args[1]), primitive)
        found = found and _transposed(found)
    elif type(primitive) is Strided and is_form[0]:
        found = args[0].viewed(primitive.layout)
    elif isinstance(primitive, Gather) and is_form[0]:
        found = args[0].gathered(primitive, args[1])
    elif type(primitive) is BagSum and is_form[0]:
        found = _bag_sums(node, args[0], *[_whole(x, node) for x in args[1:]])
    return found or Node(node, primitive, [_whole(x, node) for x in args])


def _whole(x: Any, user: Node | None) -> Node:
    return x if type(x) is Node else x.whole(user)


def _bag_sums(node: Node, table: Form, ids: Node, bags: Node, *weights: Node) -> Node | None:
    """The scatter takes the gather into its kernel, as `BagSum`'s own does."""
    axis = len(node.shape) - 2
    if (rows := table.gathered(Gather(axis, 1, PLAIN), ids)) is None:
        return None
    rows = cast(rows, node.dtype)
    for each in weights:
        rows = apply("mul", rows, view_of(each, row_major(each.shape).broadcast(rows.shape)))
    scatter = Scatter("add", axis, node.primitive.rule._replace(is_sorted=True))
    return op(scatter, filled(0, node.dtype, node.shape), bags, rows)


def _transposing(shape: Shape) -> Layout:
    return row_major(shape).permute(moved_axes(len(shape), len(shape) - 1, len(shape) - 2))


def _transposed(x: Node) -> Node:
    return view_of(x, _transposing(x.shape))


def op(primitive: Any, *args: Node) -> Node:
    return Node(primitive.spec(*args), primitive, args)


def apply(function: str, *args: Node) -> Node:
    return op(Elementwise(function, args[0].dtype), *args)


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype is dtype else op(Cast(cast_function(x.dtype, dtype), dtype), x)


def filled(value: int, dtype: DType, shape: Shape) -> Node:
    array = constant(value, dtype, shape)
    return Node(array, source=Weight(array, None))


def composed(outer: Layout, inner: Layout) -> Layout | None:
    """`Layout.compose`, for all sizes. A size from the page may only repeat the elements."""
    if has_sizes((outer, inner[1:])):
        return None
    once = inner._replace(shape=tuple(size if step else 1 for size, step in inner.dims()))
    if has_sizes(once) or (found := outer.compose(once)) is None:
        return None
    strides = tuple(step * (size > 1) for size, step in found.dims())
    return Layout(inner.shape, strides, found.offset)


def corner_of(node: Node, entry: Entry) -> Shape:
    """Where in its node an entry's data starts."""
    return tuple(map(int, np.unravel_index(entry.box.offset, node.shape)))


def piece(
    entry: Entry, suffix: str, spec: Spec, corner: Collection[int], data: npt.NDArray[Any]
) -> Piece:
    """It has this data from that corner on, and zeros elsewhere."""
    strides = row_major(spec.shape).strides
    box = Layout(data.shape, strides, sum(at * step for at, step in zip(corner, strides)))
    return Piece(Node(spec), entry._replace(data=data, box=box), suffix)
