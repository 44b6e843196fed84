"""Reductions over consecutive runs of rows, given by lengths or offsets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, Scalar, int32
from wgtensor.errors import called_op, error
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.check import host_total
from wgtensor.ops.arguments import (
    TensorLike,
    axis_of,
    index_of,
    one_of,
    real_of,
    summable,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.segments import Segments
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import scan
from wgtensor.primitives.sorting import search
from wgtensor.primitives.views import concatenate, iota, reshape

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def ends_from_lengths(lengths: Value, total: int | None) -> Value:
    """The running totals of lengths along the last axis, which are checked on the way."""
    name, last = called_op(), len(lengths.shape) - 1
    bind(Check(Site(ValueError, f"{name}: a length of {{value}} is negative"), 0, INT_MAX), lengths)
    ends = scan("add", lengths, last)
    overflow = Site(ValueError, f"{name}: the lengths add up to more than int32 holds")
    bind(Check(overflow, 0, INT_MAX), ends)
    if total is None:
        return ends
    known = host_total(lengths) if not last and isinstance(lengths, Array) else None
    if known is None:
        problem = f"{name}: the lengths add up to {{value}}, which is not the size they must cover"
        bind(Check(Site(ValueError, problem), total, total + 1), reduce("add", lengths, (last,)))
    elif known != total:
        raise error(ValueError, f"the lengths add up to {known}, not {total}")
    return ends


def check_offsets(offsets: Value, rows: int) -> None:
    name = called_op()
    outside = f"{name}: offset {{value}} is out of range: offsets lie in [0, {{limit}})"
    unsorted = f"{name}: the offsets are not sorted: {{value}} follows a larger one"
    bind(Check(Site(IndexError, outside), 0, rows + 1), offsets)
    bind(Check(Site(ValueError, unsorted), None, rows + 1), offsets)


def _ids_from_bounds(
    x: Value, axis: int, lengths: TensorLike | None, offsets: TensorLike | None, unsafe: bool
) -> tuple[Value, int]:
    bounds, rows = index_of(offsets if lengths is None else lengths), x.shape[axis]
    if (
        bounds.shape[:-1] != x.shape[:axis]
        or len(bounds.shape) != axis + 1
        or (lengths is None and not bounds.shape[-1])
    ):
        raise error(
            ValueError, f"bounds of shape {bounds.shape} do not suit axis {axis} of data {x.shape}"
        )
    if lengths is not None:
        first = constant(0, int32, (*bounds.shape[:-1], 1))
        bounds = concatenate([first, ends_from_lengths(bounds, None if unsafe else rows)], axis)
    else:
        check_offsets(bounds, rows)
    size = bounds.shape[-1] - 1
    # Rows before the first bound get -1, and rows past the last get `size`: both are dropped.
    ids = ew.sub(search(bounds, iota(x.shape[: axis + 1], axis), right=True), 1)
    return reshape(ids, ids.shape + (1,) * (len(x.shape) - axis - 1)), size


@op()
def segment_reduce(
    data: TensorLike,
    reduce: str,
    *,
    lengths: TensorLike | None = None,
    offsets: TensorLike | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Scalar | None = None,
) -> Tensor:
    """Reduce consecutive runs of rows with "sum", "prod", "mean", "max" or "min".

    The runs are given by `lengths` or by `offsets`. With `unsafe`, the lengths need not add up
    to the number of rows.

    >>> wt.segment_reduce([1.0, 2.0, 3.0], "sum", lengths=[2, 0, 1]).tolist()
    [3.0, 0.0, 3.0]
    """
    combines = {"sum": "add", "prod": "mul", "mean": "", "max": "maximum", "min": "minimum"}
    one_of(reduce, "reduce", tuple(combines))
    if (lengths is None) == (offsets is None):
        raise error(ValueError, "needs either lengths or offsets")
    if reduce in ("sum", "prod"):
        x = summable(data, None)
    else:
        x = value_of(data) if reduce == "mean" else real_of(data)
    if not x.shape:
        raise error(ValueError, "the data must have at least one dim")
    axis = axis_of(axis, len(x.shape))
    segments = Segments(*_ids_from_bounds(x, axis, lengths, offsets, unsafe), axis, is_sorted=True)
    return wrap(
        segments.mean(x, initial)
        if reduce == "mean"
        else segments.reduce(combines[reduce], x, initial)
    )
