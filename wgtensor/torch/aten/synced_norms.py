"""The steps of `SyncBatchNorm`, between which the ranks exchange each channel's totals."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, widened


def _other_axes(x: Tensor) -> list[int]:
    return [0, *range(2, x.ndim)]


def _spread(of_channels: Tensor, x: Tensor) -> Tensor:
    return widened(of_channels).reshape(x.shape[1], *[1] * (x.ndim - 2))


@implements("batch_norm_stats.default")
@fuse
def _own_statistics(x: Tensor, eps: float) -> Any:
    variance, mean = wt.var_mean(widened(x), _other_axes(x), correction=0)
    return mean, (variance + eps).rsqrt()


@implements("batch_norm_gather_stats_with_counts.default")
@fuse
def _joint_statistics(
    x: Tensor,
    means: Tensor,
    scales: Tensor,
    running_mean: Any,
    running_variance: Any,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> Any:
    """`means` and `scales` have a row for each rank."""
    count = widened(counts).sum()
    shares = widened(counts)[:, None] / count
    mean = (shares * means).sum(0)
    variances = (scales.square().reciprocal() - eps).clamp(min=0)
    variance = (shares * (variances + (means - mean).square())).sum(0)
    unbiased = variance * count / (count - 1)
    for running, found in [(running_mean, mean), (running_variance, unbiased)]:
        if running is not None:
            running.copy_(widened(running) * (1 - momentum) + found * momentum)
    return mean, (variance + eps).rsqrt()


@implements("batch_norm_elemt.default", keeps_channels_last=True)
@fuse
def _normalized(x: Tensor, weight: Any, bias: Any, mean: Tensor, scale: Tensor, eps: float) -> Any:
    factor = scale if weight is None else scale * widened(weight)
    out = (widened(x) - _spread(mean, x)) * _spread(factor, x)
    return (out if bias is None else out + _spread(bias, x)).to(x.dtype)


@implements("batch_norm_backward_reduce.default")
@fuse
def _own_totals(
    grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Any, *wanted: bool
) -> Any:
    """Two totals for the input's gradient, and the gradients of the weight and the bias."""
    of_x, of_weight, of_bias = wanted
    total = widened(grad).sum(_other_axes(x))
    moment = (widened(grad) * (widened(x) - _spread(mean, x))).sum(_other_axes(x))
    dtype = (x if weight is None else weight).dtype
    return (
        *((total, moment) if of_x else (None, None)),
        (moment * scale).to(dtype) if of_weight else None,
        total.to(dtype).clone() if of_bias else None,
    )


@implements("batch_norm_backward_elemt.default", keeps_channels_last=True)
@fuse
def _input_gradient(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    total: Tensor,
    moment: Tensor,
    counts: Tensor,
) -> Any:
    count = counts.sum()
    factor = scale if weight is None else scale * widened(weight)
    along = (widened(x) - _spread(mean, x)) * _spread(scale.square() * moment / count, x)
    return ((widened(grad) - _spread(total / count, x) - along) * _spread(factor, x)).to(x.dtype)
