"""Layer, RMS, batch and group norm."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.core.primitive import bind
from wgtensor.kernels.array import constant
from wgtensor.nn import functional
from wgtensor.primitives.norms import Normalize, ThroughStatistics
from wgtensor.tensor import Tensor
from wgtensor.torch import private
from wgtensor.torch.aten.table import differentiated, implements, widened

Axes = tuple[int, ...]


def _normalized(
    x: Tensor, axes: Axes, spread: Sequence[int], weight: Any, bias: Any, eps: float
) -> list[Tensor]:
    """The result, the mean and the variance. `spread` is the weight's shape at the input's rank."""
    if not x.dtype.is_floating_point:
        raise TypeError(f"needs floats, not {x.dtype.name}")
    for each in (weight, bias):
        if each is not None and each.dtype.compute is not x.dtype.compute:
            raise TypeError(f"the input is {x.dtype.name}, but a parameter is {each.dtype.name}")
    weight, bias, epsilon = (
        constant(default, x.dtype.compute, (1,) * x.ndim)
        if given is None
        else given.reshape(spread)._value()
        for given, default in [(weight, 1), (bias, 0), (None, eps)]
    )
    norm = Normalize(axes, centres=True, by_channel=True)
    return [wrap(each) for each in bind(norm, x._value(), weight, bias, epsilon)]


def _gradients(
    grad: Tensor,
    x: Tensor,
    axes: Axes,
    spread: Sequence[int],
    mean: Tensor,
    scale: Tensor,
    weight: Any,
) -> list[Tensor]:
    """Of the input, the weight and the bias. With no `axes`, the statistics were constants."""
    given, grad, scale = grad, widened(grad), widened(scale)
    standard = (widened(x) - widened(mean)) * scale
    factor = scale.new_ones([1] * x.ndim) if weight is None else weight.reshape(spread)
    if axes and x.numel():
        operands = [each._value() for each in (x, given, factor, mean, scale)]
        of_x = wrap(bind(ThroughStatistics(axes), *operands)[0])
    else:
        of_x = (grad * widened(factor) * scale).to(x.dtype)
    shared = [axis for axis, size in enumerate(spread) if size == 1]
    totals = [each.sum(shared) if shared else each for each in (grad * standard, grad)]
    like = x if weight is None else weight
    return [of_x, *[each.to(like.dtype).flatten() for each in totals]]


def _wanted(found: Sequence[Tensor], mask: Sequence[bool]) -> list[Tensor | None]:
    return [each if want else None for each, want in zip(found, mask, strict=True)]


def _trailing(x: Tensor, shape: list[int]) -> tuple[Axes, list[int]]:
    first = x.ndim - len(shape)
    return tuple(range(first, x.ndim)), [1] * first + shape


@implements("native_layer_norm.default")
def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    found = [list(each.shape) for each in (weight, bias) if each is not None]
    if not shape or any(each != shape for each in [list(x.shape[-len(shape) :]), *found]):
        raise ValueError(
            f"the input {list(x.shape)} must end in {shape}, the weight's and bias's shape"
        )
    out, mean, variance = _normalized(x, *_trailing(x, shape), weight, bias, eps)
    return out, mean if prod(shape) else wt.zeros_like(mean), _inverse_deviation(variance, eps)


@fuse
def _inverse_deviation(variance: Tensor, eps: float) -> Tensor:
    return (widened(variance) + eps).rsqrt()


@implements("native_layer_norm_backward")
@fuse
def _layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    bias: Any,
    mask: list[bool],
) -> Any:
    like = bias if weight is None else weight
    of_x, *others = _gradients(grad, x, *_trailing(x, shape), mean, scale, weight)
    others = [each.reshape(shape).to((x if like is None else like).dtype) for each in others]
    return _wanted([of_x, *others], mask)


@differentiated("_fused_rms_norm.default")
@fuse
def _rms_norm_and_scale(*args: Any) -> Any:
    """PyTorch's own formula, in one graph. `rms_norm` has a kernel, and does not come here."""
    return private.call_composite(torch.ops.aten._fused_rms_norm.default, *args)


def _by_channel(x: Tensor) -> tuple[Axes, list[int]]:
    return (0, *range(2, x.ndim)), [1, x.shape[1], *[1] * (x.ndim - 2)]


@implements("native_batch_norm _native_batch_norm_legit.default", keeps_channels_last=True)
@fuse
def _batch_norm(
    x: Tensor,
    weight: Any,
    bias: Any,
    means: Any,
    variances: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    if not training:
        out = functional.batch_norm(x, means, variances, weight, bias, False, momentum, eps)
        return out, *[wt.zeros(0, dtype=x.dtype.compute) for _ in range(2)]
    if not x.numel():
        raise ValueError("the input must have at least one element")
    out, mean, variance = _normalized(x, *_by_channel(x), weight, bias, eps)
    mean, variance, count = mean.flatten(), variance.flatten(), x.numel() // x.shape[1]
    unbiased = variance * count / (count - 1)
    for running, found in [(means, mean), (variances, unbiased)]:
        if running is not None:
            running.copy_(widened(running) * (1 - momentum) + found * momentum)
    return out, mean, _inverse_deviation(variance, eps)


@implements("_native_batch_norm_legit.no_stats")
def _batch_norm_without_history(x: Tensor, weight: Any, bias: Any, *options: Any) -> Any:
    return _batch_norm(x, weight, bias, None, None, *options)


@implements("native_batch_norm_backward")
@fuse
def _batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Any,
    means: Any,
    variances: Any,
    mean: Any,
    scale: Any,
    training: bool,
    eps: float,
    mask: list[bool],
) -> Any:
    axes, spread = _by_channel(x)
    if not training:
        axes, mean, scale = (), means, _inverse_deviation(variances, eps)
    found = _gradients(grad, x, axes, spread, mean.reshape(spread), scale.reshape(spread), weight)
    return _wanted(found, mask)


@implements("_batch_norm_with_update.default")
def _batch_norm_with_scratch(*args: Any) -> Any:
    training: list[Any] = [*args[:5], True, *args[5:]]
    return *_batch_norm(*training), wt.zeros(0, dtype=wt.uint8)


@implements("batch_norm_backward.default")
def _batch_norm_backward_with_scratch(*args: Any) -> Any:
    return _batch_norm_backward(*args[:-1])


def _grouped(
    x: Tensor, batch: int, channels: int, area: int, groups: int
) -> tuple[Tensor, list[int]]:
    return x.reshape(batch, groups, channels // groups, area), [1, groups, channels // groups, 1]


@implements("native_group_norm.default")
def _group_norm(x: Tensor, weight: Any, bias: Any, *sizes_and_eps: Any) -> Any:
    *sizes, eps = sizes_and_eps
    rows, spread = _grouped(x, *sizes)
    out, mean, variance = _normalized(rows, (2, 3), spread, weight, bias, eps)
    return out.reshape(x.shape), mean.flatten(1), _inverse_deviation(variance, eps).flatten(1)


@implements("native_group_norm_backward")
@fuse
def _group_norm_backward(
    grad: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Any, *sizes_and_mask: Any
) -> Any:
    *sizes, mask = sizes_and_mask
    rows, spread = _grouped(x, *sizes)
    statistics = mean[:, :, None, None], scale[:, :, None, None]
    of_x, *others = _gradients(grad.reshape(rows.shape), rows, (2, 3), spread, *statistics, weight)
    return _wanted([of_x.reshape(x.shape), *others], mask)
