"""pyg-lib's two clusterings, in ops that either device has."""

from __future__ import annotations

import torch
from torch import Tensor

from wgtensor.torch.geometric.runs import positions


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """The number of each point's voxel. The first coordinate counts fastest."""
    pos = pos.detach()
    if not len(pos):
        return pos.new_zeros(0, dtype=torch.long)
    start = pos.amin(0) if start is None else start
    end = pos.amax(0) if end is None else end
    if not ((size > 0).all() & (end - start).isfinite().all() & pos.isfinite().all()):
        raise ValueError("grid_cluster: the sizes must be positive, and the coordinates finite")
    counts = (end - start).div(size, rounding_mode="trunc").long() + 1
    strides = torch.cat([counts.new_ones(1), counts[:-1].cumprod(0)])
    return ((pos - start).div(size, rounding_mode="trunc").long() * strides).sum(1)


def graclus_cluster(rowptr: Tensor, col: Tensor, weight: Tensor | None = None) -> Tensor:
    """In a random order, each free node pairs with its heaviest free neighbour, or stays alone.

    That is a greedy choice of edges, sorted by their nodes' turns and then by weight, with a last
    edge from each node to itself. An edge that comes before all others at both of its ends is sure
    to be chosen, so each round takes all of those at once, and the result is the same.
    """
    labels = positions(rowptr[1:])
    sources = labels.repeat_interleave(rowptr.diff(), output_size=len(col))
    edges = torch.stack([sources, col.long()])
    if weight is None:
        edges = edges[:, sources != col]
    else:  # As in pyg-lib, the last of equal weights wins, and a negative one never does.
        order = weight.argsort(stable=True).flip(0)
        edges = edges[:, order[weight[order] >= 0]]
    edges = torch.cat([edges, labels.expand(2, -1)], 1)
    turns = torch.randperm(len(labels), device=col.device).argsort()
    edges = edges[:, turns[edges[0]].argsort(stable=True)]
    # Few nodes are left after a few rounds, so these are written only where edges remain.
    earliest, is_taken = torch.empty_like(labels), torch.zeros_like(labels, dtype=torch.bool)
    while edges.shape[1]:
        ranks = positions(edges[0])
        earliest.scatter_reduce_(0, edges.flatten(), ranks.repeat(2), "amin", include_self=False)
        chosen = edges[:, (earliest[edges] == ranks).all(0)]
        labels[chosen] = chosen.amin(0)
        is_taken[chosen] = True
        edges = edges[:, ~is_taken[edges].any(0)]
    return labels.to(rowptr.dtype)
