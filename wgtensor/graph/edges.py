"""Sorting edge lists, and merging their duplicates."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import float32, int32
from wgtensor.errors import error, named
from wgtensor.graph.adjacency import pair_keys, row_of, run_starts, sorted_pairs, stacked
from wgtensor.graph.arguments import edge_list, immediate, node_count
from wgtensor.kernels.array import Array
from wgtensor.ops.arguments import TensorLike, long_tensor, one_of, value_of
from wgtensor.ops.indexing.checks import along, require
from wgtensor.ops.indexing.masks import ASCENDING, true_positions
from wgtensor.ops.indexing.segments import Segments
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.scans import scan
from wgtensor.primitives.views import concatenate, iota, roll
from wgtensor.tensor import Tensor

_NOT_GIVEN: Any = object()
_COMBINES = {
    **dict.fromkeys(("sum", "add"), "add"),
    **dict.fromkeys(("min", "amin"), "minimum"),
    **dict.fromkeys(("max", "amax"), "maximum"),
    "mul": "mul",
    "mean": "mean",
    "any": "first",
}


@named
def coalesce(
    edge_index: TensorLike,
    edge_attr: Any = _NOT_GIVEN,
    num_nodes: int | None = None,
    reduce: str = "sum",
    is_sorted: bool = False,
    sort_by_row: bool = True,
) -> Any:
    """Sort the edges and merge duplicates. Given `edge_attr`, even None, it returns a pair.

    The attributes, a tensor or a list of tensors, merge by "sum", "mean", "min", "max", "mul" or
    "any", which takes the first. The mean of integers is float32.

    >>> edges, weights = wt.graph.coalesce([[1, 0, 1], [2, 5, 2]], wt.tensor([1.0, 2.0, 4.0]))
    >>> edges.tolist(), weights.tolist()
    ([[0, 1], [5, 2]], [2.0, 5.0])
    """
    return _merged(edge_index, edge_attr, num_nodes, reduce, is_sorted, sort_by_row, False)


@named
def to_undirected(
    edge_index: TensorLike,
    edge_attr: Any = _NOT_GIVEN,
    num_nodes: int | None = None,
    reduce: str = "add",
) -> Any:
    """Add each edge's reverse, and `coalesce`.

    >>> wt.graph.to_undirected([[0, 1, 1], [1, 0, 2]]).tolist()
    [[0, 1, 1, 2], [1, 0, 2, 1]]
    """
    if isinstance(edge_attr, Integral):  # PyTorch Geometric takes the count in this place too.
        edge_attr, num_nodes = _NOT_GIVEN, int(edge_attr)
    return _merged(edge_index, edge_attr, num_nodes, reduce, False, True, True)


def _merged(
    edge_index: TensorLike,
    edge_attr: Any,
    num_nodes: int | None,
    reduce: str,
    is_sorted: bool,
    sort_by_row: bool,
    both_ways: bool,
) -> Any:
    one_of(reduce, "reduce", tuple(_COMBINES))
    edges, (size, _) = edge_list(edge_index, None if num_nodes is None else node_count(num_nodes))
    is_list = isinstance(edge_attr, (list, tuple)) and all(hasattr(x, "shape") for x in edge_attr)
    is_absent = edge_attr is None or edge_attr is _NOT_GIVEN
    attributes = [value_of(x) for x in (edge_attr if is_list else [edge_attr] * (not is_absent))]
    for each in attributes:
        if each.shape[:1] != edges.shape[1:]:
            raise error(ValueError, f"edge_attr has shape {each.shape}, for {edges.shape[1]} edges")
    distinct, order, starts = _distinct(edges, size, is_sorted, int(not sort_by_row), both_ways)
    result = long_tensor(distinct)
    if is_absent:
        return result if edge_attr is _NOT_GIVEN else (result, None)
    if both_ways:
        order = ew.where(ew.lt(order, edges.shape[1]), order, ew.sub(order, edges.shape[1]))
    ids = ew.sub(scan("add", ew.cast(starts, int32), 0), 1)
    merged = [_reduced(x, order, ids, distinct.shape[1], _COMBINES[reduce]) for x in attributes]
    return result, merged if is_list else merged[0]


@immediate
def _distinct(
    edges: Array, size: int, is_sorted: bool, by: int, both_ways: bool
) -> tuple[Value, Value, Value]:
    """The distinct edges, the order of all edges, and where in it each distinct one starts."""
    major, minor = row_of(edges, by), row_of(edges, 1 - by)
    if both_ways:
        major, minor = concatenate([major, minor], 0), concatenate([minor, major], 0)
    if is_sorted:
        keys, order = pair_keys(major, minor), iota(major.shape, 0)
        rises = ew.logical_or(ew.le(roll(keys, 0, 1), keys), ew.eq(order, 0))
        require(rises, "is_sorted=True, but the edges are not sorted by both of their ends")
    else:
        major, minor, order = sorted_pairs(major, minor, size)
    starts = fused(run_starts)(major, minor)
    return _chosen(true_positions(starts), *(major, minor)[:: -1 if by else 1]), order, starts


@fused
def _chosen(places: Value, first: Value, second: Value) -> Value:
    return stacked(gather(first, places, 0, ASCENDING), gather(second, places, 0, ASCENDING))


def _reduced(x: Value, order: Value, ids: Value, size: int, combine: str) -> Tensor:
    rank = len(x.shape)
    if combine == "first":
        firsts = Segments(ids, size, 0, is_sorted=True).reduce("minimum", order)
        return wrap(gather(x, along(firsts, 0, rank), 0))
    segments = Segments(along(ids, 0, rank), size, 0, is_sorted=True)
    x = gather(x, along(order, 0, rank), 0)
    if combine == "mean":
        return wrap(segments.mean(x if x.dtype.is_inexact else ew.cast(x, float32)))
    return wrap(segments.reduce(combine, x))
