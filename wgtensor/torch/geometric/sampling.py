"""pyg-lib's neighbour samplers, on graphs in compressed form, wherever the graph lies."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

from wgtensor.torch.geometric import draws
from wgtensor.torch.geometric.runs import positions, ranges_of

Tensors = dict[str, Tensor]
_NODE_BITS = 32  # A sampled node is a key: the number of its seed's subgraph, and then its own.
_NODE_MASK = 2**_NODE_BITS - 1


class _Relation(NamedTuple):
    """One type of edges. Where there are times, each node's edges are sorted by them."""

    pointers: Tensor
    neighbors: Tensor
    node_time: Tensor | None  # Of the neighbours' type.
    edge_time: Tensor | None
    weights: Tensor | None

    def time_at(self, places: Tensor) -> Tensor:
        if self.node_time is not None:
            return self.node_time.index_select(0, self.neighbors[places])
        assert self.edge_time is not None
        return self.edge_time[places]

    def end_at(self, limits: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """Where each range first passes its time limit, by binary search."""
        for _ in range(int((high - low).max()).bit_length() if len(low) else 0):
            middle = (low + high) >> 1
            is_early = self.time_at(middle.clamp_max(len(self.neighbors) - 1)) <= limits
            low = torch.where(is_early & (low < high), middle + 1, low)
            high = torch.where(is_early, high, middle)
        return low

    def draw(
        self, frontier: Tensor, count: int, replace: bool, seed_time: Tensor, takes_last: bool
    ) -> draws.Draws:
        first, end = ranges_of(self.pointers, frontier & _NODE_MASK)
        if self.weights is not None:
            return draws.weighted(first, end - first, self.weights, count, replace)
        if (self.node_time is None and self.edge_time is None) or not len(self.neighbors):
            return draws.uniform(first, end - first, count, replace)
        limits, last = seed_time[frontier >> _NODE_BITS], len(self.neighbors) - 1
        is_reversed = self.time_at(first.clamp_max(last)) > self.time_at((end - 1).clamp_min(0))
        is_reversed &= first < end
        end = self.end_at(limits, first, end)
        if takes_last and count >= 0:
            first = torch.maximum(first, end - count)
        owners, places = draws.uniform(first, end - first, count, replace)
        if is_reversed.any() | (self.time_at(places) > limits[owners]).any():
            raise RuntimeError("neighbor_sample: found an invalid non-sorted temporal neighborhood")
        return owners, places


def _relabelled(known: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
    """The known nodes, then the new ones as they appear; and each found node's place there."""
    both = torch.cat([known, found])
    in_order, order = both.sort(stable=True)
    earliest, own = order[torch.searchsorted(in_order, both)], positions(both)
    is_kept = (earliest == own) | (own < len(known))
    return both[is_kept], (is_kept.cumsum(0) - 1)[earliest[len(known) :]]


def _check(times: int, has_weights: bool, directed: bool, disjoint: bool, strategy: str) -> None:
    if not directed:
        raise NotImplementedError("neighbor_sample: induced subgraphs need torch_sparse")
    if strategy not in ("uniform", "last"):
        raise ValueError(f"neighbor_sample: the strategy is 'uniform' or 'last', not {strategy!r}")
    if times + has_weights > 1:
        raise ValueError("neighbor_sample: give only one of node times, edge times and weights")
    if times and not disjoint:
        raise ValueError("neighbor_sample: temporal sampling needs disjoint subgraphs")


def hetero_neighbor_sample(
    node_types: list[str],
    edge_types: list[tuple[str, str, str]],
    rowptr_dict: Tensors,
    col_dict: Tensors,
    seed_dict: Tensors,
    num_neighbors_dict: dict[str, list[int]],
    node_time_dict: Tensors | None = None,
    edge_time_dict: Tensors | None = None,
    seed_time_dict: Tensors | None = None,
    edge_weight_dict: Tensors | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Any, ...]:
    kinds_of_time = bool(node_time_dict) + bool(edge_time_dict)
    _check(kinds_of_time, bool(edge_weight_dict), directed, disjoint, temporal_strategy)
    model = next(iter((col_dict or seed_dict).values()))
    node_times, edge_times, seed_times, weights = [
        {key: x.to(model.device) for key, x in (each or {}).items()}
        for each in (node_time_dict, edge_time_dict, seed_time_dict, edge_weight_dict)
    ]
    nothing = model.new_zeros(0, dtype=torch.long)
    nodes, subgraphs, limits = dict.fromkeys(node_types, nothing), 0, [nothing]
    for kind, given in seed_dict.items():
        if (given.long() >> _NODE_BITS).any():
            raise IndexError("neighbor_sample: a seed node is negative or too large")
        seeds = nodes[kind] = given.to(nothing)
        if disjoint:
            nodes[kind] = seeds + ((positions(seeds) + subgraphs) << _NODE_BITS)
            subgraphs += len(seeds)
        if kinds_of_time:
            if kind not in seed_times and kind not in node_times:
                raise ValueError("neighbor_sample: temporal sampling needs the seeds' times")
            limits.append(seed_times[kind] if kind in seed_times else node_times[kind][seeds])
    seed_time, takes_last = torch.cat(limits), temporal_strategy == "last"

    reached = {kind: [len(each)] for kind, each in nodes.items()}
    ends = {"__".join(each): each[::-2] if csc else each[::2] for each in edge_types}
    centers, neighbors, edges = [{name: [nothing] for name in ends} for _ in range(3)]
    for hop in range(max(map(len, num_neighbors_dict.values()), default=0)):
        known = {kind: len(each) for kind, each in nodes.items()}
        for name, (near, far) in ends.items():
            extras = node_times.get(far), edge_times.get(name), weights.get(name)
            relation = _Relation(rowptr_dict[name], col_dict[name], *extras)
            start, count = known[near] - reached[near][-1], num_neighbors_dict[name][hop]
            frontier = nodes[near][start : known[near]]
            if not (len(frontier) and count):
                edges[name].append(nothing)
                continue
            owners, places = relation.draw(frontier, count, replace, seed_time, takes_last)
            found = (frontier & ~_NODE_MASK)[owners] + relation.neighbors[places]
            nodes[far], labels = _relabelled(nodes[far], found)
            centers[name].append(owners + start)
            neighbors[name].append(labels)
            edges[name].append(places)
        for kind, each in nodes.items():
            reached[kind].append(len(each) - known[kind])

    if disjoint:
        nodes = {key: torch.stack([x >> _NODE_BITS, x & _NODE_MASK], 1) for key, x in nodes.items()}
    drawn = {name: [len(each) for each in parts[1:]] for name, parts in edges.items()}
    rows, columns, ids = [
        {name: torch.cat(parts).to(model.dtype) for name, parts in each.items()}
        for each in ((neighbors, centers, edges) if csc else (centers, neighbors, edges))
    ]
    nodes = {kind: x.to(model.dtype, copy=True) for kind, x in nodes.items()}
    return rows, columns, nodes, ids if return_edge_id else None, reached, drawn


def neighbor_sample(*args: Any) -> tuple[Any, ...]:
    """A graph with one type of node and of edge. The first eight arguments become dicts."""
    node, edge = "node", "node__to__node"
    keys = edge, edge, node, edge, node, edge, node, edge
    dicts: list[Any] = [None if x is None else {key: x} for key, x in zip(keys, args, strict=False)]
    found = hetero_neighbor_sample([node], [(node, "to", node)], *dicts, *args[len(keys) :])
    return tuple(each and next(iter(each.values())) for each in found)
