"""Reductions over the rows that share an id. A negative id is padding, and its row is dropped."""

from __future__ import annotations

from math import inf
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.cells.host import size_from
from wgtensor.core.lazy import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, INT_MIN, Scalar, identity
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import replaced
from wgtensor.ops.arguments import (
    TensorLike,
    float_of,
    index_of,
    int_of,
    long_tensor,
    real_of,
    shape_of,
    summable,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.halves import in_float32
from wgtensor.ops.indexing.checks import along, rule_for
from wgtensor.ops.indexing.scatters import counts, scattered_mean
from wgtensor.ops.reduction.sums import finite_or_zero, one_for_zero, shifted_log
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check, gather, in_range, scatter
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import iota
from wgtensor.symbols import larger
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


class Segments:
    """Checked ids, shaped for the data."""

    def __init__(self, ids: Value, size: int, axis: int, is_sorted: bool) -> None:
        self.ids, self.size, self.axis, self.rule = ids, size, axis, rule_for(is_sorted=is_sorted)

    def reduce(self, combine: str, x: Value, initial: Scalar | None = None) -> Value:
        start = identity(combine, x.dtype) if initial is None else initial
        base = constant(start, x.dtype, shape_of(replaced(x.shape, self.axis, self.size)))
        return scatter(combine, base, self.ids, x, self.axis, self.rule, base_competes=False)

    def spread(self, per_segment: Value) -> Value:
        """Each row's own segment's value; 0 for padding."""
        return gather(per_segment, self.ids, self.axis, self.rule)

    def counts(self) -> Value:
        return counts(self.ids, self.size, self.axis, self.rule)

    def mean(self, x: Value, initial: Scalar | None = None) -> Value:
        base = constant(initial or 0, x.dtype, shape_of(replaced(x.shape, self.axis, self.size)))
        count = ew.maximum(self.counts(), 1)
        return scattered_mean(base, self.ids, x, count, self.axis, self.rule)


def size_from_largest(ids: Value) -> int:
    largest = reduce("maximum", ids, tuple(range(len(ids.shape))))
    size: int = larger(size_from(largest, INT_MIN) + 1, 0)
    return size


def checked_segments(
    x: Value, segment_ids: TensorLike, num_segments: int | None, is_sorted: bool
) -> Segments:
    ids = index_of(segment_ids)
    if not x.shape or ids.shape != x.shape[:1]:
        raise error(
            ValueError, f"needs one id for each row, but got ids {ids.shape} for data {x.shape}"
        )
    size = (
        size_from_largest(ids)
        if num_segments is None
        else int_of(num_segments, "num_segments", low=0)
    )
    shape_of((size, *x.shape[1:]))
    shape_of(size)
    name = called_op()
    too_large = Site(
        IndexError, f"{name}: segment id {{value}} is out of range for {{limit}} segments"
    )
    bind(Check(too_large, INT_MIN, size), ids)
    if is_sorted:
        unsorted = (
            f"{name}: indices_are_sorted=True, but the ids are not sorted: "
            "{value} follows a larger one"
        )
        bind(Check(Site(ValueError, unsorted), None, size), ids)
    return Segments(along(ids, 0, len(x.shape)), size, 0, is_sorted)


@op()
def segment_sum(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """Add the rows that share an id. Without `num_segments`, the host waits for the largest id.

    >>> wt.segment_sum([3.0, 4.0, 5.0], [0, -1, 0], 2).tolist()
    [8.0, 0.0]
    """
    x = summable(data, None)
    return wrap(checked_segments(x, segment_ids, num_segments, indices_are_sorted).reduce("add", x))


@op()
def segment_prod(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """Multiply the rows that share an id. The gradient is right at zeros, to any order.

    >>> wt.segment_prod([-4, -2, -7], [0, 0, 2]).tolist()
    [8, 1, -7]
    """
    x = summable(data, None)
    return wrap(checked_segments(x, segment_ids, num_segments, indices_are_sorted).reduce("mul", x))


@op()
def segment_mean(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """The mean of the rows that share an id; 0 if there are none. Integers round down.

    >>> wt.segment_mean([-4.0, -2.0, -7.0], [0, 0, 2]).tolist()
    [-3.0, 0.0, -7.0]
    """
    x = value_of(data)
    return wrap(checked_segments(x, segment_ids, num_segments, indices_are_sorted).mean(x))


def _extreme(combine: str, x: Value, segments: Segments, fill_value: Scalar | None) -> Tensor:
    result = segments.reduce(combine, x)
    return wrap(
        result if fill_value is None else ew.where(ew.eq(segments.counts(), 0), fill_value, result)
    )


@op()
def segment_max(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    *,
    fill_value: Scalar | None = None,
) -> Tensor:
    """The maximum of each segment, or `fill_value` if it is empty. Ties share the gradient.

    >>> wt.segment_max([-4.0, -2.0, -7.0], [0, 0, 2]).tolist()
    [-2.0, -inf, -7.0]
    """
    x = real_of(data)
    return _extreme(
        "maximum", x, checked_segments(x, segment_ids, num_segments, indices_are_sorted), fill_value
    )


@op()
def segment_min(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    *,
    fill_value: Scalar | None = None,
) -> Tensor:
    """The minimum of each segment, or `fill_value` if it is empty. Ties share the gradient.

    >>> wt.segment_min([-4.0, -2.0, -7.0], [0, 0, 2], fill_value=0).tolist()
    [-4.0, 0.0, -7.0]
    """
    x = real_of(data)
    return _extreme(
        "minimum", x, checked_segments(x, segment_ids, num_segments, indices_are_sorted), fill_value
    )


def _first_extreme(combine: str, x: Value, segments: Segments) -> Value:
    wins = ew.same(x, segments.spread(segments.reduce(combine, x)))
    first = segments.reduce("minimum", ew.where(wins, iota(x.shape, 0), INT_MAX))
    return ew.where(ew.eq(first, INT_MAX), -1, first)


@op()
def segment_argmax(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """The row of each segment's first maximum, or -1 if it is empty.

    >>> wt.segment_argmax([-4.0, -2.0, -7.0], [0, 0, 2]).tolist()
    [1, -1, 2]
    """
    x = detached(real_of(data))
    return long_tensor(
        _first_extreme(
            "maximum", x, checked_segments(x, segment_ids, num_segments, indices_are_sorted)
        )
    )


@op()
def segment_argmin(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """The row of each segment's first minimum, or -1 if it is empty.

    >>> wt.segment_argmin([-4.0, -2.0, -7.0], [0, 0, 2]).tolist()
    [0, -1, 2]
    """
    x = detached(real_of(data))
    return long_tensor(
        _first_extreme(
            "minimum", x, checked_segments(x, segment_ids, num_segments, indices_are_sorted)
        )
    )


@fused
def _shifted(x: Value, shift: Value, ids: Value, segments: Segments) -> Value:
    """Each row less its segment's shift. Padding becomes -inf, and so weighs nothing."""
    return ew.where(in_range(ids, segments.size), ew.sub(x, segments.spread(shift)), -inf)


def _exponentials(x: Value, segments: Segments) -> tuple[Value, Value, Value, Value]:
    """The shifts, the shifted rows, their exponentials, and each segment's total of those."""
    shift = fused(finite_or_zero)(segments.reduce("maximum", detached(x)))
    shifted = _shifted(x, shift, segments.ids, segments)
    weights = ew.exp(shifted)
    return shift, shifted, weights, segments.reduce("add", weights)


@op()
@in_float32
def segment_logsumexp(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """`log(segment_sum(exp(data)))`, without overflow.

    >>> wt.segment_logsumexp([500.0, 7.0], [0, 2]).tolist()
    [500.0, -inf, 7.0]
    """
    x = float_of(data)
    shift, _, _, total = _exponentials(
        x, checked_segments(x, segment_ids, num_segments, indices_are_sorted)
    )
    return wrap(shifted_log(total, shift))


@op()
@in_float32
def segment_softmax(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """Softmax within each segment. Padding, and a segment that is all -inf, give 0.

    >>> wt.segment_softmax([1.0, 1.0, 9.0, 3.0], [0, 0, -1, 1]).tolist()
    [0.5, 0.5, 0.0, 1.0]
    """
    x = float_of(data)
    segments = checked_segments(x, segment_ids, num_segments, indices_are_sorted)
    _, _, weights, total = _exponentials(x, segments)
    return wrap(ew.div(weights, one_for_zero(segments.spread(total))))


@op()
@in_float32
def segment_log_softmax(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
) -> Tensor:
    """Log-softmax within each segment. Padding, and a segment that is all -inf, give -inf.

    >>> wt.segment_log_softmax([1.0, 9.0], [0, -1]).tolist()
    [0.0, -inf]
    """
    x = float_of(data)
    segments = checked_segments(x, segment_ids, num_segments, indices_are_sorted)
    _, shifted, _, total = _exponentials(x, segments)
    return wrap(ew.sub(shifted, segments.spread(ew.log(one_for_zero(total)))))
