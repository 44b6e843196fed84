"""A radius search in up to 3 dims, at a cost of the points plus the pairs.

Space is cut into cells that are a little over two radii wide, so a ball meets two along each axis.
Cells are hashed into as many buckets as there are points. The grid therefore needs no bounds, and
neither an outlier nor empty space costs anything. One pass counts each query's pairs, and another
stores them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wgtensor.dtypes import WORD_MASK, float32, int32, int64, to_bits
from wgtensor.gpu import device as devices
from wgtensor.kernels import grouping
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import Clouds, in_order, indexed_columns, side_by_side, sorting_order
from wgtensor.kernels.elementwise import concatenate, copy
from wgtensor.kernels.expression import Apply, Expr, converted, narrowed, positions, with_ints
from wgtensor.kernels.launch import empty, launch, require_countable
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.rounds import joined_indices, runs, until_finished
from wgtensor.kernels.scan import scan
from wgtensor.kernels.sort import search
from wgtensor.kernels.splitting import capacity
from wgtensor.kernels.transfer import download
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD
from wgtensor.symbols import is_left_to_page, larger, smaller

LARGEST_RADIUS = 2.0**126
LARGEST_FLOAT = float(np.finfo(np.float32).max)
STEPS = 1024  # Points for each query and dispatch.


class Ball(NamedTuple):
    radius: float
    is_open: bool = False  # Whether a point at exactly the radius is outside.

    @property
    def rounded(self) -> float:
        """The radius in float32, like the coordinates, so that 0.1 is exactly that far from 0."""
        return float(np.float32(self.radius)) if self.radius < LARGEST_FLOAT else self.radius

    def limit(self, twos: int) -> int:
        """Squared distances with lower bits are inside, for gaps scaled by `2**twos`."""
        scaled = self.rounded * 2.0**twos
        return to_bits(scaled * scaled, float32) + (not self.is_open)


@dataclass(frozen=True)
class GridSearch:
    """Finds each query's first `most` points in its ball."""

    ball: Ball
    dims: int
    most: int
    skips_self: bool

    def kept_shapes(self, size: int, count: int, dims: int) -> list[Shape]:
        """Of the points, the buckets' offsets, and the queries with their progress and order."""
        return [(size, 4), (_bucket_count(size) + 1,), (count, 4), (count, 4), (count,)]

    def counted(self, points: Array, queries: Array, clouds: Clouds) -> list[Array]:
        """Each query's number of pairs, and then the arrays to keep for `stored`."""
        size, count = points.shape[0], queries.shape[0]
        if (nbytes := 16 * size) > devices.get().max_binding:
            raise devices.get().binding_error(nbytes)
        buckets = _bucket_count(size)
        order, offsets = _grouped(self._buckets(points, clouds.of_points, 0, buckets), buckets)
        kept = [in_order(side_by_side(indexed_columns(points)), order), offsets]
        # Queries that look in the same cells go side by side, so they load and loop together.
        hashes = self._buckets(queries, clouds.first, -1, buckets)
        order = sorting_order(lambda: hashes, buckets.bit_length(), (count,))
        kept.append(in_order(side_by_side(indexed_columns(queries)), order))
        zeros = constant(0, int32, (count, 1))
        kept += [side_by_side([clouds.first, clouds.end, zeros, clouds.first]), order]
        counts = copy(constant(0, int32, (count,)))
        self._search(kept, counts=counts.buffer)
        return [counts, *kept]

    def stored(self, ends: Array, total: int, kept: Sequence[Array]) -> Array:
        """A row of queries over a row of points. `ends` is the running total of the counts."""
        parts = []
        for first, length in runs(total, capacity(int32) // 2):
            parts.append(part := empty((2, length), int32))
            self._search(kept, ends=ends.buffer, pairs=part.buffer, first_slot=first, slots=length)
        return parts[0] if len(parts) == 1 else concatenate(parts, 1, (2, total))

    @property
    def _twos(self) -> int:
        """This scales the radius to 8 to 16: rounding up wastes little, and no square overflows."""
        return min(126, 4 - math.frexp(self.ball.rounded)[1]) if self.ball.rounded else 126

    @property
    def _width(self) -> int:
        return int(self.ball.rounded * 2.0**self._twos * (1 + 2**-20)) + 1

    def _buckets(self, x: Array, cloud: Expr, shift: int, count: int) -> Array:
        for axis in range(self.dims):
            scalars = [constant(each, int32, cloud.shape) for each in (self._twos, self._width)]
            half = Apply("half_cell", int32, *scalars, narrowed(x, 1, axis, 1))
            cloud = Apply("hash_cell", int32, cloud, with_ints("add", int32, half, shift))
        hashes = copy(with_ints("bitwise_and", int32, cloud, count - 1))
        return hashes.seen_as(row_major(x.shape[:1]))

    def _search(self, kept: Sequence[Array], **given: Any) -> None:
        (points, offsets, queries, start, order), twos = kept, self._twos
        given |= {"points": points.buffer, "offsets": offsets.buffer, "queries": queries.buffer}
        given |= {"twos": twos & WORD_MASK, "scale": to_bits(2.0**twos, float32)}
        given |= {"width": self._width, "limit": self.ball.limit(twos), "steps": STEPS}
        given |= {"mask": offsets.shape[0] - 2, "progress": in_order(start, order).buffer}
        given |= {"most": self.most, "skips_self": int(self.skips_self)}
        count = queries.shape[0]
        work = count * smaller(STEPS, points.shape[0] + 32) * (SCATTERED_WORD + FUNCTION)

        def run(unfinished: Any) -> None:
            variant: dict[str, Any] = {"dims": self.dims, "stores": "pairs" in given}
            launch("grid_search", count, variant, given | {"unfinished": unfinished}, work)

        until_finished(run)


def _bucket_count(size: int) -> int:
    return 1 << (larger(size, 1) - 1).bit_length()  # type: ignore[no-any-return]


def _grouped(hashes: Array, buckets: int) -> Sequence[Array]:
    """The points' order by their buckets, and where each bucket starts in that."""
    if not is_left_to_page(buckets):
        return grouping.group(hashes, grouping.Rows(buckets, wraps=False))[1:]
    # A page would plan that grouping for all sizes, even those at which no grid fits.
    order, bounds = (
        sorting_order(lambda: hashes, buckets.bit_length(), hashes.shape),
        (buckets + 1,),
    )
    keys = in_order(hashes.seen_as(row_major((*hashes.shape, 1))), order).seen_as(hashes.layout)
    return order, *joined_indices(lambda: [search(keys, positions(bounds), right=False)], bounds)


def pairs_within(
    points: Array, queries: Array, clouds: Clouds, ball: Ball, most: int, skips_self: bool
) -> Array:
    """Both passes of a `GridSearch`, between which the host waits for the number of pairs."""
    grid = GridSearch(ball, points.shape[1], most, skips_self)
    counts, *kept = grid.counted(points, queries, clouds)
    total = int(download(reduce("add", converted(counts, int64), (0,))))
    require_countable((2, total))
    return grid.stored(scan("add", [counts], 0), total, kept) if total else empty((2, 0), int32)
