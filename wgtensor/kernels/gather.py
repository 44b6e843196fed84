"""Gathering, as an expression, so that whatever consumes it can compute it inline."""

from __future__ import annotations

from math import prod

from wgtensor.dtypes import int32
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy, in_memory
from wgtensor.kernels.expression import Apply, Expr, Lookup, relayout, with_ints
from wgtensor.kernels.layout import Layout, Shape, merged


def gather(table: Array, index: Expr, axes: slice, wraps: bool, shape: Shape) -> Expr:
    """Index the adjacent `axes` of `table`, flattened, giving `shape`. A bad index reads 0."""
    size = prod(table.shape[axes])
    if not size or 0 in shape:
        return from_bits(0, table.dtype, shape)
    table = in_memory(table)
    index = relayout(index, lambda layout: layout.broadcast(shape))
    if wraps:
        index = with_ints("wrap_index", int32, index, size)
    strides = table.layout.strides
    origin = Layout(shape, (*strides[: axes.start], 0, *strides[axes.stop :]), table.layout.offset)
    axis = merged(zip(table.shape[axes], strides[axes], strict=True)) or [(1, 0)]
    if table.buffer is not None and table.buffer.oversized:
        return _in_windows(table.seen_as(origin), index, axis)
    return Lookup(table.seen_as(origin), index, tuple(axis))


def _in_windows(table: Array, index: Expr, axis: list[tuple[int, int]]) -> Array:
    """Look in each bindable stretch of rows. All but one give 0, so their bits can be merged."""
    (size, stride), *inner = axis
    device = devices.get()
    budget = device.max_binding // 2 // table.dtype.itemsize  # Other axes get the other half.
    if sum(abs(step) * (length - 1) for length, step in inner) > budget // 2:
        assert table.buffer is not None
        raise device.binding_error(table.buffer.nbytes)
    rows = max(1, budget // max(1, abs(stride)))
    result = from_bits(0, table.dtype, table.shape)
    for start in range(0, size, rows):
        window = table.seen_as(table.layout._replace(offset=table.layout.offset + start * stride))
        local = with_ints("sub", int32, index, start * prod(length for length, _ in inner))
        found = Lookup(window, local, ((min(rows, size - start), stride), *inner))
        result = copy(Apply("merge_words", table.dtype, result, found))
    return result
