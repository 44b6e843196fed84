"""Sorted edges, and the ranges of them that belong to nodes.

Nothing here has an element for each node, so a graph's cost follows its edges however large its
node numbers are.
"""

from __future__ import annotations

from typing import NamedTuple, cast

from wgtensor.cells.host import to_host
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import int32, int64
from wgtensor.kernels.array import Array
from wgtensor.kernels.derived import derived
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.sort import sort_keys
from wgtensor.ops.indexing.masks import ASCENDING
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import search
from wgtensor.primitives.views import concatenate, iota, roll, strided, unsqueeze, zeros


def row_of(edges: Value, number: int) -> Value:
    return strided(edges, row_major(edges.shape).select(0, number))


def stacked(first: Value, second: Value) -> Value:
    return concatenate([unsqueeze(first, 0), unsqueeze(second, 0)], 0)


def pair_keys(major: Value, minor: Value) -> Value:
    """int64s in the order of the pairs."""
    return ew.apply("from_words", minor, major, dtype=int64)


def sorted_pairs(major: Value, minor: Value, limit: int) -> tuple[Value, Value, Value]:
    """Both vectors, of numbers below `limit`, in the pairs' stable order; and that order."""
    bits = max(1, (limit - 1).bit_length())
    by_minor = sort_keys(cast(Array, minor), bits)[1]
    major, by_major = sort_keys(cast(Array, gather(major, by_minor, 0)), bits)
    order = gather(by_minor, by_major, 0)
    return major, gather(minor, order, 0), order


def run_starts(*vectors: Value) -> Value:
    """Where any of the vectors differs from its element before."""
    starts = ew.eq(iota(vectors[0].shape, 0), 0)
    for each in vectors:
        starts = ew.logical_or(starts, ew.ne(each, roll(each, 0, 1)))
    return starts


def expanded(lengths: Value) -> tuple[Value, Value]:
    """For each element of consecutive runs of these lengths: its run, and its place in that."""
    total = int(to_host(_wide_total(lengths)))
    require_countable((total,))
    ends = scan("add", lengths, 0)
    runs = search(ends, iota((total,), 0), right=True)
    return runs, _places_in(runs, ew.sub(ends, lengths))


@fused
def _wide_total(lengths: Value) -> Value:
    return reduce("add", ew.cast(lengths, int64), (0,))


@fused
def _places_in(runs: Value, starts: Value) -> Value:
    return ew.sub(iota(runs.shape, 0), gather(starts, runs, 0, ASCENDING))


class Adjacency(NamedTuple):
    """Edges, sorted by one end and then by the other. A *place* is a position in that order."""

    keys: Value
    order: Value  # Each place's edge.

    @staticmethod
    def of(edges: Array, by: int, num_nodes: int) -> Adjacency:
        """It is cached on the edges' buffer, so only the first use of an edge list sorts it."""

        def build(edges: Array) -> tuple[Array, ...]:
            major, minor, order = sorted_pairs(row_of(edges, by), row_of(edges, 1 - by), num_nodes)
            return cast(tuple[Array, ...], (pair_keys(major, minor), order))

        return Adjacency(*derived(edges, ("adjacency", by), build))

    def ranges(self, nodes: Value) -> tuple[Value, Value]:
        """Each node's first place, and its degree."""
        first, end = (_first_place(self.keys, nodes, after) for after in (0, 1))
        return first, ew.sub(end, first)

    def neighbors(self, places: Value) -> Value:
        return _low_words(self.keys, places)

    def has(self, nodes: Value, neighbors: Value) -> Value:
        return _is_among(self.keys, pair_keys(nodes, neighbors))


@fused
def _first_place(keys: Value, nodes: Value, after: int) -> Value:
    return search(keys, pair_keys(ew.add(nodes, after), zeros(nodes)), right=False)


@fused
def _low_words(keys: Value, places: Value) -> Value:
    return ew.apply("low_word", gather(keys, places, 0), dtype=int32)


@fused
def _is_among(keys: Value, wanted: Value) -> Value:
    place = ew.minimum(search(keys, wanted, right=False), keys.shape[0] - 1)
    return ew.eq(gather(keys, place, 0), wanted)
