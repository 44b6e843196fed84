"""Ops that cut a tensor into windows or put it together from them, and move nothing else."""

from __future__ import annotations

from math import prod
from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn import functional
from wgtensor.nn.functional.arguments import floats, has_shape, per_dim
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements


@implements("unfold_backward")
@fuse
def _unfold_backward(grad: Tensor, shape: list[int], dim: int, size: int, step: int) -> Tensor:
    if not shape:
        return grad.sum()
    axis = dim % len(shape)
    places = wt.arange(shape[axis], dtype=wt.int32).unfold(0, size, step).flatten()
    windows = grad.movedim(-1, axis + 1).flatten(axis, axis + 1)
    return grad.new_zeros(shape).index_add(axis, places, windows)


@implements("im2col")
@fuse
def _columns(x: Tensor, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Tensor:
    if x.ndim not in (3, 4) or 0 in x.shape[-3:]:
        raise ValueError(f"needs an image or a batch of them, not shape {x.shape}")
    kernel, stride = per_dim(kernel, "kernel_size", 2, 1), per_dim(stride, "stride", 2, 1)
    dilation, (above, left) = per_dim(dilation, "dilation", 2, 1), per_dim(padding, "padding", 2, 0)
    x = functional.pad(x, (left, left, above, above))
    for axis, size, gap, step in zip((x.ndim - 2, x.ndim - 1), kernel, dilation, stride):
        x = x.unfold(axis, (size - 1) * gap + 1, step)[..., ::gap]
    return x.movedim((-2, -1), (-4, -3)).flatten(-2).flatten(-4, -2).clone()


@implements("col2im")
@fuse
def _image(columns: Tensor, sizes: list[int], kernel: Any, *options: Any) -> Tensor:
    """The columns of an image of positions tell where each element goes. Overlaps add up."""
    if columns.dtype is not wt.bool and not columns.dtype.is_complex:
        floats(columns)
    places = _columns(
        wt.arange(prod(sizes), dtype=wt.int32).reshape(1, *sizes) + 1, kernel, *options
    )
    (area, count), shape = places.shape, columns.shape
    if len(shape) not in (2, 3) or not shape[-2] or shape[-2] % area or shape[-1] != count:
        raise ValueError(f"shape {shape} is not of {count} windows with {area} elements a channel")
    planes = columns.reshape(*shape[:-2], shape[-2] // area, area * count)
    totals = planes.new_zeros((*planes.shape[:-1], prod(sizes) + 1))  # The padding goes to 0.
    return totals.index_add(-1, places.flatten(), planes)[..., 1:].unflatten(-1, sizes).clone()


@implements("channel_shuffle", keeps_channels_last=True)
def _channel_shuffle(x: Tensor, groups: int) -> Tensor:
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
        raise ValueError(f"cannot split the channels of shape {x.shape} into {groups} groups")
    return x.unflatten(1, (groups, x.shape[1] // groups)).transpose(1, 2).flatten(1, 2).clone()


def _unpooled(rank: int, x: Tensor, places: Tensor, sizes: list[int]) -> Tensor:
    """Each plane is scattered by itself, so an index cannot reach the next one."""
    if floats(x).ndim - rank not in (1, 2) or 0 in x.shape[1:]:
        wanted = f"{rank + 1} dims that are not empty, after an optional batch"
        raise ValueError(f"the input must have {wanted}, not shape {x.shape}")
    if places.dtype is not wt.long:
        raise TypeError(f"the indices must be int64, not {places.dtype.name}")
    if len(sizes) != rank or min(sizes) < 0:
        raise ValueError(f"the output needs {rank} sizes that are not negative, not {sizes}")
    has_shape("indices", places, x.shape)
    planes = x.new_zeros((*x.shape[:-rank], prod(sizes)))
    return planes.scatter(-1, places.flatten(-rank), x.flatten(-rank)).unflatten(-1, sizes)


@implements("max_unpool2d")
def _max_unpool2d(x: Tensor, places: Tensor, sizes: list[int]) -> Tensor:
    return _unpooled(2, x, places, sizes)


@implements("max_unpool3d")
def _max_unpool3d(x: Tensor, places: Tensor, sizes: list[int], stride: Any, padding: Any) -> Tensor:
    per_dim(stride, "stride", 3, 1)
    return _unpooled(3, x, places, sizes)
