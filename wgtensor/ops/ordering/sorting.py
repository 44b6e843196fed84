"""Sorting, searching and counting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from wgtensor.cells.base import wrap
from wgtensor.cells.host import size_from
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, float32, float64, identity, int32, int64
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Layout, inserted, replaced, row_major, without
from wgtensor.ops.arguments import (
    TensorLike,
    as_scalar,
    axis_of,
    index_of,
    int_of,
    long_tensor,
    one_of,
    promoted,
    real_of,
    shape_of,
    tensor_of,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import along, check_index
from wgtensor.ops.indexing.gathers import at_least_1d
from wgtensor.ops.indexing.masks import ASCENDING
from wgtensor.ops.indexing.ragged import ends_from_lengths
from wgtensor.ops.indexing.segments import size_from_largest
from wgtensor.ops.reduction.extremes import Selected
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import sorting
from wgtensor.primitives.indexing import Check, gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import (
    broadcast,
    flat,
    iota,
    narrow,
    reshape,
    strided,
)
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


@op(method=True)
def argsort(
    input: TensorLike, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The order that sorts along a dim. It is always stable, and NaN counts as the largest.

    >>> wt.argsort([3, 1, 3, 2])
    tensor([1, 3, 0, 2])
    """
    x = detached(value_of(input))
    return long_tensor(
        reshape(sorting.argsort(at_least_1d(x), axis_of(dim, len(x.shape)), descending), x.shape)
    )


def _first_sorted(x: Value, axis: int, descending: bool, count: int | None) -> Selected:
    rows = at_least_1d(x)
    order = sorting.argsort(detached(rows), axis, descending, count if x.shape else None)
    shape = order.shape if x.shape else ()
    return Selected(
        wrap(reshape(gather(rows, order, axis), shape)), long_tensor(reshape(order, shape))
    )


@op(method=True)
def sort(
    input: TensorLike, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Selected:
    """The sorted values and their indices. It is always stable.

    >>> wt.sort([3, 1, 2], descending=True).values
    tensor([3, 2, 1])
    """
    x = value_of(input)
    return _first_sorted(x, axis_of(dim, len(x.shape)), descending, None)


@op(method=True)
def topk(
    input: TensorLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selected:
    """The `k` largest or smallest, always in order. Of equal values, the first come first.

    >>> wt.topk([3, 9, 1, 9], 2).indices
    tensor([1, 3])
    """
    x = value_of(input)
    axis, count = axis_of(dim, len(x.shape)), int_of(k, "k", low=0)
    if count > at_least_1d(x).shape[axis]:
        raise error(ValueError, f"k={count} is more than dim {axis} of shape {x.shape} has")
    return _first_sorted(x, axis, largest, count)


def _ranked(x: Value, axis: int, rank: Value, keepdim: bool) -> Selected:
    """The element at each given place in the sorted order."""
    rows = at_least_1d(x)
    index = sorting.argrank(detached(rows), axis, rank)
    shape = index.shape if keepdim and x.shape else without(x.shape, axis)
    return Selected(
        wrap(reshape(gather(rows, index, axis), shape)), long_tensor(reshape(index, shape))
    )


@op(method=True)
def kthvalue(input: TensorLike, k: int, dim: int = -1, keepdim: bool = False) -> Selected:
    """The `k`th smallest, counting from 1, and its index.

    >>> wt.kthvalue([30, 10, 20], 2).values
    tensor(20)
    """
    x = value_of(input)
    axis, shape = axis_of(dim, len(x.shape)), at_least_1d(x).shape
    if int_of(k, "k", low=1) > shape[axis]:
        raise error(ValueError, f"k={k} is more than dim {axis} of shape {x.shape} has")
    return _ranked(x, axis, constant(k - 1, int32, (1,) * len(shape)), keepdim)


@overload
def median(input: TensorLike) -> Tensor: ...
@overload
def median(input: TensorLike, dim: int, keepdim: bool = False) -> Selected: ...
@op(method=True)
def median(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; with a dim, `(values, indices)`. NaN wins.

    >>> wt.median([4, 1, 3, 2])
    tensor(2)
    """
    x = value_of(input)
    x, axis = (flat(x), 0) if dim is None else (x, axis_of(dim, len(x.shape)))
    rows = at_least_1d(x)
    size = rows.shape[axis]
    if not size:
        raise error(ValueError, f"cannot take the median of no elements, in shape {x.shape}")
    numbers = reduce("add", ew.cast(ew.eq(rows, rows), int32), (axis,), keepdim=True)
    middle = _ranked(x, axis, ew.where(ew.lt(numbers, size), numbers, (size - 1) // 2), keepdim)
    if dim is not None:
        return middle
    # A maximum over the ties, so that they share the gradient.
    value = middle.values._value()
    return wrap(
        reduce("maximum", ew.where(ew.same(x, value), x, identity("maximum", x.dtype)), (0,))
    )


@op()
def searchsorted(
    sorted_sequence: TensorLike,
    input: TensorLike,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: TensorLike | None = None,
) -> Tensor:
    """Each value's place in the sorted last dim: before its equals, or with `right` after.

    >>> wt.searchsorted([10, 20, 30], [20, 25])
    tensor([1, 2])
    """
    one_of(side, "side", (None, "left", "right"))
    if side == "left" and right:
        raise error(ValueError, "side='left' contradicts right=True")
    haystack, needles = map(detached, promoted(sorted_sequence, input))
    last = len(haystack.shape) - 1
    if last < 0 or (
        last and (len(needles.shape) != last + 1 or haystack.shape[:-1] != needles.shape[:-1])
    ):
        raise error(
            ValueError,
            f"values of shape {needles.shape} do not suit a sequence of {haystack.shape}",
        )
    if sorter is not None:
        order = index_of(sorter)
        if order.shape != haystack.shape:
            raise error(ValueError, f"the sorter's shape {order.shape} is not {haystack.shape}")
        check_index(order, haystack.shape[-1], last)
        haystack = gather(haystack, order, last)
    found = sorting.search(haystack, needles if last else flat(needles), right or side == "right")
    return (wrap if out_int32 else long_tensor)(reshape(found, needles.shape))


@op()
def bucketize(
    input: TensorLike, boundaries: TensorLike, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The bucket of each value: `searchsorted` in a vector of boundaries.

    >>> wt.bucketize([5, 25, 99], [10, 20, 30])
    tensor([0, 2, 3])
    """
    edges = tensor_of(boundaries)
    if edges.ndim != 1:
        raise error(ValueError, f"the boundaries must be a vector, not of shape {edges._shape}")
    return searchsorted(edges, input, out_int32=out_int32, right=right)


def _as_weights(given: TensorLike) -> Value:
    """As in PyTorch, any but float32 are added up in float64."""
    weights = real_of(given)
    return weights if weights.dtype is float32 else ew.cast(weights, float64)


@op(method=True)
def bincount(input: TensorLike, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each value occurs, or the total of its weights. The host waits for the largest.

    >>> wt.bincount([2, 0, 2])
    tensor([1, 0, 2])
    """
    (least,) = shape_of(int_of(minlength, "minlength", low=0))
    ids = index_of(input)
    added = constant(1, int32, ids.shape) if weights is None else _as_weights(weights)
    if len(ids.shape) != 1 or added.shape != ids.shape:
        raise error(
            ValueError, f"needs a vector, with a weight each, not {ids.shape} and {added.shape}"
        )
    bind(
        Check(Site(ValueError, f"{called_op()}: the value {{value}} is negative"), 0, INT_MAX), ids
    )
    shape = shape_of(max(least, size_from_largest(ids)))
    totals = scatter("add", constant(0, added.dtype, shape), ids, added, 0)
    return long_tensor(totals) if weights is None else wrap(totals)


@op(method=True)
def repeat_interleave(
    input: TensorLike,
    repeats: TensorLike | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each element. With a count each, the host waits unless `output_size` is given.

    >>> wt.repeat_interleave([7, 8], [1, 3])
    tensor([7, 8, 8, 8])
    """
    if repeats is None:
        dtype = int32 if getattr(input, "dtype", None) is int32 else int64
        places = iota(at_least_1d(index_of(input)).shape[:1], 0)
        input, repeats = wrap(ew.cast(places, dtype)), input
    x = value_of(input)
    x, axis = (flat(x), 0) if dim is None else (at_least_1d(x), axis_of(dim, len(x.shape)))
    size = x.shape[axis]
    if as_scalar(repeats) is not None:
        times = int_of(repeats, "repeats", low=0)
        if output_size not in (None, size * times):
            raise error(ValueError, f"output_size must be {size * times}, not {output_size}")
        shape = shape_of(replaced(x.shape, axis, size * times))
        spread = Layout(
            inserted(x.shape, axis + 1, times), inserted(row_major(x.shape).strides, axis + 1, 0)
        )
        return wrap(reshape(strided(x, spread), shape))
    lengths = index_of(repeats)
    if lengths.shape not in ((), (1,), (size,)):
        raise error(
            ValueError, f"repeats of shape {lengths.shape} do not suit a dim of size {size}"
        )
    ends = ends_from_lengths(broadcast(lengths, (size,)), output_size)
    if output_size is None:
        output_size = size_from(narrow(ends, 0, size - 1, 1)) if size else 0
    shape_of(replaced(x.shape, axis, output_size))
    ids = sorting.search(ends, iota((output_size,), 0), right=True)
    return wrap(gather(x, along(ids, axis, len(x.shape)), axis, ASCENDING))
