"""Sampling the neighbourhoods of some nodes, hop by hop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, int32
from wgtensor.errors import named
from wgtensor.graph.adjacency import Adjacency, expanded, run_starts, stacked
from wgtensor.graph.arguments import edge_list, immediate, node_count, node_list
from wgtensor.kernels.array import Array, constant
from wgtensor.ops.arguments import TensorLike, int_of, ints_of, long_tensor
from wgtensor.ops.factories.generator import Generator, new_key
from wgtensor.ops.indexing.masks import ASCENDING, true_positions
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather, scatter
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import argsort
from wgtensor.primitives.views import concatenate, iota, narrow, zeros
from wgtensor.tensor import Tensor


class Subgraph(NamedTuple):
    """What `sample_neighbors` gives, with the names of a batch from PyG's `NeighborLoader`."""

    n_id: Tensor  # Each node's number in the whole graph: the seeds, then each hop's new nodes.
    edge_index: Tensor  # The sampled edges, between positions in `n_id`.
    e_id: Tensor  # Each edge's position in the whole edge list.
    num_sampled_nodes: list[int]  # The seeds, and the new nodes of each hop.
    num_sampled_edges: list[int]  # In each hop.


@named
def sample_neighbors(
    edge_index: TensorLike,
    input_nodes: TensorLike,
    num_neighbors: Sequence[int],
    *,
    num_nodes: int | None = None,
    replace: bool = False,
    generator: Generator | None = None,
) -> Subgraph:
    """In hop `n`, draw `num_neighbors[n]` of the edges that lead to each node of the hop before.

    -1 takes them all. The first call on an edge list sorts it. Later calls on the same tensor cost
    only what they sample.

    >>> found = wt.graph.sample_neighbors([[7, 5, 9], [5, 3, 8]], [3], [2, 2])
    >>> found.n_id.tolist(), found.edge_index.tolist(), found.e_id.tolist()
    ([3, 5, 7], [[1, 2], [0, 1]], [1, 0])
    """
    counts = [int_of(n, "num_neighbors", low=-1) for n in ints_of(num_neighbors, "num_neighbors")]
    given = None if num_nodes is None else node_count(num_nodes)
    edges, (size, _) = edge_list(edge_index, given)
    seeds = node_list(input_nodes, "input_nodes", given)
    return _sampled(edges, size, seeds, counts, replace, generator)


@immediate
def _sampled(
    edges: Array,
    size: int,
    nodes: Value,
    counts: list[int],
    replace: bool,
    generator: Generator | None,
) -> Subgraph:
    adjacency, frontier = Adjacency.of(edges, 1, size), nodes
    links: list[Value] = [constant(0, int32, (2, 0))]
    places: list[Value] = [constant(0, int32, (0,))]
    reached = [nodes.shape[0]]
    for count in counts:
        owners, drawn = drawn_edges(*adjacency.ranges(frontier), count, replace, generator)
        targets = ew.add(owners, nodes.shape[0] - frontier.shape[0])
        frontier, sources = relabelled(nodes, adjacency.neighbors(drawn))
        nodes = concatenate([nodes, frontier], 0)
        links.append(stacked(sources, targets))
        places.append(drawn)
        reached.append(frontier.shape[0])
    ids = gather(adjacency.order, concatenate(places, 0), 0)
    found = long_tensor(nodes), long_tensor(concatenate(links, 1)), long_tensor(ids)
    return Subgraph(*found, reached, [each.shape[0] for each in places[1:]])


def drawn_edges(
    first: Value, degree: Value, count: int, replace: bool, generator: Generator | None
) -> tuple[Value, Value]:
    """Draw from ranges of places. Gives the range of each draw, and its place."""
    count = min(count, INT_MAX)
    if count < 0:
        owners, ranks = expanded(degree)
        return owners, ew.add(gather(first, owners, 0, ASCENDING), ranks)
    taken = ew.mul(ew.minimum(degree, 1), count) if replace else ew.minimum(degree, count)
    owners, ranks = expanded(taken)
    return owners, _places(*new_key(generator), first, degree, owners, ranks, replace)


@fused
def _places(
    low: Value, high: Value, first: Value, degree: Value, owners: Value, ranks: Value, replace: bool
) -> Value:
    first, degree = (gather(each, owners, 0, ASCENDING) for each in (first, degree))
    if replace:
        return ew.add(first, ew.apply("random_below", low, high, iota(owners.shape, 0), degree))
    return ew.add(first, ew.apply("random_place", low, high, owners, ranks, degree))


def relabelled(known: Value, found: Value) -> tuple[Value, Value]:
    """The found nodes that are new, in order of appearance, and where each found node first is
    among the known and the new."""
    count, both = known.shape[0], concatenate([known, found], 0)
    order, own = argsort(both, 0), iota(both.shape, 0)
    # The sort is stable, so each run of equal nodes starts with the earliest.
    run_first = scan("maximum", ew.where(run_starts(gather(both, order, 0)), own, 0), 0)
    earliest = scatter("unique", zeros(order), order, gather(order, run_first, 0), 0)
    is_kept = ew.logical_or(ew.eq(earliest, own), ew.lt(own, count))
    labels = ew.sub(scan("add", ew.cast(is_kept, int32), 0), 1)
    is_new, earliest = (narrow(each, 0, count, found.shape[0]) for each in (is_kept, earliest))
    return gather(found, true_positions(is_new), 0), gather(labels, earliest, 0)
