"""The losses that training steps commonly end in. PyTorch's decompositions cover the others."""

from __future__ import annotations

import wgtensor as wt
from wgtensor.nn import functional
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import as_one_graph, implements

_REDUCTIONS = ("none", "mean", "sum")


def _target_weights(target: Tensor, weight: Tensor | None, ignored: int) -> Tensor:
    counts = target != ignored
    return (
        counts.float() if weight is None else wt.where(counts, weight[target * counts].float(), 0.0)
    )


@implements("nll_loss_forward nll_loss2d_forward")
@as_one_graph
def _nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    target = target.long().reshape(()) if x.ndim == 1 else target.long()
    loss = functional.nll_loss(
        x, target, weight, ignore_index=ignored, reduction=_REDUCTIONS[reduction]
    )
    if reduction == 0 and x.ndim > 1:
        return loss, x.new_zeros(())
    return loss, _target_weights(target, weight, ignored).sum().to(x.dtype)


@implements("nll_loss_backward nll_loss2d_backward")
@as_one_graph
def _nll_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    target = target.long().reshape(()) if x.ndim == 1 else target.long()
    slope = -grad.float() * _target_weights(target, weight, ignored)
    if reduction == 1:
        slope = slope / total_weight.float()
    axis = min(1, x.ndim - 1)
    classes = wt.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 2))
    is_target = (classes == target.unsqueeze(axis)) & (classes != ignored)
    return wt.where(is_target, slope.unsqueeze(axis), 0.0).to(x.dtype)


@implements("binary_cross_entropy")
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    return functional.binary_cross_entropy(x, target, weight, reduction=_REDUCTIONS[reduction])
