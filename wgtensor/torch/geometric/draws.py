"""Draws from ranges of places, such as those of each node's edges.

Each function gives the range of each draw, in rising order, and its place. A negative count takes
every place.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from wgtensor.cells.base import wrap
from wgtensor.graph.arguments import immediate
from wgtensor.graph.neighborhoods import drawn_edges
from wgtensor.ops.arguments import index_of
from wgtensor.torch.geometric.runs import expanded, order_within, ranks_in
from wgtensor.torch.geometric.serving import served
from wgtensor.torch.randomness import GENERATOR

Draws = tuple[Tensor, Tensor]
_WEIGHT_STEPS = 2**31  # In a range's greatest weight. Sums of 2**31 such weights fit in int64.


def every_place(first: Tensor, lengths: Tensor) -> Draws:
    owners, ranks = expanded(lengths)
    return owners, first[owners] + ranks


def uniform(first: Tensor, lengths: Tensor, count: int, replace: bool) -> Draws:
    """The cost follows the draws, however long the ranges are."""
    if not first.is_cpu:
        owners, places = served("neighbor_sample", _on_device)(first, lengths, count, replace)
        if count > 0 and not replace:  # A range that is taken whole keeps its order, as in pyg-lib.
            places = torch.where(lengths[owners] > count, places, first[owners] + ranks_in(owners))
        return owners, places
    if count < 0:
        return every_place(first, lengths)
    if replace:
        owners, _ = expanded(lengths.clamp_max(1) * count)
        return owners, first[owners] + _below(lengths[owners])
    owners, ranks = expanded(lengths.clamp_max(count))
    if (is_long := lengths > count).any():
        ranks[is_long[owners]] = _distinct_below(lengths[is_long], count).flatten()
    return owners, first[owners] + ranks


@immediate
def _on_device(first: Any, lengths: Any, count: int, replace: bool) -> Any:
    draws = drawn_edges(index_of(first), index_of(lengths), count, replace, GENERATOR)
    return tuple(wrap(each).long() for each in draws)


def _below(limits: Tensor) -> Tensor:
    return torch.randint(2**63 - 1, limits.shape, device=limits.device) % limits


def _distinct_below(limits: Tensor, count: int) -> Tensor:
    """Floyd's algorithm, for all rows at once: a repeated draw takes the newest number instead."""
    newest = limits[:, None] + torch.arange(-count, 0, device=limits.device)
    drawn = _below(newest + 1)
    for step in range(1, count):
        is_taken = (drawn[:, :step] == drawn[:, step, None]).any(1)
        drawn[:, step] = torch.where(is_taken, newest[:, step], drawn[:, step])
    return drawn


def weighted(first: Tensor, lengths: Tensor, weights: Tensor, count: int, replace: bool) -> Draws:
    """Without replacement, a weight of 0 is drawn only when no other is left, as in pyg-lib."""
    owners, ranks = expanded(lengths)
    places = first[owners] + ranks
    if count < 0:
        return owners, places
    weights = weights.detach()[places].to(torch.promote_types(weights.dtype, torch.float32))
    if not (weights.isfinite() & (weights >= 0)).all():
        raise ValueError("neighbor_sample: the edges' weights must be finite and not negative")
    if replace:
        drawers, found = by_weight(owners, lengths, weights, count)
        return drawers, places[found]
    # Each place waits for an exponential time at the rate of its weight, and the earliest win.
    waits = torch.empty_like(weights).exponential_().log() - weights.log()
    order = order_within(owners, waits.masked_fill(weights == 0, torch.inf))
    is_drawn = (ranks < count).nonzero().flatten()
    return owners[is_drawn], places[order[is_drawn]]


def by_weight(owners: Tensor, lengths: Tensor, weights: Tensor, count: int) -> Draws:
    """Draw with replacement from consecutive runs of weights.

    The running sum is of integers, since one of floats would lose the weights of the later runs.
    """
    greatest = weights.new_zeros(len(lengths)).scatter_reduce(0, owners, weights, "amax")[owners]
    if count and (greatest == 0).any():
        raise ValueError("neighbor_sample: all of a node's edges have the weight 0")
    steps = (weights / greatest * _WEIGHT_STEPS).round().long()
    totals = torch.zeros_like(lengths).index_add(0, owners, steps)
    drawers, _ = expanded(lengths.clamp_max(1) * count)
    points = (totals.cumsum(0) - totals)[drawers] + _below(totals[drawers])
    return drawers, torch.searchsorted(steps.cumsum(0), points, right=True)
