"""Distinct values, and membership."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import wrap
from wgtensor.core.value import Value
from wgtensor.dtypes import int32
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Layout
from wgtensor.ops.arguments import (
    TensorLike,
    axis_of,
    long_tensor,
    promoted,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import along
from wgtensor.ops.indexing.gathers import at_least_1d
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.ops.indexing.scatters import counts
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import sorting
from wgtensor.primitives.indexing import PLAIN, gather, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.views import flat, iota, move_axis, reshape, roll, strided
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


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


def _distinct(
    input: TensorLike, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool
) -> Any:
    x = detached(value_of(input))
    axis = 0 if dim is None else axis_of(dim, len(x.shape))
    slices = flat(x) if dim is None else move_axis(at_least_1d(x), axis, 0)
    count = slices.shape[0]
    rows = reshape(slices, (count, prod(slices.shape[1:])))
    order = _row_order(rows) if sorts else iota((count,), 0)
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
    values = wrap(results[0])
    return (values, *map(long_tensor, results[1:])) if len(results) > 1 else values


@op(method=True)
def unique(
    input: TensorLike,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, or slices along `dim`, in order. The host waits for their count.

    >>> wt.unique([7, 3, 7], return_counts=True)
    (tensor([3, 7]), tensor([1, 2]))
    """
    return _distinct(input, dim, True, return_inverse, return_counts)


@op(method=True)
def unique_consecutive(
    input: TensorLike,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """One of each run of equal values, or of slices along `dim`. The host waits for their count.

    >>> wt.unique_consecutive([7, 7, 3, 7])
    tensor([7, 3, 7])
    """
    return _distinct(input, dim, False, return_inverse, return_counts)


@op()
def isin(
    elements: TensorLike,
    test_elements: TensorLike,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each element is among `test_elements`. It sorts those, and needs no read.

    >>> wt.isin([1, 2, 3], [3, 1]).tolist()
    [True, False, True]
    """
    x, pool = map(detached, promoted(elements, test_elements))
    needles, pool = flat(x), flat(pool)
    pool = gather(pool, sorting.argsort(pool, 0), 0)
    place = sorting.search(pool, needles, right=False)
    found = ew.logical_and(ew.lt(place, pool.shape[0]), ew.eq(gather(pool, place, 0), needles))
    return wrap(reshape(ew.logical_not(found) if invert else found, x.shape))
