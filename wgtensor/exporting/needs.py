"""Which elements of each value can affect the results. The export ships no others.

A need is a mask on the host that broadcasts to its value. It passes from the results back through
each op, by that op's rule. An op without a rule needs all of its arguments, which is always right.
"""

from __future__ import annotations

import operator
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import singledispatch
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.compiler.graph import Result
from wgtensor.exporting.nodes import Node, ancestors, seen_as
from wgtensor.exporting.sizes import Pinned, has_sizes
from wgtensor.gpu.browser import Browser
from wgtensor.kernels.layout import Layout, Shape, replaced
from wgtensor.primitives.attention import Attention
from wgtensor.primitives.averages import Average, ScatterMean
from wgtensor.primitives.bags import BagSum
from wgtensor.primitives.convolution import Convolution, MaxPool, Winners
from wgtensor.primitives.cross_entropy import BinaryCrossEntropy
from wgtensor.primitives.distances import GapLength, GapPeak, GapSum
from wgtensor.primitives.elementwise import Elementwise
from wgtensor.primitives.indexing import Gather, Narrow, Ranking, Scatter
from wgtensor.primitives.matmul import MatMul
from wgtensor.primitives.pairs import AsComplex, AsReal
from wgtensor.primitives.reductions import Reduce, Softmax
from wgtensor.primitives.rowwise import RowKernel
from wgtensor.primitives.scans import Recurrence, Scan
from wgtensor.primitives.sorting import ArgRank, ArgSort, Search
from wgtensor.primitives.views import Concatenate, Ignore, Place, Reinterpret, Strided

Mask = npt.NDArray[Any]
ALL, NONE = np.array(True), np.array(False)


def needs(roots: Mapping[Node, Mask], ends: Container[Node] = ()) -> dict[Node, Mask]:
    """The nodes that the roots need, up to the ends. Only a fixed node or a leaf keeps its mask."""
    waiting, found = dict(roots), {}
    for node in reversed(ancestors(roots, ends)):
        if 0 in node.shape or not (mask := waiting.pop(node, NONE)).any():
            continue
        mask = _compact(mask, len(node.shape))
        found[node] = mask if node.is_fixed or not node.args else ALL
        if node.args and node not in ends:
            masks = _needs_of_args(node, mask) if node.has_data else ()
            for arg, own in zip(node.args, masks or [ALL] * len(node.args), strict=True):
                waiting[arg] = waiting.get(arg, NONE) | own
    return found


def _needs_of_args(node: Node, mask: Mask) -> Sequence[Mask]:
    """A mask is 1 long on each axis that has a size from the page."""
    try:
        return _rule(node.primitive, mask, *node.args)
    except Pinned:  # The rule would follow single elements along such an axis.
        return ()


def elements_of(shape: Shape, layouts: Iterable[Layout]) -> Mask:
    mask = np.zeros(shape, bool)
    for layout in layouts:
        seen_as(mask, layout.unexpanded())[...] = True
    return mask


def _compact(mask: Mask, rank: int) -> Mask:
    """It is 1 long on each axis along which it does not vary."""
    for axis in range(mask.ndim):
        if np.array_equal(some := mask.any(axis, keepdims=True), mask.all(axis, keepdims=True)):
            mask = np.asarray(some)
    return np.reshape(mask, mask.shape or (1,) * rank)


def _mixing(mask: Mask, axes: Iterable[int], *args: Node) -> list[Mask]:
    """For an op that mixes elements only along the axes, and may broadcast its arguments."""
    if mask.all():
        return [ALL] * len(args)
    mask = np.asarray(mask.any(tuple(axes), keepdims=True))
    return [_fitted(mask, x.shape) if len(x.shape) == mask.ndim else ALL for x in args]


def _fitted(mask: Mask, shape: Shape) -> Mask:
    axes = tuple(axis for axis, size in enumerate(shape) if size != mask.shape[axis])
    return np.asarray(mask.any(axes, keepdims=True))


def _is_known(node: Node) -> bool:
    """Whether the host can have its value. One that the page could only fuse is too large."""
    while type(node.primitive) is Strided and node.primitive.layout.expanded_axes():
        node = node.args[0]
    return node.is_fixed and 0 < prod(node.shape) * node.dtype.itemsize <= Browser.max_buffer


def _unexpanded(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    return np.asarray(array[tuple(slice(None if step else 1) for step in array.strides)])


def _rows(index: Node, size: int, wraps: bool) -> npt.NDArray[Any]:
    """A known index, with `size` for each value that is out of range."""
    rows = index.on_host.astype(np.int64)
    rows = np.where(rows < 0, rows + size, rows) if wraps else rows
    return np.where((rows >= 0) & (rows < size), rows, size)


def _marked(rows: npt.NDArray[Any], mask: Mask, axis: int, size: int) -> Mask:
    """Which of `size` rows along the axis the index names, where the mask is set."""
    rows = np.where(mask, rows, size)
    marked = np.zeros(replaced(rows.shape, axis, size + 1), bool)
    np.put_along_axis(marked, rows, True, axis)
    return np.delete(marked, size, axis)


@singledispatch
def _rule(primitive: Any, mask: Mask, *args: Node) -> Sequence[Mask]:
    """The need of each argument, given the result's. Nothing stands for all of each."""
    return ()


@_rule.register(Strided)
def _strided(primitive: Strided, mask: Mask, x: Node) -> Sequence[Mask]:
    if has_sizes((primitive, x.shape)):
        return _in_last_axes(primitive.layout, mask, x.shape)
    layout = primitive.layout.unexpanded()
    mask = _fitted(mask, layout.shape)
    if mask.all() and layout.size == prod(x.shape) and not layout.may_overlap():
        return ()
    found = np.zeros(x.shape, bool)
    np.copyto(seen_as(found, layout), True, where=mask)
    return [found]


def _in_last_axes(layout: Layout, mask: Mask, shape: Shape) -> Sequence[Mask]:
    """A view's need of the fixed axes at the end of a shape, whatever it needs of the others."""
    tail = tuple(takewhile(lambda size: type(size) is int, reversed(shape)))[::-1]
    if 0 in tail:
        return ()
    while not all(type(size) is int or stride % prod(tail) == 0 for size, stride in layout.dims()):
        tail = tail[1:]  # The view goes along the first of them, as far as a size says.
    block, places = prod(tail), np.zeros((1,) * mask.ndim, np.int64)
    for axis, (size, stride) in enumerate(layout.dims()):
        if stride % block:
            steps = np.arange(operator.index(size)) * operator.index(stride % block)
            places = places + steps.reshape(replaced((1,) * mask.ndim, axis, -1))
    places = (places + operator.index(layout.offset % block)) % block
    found = np.zeros(block, bool)
    found[np.broadcast_arrays(places, mask)[0][np.broadcast_arrays(places, mask)[1]]] = True
    return [found.reshape((1,) * (len(shape) - len(tail)) + tail)]


@_rule.register(Place)
def _place(primitive: Place, mask: Mask, base: Node, source: Node) -> Sequence[Mask]:
    kept = np.broadcast_to(mask, base.shape).copy()
    region = seen_as(kept, primitive.region)
    written = region.copy().reshape(source.shape)
    region[...] = False
    return kept, written


@_rule.register(Concatenate)
def _concatenate(primitive: Concatenate, mask: Mask, *pieces: Node) -> Sequence[Mask]:
    if mask.shape[primitive.axis] == 1:
        return [mask] * len(pieces)
    return np.split(mask, primitive.starts[1:-1], primitive.axis)


@_rule.register(Ignore)
def _ignore(primitive: Ignore, mask: Mask, kept: Node, *ignored: Node) -> Sequence[Mask]:
    return [mask] + [NONE] * len(ignored)


@_rule.register(Elementwise)
def _elementwise(primitive: Elementwise, mask: Mask, *args: Node) -> Sequence[Mask]:
    if primitive.function == "select_word" and _is_known(args[0]):
        condition = _unexpanded(args[0].on_host) != 0
        return mask, mask & condition, mask & ~condition
    return [mask] * len(args)


@_rule.register(Narrow | BinaryCrossEntropy | GapSum | GapPeak | GapLength | Average)
def _broadcasting(primitive: Any, mask: Mask, *args: Node) -> Sequence[Mask]:
    """Each keeps its arguments' rank, and is 1 long on any axis that it reduces."""
    return _mixing(mask, (), *args)


@_rule.register(Reduce)
def _reduce(primitive: Reduce, mask: Mask, x: Node) -> Sequence[Mask]:
    return [np.expand_dims(mask, primitive.axes)]


@_rule.register(Softmax)
def _softmax(primitive: Softmax, mask: Mask, x: Node) -> Sequence[Mask]:
    return _mixing(mask, [primitive.axis], x)


@_rule.register(Scan | Recurrence)
def _scan(primitive: Scan | Recurrence, mask: Mask, *args: Node) -> Sequence[Mask]:
    flipped = () if primitive.reverse else primitive.axis
    reached = np.logical_or.accumulate(np.flip(mask, flipped), primitive.axis)
    return _mixing(np.flip(reached, flipped), (), *args)


@_rule.register(ArgSort | ArgRank | Ranking | Reinterpret)
def _along_the_last_axis(primitive: Any, mask: Mask, *args: Node) -> Sequence[Mask]:
    return _mixing(mask, [-1], *args)


@_rule.register(AsReal)
def _as_real(primitive: AsReal, mask: Mask, z: Node) -> Sequence[Mask]:
    return [np.asarray(mask.any(-1))]


@_rule.register(AsComplex)
def _as_complex(primitive: AsComplex, mask: Mask, x: Node) -> Sequence[Mask]:
    return [mask[..., None]]


@_rule.register(Search)
def _search(primitive: Search, mask: Mask, haystack: Node, needles: Node) -> Sequence[Mask]:
    return *_mixing(mask, [-1], haystack), mask


@_rule.register(MatMul)
def _product(primitive: MatMul, mask: Mask, a: Node, b: Node) -> Sequence[Mask]:
    return _mixing(mask, [-1], a) + _mixing(mask, [-2], b)


@_rule.register(Convolution)
def _convolution(primitive: Convolution, mask: Mask, *args: Node) -> Sequence[Mask]:
    """A letter names each of a tensor's first three axes, and the others are the windows'."""
    labelled = np.asarray(mask.any(tuple(range(3, mask.ndim))))
    found = []
    for role in primitive.given():
        shared = "".join(label for label in role if label in primitive.wanted)
        added = [axis for axis in range(mask.ndim) if axis > 2 or role[axis] not in shared]
        found.append(np.expand_dims(np.einsum(f"{primitive.wanted}->{shared}", labelled), added))
    return found


@_rule.register(MaxPool | Winners)
def _pooling(primitive: MaxPool | Winners, mask: Mask, *args: Node) -> Sequence[Mask]:
    return _mixing(mask, range(-len(primitive.slides), 0), *args)


@_rule.register(Result)
def _result(primitive: Result, mask: Mask, call: Node) -> Sequence[Mask]:
    """The results of these calls have one rank, so their needs can be joined."""
    if isinstance(call.primitive, RowKernel):
        return [np.asarray(mask.any(call.primitive.axes, keepdims=True))]
    if isinstance(call.primitive, Attention) and not primitive.number:
        return [np.asarray(mask.any(-1, keepdims=True))]
    return ()


@_rule.register(RowKernel)
def _rows_apart(primitive: RowKernel, mask: Mask, *args: Node) -> Sequence[Mask]:
    return _mixing(mask, (), *args)


@_rule.register(Attention)
def _attention(primitive: Attention, mask: Mask, *args: Node) -> Sequence[Mask]:
    query, key, value, bias, *words = args
    masks = _mixing(mask, (), query) + _mixing(mask, [-2], key, value) + _mixing(mask, (), bias)
    return masks + [ALL] * len(words)


@_rule.register(Gather)
def _gather(primitive: Gather, mask: Mask, x: Node, index: Node) -> Sequence[Mask]:
    axis, end = primitive.axis, primitive.axis + primitive.span
    if x.has_data and _is_known(index) and not has_sizes(x.shape[axis:end]):
        sizes = x.shape[axis:end]
        read = _marked(_rows(index, prod(sizes), primitive.rule.wraps), mask, axis, prod(sizes))
    else:
        sizes, read = (1,) * primitive.span, np.asarray(mask.any(axis, keepdims=True))
    shape = (*read.shape[:axis], *sizes, *read.shape[axis + 1 :])
    return read.reshape(shape), _fitted(mask, index.shape)


@_rule.register(Scatter | ScatterMean)
def _scatter(primitive: Scatter | ScatterMean, mask: Mask, *args: Node) -> Sequence[Mask]:
    base, index, source, *counts = args
    axis, size = primitive.axis, base.shape[primitive.axis]
    kept, (lands,) = mask, _mixing(mask, [axis], source)
    if _is_known(index) and not has_sizes(size):
        rows = _rows(index, size, primitive.rule.wraps)
        targets = np.broadcast_to(mask, replaced(mask.shape, axis, size))
        lands = np.take_along_axis(np.insert(targets, size, False, axis), rows, axis)
        if isinstance(primitive, Scatter) and primitive.combine in ("assign", "unique"):
            kept = mask & ~_marked(rows, ALL, axis, size)
    return kept, ALL, lands, *_mixing(mask, (), *counts)


@_rule.register(BagSum)
def _bags(primitive: BagSum, mask: Mask, table: Node, ids: Node, *others: Node) -> Sequence[Mask]:
    (read,), axis = _mixing(mask, [-2], table), len(table.shape) - 2
    if _is_known(ids) and not has_sizes(table.shape[axis]):
        read = _marked(_rows(ids, table.shape[axis], False), read, axis, table.shape[axis])
    return [read, ALL] + [ALL] * len(others)
