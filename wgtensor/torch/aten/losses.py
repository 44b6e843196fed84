"""Losses and their backward ops."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn import functional
from wgtensor.nn.functional.arguments import floats, has_shape, indices, within
from wgtensor.ops.halves import in_float32
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import elementwise, implements, pullback, widened

REDUCTIONS = ("none", "mean", "sum")


def _target_weights(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> Tensor:
    counts = target != ignored
    found = counts if weight is None else wt.where(counts, weight[target * counts], 0.0)
    return found.to(x.dtype.compute)


@implements("nll_loss_forward nll_loss2d_forward")
@fuse
def _nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    target = target.long().reshape(()) if x.ndim == 1 else target.long()
    loss = functional.nll_loss(
        x, target, weight, ignore_index=ignored, reduction=REDUCTIONS[reduction]
    )
    if reduction == 0 and x.ndim > 1:
        return loss, x.new_zeros(())
    return loss, _target_weights(x, target, weight, ignored).sum().to(x.dtype)


@implements("nll_loss_backward nll_loss2d_backward")
@fuse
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
    slope = -widened(grad) * _target_weights(x, target, weight, ignored)
    if reduction == 1:
        slope = slope / widened(total_weight)
    axis = min(1, x.ndim - 1)
    classes = wt.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 2))
    is_target = (classes == target.unsqueeze(axis)) & (classes != ignored)
    return wt.where(is_target, slope.unsqueeze(axis), 0.0).to(x.dtype)


@implements("binary_cross_entropy")
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    return functional.binary_cross_entropy(x, target, weight, reduction=REDUCTIONS[reduction])


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return (losses.mean() if reduction == 1 else losses.sum()) if reduction else losses


def _spread(grad: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    """The gradient of an input whose elements each have a loss of their own."""
    return slopes * (grad / max(slopes.numel(), 1) if reduction == 1 else grad)


@implements("binary_cross_entropy_backward")
@elementwise
def _binary_cross_entropy_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    slopes = (x - target) / (x * (1 - x)).clamp_min(1e-12)
    return _spread(grad, slopes if weight is None else slopes * weight, reduction)


# PyTorch would allocate a loss for each element, and keep that storage under the one number.
@implements("mse_loss", is_checked=True, keeps_order=True)
@elementwise
def _mse_loss(x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _reduced(floats(x - target).square(), reduction)


@implements("mse_loss_backward")
@elementwise
def _mse_loss_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _spread(grad, 2 * (x - target), reduction)


@implements("smooth_l1_loss", is_checked=True, keeps_order=True)
@elementwise
def _smooth_l1_loss(x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    gap, name = x - target, REDUCTIONS[reduction]
    return functional.smooth_l1_loss(gap, wt.zeros_like(gap), reduction=name, beta=beta)


@implements("smooth_l1_loss_backward")
@elementwise
def _smooth_l1_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    gap = x - target
    return _spread(grad, wt.where(gap.abs() >= beta, gap.sign(), gap / beta), reduction)


@implements("huber_loss", keeps_order=True)
@elementwise
def _huber_loss(x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    if not delta > 0:
        raise ValueError(f"delta must be positive, not {delta}")
    size = floats(x - target).abs()
    near = size.clamp_max(delta)
    return _reduced(near * (size - near / 2), reduction)


@implements("huber_loss_backward")
@elementwise
def _huber_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float
) -> Tensor:
    return _spread(grad, (x - target).clamp(-delta, delta), reduction)


def _rows_of_scores(x: Tensor, target: Tensor) -> Tensor:
    if floats(x).ndim > 2 or x.shape[-1:] == (0,):
        raise ValueError(f"needs a vector or a matrix with some classes, not shape {x.shape}")
    if target.dtype is not wt.long:
        raise TypeError(f"the target must be int64, not {target.dtype.name}")
    return x if x.ndim == 2 else x.reshape(1, -1)


@implements("multi_margin_loss")
@fuse
@in_float32
def _multi_margin_loss(
    x: Tensor, target: Tensor, p: Any, margin: Any, weight: Tensor | None, reduction: int
) -> Tensor:
    rows = _rows_of_scores(x, target)
    count, classes = rows.shape
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, not {p}")
    if target.ndim > 1 or target.numel() != count:
        raise ValueError(f"a target of shape {target.shape} does not suit {count} rows")
    chosen = target.reshape(count, 1)
    excess = (margin - rows.gather(1, chosen) + rows).masked_fill(wt.arange(classes) == chosen, 0)
    losses = (excess.relu() if p == 1 else excess.relu().square()).sum(1) / classes
    if weight is not None:
        has_shape("weight", weight, (classes,))
        losses = losses * weight.index_select(0, chosen.flatten())
    return _reduced(losses if x.ndim == 2 else losses.squeeze(0), reduction)


@implements("multi_margin_loss_backward")
def _multi_margin_loss_backward(grad: Tensor, x: Tensor, *others: Any) -> Any:
    return pullback(lambda x: _multi_margin_loss(x, *others), grad, [x])[0]


@implements("multilabel_margin_loss_forward")
@fuse
@in_float32
def _multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """A row's labels end at its first -1. Each is held against every class that is no label."""
    rows = _rows_of_scores(x, target)
    if target.numel() != x.numel() or max(target.ndim, 1) != max(x.ndim, 1):
        raise ValueError(f"the target must have the input's shape {x.shape}, not {target.shape}")
    has_shape("target", labels := target if x.ndim == 2 else target.reshape(1, -1), rows.shape)
    unknown = "target {value} is out of range for {limit} classes"
    within(indices(labels), (-1, rows.shape[1]), IndexError, unknown)
    counts, labels = (labels < 0).cumsum(1) == 0, labels.clamp(0, rows.shape[1] - 1)
    is_label = wt.zeros(rows.shape).scatter_add(1, labels, counts.float()) > 0
    excess = 1 - rows.gather(1, labels).unsqueeze(2) + rows.unsqueeze(1)
    excess = wt.where(counts.unsqueeze(2) & ~is_label.unsqueeze(1), excess, 0.0)
    losses = excess.relu().sum((1, 2)) / rows.shape[1]
    losses = losses if x.ndim == 2 else losses.squeeze(0)
    return _reduced(losses, reduction), is_label.reshape(target.shape).to(x.dtype)


@implements("multilabel_margin_loss_backward")
def _multilabel_margin_loss_backward(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_label: Tensor
) -> Any:
    return pullback(lambda x: _multilabel_margin_loss(x, target, reduction)[0], grad, [x])[0]
