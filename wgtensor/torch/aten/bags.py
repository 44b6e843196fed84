"""`embedding_bag`, whose sums and means store no row for each entry."""

from __future__ import annotations

from typing import Any

import torch

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn import functional
from wgtensor.nn.functional.embeddings import BAG_MODES, bags_of
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, raw, widened

_SUM, _MEAN, _MAX = range(3)


@implements("_embedding_bag.default _embedding_bag_forward_only.default")
@fuse
def _embedding_bag(
    table: Tensor,
    ids: Tensor,
    offsets: Tensor,
    scales_by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding_idx: int,
) -> tuple[Tensor, ...]:
    """The result; each entry's bag, or -1; each bag's size; and the rows that hold the maxima."""
    if weights is not None and weights.dtype is not table.dtype:
        raise TypeError(f"per_sample_weights must be {table.dtype.name}, as the table is")
    bags, count = bags_of(ids, offsets, has_last_offset)
    bags = bags.masked_fill(ids == padding_idx, -1) if padding_idx >= 0 else bags
    sizes = wt.segment_sum(wt.ones_like(bags), bags, count, True)
    out = functional.embedding_bag(
        *(ids, table, offsets),
        mode=BAG_MODES[mode],
        per_sample_weights=weights,
        include_last_offset=has_last_offset,
        padding_idx=padding_idx if padding_idx >= 0 else None,
    )
    winners = wt.zeros(0, dtype=wt.long)
    if mode == _MAX:
        places = wt.segment_argmax(table.index_select(0, ids), bags, count, True)
        winners = wt.cat([ids.long(), wt.zeros(1, dtype=wt.long)])[places]
    return out, *[each.to(ids.dtype) for each in (bags, sizes, winners)]


@raw("_embedding_bag_backward.default")
@fuse
def _embedding_bag_backward(grad: torch.Tensor, ids: torch.Tensor, *others: Any) -> Any:
    _, bags, sizes, winners, count, scales_by_frequency, mode, sparse, weights, *padding = others
    if mode == _MAX:
        if sparse:
            raise RuntimeError("embedding_bag: the mode 'max' has no sparse gradient")
        grad = grad.masked_fill(sizes.unsqueeze(1) == 0, 0)
        return grad.new_zeros(count, grad.shape[1]).scatter_add_(0, winners.long(), grad)
    shares = widened(grad) / sizes.clamp_min(1).unsqueeze(1) if mode == _MEAN else widened(grad)
    # The entries of no bag read the row of zeros at the end.
    rows = torch.nn.functional.pad(shares, (0, 0, 0, 1))[bags]
    rows = rows if weights is None else rows * weights.unsqueeze(1)
    options = count, padding[0] if padding else -1, scales_by_frequency, sparse
    return torch.ops.aten.embedding_backward(rows.to(grad.dtype), ids, *options)


@implements("_embedding_bag_per_sample_weights_backward.default")
@fuse
def _weights_backward(
    grad: Tensor, table: Tensor, ids: Tensor, offsets: Tensor, bags: Tensor, *unused: Any
) -> Tensor:
    if not grad.numel():
        return grad.new_zeros(ids.shape)
    products = widened(grad.index_select(0, bags.clamp_min(0))) * table.index_select(0, ids)
    return products.sum(1).masked_fill(bags < 0, 0).to(grad.dtype)
