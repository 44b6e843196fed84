"""Stores fixed float32 tensors as float16 or int8. The page still computes in float32.

Every choice and every scale is made from an entry's data, which has only the elements that ship.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.core.value import Spec
from wgtensor.dtypes import DType, float16, float32, int8
from wgtensor.exporting.contents import Entry
from wgtensor.exporting.nodes import Node, view_of
from wgtensor.exporting.rewriting import (
    Model,
    Stored,
    apply,
    cast,
    composed,
    corner_of,
    op,
    piece,
    rewritten,
)
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.primitives.bags import BagSum
from wgtensor.primitives.convolution import INPUTS, OUTPUTS, Convolution
from wgtensor.primitives.indexing import Gather
from wgtensor.primitives.matmul import MatMul
from wgtensor.primitives.views import Reinterpret, Strided

# A smaller tensor would save little, and is often one whose error counts for much: a bias, a
# norm's scale, or the frequencies that positions are multiplied by.
FEWEST_ELEMENTS = 1024
FEWEST_PER_SCALE = 16  # With fewer, int8 saves too little beside float16.
LARGEST_INT8 = 127
LARGEST_QUANTIZED = 2.0**100  # Beyond it are stand-ins for infinity, as in a mask.

_Users = Mapping[Node, Sequence[Node]]


@dataclass(frozen=True)
class _Half:
    data: Node

    def viewed(self, layout: Layout) -> _Half:
        return _Half(view_of(self.data, layout))

    def gathered(self, primitive: Gather, index: Node) -> Node:
        return cast(op(primitive, self.data, index), float32)

    def multiplied(self, left: Node, primitive: MatMul) -> Node:
        return op(MatMul(widens=True), left, self.data)

    def whole(self, user: Node | None) -> Node:
        return cast(self.data, float32)


@dataclass(frozen=True)
class _Quantized:
    """Integers times scales. The layout spreads the scales over the integers' shape."""

    data: Node
    scales: Node
    layout: Layout

    def viewed(self, layout: Layout) -> _Quantized | None:
        spread = composed(self.layout, layout)
        return spread and _Quantized(view_of(self.data, layout), self.scales, spread)

    def gathered(self, primitive: Gather, index: Node) -> Node:
        rows, scales = (op(primitive, x, index) for x in (self.data, self._spread(self.layout)))
        return apply("mul", cast(rows, float32), scales)

    def multiplied(self, left: Node, primitive: MatMul) -> Node | None:
        """A scale for each column goes on the result, and one for each row on the other operand."""
        (*batch, down, across), offset = self.layout[1:]
        if not down:
            product = op(MatMul(widens=True), left, self.data)
            scales = self._spread(Layout(product.shape, (*batch, 0, across), offset))
            return apply("mul", product, scales)
        if not across:
            scales = self._spread(Layout(left.shape, (*batch, 0, down), offset))
            return op(MatMul(widens=True), apply("mul", left, scales), self.data)
        return None

    def whole(self, user: Node | None) -> Node:
        return apply("mul", cast(self.data, float32), self._spread(self.layout))

    def _spread(self, layout: Layout) -> Node:
        return view_of(self.scales, layout)


def rounded(model: Model, dtype: DType) -> Model:
    """With int8, a tensor that is not for products or lookups alone becomes float16."""
    users: dict[Node, list[Node]] = {}
    for node in model.work:
        for arg in dict.fromkeys(node.args):
            users.setdefault(arg, []).append(node)
    stored = {}
    for node, entry in model.entries.items():
        is_large = node.is_fixed and node.dtype is float32 and entry.data.size >= FEWEST_ELEMENTS
        if is_large and not _is_used_exactly(node, users):
            entry = entry._replace(data=entry.data.reshape(entry.box.shape), is_rounded=True)
            axes = _axes_of_one_scale(node, users) if dtype is int8 else ()
            if found := _quantized(node, entry, axes) or _halved(node, entry):
                stored[node] = found
    return rewritten(model, stored)


def _is_used_exactly(node: Node, users: _Users) -> bool:
    """Whether it is compared, searched or made into integers, where a small error is a jump."""
    waiting, seen = [node], {node}
    while waiting:
        for user in users.get(waiting.pop(), ()):
            if not user.dtype.is_inexact or type(user.primitive) is Reinterpret:
                return True
            if (user.is_fixed or type(user.primitive) is Strided) and user not in seen:
                seen.add(user)
                waiting.append(user)
    return False


def _halved(node: Node, entry: Entry) -> Stored | None:
    """If even the largest value is below float16's normal numbers, all of them lose digits."""
    limits, largest = np.finfo(np.float16), _largest(entry.data, where=np.isfinite(entry.data))
    if largest > limits.max or 0 < largest < limits.smallest_normal:
        return None
    data = entry.data.astype(np.float16)
    half = piece(entry, "", Spec(node.shape, float16), corner_of(node, entry), data)
    return Stored(_Half(half.node), [half])


def _quantized(node: Node, entry: Entry, axes: tuple[int, ...]) -> Stored | None:
    """One scale serves all the elements along the axes."""
    if prod(entry.data.shape[axis] for axis in axes) < FEWEST_PER_SCALE:
        return None
    largest = _largest(entry.data, axis=axes, keepdims=True)
    if not 1 / LARGEST_QUANTIZED < largest.max() < LARGEST_QUANTIZED:  # Nor is NaN.
        return None
    # Most GPUs flush a smaller scale to 0.
    steps = np.maximum(largest / LARGEST_INT8, np.finfo(np.float32).smallest_normal)
    counts = entry.data / steps
    corner, data = corner_of(node, entry), np.rint(counts, out=counts).astype(np.int8)
    integers = piece(entry, "", Spec(node.shape, int8), corner, data)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(node.shape))
    corner = tuple(0 if axis in axes else at for axis, at in enumerate(corner))
    scales = piece(entry, ".scale", Spec(shape, float32), corner, steps)
    form = _Quantized(integers.node, scales.node, row_major(shape).broadcast(node.shape))
    return Stored(form, [integers, scales])


def _largest(data: npt.NDArray[Any], **options: Any) -> Any:
    """In size. `abs` would make a copy."""
    return np.maximum(data.max(initial=0, **options), -data.min(initial=0, **options))


def _axes_of_one_scale(node: Node, users: _Users) -> tuple[int, ...]:
    """Those that its first product sums over, or else those of a row that is looked up.

    There are none if it has any other use, or if that would leave one scale for all of it.
    """
    found: list[tuple[bool, tuple[int, ...]]] = []
    for user, operand, layout in _uses(node, row_major(node.shape), users):
        if layout is None or not (within := _axes_of_a_channel(user, operand)):
            return ()
        dims = [(layout.shape[axis], abs(layout.strides[axis])) for axis in within]
        axes = tuple(
            axis
            for axis, (size, stride) in enumerate(row_major(node.shape).dims())
            if any(0 < step < size * stride and stride < length * step for length, step in dims)
        )
        found.append((isinstance(user.primitive, Gather | BagSum), axes))
    axes = min(found, key=lambda use: use[0])[1] if found else ()
    return axes if prod(node.shape[axis] for axis in axes) < prod(node.shape) else ()


def _uses(
    node: Node, layout: Layout | None, users: _Users
) -> Iterator[tuple[Node, Node, Layout | None]]:
    """Each op beyond the views, its operand, and that one's layout over the tensor, if any."""
    for user in users.get(node, ()):
        if type(user.primitive) is Strided:
            yield from _uses(user, layout and composed(layout, user.primitive.layout), users)
        else:
            yield user, node, layout


def _axes_of_a_channel(user: Node, operand: Node) -> Sequence[int]:
    primitive, position, rank = user.primitive, user.args.index(operand), len(operand.shape)
    if type(primitive) is MatMul:
        return [rank - 1 - position]
    if type(primitive) is Convolution and (primitive.wanted, position) == (OUTPUTS, 1):
        return range(2, rank)
    if type(primitive) is Convolution and (primitive.wanted, position) == (INPUTS, 0):
        return [1, *range(3, rank)]
    if type(primitive) is BagSum and not position:
        return [rank - 1]
    if isinstance(primitive, Gather) and primitive.span == 1:
        lengths = enumerate(user.args[1].shape)
        return [axis for axis, size in lengths if axis != primitive.axis and size == 1]
    return []
