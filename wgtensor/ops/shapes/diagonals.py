"""Diagonals and triangles of matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, Scalar, bool_, int64
from wgtensor.errors import error, named
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.ops.arguments import (
    TensorLike,
    axes_of,
    int_of,
    real_axis,
    shape_of,
    tensor_of,
    value_of,
)
from wgtensor.ops.conversion import Device
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.creation import chosen, leaf
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.ops.shapes.views import diagonal_of
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import views

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@fused
def _triangle(x: Value, direction: int, diagonal: int) -> Value:
    if len(x.shape) < 2:
        raise error(ValueError, f"needs at least 2 dims, not shape {x.shape}")
    beyond = views.positions(Layout(x.shape[-2:], (-direction, direction)))
    bound = max(-max(x.shape), min(max(x.shape), direction * int_of(diagonal, "diagonal")))
    return ew.where(ew.le(beyond, bound), x, 0)


@op(method=True, in_place=True)
def tril(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Keep what lies on or below a diagonal of the last two dims.

    >>> wt.tril([[1, 2], [3, 4]]).tolist()
    [[1, 0], [3, 4]]
    """
    return wrap(_triangle(value_of(input), 1, diagonal))


@op(method=True, in_place=True)
def triu(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Keep what lies on or above a diagonal of the last two dims.

    >>> wt.triu([[1, 2], [3, 4]], 1).tolist()
    [[0, 2], [0, 0]]
    """
    return wrap(_triangle(value_of(input), -1, diagonal))


def _triangle_indices(row: int, col: int, offset: int, direction: int) -> Value:
    rows, columns = shape_of((row, col))
    mask = _triangle(constant(True, bool_, (rows, columns)), direction, offset)
    last = offset if direction > 0 else offset - 1
    # What lies on or below diagonal `last`: an endless triangle, less the parts that stick out.
    sides = rows + last, rows + last - columns, last, last - columns
    whole, right, above, both = (max(0, n) * (n + 1) // 2 for n in sides)
    below = whole - right - above + both
    found = true_positions(mask, below if direction > 0 else rows * columns - below)
    pairs = [ew.apply(function, found, columns) for function in ("trunc_divide", "fmod")]
    return views.concatenate([views.unsqueeze(each, 0) for each in pairs], 0)


@op()
def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, device: Device = None
) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps.

    >>> wt.tril_indices(3, 3, -1).tolist()
    [[1, 2, 2], [0, 0, 1]]
    """
    return leaf(
        ew.cast(_triangle_indices(row, col, offset, 1), chosen(dtype, int64)), device, False
    )


@op()
def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, device: Device = None
) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps.

    >>> wt.triu_indices(3, 3, 1).tolist()
    [[0, 0, 1], [1, 2, 2]]
    """
    return leaf(
        ew.cast(_triangle_indices(row, col, offset, -1), chosen(dtype, int64)), device, False
    )


@op(method=True)
def diag_embed(input: TensorLike, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros with the last dim on a diagonal.

    >>> wt.diag_embed(wt.ones(5, 3)).shape
    (5, 3, 3)
    """
    x = value_of(input)
    side = x.shape[real_axis(-1, x.shape)] + abs(int_of(offset, "offset"))
    shape = list(x.shape[:-1])
    for axis in sorted(axes_of((dim1, dim2), len(x.shape) + 1)):
        shape.insert(axis, side)
    region = diagonal_of(row_major(shape_of(shape)), offset, dim1, dim2)
    return wrap(views.place(constant(0, x.dtype, tuple(shape)), region, x))


@op(method=True)
def diag(input: TensorLike, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on a diagonal, or a copy of a matrix's diagonal.

    >>> wt.diag([1, 2]).tolist()
    [[1, 0], [0, 2]]
    """
    x = tensor_of(input)
    if x.ndim not in (1, 2):
        raise error(ValueError, f"needs a vector or a matrix, not shape {x._shape}")
    return diag_embed(x, diagonal) if x.ndim == 1 else x.diagonal(diagonal).clone()


@op(method=True)
def trace(input: TensorLike) -> Tensor:
    """The sum of a matrix's diagonal.

    >>> wt.trace([[1, 2], [3, 4]])
    tensor(5)
    """
    x = tensor_of(input)
    if x.ndim != 2:
        raise error(ValueError, f"needs a matrix, not shape {x._shape}")
    return x.diagonal().sum()


class DiagonalMethods(TensorBase):
    __slots__ = ()

    @named
    def fill_diagonal_(self, fill_value: Scalar) -> Tensor:
        """Write a value on a matrix's main diagonal.

        >>> wt.ones(2, 2).fill_diagonal_(0).tolist()
        [[0.0, 1.0], [1.0, 0.0]]
        """
        x = tensor_of(self)
        if x.ndim != 2:
            raise error(ValueError, f"needs a matrix, not shape {x._shape}")
        x.diagonal().fill_(fill_value)
        return x
