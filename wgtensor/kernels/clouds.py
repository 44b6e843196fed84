"""What the searches in up to 3 dims share: clouds of points, and their rows in a buffer."""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.dtypes import int32
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import concatenate, copy
from wgtensor.kernels.expression import Apply, Expr, positions
from wgtensor.kernels.gather import gather
from wgtensor.kernels.layout import row_major

MOST_DIMS = 3


class Clouds(NamedTuple):
    """Columns that say where each point's cloud starts, and where each query's starts and ends."""

    of_points: Array
    first: Array
    end: Array


def indexed_columns(x: Array) -> list[Expr]:
    """The bits of three coordinates, and each row's index."""
    size, dims = x.shape
    padding = constant(0, int32, (size, MOST_DIMS - dims))
    return [Apply("copy", int32, x), padding, positions((size, 1))]


def side_by_side(columns: list[Expr]) -> Array:
    return concatenate(columns, 1, (columns[0].shape[0], sum(each.shape[1] for each in columns)))


def in_order(rows: Array, order: Array) -> Array:
    index = order.seen_as(row_major((*order.shape, 1)))
    return copy(gather(rows, index, slice(0, 1), False, rows.shape))
