"""Views of parts of a tensor along one dim."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np

from wgtensor.cells.base import TensorBase
from wgtensor.errors import error, named
from wgtensor.kernels.layout import Layout, replaced
from wgtensor.ops.arguments import (
    TensorLike,
    axis_of,
    int_of,
    position_in,
    real_axis,
    shape_of,
    tensor_of,
)
from wgtensor.ops.declaration import op

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op(method=True)
def select(input: TensorLike, dim: int, index: int) -> Tensor:
    """The view at one position along a dim, without that dim.

    >>> wt.select([[1, 2], [3, 4]], 1, -1)
    tensor([2, 4])
    """
    x = tensor_of(input)
    axis = real_axis(dim, x._shape)
    position = position_in(int_of(index, "index"), axis, x._shape[axis])
    return x._viewed(lambda layout: layout.select(axis, position))


@op(method=True)
def narrow(input: TensorLike, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` positions along a dim.

    >>> wt.narrow(wt.arange(5), 0, 1, 3)
    tensor([1, 2, 3])
    """
    x = tensor_of(input)
    axis = real_axis(dim, x._shape)
    size, first, count = x._shape[axis], int_of(start, "start"), int_of(length, "length", low=0)
    first += size if first < 0 else 0
    if first < 0 or first + count > size:
        raise error(IndexError, f"{count} elements from {start} pass dim {axis} of size {size}")
    return x._viewed(lambda layout: layout.narrow(axis, first, count))


@op(method=True)
def split(
    tensor: TensorLike, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views along a dim, of one size or of the listed sizes.

    >>> wt.split(wt.arange(5), 3)
    (tensor([0, 1, 2]), tensor([3, 4]))
    """
    x = tensor_of(tensor)
    size = x._shape[real_axis(dim, x._shape)]
    if isinstance(split_size_or_sections, Sequence):
        lengths = [int_of(length, "a section", low=0) for length in split_size_or_sections]
        if sum(lengths) != size:
            raise error(ValueError, f"sections {lengths} do not add up to the size, {size}")
    else:
        step = int_of(split_size_or_sections, "the split size", low=min(1, size))
        lengths = [min(step, size - start) for start in range(0, size, step or 1)] or [0]
    starts = accumulate(lengths, initial=0)
    return tuple(
        narrow(x, dim, start, length) for start, length in zip(starts, lengths, strict=False)
    )


@op(method=True)
def chunk(input: TensorLike, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views along a dim, all of one size but the last.

    >>> wt.chunk(wt.arange(5), 2)
    (tensor([0, 1, 2]), tensor([3, 4]))
    """
    x, count = tensor_of(input), int_of(chunks, "chunks", low=1)
    size = x._shape[real_axis(dim, x._shape)]
    return split(x, -(-size // count) if size else [0] * count, dim)


@op(method=True)
def unbind(input: TensorLike, dim: int = 0) -> tuple[Tensor, ...]:
    """The view at each position along a dim.

    >>> wt.unbind([[1, 2], [3, 4]])
    (tensor([1, 2]), tensor([3, 4]))
    """
    x = tensor_of(input)
    return tuple(select(x, dim, position) for position in range(x._shape[real_axis(dim, x._shape)]))


@op(method=True)
def tensor_split(
    input: TensorLike, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Views cut at the given positions, or exactly that many of nearly equal size.

    >>> wt.tensor_split(wt.arange(5), [1, 3])
    (tensor([0]), tensor([1, 2]), tensor([3, 4]))
    """
    x, given = tensor_of(input), indices_or_sections
    axis = real_axis(dim, x._shape)
    cuts = tensor_of(given).tolist() if isinstance(given, TensorBase) else given
    if not isinstance(cuts, (Sequence, np.ndarray)):
        count = int_of(cuts, "the number of sections", low=1)
        length, longer = divmod(x._shape[axis], count)
        return split(x, [length + (n < longer) for n in range(count)], axis)
    bounds = pairwise([0, *[int_of(cut, "a position") for cut in cuts], None])
    return tuple(x[(slice(None),) * axis + (slice(start, stop),)] for start, stop in bounds)


@op(method=True, export=False)
def unfold(input: TensorLike, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows along a dim, in a new last dim. It is read-only if they overlap.

    >>> wt.arange(4).unfold(0, 2, 1).tolist()
    [[0, 1], [1, 2], [2, 3]]
    """
    x, width, hop = tensor_of(input), int_of(size, "size", low=0), int_of(step, "step", low=1)
    axis = axis_of(dimension, x.ndim)
    length = x._shape[axis] if x.ndim else 1
    if width > length:
        raise error(ValueError, f"a window of {width} does not fit dim {axis} of shape {x._shape}")
    if not x.ndim:
        return x.reshape(1)[:width]
    count = (length - width) // hop + 1
    shape = shape_of((*replaced(x._shape, axis, count), width))

    def windows(layout: Layout) -> Layout:
        stride = layout.strides[axis]
        return Layout(shape, (*replaced(layout.strides, axis, stride * hop), stride), layout.offset)

    return x._viewed(windows, read_only=count > 1 and hop < width)


class SplitMethods(TensorBase):
    __slots__ = ()

    @named
    def __iter__(self) -> Iterator[Tensor]:
        if not self._shape:
            raise error(TypeError, "cannot iterate over a 0-d tensor")
        return (select(tensor_of(self), 0, position) for position in range(self._shape[0]))
