"""pyg-lib's random walks, on a graph in compressed form. A walk stays at a dead end."""

from __future__ import annotations

import math
from typing import cast

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.cells.host import concrete
from wgtensor.graph.arguments import immediate
from wgtensor.kernels.array import Array
from wgtensor.kernels.derived import derived
from wgtensor.tensor import Tensor
from wgtensor.torch.geometric import draws
from wgtensor.torch.geometric.runs import ranges_of
from wgtensor.torch.geometric.serving import served
from wgtensor.torch.randomness import GENERATOR


def random_walk(
    rowptr: torch.Tensor, col: torch.Tensor, seed: torch.Tensor, length: int, p: float, q: float
) -> torch.Tensor:
    """The walk is taken where the graph lies, and given back where the seeds lie."""
    walk = _on_cpu if col.is_cpu else served("random_walk", _on_device)
    return walk(rowptr, col, seed.to(col.device), length, p, q).to(seed)


@immediate
def _edge_list(pointers: Tensor, targets: Tensor) -> Tensor:
    """It is cached on the targets' buffer, so that each walk finds the edges already sorted."""
    starts, ends = (concrete(x._value(), "needs data", "") for x in (pointers, targets))

    def build(ends: Array) -> tuple[Array, ...]:
        sources = wt.repeat_interleave(wrap(starts).diff(), output_size=ends.shape[0])
        return cast(Array, wt.stack([sources, wrap(ends).long()]).int()._value()), starts

    return wrap(derived(ends, ("edges by", starts), build)[0])


def _on_device(
    pointers: Tensor, targets: Tensor, start: Tensor, length: int, p: float, q: float
) -> Tensor:
    edges, count = _edge_list(pointers, targets), len(pointers) - 1
    walks = wt.graph.random_walk(edges, start, length, p, q, num_nodes=count, generator=GENERATOR)
    return cast(Tensor, walks)


def _on_cpu(
    rowptr: torch.Tensor, col: torch.Tensor, seed: torch.Tensor, length: int, p: float, q: float
) -> torch.Tensor:
    if not (0 < p < math.inf and 0 < q < math.inf):
        raise ValueError(f"random_walk: p and q must be positive and finite, not {p} and {q}")
    if length < 0:
        raise ValueError(f"random_walk: walk_length must be at least 0, not {length}")
    steps, size = [seed.long()], len(rowptr) - 1
    for step in range(length):
        first, end = ranges_of(rowptr, steps[-1])
        if step == 0 or p == q == 1:
            walkers, places = draws.uniform(first, end - first, 1, replace=True)
        else:
            owners, places = draws.every_place(first, end - first)
            earlier_first, earlier_end = ranges_of(rowptr, steps[-2])
            earlier, around = draws.every_place(earlier_first, earlier_end - earlier_first)
            is_near = torch.isin(owners * size + col[places], earlier * size + col[around])
            weights = torch.full_like(places, 1 / q, dtype=torch.float64).masked_fill_(is_near, 1)
            weights.masked_fill_(col[places] == steps[-2][owners], 1 / p)
            walkers, found = draws.by_weight(owners, end - first, weights, 1)
            places = places[found]
        steps.append(steps[-1].index_copy(0, walkers, col[places].long()))
    return torch.stack(steps, 1)
