"""Random walks: uniform, and with node2vec's bias (Grover and Leskovec, 2016)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, float32, int32
from wgtensor.errors import error, named
from wgtensor.graph.adjacency import Adjacency, expanded
from wgtensor.graph.arguments import edge_list, immediate, node_count, node_list
from wgtensor.kernels.array import Array, constant
from wgtensor.ops.arguments import TensorLike, int_of, long_tensor, shape_of
from wgtensor.ops.factories.generator import Generator, new_key
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.ops.indexing.segments import Segments
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import broadcast, concatenate, flat, iota, reshape, unsqueeze

MOST_PROPOSALS = 32


@named
def random_walk(
    edge_index: TensorLike,
    start: TensorLike,
    walk_length: int,
    p: float = 1,
    q: float = 1,
    *,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
    generator: Generator | None = None,
) -> Any:
    """A row of `walk_length + 1` nodes for each start, and on request the edges between them.

    A step back weighs `1 / p`, one to a neighbour of the node before weighs 1, and any other
    `1 / q`. A walk stays at a node with no way out, by the edge -1.

    >>> wt.graph.random_walk([[0, 1], [1, 2]], [0, 1], 3).tolist()
    [[0, 1, 2, 2], [1, 2, 2, 2]]
    """
    if not (0 < p < math.inf and 0 < q < math.inf):
        raise error(ValueError, f"p and q must be positive and finite, not {p} and {q}")
    given = None if num_nodes is None else node_count(num_nodes)
    edges, (size, _) = edge_list(edge_index, given)
    nodes, length = node_list(start, "start", given), int_of(walk_length, "walk_length", low=0)
    shape_of((nodes.shape[0], length + 1))
    walks, taken = _walked(edges, size, nodes, length, p, q, return_edge_indices, generator)
    return (long_tensor(walks), long_tensor(taken)) if return_edge_indices else long_tensor(walks)


@immediate
def _walked(
    edges: Array,
    size: int,
    start: Value,
    length: int,
    p: float,
    q: float,
    keeps_edges: bool,
    generator: Generator | None,
) -> tuple[Value, Value]:
    adjacency, nodes = Adjacency.of(edges, 0, size), [start]
    taken: list[Value] = [constant(0, int32, (start.shape[0], 0))]
    for step in range(length):
        first, degree = adjacency.ranges(nodes[-1])
        if step and (p, q) != (1, 1):
            places = _Bias(adjacency, nodes[-2], p, q, generator).places(first, degree)
        else:
            places = _uniform(*new_key(generator), first, degree)
        nodes.append(_unless_stuck(degree, adjacency.neighbors(places), nodes[-1]))
        if keeps_edges:
            taken.append(
                unsqueeze(_unless_stuck(degree, gather(adjacency.order, places, 0), -1), 1)
            )
    return concatenate([unsqueeze(each, 1) for each in nodes], 1), concatenate(taken, 1)


@fused
def _uniform(key_low: Value, key_high: Value, first: Value, degree: Value) -> Value:
    counters = iota(first.shape, 0)
    return ew.add(first, ew.apply("random_below", key_low, key_high, counters, degree))


@fused
def _unless_stuck(degree: Value, moved: Value, stuck: Value | int) -> Value:
    return ew.where(ew.eq(degree, 0), stuck, moved)


class _Bias(NamedTuple):
    """One biased step. Each walker first tries a few uniform proposals, and accepts one with a
    chance in proportion to its weight. One that accepts none weighs all of its neighbours. Both
    ways draw from the same distribution, and no `p` or `q` can make the step take for ever."""

    adjacency: Adjacency
    before: Value
    p: float
    q: float
    generator: Generator | None

    def places(self, first: Value, degree: Value) -> Value:
        odds = max(1 / self.p, 1, 1 / self.q) / min(1, 1 / self.q)
        shape = shape_of((first.shape[0], math.ceil(min(MOST_PROPOSALS, 3 * odds))))
        before, firsts, degrees = (
            flat(broadcast(unsqueeze(each, 1), shape)) for each in (self.before, first, degree)
        )
        proposed = _uniform(*new_key(self.generator), firsts, degrees)
        accepts = ew.le(ew.log(self._draws(proposed)), self._log_weights(before, proposed))
        turn = reduce("minimum", ew.where(reshape(accepts, shape), iota(shape, 1), INT_MAX), (1,))
        places = flat(gather(reshape(proposed, shape), unsqueeze(turn, 1), 1))
        left = true_positions(ew.logical_and(ew.eq(turn, INT_MAX), ew.lt(0, degree)))
        if not left.shape[0]:
            return places
        own = [gather(each, left, 0) for each in (self.before, first, degree)]
        return scatter("unique", places, left, self._weighed(*own), 0)

    def _weighed(self, before: Value, first: Value, degree: Value) -> Value:
        """The largest log weight plus Gumbel noise is a draw in proportion to the weights."""
        owners, ranks = expanded(degree)
        places = ew.add(gather(first, owners, 0), ranks)
        noise = ew.log(ew.neg(ew.log(self._draws(places))))
        scores = ew.sub(self._log_weights(gather(before, owners, 0), places), noise)
        walkers = Segments(owners, first.shape[0], 0, is_sorted=True)
        wins = ew.eq(scores, walkers.spread(walkers.reduce("maximum", scores)))
        return walkers.reduce("minimum", ew.where(wins, places, INT_MAX))

    def _draws(self, like: Value) -> Value:
        key = new_key(self.generator)
        return ew.apply("random_fine_uniform", *key, iota(like.shape, 0), dtype=float32)

    def _log_weights(self, before: Value, places: Value) -> Value:
        """The largest possible one is 0."""
        logs = -math.log(self.p), 0.0, -math.log(self.q)
        back, near, far = (constant(each - max(logs), float32) for each in logs)
        nodes = self.adjacency.neighbors(places)
        onward = ew.where(self.adjacency.has(before, nodes), near, far)
        return ew.where(ew.eq(nodes, before), back, onward)
