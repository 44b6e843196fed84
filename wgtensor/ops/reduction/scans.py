"""Running totals and extremes along a dim, and differences, which undo a running sum."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.dtypes import DType, bool_, int32
from wgtensor.errors import error
from wgtensor.ops.arguments import (
    TensorLike,
    axis_of,
    int_of,
    long_tensor,
    real_of,
    rows_along,
    summable,
    tensor_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.reduction.extremes import Selected
from wgtensor.ops.shapes.joining import cat
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.scans import recurrence, scan
from wgtensor.primitives.views import iota, reshape
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op(method=True, in_place=True)
def cumsum(input: TensorLike, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sum along a dim.

    A float sum of non-negative values can step down by a rounding error, as on CUDA.

    >>> wt.cumsum([1, 2, 3], 0)
    tensor([1, 3, 6])
    """
    x = summable(input, dtype)
    return wrap(reshape(scan("add", *rows_along(x, dim)), x.shape))


@op(method=True, in_place=True)
def cumprod(input: TensorLike, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running product along a dim. Its gradient is right at zeros.

    >>> wt.cumprod([1, 2, 3], 0)
    tensor([1, 2, 6])
    """
    x = summable(input, dtype)
    rows, axis = rows_along(x, dim)
    if not x.dtype.is_inexact:
        return wrap(reshape(scan("mul", rows, axis), x.shape))
    starts = ew.eq(iota(rows.shape, axis), 0)
    return wrap(reshape(recurrence(rows, ew.where(starts, rows, 0), starts, axis), x.shape))


def _running_extreme(combine: str, input: TensorLike, dim: int) -> Selected:
    x = real_of(input)
    rows, axis = rows_along(x, dim)
    plain = ew.cast(detached(rows), int32) if x.dtype is bool_ else detached(rows)
    is_record = ew.same(plain, scan(combine, plain, axis))
    index = scan("maximum", ew.where(is_record, iota(rows.shape, axis), 0), axis)
    values = gather(rows, index, axis)
    return Selected(wrap(reshape(values, x.shape)), long_tensor(reshape(index, x.shape)))


@op(method=True)
def cummax(input: TensorLike, dim: int) -> Selected:
    """The running maximum along a dim, and where it was last seen.

    >>> wt.cummax([1, 3, 2, 3], 0).indices
    tensor([0, 1, 1, 3])
    """
    return _running_extreme("maximum", input, dim)


@op(method=True)
def cummin(input: TensorLike, dim: int) -> Selected:
    """The running minimum along a dim, and where it was last seen.

    >>> wt.cummin([3, 1, 2], 0).values
    tensor([3, 1, 1])
    """
    return _running_extreme("minimum", input, dim)


@op(method=True)
def diff(
    input: TensorLike,
    n: int = 1,
    dim: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """Each element less the one before it, `n` times over. For bool, whether they differ.

    >>> wt.diff([0, 2, 2, 5])
    tensor([2, 0, 3])
    """
    x, times = tensor_of(input), int_of(n, "n", low=0)
    if not x.ndim:
        raise error(ValueError, "needs at least one dim")
    axis = axis_of(dim, x.ndim)
    if not times:
        return x.clone()
    x = cat([piece for piece in (prepend, x, append) if piece is not None], axis)
    for _ in range(min(times, x._shape[axis])):
        later, earlier = (x.narrow(axis, start, x._shape[axis] - 1) for start in (1, 0))
        x = later ^ earlier if x.dtype is bool_ else later - earlier
    return x
