"""What the searches share: clouds of points, and their rows in a buffer."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from wgtensor.dtypes import int32
from wgtensor.kernels import teams
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import concatenate, copy
from wgtensor.kernels.expression import Apply, Expr, positions
from wgtensor.kernels.gather import gather
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.kernels.rounds import joined_indices
from wgtensor.kernels.sort import sort_keys
from wgtensor.symbols import is_left_to_page

MOST_DIMS = 3  # For a grid or a k-d tree.
MOST_HELD = 32  # Neighbours that one walk finds. More take further walks.
_FEWEST_HELD = 8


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
    return joined_indices(
        lambda: [copy(gather(rows, index, slice(0, 1), False, rows.shape))], rows.shape
    )[0]


def sorting_order(keys: Callable[[], Expr], bits: int, shape: Shape) -> Array:
    """Where each key was, after a sort along the last axis."""
    if is_left_to_page(bits):  # Each number of them would be a variant.
        bits = -(-bits // 8) * 8
    return joined_indices(lambda: [sort_keys(keys(), bits)[1]], shape)[0]


def column_walks(k: int) -> list[tuple[int, int, int]]:
    """For each walk: its registers, its first column among the `k` nearest, and how many it has."""
    places = min(MOST_HELD, max(_FEWEST_HELD, teams.power_of_two(k)))
    return [(places, column, min(places, k - column)) for column in range(0, k, places)]


def indices_in(found: Array) -> Array:
    """Of a table whose entries are each a distance and an index."""
    count, k, _ = found.shape
    return found.seen_as(Layout((count, k), (2 * k, 2), 1))
