"""Consecutive runs of elements, such as the edges of each node, in ops that either device has."""

from __future__ import annotations

import torch
from torch import Tensor


def positions(x: Tensor) -> Tensor:
    return torch.arange(len(x), device=x.device)


def expanded(lengths: Tensor) -> tuple[Tensor, Tensor]:
    """For each element of runs of these lengths: its run, and its rank in that."""
    runs = torch.repeat_interleave(lengths)
    return runs, positions(runs) - (lengths.cumsum(0) - lengths)[runs]


def ranks_in(runs: Tensor) -> Tensor:
    """Each element's rank in its run, from the runs' numbers, which are sorted."""
    return positions(runs) - torch.searchsorted(runs, runs)


def order_within(runs: Tensor, keys: Tensor, descending: bool = False) -> Tensor:
    """The stable order by run, and then by key."""
    order = keys.argsort(stable=True, descending=descending)
    return order[runs[order].argsort(stable=True)]


def ranges_of(pointers: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """The first place and the end of each node's edges. A negative node raises."""
    return pointers[:-1].index_select(0, nodes).long(), pointers[1:].index_select(0, nodes).long()
