"""Cuts each fixed tensor that passes a browser's binding limit into shards that fit it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from math import prod

import numpy as np

from wgtensor.core.value import Spec
from wgtensor.dtypes import int32
from wgtensor.exporting.cases import Cases
from wgtensor.exporting.contents import Entry
from wgtensor.exporting.folding import nbytes_of
from wgtensor.exporting.nodes import Node, view_of
from wgtensor.exporting.rewriting import (
    Model,
    Stored,
    apply,
    cast,
    composed,
    corner_of,
    filled,
    op,
    piece,
    rewritten,
)
from wgtensor.gpu.browser import Browser
from wgtensor.kernels.layout import Layout, Shape, replaced, row_major
from wgtensor.kernels.splitting import VECTOR_MULTIPLE
from wgtensor.primitives.indexing import PLAIN, Gather
from wgtensor.primitives.matmul import MatMul
from wgtensor.primitives.views import Concatenate


class _NeededWhole(Exception):
    def __init__(self, tensor: Node, user: Node | None) -> None:
        self.tensor, self.user = tensor, user


@dataclass(frozen=True)
class _Shards:
    """A tensor, or a view of it, as parts that follow each other along an axis."""

    tensor: Node
    parts: Sequence[Node]
    axis: int

    @property
    def starts(self) -> tuple[int, ...]:
        """Of each part, and then the end."""
        return tuple(accumulate((x.shape[self.axis] for x in self.parts), initial=0))

    @property
    def shape(self) -> Shape:
        return replaced(self.parts[0].shape, self.axis, self.starts[-1])

    def viewed(self, layout: Layout) -> _Shards | None:
        """At most one of the view's axes may lead from one part to another."""
        shape, starts = self.shape, self.starts
        rows = composed(Layout(shape, replaced((0,) * len(shape), self.axis, 1)), layout)
        if rows is None or not rows.shape or np.count_nonzero(rows.strides) > 1:
            return None
        axis = int(np.argmax(np.abs(rows.strides)))
        if type(length := rows.shape[axis]) is not int:
            return None
        numbers = np.searchsorted(
            starts, rows.offset + rows.strides[axis] * np.arange(length), "right"
        )
        firsts = np.flatnonzero(np.diff(numbers, prepend=0)).tolist()
        parts = []
        for first, end in zip(firsts, [*firsts[1:], length], strict=True):
            part, start = self.parts[numbers[first] - 1], starts[numbers[first] - 1]
            strides = row_major(part.shape).strides
            within = Layout(shape, strides, -start * strides[self.axis])
            if (own := composed(within, layout.narrow(axis, first, end - first))) is None:
                return None
            parts.append(view_of(part, own))
        return _Shards(self.tensor, parts, axis)

    def gathered(self, primitive: Gather, index: Node) -> Node | None:
        """All parts but one read 0 for an index, so their bits can be merged.

        The check of the index is an op of its own, which stays as it is.
        """
        first, end = primitive.axis, primitive.axis + primitive.span
        if self.axis != first:
            if first < self.axis < end:
                return None
            axis = self.axis - (primitive.span - 1) * (self.axis >= end)
            indices = [index] * len(self.parts)
            indices = indices if index.shape[axis] == 1 else self._cut_alike(index, axis)
            return self._joined(list(map(partial(op, primitive), self.parts, indices)), axis)
        number = partial(filled, dtype=int32, shape=index.shape)
        if primitive.rule.wraps:
            index = apply("wrap_index", index, number(prod(self.shape[first:end])))
        plain, step = replace(primitive, rule=PLAIN), prod(self.shape[first + 1 : end])
        found = (
            op(plain, part, apply("sub", index, number(start * step)))
            for part, start in zip(self.parts, self.starts)
        )
        return reduce(partial(apply, "merge_words"), found)

    def multiplied(self, left: Node, primitive: MatMul) -> Node:
        last = len(left.shape) - 1
        if self.axis == last:
            return self._joined([op(primitive, left, x) for x in self.parts], last)
        if self.axis < last - 1:
            lefts = self._cut_alike(left, self.axis)
            return self._joined(list(map(partial(op, primitive), lefts, self.parts)), self.axis)
        # Along the depth. The sum of a narrow dtype is rounded only at its end.
        terms = map(partial(op, MatMul(widens=True)), self._cut_alike(left, last), self.parts)
        return cast(reduce(partial(apply, "add"), terms), primitive.spec(left, self.parts[0]).dtype)

    def whole(self, user: Node | None) -> Node:
        """Only of a view that fits a binding, such as a few rows."""
        nbytes = nbytes_of(Spec(self.shape, self.tensor.dtype))
        if self.parts[1:] and (type(nbytes) is not int or nbytes > Browser.max_binding):
            raise _NeededWhole(self.tensor, user)
        return self._joined(self.parts, self.axis)

    def _cut_alike(self, x: Node, axis: int) -> list[Node]:
        return [
            view_of(x, row_major(x.shape).narrow(axis, start, part.shape[self.axis]))
            for part, start in zip(self.parts, self.starts)
        ]

    def _joined(self, results: Sequence[Node], axis: int) -> Node:
        return op(Concatenate(axis, self.starts), *results) if results[1:] else results[0]


def sharded(model: Model, cases: Cases) -> Model:
    """A tensor that some op needs in one piece stays so, where that can work.

    With fixed shapes, kernels see one of up to a buffer's size through windows. With sizes from the
    page, it is the page that knows its device's limits, and raises.
    """
    stored = {
        node: found
        for node, entry in model.entries.items()
        if node.is_fixed
        and nbytes_of(node) > Browser.max_binding
        and (found := _in_shards(node, entry))
    }
    while True:
        try:
            return rewritten(model, stored)
        except _NeededWhole as problem:
            tensor, user = problem.tensor, problem.user
        if nbytes_of(tensor) > Browser.max_buffer and not any(x.samples.count for x in cases.all):
            entry = model.entries[tensor]
            raise cases.refusal(
                f"the tensor {entry.source or entry.name!r} has {nbytes_of(tensor):,} bytes, past "
                f"a browser's largest buffer of {Browser.max_buffer:,}. Such a tensor can only be "
                "indexed, summed in bags or used in a matrix product, with its longest dim not "
                "joined to another, and "
                + ("this op needs it in one piece" if user else "it is a result"),
                user.line if user else None,
            )
        del stored[tensor]


def _in_shards(node: Node, entry: Entry) -> Stored | None:
    """It is cut across its longest axis. A shard with no needed element is a constant."""
    axis = int(np.argmax(node.shape))
    if not (rows := Browser.max_binding * node.shape[axis] // nbytes_of(node)):
        return None
    rows = rows - rows % VECTOR_MULTIPLE or rows
    corner, data = corner_of(node, entry), entry.data.reshape(entry.box.shape)
    parts, pieces = list[Node](), []
    for start in range(0, node.shape[axis], rows):
        shape = replaced(node.shape, axis, min(rows, node.shape[axis] - start))
        low, high = (max(0, at - corner[axis]) for at in (start, start + rows))
        if (own := data[(slice(None),) * axis + (slice(low, high),)]).size:
            at = replaced(corner, axis, max(0, corner[axis] - start))
            pieces.append(piece(entry, f".shard{len(parts)}", Spec(shape, node.dtype), at, own))
        parts.append(pieces[-1].node if own.size else filled(0, node.dtype, shape))
    return Stored(_Shards(node, parts, axis), pieces)
