"""Sorting, selecting and running totals within segments. The ids are as in `segments.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import Scalar, identity
from wgtensor.kernels.array import constant
from wgtensor.kernels.grouping import Rows
from wgtensor.ops.arguments import TensorLike, int_of, long_tensor, shape_of, summable, value_of
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import along
from wgtensor.ops.indexing.segments import Segments, checked_segments
from wgtensor.ops.reduction.extremes import Selected
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Ranking, gather, in_range, scatter
from wgtensor.primitives.scans import recurrence, scan
from wgtensor.primitives.sorting import argsort, search
from wgtensor.primitives.views import flat, iota, move_axis, reshape, roll, zeros
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _by_segment(ids: Value, size: int) -> Value:
    """The stable order of ids along axis 0, with padding last."""
    last = len(ids.shape) - 1
    return move_axis(bind(Ranking(Rows(size, wraps=False)), move_axis(ids, 0, last)), last, 0)


def _grouped(segments: Segments) -> Value:
    """`_by_segment` of the ids themselves, which is cached on them."""
    return reshape(_by_segment(flat(segments.ids), segments.size), segments.ids.shape)


def _by_segment_and_value(x: Value, segments: Segments, descending: bool) -> Value:
    by_value = argsort(detached(x), 0, descending)
    ids = reshape(gather(flat(segments.ids), flat(by_value), 0), x.shape)
    return gather(by_value, _by_segment(ids, segments.size), 0)


@op()
def segment_sort(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    *,
    descending: bool = False,
) -> Selected:
    """Sort each segment's values into that segment's own rows, and give the rows they came from.

    Each column is sorted by itself, stably, with NaN as the largest. Padding gives 0 and -1.

    >>> values, indices = wt.segment_sort([5, 9, 3, 7, 1], [0, 1, 0, -1, 1])
    >>> values.tolist(), indices.tolist()
    ([3, 1, 5, 0, 9], [2, 4, 0, -1, 1])
    """
    x = value_of(data)
    segments = checked_segments(x, segment_ids, num_segments, indices_are_sorted)
    order = _by_segment_and_value(x, segments, descending)
    rows = scatter("unique", zeros(order), _grouped(segments), order, 0)
    rows = ew.where(in_range(segments.ids, segments.size), rows, -1)
    return Selected(wrap(gather(x, rows, 0)), long_tensor(rows))


@op()
def segment_topk(
    data: TensorLike,
    segment_ids: TensorLike,
    k: int,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    *,
    largest: bool = True,
    fill_value: Scalar | None = None,
) -> Selected:
    """Each segment's `k` largest or smallest, in order, and their rows: `(num_segments, k, ...)`.

    A segment with fewer ends in the row -1, with `fill_value` or else the value that always loses.

    >>> values, indices = wt.segment_topk([5.0, 9.0, 3.0, 7.0], [0, 1, 0, 0], 2)
    >>> values.tolist(), indices.tolist()
    ([[7.0, 5.0], [9.0, -inf]], [[3, 0], [1, -1]])
    """
    x, count = value_of(data), int_of(k, "k", low=0)
    segments = checked_segments(x, segment_ids, num_segments, indices_are_sorted)
    size, shape = segments.size, shape_of((segments.size, count, *x.shape[1:]))
    ids = gather(flat(segments.ids), flat(_grouped(segments)), 0)
    ids = ew.where(in_range(ids, size), ids, size)
    first, end = (
        reshape(search(ids, iota((size,), 0), right), (size, 1)) for right in (False, True)
    )
    ranks = iota((1, count), 1)
    places = ew.where(ew.lt(ranks, ew.sub(end, first)), ew.add(first, ranks), -1)
    places = along(places, 0, len(x.shape))
    rows = gather(_by_segment_and_value(x, segments, largest), places, 0)
    is_missing = ew.lt(places, 0)
    rows = ew.where(is_missing, -1, rows)
    if fill_value is None:
        fill_value = identity("maximum" if largest else "minimum", x.dtype)
    values = ew.where(is_missing, fill_value, gather(x, rows, 0))
    return Selected(wrap(reshape(values, shape)), long_tensor(reshape(rows, shape)))


@op()
def segment_cumsum(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """For each row, the sum of its segment's rows up to itself. Padding gives 0.

    >>> wt.segment_cumsum([1, 10, 2, 7, 20], [0, 1, 0, -1, 1]).tolist()
    [1, 10, 3, 0, 30]
    """
    x = summable(data, None)
    segments = checked_segments(x, segment_ids, num_segments, indices_are_sorted)
    order = _grouped(segments)
    ids = gather(segments.ids, order, 0)
    places = iota(ids.shape, 0)
    starts = ew.logical_or(ew.ne(ids, roll(ids, 0, 1)), ew.eq(places, 0))
    order = ew.where(in_range(ids, segments.size), order, -1)
    grouped = gather(x, order, 0)
    if x.dtype.is_inexact:
        # A total that restarts never meets another segment's large values, or its NaN.
        totals = recurrence(constant(1, x.dtype, x.shape), grouped, starts, 0)
    else:
        running = scan("add", grouped, 0)
        last_before = ew.sub(scan("maximum", ew.where(starts, places, 0), 0), 1)
        totals = ew.sub(running, gather(running, last_before, 0))
    return wrap(scatter("unique", zeros(x), order, totals, 0))
