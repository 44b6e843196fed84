"""Sorting, searching and counting."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.host import to_host
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, float32, int32
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Layout, inserted, replaced, row_major
from wgtensor.ops.arguments import (
    TensorLike,
    as_scalar,
    axis_of,
    index_of,
    int_of,
    one_of,
    promoted,
    shape_of,
    value_as,
    value_of,
)
from wgtensor.ops.gathers import at_least_1d
from wgtensor.ops.indices import along, check_index
from wgtensor.ops.masks import ASCENDING, true_positions
from wgtensor.ops.reductions import Selected
from wgtensor.ops.scatters import counts
from wgtensor.ops.segments import ends_from_lengths, size_from_largest
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import sorting
from wgtensor.primitives.indexing import PLAIN, Check, gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.views import (
    broadcast,
    flat,
    iota,
    move_axis,
    narrow,
    reshape,
    roll,
    strided,
)
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

__all__ = ["argsort", "bincount", "repeat_interleave", "searchsorted", "sort", "topk", "unique"]


def argsort(
    input: TensorLike, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The order that sorts along a dim. It is always stable, and NaN counts as the largest."""
    x = detached(value_of(input))
    return wrap(
        reshape(sorting.argsort(at_least_1d(x), axis_of(dim, len(x.shape)), descending), x.shape)
    )


def _first_sorted(x: Value, axis: int, descending: bool, count: int | None) -> Selected:
    rows = at_least_1d(x)
    order = sorting.argsort(detached(rows), axis, descending)
    if count is not None and x.shape:
        order = ew.apply("copy", narrow(order, axis, 0, count))
    shape = order.shape if x.shape else ()
    return Selected(wrap(reshape(gather(rows, order, axis), shape)), wrap(reshape(order, shape)))


def sort(
    input: TensorLike, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Selected:
    """The sorted values and their indices. It is always stable."""
    x = value_of(input)
    return _first_sorted(x, axis_of(dim, len(x.shape)), descending, None)


def topk(
    input: TensorLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selected:
    """The `k` largest or smallest, always in order. Of equal values, the first come first."""
    x = value_of(input)
    axis, count = axis_of(dim, len(x.shape)), int_of(k, "k", low=0)
    if count > at_least_1d(x).shape[axis]:
        raise error(ValueError, f"k={count} is more than dim {axis} of shape {x.shape} has")
    return _first_sorted(x, axis, largest, count)


def searchsorted(
    sorted_sequence: TensorLike,
    input: TensorLike,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each value would go in the sorted last dim: before its equals, or with `right` after."""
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
    return wrap(reshape(found, needles.shape))


def bincount(input: TensorLike, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each value occurs, or the total of its weights. The host waits for the largest."""
    ids = index_of(input)
    added = constant(1, int32, ids.shape) if weights is None else value_as(weights, float32)
    if len(ids.shape) != 1 or added.shape != ids.shape:
        raise error(
            ValueError, f"needs a vector, with a weight each, not {ids.shape} and {added.shape}"
        )
    bind(
        Check(Site(ValueError, f"{called_op()}: the value {{value}} is negative"), 0, INT_MAX), ids
    )
    shape = shape_of(max(int_of(minlength, "minlength", low=0), size_from_largest(ids)))
    return wrap(scatter("add", constant(0, added.dtype, shape), ids, added, 0))


def _row_order(rows: Value) -> Value:
    """The order that sorts a matrix's rows. Each round joins pairs of columns into their ranks."""
    count = rows.shape[0]
    while rows.shape[1] > 1:
        width = rows.shape[1]
        pairs, odd = Layout((count, (width + 1) // 2), (width, 2)), width % 2
        major = strided(rows, pairs)
        # An odd last column pairs with itself.
        columns = ew.minimum(ew.add(ew.mul(iota((1, pairs.shape[1]), 1), 2), 1), width - odd)
        minor = gather(rows, columns, 1)
        by_minor = sorting.argsort(minor, 0)
        order = gather(by_minor, sorting.argsort(gather(major, by_minor, 0), 0), 0)
        changes = [
            ew.logical_not(ew.same(x, roll(x, 0, 1)))
            for x in (gather(major, order, 0), gather(minor, order, 0))
        ]
        ranks = scan("add", ew.cast(ew.logical_or(*changes), int32), 0)
        rows = scatter("unique", constant(0, int32, ranks.shape), order, ranks, 0)
    return flat(sorting.argsort(rows, 0)) if rows.shape[1] else iota((count,), 0)


def unique(
    input: TensorLike,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or slices along `dim`, always in order. The host waits for their count."""
    x = detached(value_of(input))
    axis = 0 if dim is None else axis_of(dim, len(x.shape))
    slices = flat(x) if dim is None else move_axis(at_least_1d(x), axis, 0)
    count = slices.shape[0]
    rows = reshape(slices, (count, prod(slices.shape[1:])))
    order = _row_order(rows)
    ordered = gather(rows, along(order, 0, 2), 0)
    differs = reduce("maximum", ew.ne(ordered, roll(ordered, 0, 1)), (1,))
    starts = ew.logical_or(differs, ew.eq(iota((count,), 0), 0))
    firsts = gather(order, true_positions(starts), 0)
    results = [move_axis(gather(slices, along(firsts, 0, len(slices.shape)), 0), 0, axis)]
    groups = ew.sub(scan("add", ew.cast(starts, int32), 0), 1)
    if return_inverse:
        inverse = scatter("unique", constant(0, int32, (count,)), order, groups, 0)
        results.append(reshape(inverse, x.shape) if dim is None else inverse)
    if return_counts:
        results.append(counts(groups, firsts.shape[0], 0, PLAIN))
    return tuple(map(wrap, results)) if len(results) > 1 else wrap(results[0])


def repeat_interleave(
    input: TensorLike,
    repeats: TensorLike | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each element. With a count each, the host waits for their total unless it is given."""
    if repeats is None:
        input, repeats = wrap(iota(at_least_1d(index_of(input)).shape[:1], 0)), input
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
        output_size = int(to_host(narrow(ends, 0, size - 1, 1), for_shape=True)[0]) if size else 0
    shape_of(replaced(x.shape, axis, output_size))
    ids = sorting.search(ends, iota((output_size,), 0), right=True)
    return wrap(gather(x, along(ids, axis, len(x.shape)), axis, ASCENDING))


class SortingMethods(TensorBase):
    __slots__ = ()

    argsort = argsort
    bincount = bincount
    repeat_interleave = repeat_interleave
    sort = sort
    topk = topk
    unique = unique
