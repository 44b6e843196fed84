"""The standard's functions that rearrange or index arrays."""

from __future__ import annotations

from collections.abc import Sequence

import wgtensor as wt
from wgtensor.array_api.elementwise import promoted
from wgtensor.errors import error
from wgtensor.ops.arguments import Dims, Sizes, axes_of, ints_of
from wgtensor.tensor import Tensor

__all__ = [
    *("broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "expand_dims", "flip"),
    *("matrix_transpose", "moveaxis", "permute_dims", "repeat", "reshape", "roll", "squeeze"),
    *("stack", "take", "take_along_axis", "tile", "unstack"),
]

broadcast_shapes, moveaxis = wt.broadcast_shapes, wt.movedim


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    return tuple(wt.broadcast_tensors(*arrays))


def broadcast_to(x: Tensor, /, shape: Sizes) -> Tensor:
    return wt.broadcast_to(x, shape)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    pieces = promoted(*arrays)
    return wt.cat([x.flatten() for x in pieces]) if axis is None else wt.cat(pieces, axis)


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    return wt.stack(promoted(*arrays), axis)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(wt.unbind(x, axis))


def expand_dims(x: Tensor, /, axis: Sizes = 0) -> Tensor:
    for place in sorted(axes_of(axis, x.ndim + len(ints_of(axis, "axis")))):
        x = x.unsqueeze(place)
    return x


def squeeze(x: Tensor, /, axis: Sizes) -> Tensor:
    axes = axes_of(axis, x.ndim)
    if any(x.shape[each] != 1 for each in axes):
        raise error(ValueError, f"axes {axes} of shape {tuple(x.shape)} are not all 1 long")
    return x.reshape([size for each, size in enumerate(x.shape) if each not in axes])


def flip(x: Tensor, /, *, axis: Dims = None) -> Tensor:
    return wt.flip(x, range(x.ndim) if axis is None else axis)


def matrix_transpose(x: Tensor, /) -> Tensor:
    return x.mT


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    return wt.permute(x, axes)


def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    return wt.repeat_interleave(x, repeats, axis)


def reshape(x: Tensor, /, shape: Sizes, *, copy: bool | None = None) -> Tensor:
    return x.view(shape) if copy is False else wt.reshape(x.clone() if copy else x, shape)


def roll(x: Tensor, /, shift: Sizes, *, axis: Dims = None) -> Tensor:
    if axis is None:
        return wt.roll(x, shift)
    axes = ints_of(axis, "axis")
    return (
        wt.roll(x, [shift] * len(axes) if isinstance(shift, int) else shift, axes) if axes else +x
    )


def tile(x: Tensor, repetitions: Sequence[int], /) -> Tensor:
    return wt.tile(x, repetitions)


def _wrapped(indices: Tensor, size: int) -> Tensor:
    return wt.where(indices < 0, indices.long() + size, indices)


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    if axis is None and x.ndim != 1:
        raise error(ValueError, f"needs an axis for an array of rank {x.ndim}")
    return wt.index_select(x, axis or 0, _wrapped(indices, x.size(axis or 0)))


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    return wt.take_along_dim(x, _wrapped(indices, x.size(axis)), axis)
