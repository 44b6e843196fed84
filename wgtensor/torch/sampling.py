"""pyg-lib's neighbour samplers, on graphs in compressed form."""

from __future__ import annotations

from typing import Any, cast

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.cells.host import concrete
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.graph.arguments import immediate, node_list
from wgtensor.graph.neighborhoods import drawn_edges, relabelled
from wgtensor.kernels.array import Array
from wgtensor.kernels.derived import derived
from wgtensor.ops.arguments import index_of
from wgtensor.tensor import Tensor
from wgtensor.torch.randomness import GENERATOR

EdgeType = tuple[str, str, str]
_NODE_BITS = 32  # A sampled node is a key: the number of its seed's subgraph, and then its own.
_NODE_MASK = 2**_NODE_BITS - 1


@immediate
def edges_from_pointers(pointers: Tensor, targets: Tensor) -> Tensor:
    """It is cached on the targets' buffer, so that each walk finds the edges already sorted."""
    starts, ends = (concrete(x._value(), "needs data", "", "") for x in (pointers, targets))

    def build(ends: Array) -> tuple[Array, ...]:
        sources = wt.repeat_interleave(wrap(starts).diff(), output_size=ends.shape[0])
        return cast(Array, wt.stack([sources, wrap(ends).long()]).int()._value()), starts

    return wrap(derived(ends, ("edges by", starts), build)[0])


def _hop(
    pointers: Tensor, sources: Tensor, frontier: Tensor, count: int, replace: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """For each drawn edge: its place in the frontier, its place in the graph, and its source."""
    nodes = frontier & _NODE_MASK
    first = pointers[nodes]
    ranges: list[Value] = [index_of(first), index_of(pointers[nodes + 1] - first)]
    owners, places = (
        wrap(x).long() for x in drawn_edges(ranges[0], ranges[1], count, replace, GENERATOR)
    )
    return owners, places, (frontier - nodes)[owners] + sources[places]


@immediate
def hetero_neighbor_sample(
    node_types: list[str],
    edge_types: list[EdgeType],
    pointers: dict[str, Tensor],
    sources: dict[str, Tensor],
    seeds: dict[str, Tensor],
    counts: dict[str, list[int]],
    node_time: Any,
    seed_time: Any,
    is_by_column: bool,
    replace: bool,
    is_directed: bool,
    is_disjoint: bool,
    *_: Any,
) -> tuple[Any, ...]:
    """The arguments and results are those of pyg-lib's op of this name."""
    if node_time is not None or seed_time is not None or not (is_by_column and is_directed):
        raise error(NotImplementedError, "temporal and induced sampling need pyg-lib")
    nothing = wt.zeros(0, dtype=wt.long)
    nodes, subgraphs = dict.fromkeys(node_types, nothing), 0
    for kind, given in seeds.items():
        nodes[kind] = wrap(node_list(given, "input_nodes", None)).long()
        if is_disjoint:
            nodes[kind] += wt.arange(subgraphs, subgraphs := subgraphs + len(given)) << _NODE_BITS
    reached = {kind: [len(each)] for kind, each in nodes.items()}
    names = {"__".join(relation): relation for relation in edge_types}
    rows, columns, edges = [{name: [nothing] for name in names} for _ in range(3)]
    for hop in range(max(map(len, counts.values()), default=0)):
        known = {kind: len(each) for kind, each in nodes.items()}
        for name, relation in names.items():
            source, target = relation[::2]
            start = known[target] - reached[target][-1]
            frontier = nodes[target][start : known[target]]
            owners, places, found = _hop(
                pointers[name], sources[name], frontier, counts[name][hop], replace
            )
            new, labels = map(wrap, relabelled(nodes[source]._value(), found._value()))
            nodes[source] = wt.cat([nodes[source], new])
            rows[name].append(labels.long())
            columns[name].append(owners + start)
            edges[name].append(places)
        for kind, each in nodes.items():
            reached[kind].append(len(each) - known[kind])
    if is_disjoint:
        nodes = {kind: wt.stack([x >> _NODE_BITS, x & _NODE_MASK], 1) for kind, x in nodes.items()}
    drawn = {name: [len(each) for each in parts[1:]] for name, parts in edges.items()}
    joined = [
        {name: wt.cat(parts) for name, parts in each.items()} for each in (rows, columns, edges)
    ]
    return joined[0], joined[1], nodes, joined[2], reached, drawn


def neighbor_sample(
    pointers: Tensor, sources: Tensor, seeds: Tensor, counts: list[int], *options: Any
) -> tuple[Any, ...]:
    """A graph with one type of node and of edge."""
    edge = "node__to__node"
    graph = ["node"], [("node", "to", "node")], {edge: pointers}, {edge: sources}
    found = hetero_neighbor_sample(*graph, {"node": seeds}, {edge: counts}, *options)
    return tuple([next(iter(each.values())) for each in found])
