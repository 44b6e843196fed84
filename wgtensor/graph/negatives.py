"""Sampling pairs of nodes that no edge joins.

The possible pairs are numbered. A random permutation picks distinct ranks among those that are
free, and a search in the sorted edges turns a rank into a number. So no draw is ever rejected,
and a graph that is nearly complete costs no more than a sparse one.
"""

from __future__ import annotations

from typing import NamedTuple, cast

from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import int32, int64
from wgtensor.errors import error, named
from wgtensor.graph.adjacency import row_of, run_starts, stacked
from wgtensor.graph.arguments import edge_list, immediate
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.derived import derived
from wgtensor.ops.arguments import TensorLike, int_of, long_tensor, one_of, shape_of
from wgtensor.ops.factories.generator import Generator, new_key
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.sorting import argsort, search
from wgtensor.primitives.views import concatenate, iota
from wgtensor.tensor import Tensor


class _Numbering(NamedTuple):
    """Pair number `step * size + source` joins a source to the target `step` places further round
    a circle of nodes. Leaving out step 0 leaves out the loops. Going only half way round gives
    each undirected pair once."""

    sources: int
    targets: int
    is_bipartite: bool
    is_undirected: bool

    def total(self) -> int:
        if self.is_bipartite:
            return self.sources * self.targets
        return self.sources * max(0, self.sources - 1) // (1 + self.is_undirected)

    def numbers(self, edges: Value) -> Value:
        """A loop gets a negative one."""
        source, target, size = row_of(edges, 0), row_of(edges, 1), self.sources
        step = target
        if not self.is_bipartite:
            if self.is_undirected:
                low, high = ew.minimum(source, target), ew.maximum(source, target)
                is_short = ew.le(ew.sub(high, low), size // 2)
                source, target = ew.where(is_short, low, high), ew.where(is_short, high, low)
            step = ew.sub(ew.apply("wrap_index", ew.sub(target, source), size), 1)
        return ew.add(ew.mul(ew.cast(step, int64), size), ew.cast(source, int64))

    def pairs(self, numbers: Value) -> Value:
        wide_step = ew.apply("floor_divide", numbers, self.sources)
        source = ew.cast(ew.sub(numbers, ew.mul(wide_step, self.sources)), int32)
        step = ew.cast(wide_step, int32)
        if self.is_bipartite:
            return stacked(source, step)
        behind = ew.add(source, ew.sub(step, self.sources - 1))
        target = ew.apply("wrap_index", behind, self.sources)
        if self.is_undirected:
            return concatenate([stacked(source, target), stacked(target, source)], 1)
        return stacked(source, target)


@named
def negative_sampling(
    edge_index: TensorLike,
    num_nodes: int | tuple[int, int] | None = None,
    num_neg_samples: int | float | None = None,
    method: str = "sparse",
    force_undirected: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw distinct pairs that are neither edges nor loops; if there are too few, all of them.

    By default there are as many as edges, and a float gives a multiple of that. With a pair for
    `num_nodes` the graph is bipartite. With `force_undirected`, an edge either way rules a pair
    out, and the second half of the result is the first reversed. Both methods work alike.

    >>> wt.graph.negative_sampling([[0, 0, 1], [0, 1, 1]]).tolist()
    [[1], [0]]
    """
    one_of(method, "method", ("sparse", "dense"))
    edges, sizes = edge_list(edge_index, num_nodes)
    if num_neg_samples is None:
        num_neg_samples = edges.shape[1]
    elif isinstance(num_neg_samples, float):
        if not 0 <= num_neg_samples < 2**31:
            raise error(ValueError, f"num_neg_samples={num_neg_samples} is no usable multiple")
        num_neg_samples = int(num_neg_samples * edges.shape[1])
    is_bipartite = isinstance(num_nodes, (tuple, list))
    numbering = _Numbering(*sizes, is_bipartite, bool(force_undirected) and not is_bipartite)
    wanted = int_of(num_neg_samples, "num_neg_samples", low=0) // (1 + numbering.is_undirected)
    return long_tensor(_drawn(edges, numbering, wanted, generator))


@immediate
def _drawn(edges: Array, numbering: _Numbering, wanted: int, generator: Generator | None) -> Value:
    (free_before,) = derived(edges, numbering, lambda edges: (_free_before(edges, numbering),))
    free = numbering.total() - free_before.shape[0]
    shape = shape_of(min(wanted, free))
    ranks = _ranks(*new_key(generator), constant(free, int64, shape))
    taken_before = search(free_before, ranks, right=True)
    return numbering.pairs(ew.add(ranks, ew.cast(taken_before, int64)))


@fused
def _ranks(key_low: Value, key_high: Value, free: Value) -> Value:
    return ew.apply("random_place", key_low, key_high, ew.cast(iota(free.shape, 0), int64), free)


def _free_before(edges: Array, numbering: _Numbering) -> Array:
    """For each distinct edge, in order, how many lower numbers are free."""
    numbers = fused(numbering.numbers)(edges)
    numbers = gather(numbers, argsort(numbers, 0), 0)
    taken = gather(
        numbers, true_positions(ew.logical_and(run_starts(numbers), ew.le(0, numbers))), 0
    )
    return cast(Array, ew.sub(taken, ew.cast(iota(taken.shape, 0), int64)))
