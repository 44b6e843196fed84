"""Convolution and pooling, in one to three dims."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.kernels.layout import replaced
from wgtensor.nn.functional import pooling
from wgtensor.nn.functional.arguments import floats
from wgtensor.nn.functional.convolutions import convolve
from wgtensor.ops.arguments import index_of
from wgtensor.primitives.convolution import spread_to_winners
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, pullback


def _per_dim(sizes: list[int]) -> Any:
    """ATen lets a list of one stand for every dim."""
    return sizes[0] if len(sizes) == 1 else sizes


def _recorded_convolution(*args: Any) -> Any:
    """The tracer waits for this inner op, whose last four options are cuDNN's."""
    return torch.ops.aten._convolution(*args, False, False, False, False)


@implements("convolution.default", keeps_channels_last=True, when_traced=_recorded_convolution)
@implements("_convolution.default", keeps_channels_last=True)
def _convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    stride, padding, dilation, is_transposed, extra, groups = options[:6]
    sizes = [_per_dim(each) for each in (stride, padding, dilation)]
    extra = _per_dim(extra) if is_transposed else None
    return convolve(weight.ndim - 2, x, weight, bias, sizes[0], sizes[1], sizes[2], groups, extra)


@implements("convolution_backward.default")
@fuse
def _convolution_backward(
    grad: Tensor, x: Tensor, weight: Tensor, bias_shape: Any, *rest: Any
) -> Any:
    *options, mask = rest
    found = pullback(lambda x, w: _convolution(x, w, None, *options), grad, [x, weight], mask[:2])
    return *found, grad.sum([0, *range(2, grad.ndim)]) if mask[2] else None


def _max_pool(rank: int, x: Tensor, *options: Any) -> Any:
    kernel, stride, padding, dilation = map(_per_dim, options[:4])
    return pooling.max_pool(rank, x, kernel, stride, padding, dilation, options[4], True)


def _max_pool_backward(rank: int, grad: Tensor, x: Tensor, *options: Any) -> Tensor:
    kernel, stride, padding, dilation = map(_per_dim, options[:4])
    ceil_mode, winners = options[4:]
    slides = pooling.pooling_slides(x.shape[-rank:], kernel, stride, padding, dilation, ceil_mode)
    return wrap(spread_to_winners(grad._value(), index_of(winners), slides))


def _avg_pool(rank: int, x: Tensor, *options: Any) -> Tensor:
    kernel, stride, padding = map(_per_dim, options[:3])
    return pooling.avg_pool(rank, x, kernel, stride, padding, *options[3:])


def _avg_pool_backward(rank: int, grad: Tensor, x: Tensor, *options: Any) -> Any:
    return pullback(lambda x: _avg_pool(rank, x, *options), grad, [x])[0]


def _adaptive_avg_pool_backward(rank: int, grad: Tensor, x: Tensor) -> Any:
    return pullback(lambda x: pooling.adaptive_avg_pool(rank, x, grad.shape[-rank:]), grad, [x])[0]


def _adaptive_max_pool(rank: int, x: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
    """One dim at a time from the last, so that of equal values the first in memory wins."""
    places = wt.arange(prod(x.shape[-rank:])).reshape(x.shape[-rank:]).expand(x.shape)
    for axis, size in zip(range(x.ndim - 1, -1, -1), reversed(sizes)):
        length, windows = x.shape[axis], wt.arange(size).unsqueeze(1)
        count = max(size, 1)
        first, last = windows * length // count, ((windows + 1) * length - 1) // count
        # A window that is shorter than the longest repeats its last element.
        taps = wt.minimum(first + wt.arange(min(length, -(-length // count) + 1)), last)
        subscript = (*[slice(None)] * axis, taps)
        x, places = _best(x[subscript], places[subscript], axis)
    return x, places


@fuse
def _fractional_max_pool(
    rank: int, x: Tensor, kernel: list[int], sizes: list[int], samples: Tensor
) -> tuple[Tensor, Tensor]:
    """Each plane has a number from 0 to 1 for each dim, which shifts its windows (Graham, 2014)."""
    planes = floats(x).shape[:-rank]
    batch = planes[0] if len(planes) == 2 else 1
    if samples.dtype is not x.dtype:
        raise TypeError(f"the samples must be {x.dtype.name}, as the input is")
    if samples.ndim != 3 or samples.shape[0] < batch or samples.shape[1:] != (planes[-1], rank):
        raise ValueError(f"samples of shape {samples.shape} do not suit an input of {x.shape}")
    shifts = samples[:batch].reshape(*planes, rank, 1).unbind(-2)
    shifts = shifts[::-1] if rank == 2 else shifts  # For images, PyTorch has the width's first.
    places = wt.arange(prod(x.shape[-rank:])).reshape(x.shape[-rank:]).expand(x.shape)
    for dim in reversed(range(rank)):
        axis, size, shift = len(planes) + dim, sizes[dim], shifts[dim]
        last, windows = x.shape[axis] - kernel[dim], wt.arange(size)
        step = last / max(size - 1, 1)
        starts = ((windows + shift) * step).long() - (shift * step).long()
        starts = wt.where(windows == size - 1, last, starts.clamp(0, last))
        taps = starts.unsqueeze(-1) + wt.arange(kernel[dim])
        taps = taps.reshape(*planes, *[1] * dim, size * kernel[dim], *[1] * (rank - 1 - dim))
        taps = taps.expand(replaced(x.shape, axis, size * kernel[dim]))
        x, places = (y.gather(axis, taps).unflatten(axis, (size, kernel[dim])) for y in (x, places))
        x, places = _best(x, places, axis)
    return x, places


def _best(windows: Tensor, places: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The windows lie along the axis, and their elements along the next."""
    largest, winners = windows.max(axis + 1)
    return largest, places.gather(axis + 1, winners.unsqueeze(axis + 1)).squeeze(axis + 1)


def _fractional_backward(rank: int, grad: Tensor, x: Tensor, *options: Any) -> Tensor:
    return _to_winners(rank, grad, x, options[-1])


def _to_winners(rank: int, grad: Tensor, x: Tensor, winners: Tensor) -> Tensor:
    total = wt.zeros_like(x).flatten(-rank)
    return total.scatter_add(-1, winners.flatten(-rank), grad.flatten(-rank)).reshape(x.shape)


_POOLS: dict[str, Any] = {
    "max_pool{0}d_with_indices": _max_pool,
    "max_pool{0}d_with_indices_backward": _max_pool_backward,
    "avg_pool{0}d": _avg_pool,
    "avg_pool{0}d_backward": _avg_pool_backward,
    "_adaptive_avg_pool{0}d adaptive_avg_pool{0}d": pooling.adaptive_avg_pool,
    "_adaptive_avg_pool{0}d_backward": _adaptive_avg_pool_backward,
    "adaptive_max_pool{0}d": _adaptive_max_pool,
    "adaptive_max_pool{0}d_backward": _to_winners,
    "fractional_max_pool{0}d": _fractional_max_pool,
    "fractional_max_pool{0}d_backward": _fractional_backward,
}
for _rank in (2, 3):
    for _names, _function in _POOLS.items():
        _keeps = _rank == 2 and _function is pooling.adaptive_avg_pool
        implements(_names.format(_rank), keeps_channels_last=_keeps)(partial(_function, _rank))
