"""`grid_sample`, of images and of volumes."""

from __future__ import annotations

import itertools
from math import prod
from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn.functional.arguments import floats
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.interpolation import Taps, cubic_taps, linear_taps
from wgtensor.torch.aten.table import implements, pullback, widened

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _padded(place: Tensor, length: int, padding: int, aligns_corners: bool) -> Tensor:
    """Where a place reads the input. On the border, or beyond it, it has no gradient."""
    if padding == _ZEROS:
        return place
    if padding == _REFLECTION and length > 1:
        mirror, width = (0.0, length - 1) if aligns_corners else (-0.5, length)
        phase = (place - mirror).abs().fmod(2 * width)
        place = wt.where(phase <= width, phase, 2 * width - phase) + mirror
    return wt.where(place > 0, wt.where(place < length - 1, place, length - 1.0), 0.0)


def _taps(along: Tensor, length: int, mode: int, padding: int, aligns_corners: bool) -> Taps:
    place = (along + 1) * ((length - 1) / 2) if aligns_corners else (along + 1) * (length / 2) - 0.5
    if mode == _CUBIC:
        taps = cubic_taps(place)
        return [(_padded(at, length, padding, aligns_corners), weight) for at, weight in taps]
    place = _padded(place, length, padding, aligns_corners)
    return linear_taps(place) if mode == _LINEAR else [(place.round(), wt.ones(()))]


def _check(x: Tensor, grid: Tensor, mode: int) -> None:
    if grid.ndim != x.ndim or grid.shape[0] != x.shape[0] or grid.shape[-1] != x.ndim - 2:
        raise ValueError(f"a grid of shape {grid.shape} does not suit an input of shape {x.shape}")
    if 0 in x.shape[2:]:
        raise ValueError(f"an input of shape {x.shape} has nothing to sample")
    if floats(x).dtype is not grid.dtype:
        raise TypeError(f"the input is {x.dtype.name}, but the grid is {grid.dtype.name}")
    if mode == _CUBIC and x.ndim != 4:
        raise ValueError("bicubic sampling needs an input with 4 dims")


@implements("grid_sampler_2d.default grid_sampler_3d.default")
@fuse
def _sample(x: Tensor, grid: Tensor, mode: int, padding: int, aligns_corners: bool) -> Tensor:
    _check(x, grid, mode)
    lengths, pixels = x.shape[2:], widened(x).flatten(2)
    points = widened(grid).flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]  # A grid gives x first.
    taps = [_taps(*each, mode, padding, aligns_corners) for each in zip(points, lengths)]
    total = wt.zeros(())
    for corner in itertools.product(*taps):
        index, is_inside = wt.zeros((), dtype=wt.int32), wt.ones((), dtype=wt.bool)
        for (at, _), length in zip(corner, lengths):
            is_inside = is_inside & (at >= 0) & (at < length)
            index = index * length + at.detach().int()
        index = wt.where(is_inside, index, 0).expand(-1, x.shape[1], -1)
        taken = wt.where(is_inside, pixels.gather(2, index), 0.0)
        total = total + taken * prod([weight for _, weight in corner])
    return total.reshape(*x.shape[:2], *grid.shape[1:-1]).to(x.dtype)


@implements("grid_sampler_2d_backward.default grid_sampler_3d_backward.default")
@fuse
def _sample_backward(grad: Tensor, x: Tensor, grid: Tensor, *options_and_mask: Any) -> Any:
    *options, mask = options_and_mask
    operands = [widened(x), widened(grid)]
    found = pullback(lambda *both: _sample(*both, *options), grad, operands, [mask[0], True])
    return [None if each is None else each.to(x.dtype) for each in found]
