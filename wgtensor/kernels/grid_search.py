"""A radius search in up to 3 dims, at a cost of the points plus the pairs.

Space is cut into cells that are a little over two radii wide, so a ball meets two along each axis.
Cells are hashed into as many buckets as there are points. The grid therefore needs no bounds, and
neither an outlier nor empty space costs anything. One pass counts each query's pairs, and another
stores them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from wgtensor.dtypes import WORD_MASK, float32, int32, int64, to_bits
from wgtensor.gpu import device as devices
from wgtensor.kernels import grouping
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import Clouds, in_order, indexed_columns, side_by_side
from wgtensor.kernels.elementwise import concatenate, copy
from wgtensor.kernels.expression import Apply, Expr, converted, narrowed, with_ints
from wgtensor.kernels.launch import empty, launch, require_countable
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.scan import scan
from wgtensor.kernels.sort import sort_keys
from wgtensor.kernels.splitting import capacity
from wgtensor.kernels.transfer import download
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD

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


def pairs_within(
    points: Array, queries: Array, clouds: Clouds, ball: Ball, most: int, skips_self: bool
) -> Array:
    """A row of queries over a row of points: each query's first `most` in its ball."""
    (size, dims), count = points.shape, queries.shape[0]
    if (nbytes := 16 * size) > devices.get().max_binding:
        raise devices.get().binding_error(nbytes)
    # Scaled, the radius is from 8 to 16, so rounding it up wastes little, and no square overflows.
    twos = min(126, 4 - math.frexp(ball.rounded)[1]) if ball.rounded else 126
    width = int(ball.rounded * 2.0**twos * (1 + 2**-20)) + 1
    rows = grouping.Rows(1 << (size - 1).bit_length(), wraps=False)

    def buckets(x: Array, cloud: Expr, shift: int) -> Array:
        for axis in range(dims):
            scalars = [constant(each, int32, cloud.shape) for each in (twos, width)]
            half = Apply("half_cell", int32, *scalars, narrowed(x, 1, axis, 1))
            cloud = Apply("hash_cell", int32, cloud, with_ints("add", int32, half, shift))
        hashes = copy(with_ints("bitwise_and", int32, cloud, rows.size - 1))
        return hashes.seen_as(row_major(x.shape[:1]))

    order, offsets = grouping.group(buckets(points, clouds.of_points, 0), rows)[1:]
    arguments: dict[str, Any] = {"offsets": offsets.buffer}
    arguments["points"] = in_order(side_by_side(indexed_columns(points)), order).buffer
    # Queries that look in the same cells go side by side, so they load and loop together.
    order = sort_keys(buckets(queries, clouds.first, -1), rows.size.bit_length())[1]
    arguments["queries"] = in_order(side_by_side(indexed_columns(queries)), order).buffer
    zeros = constant(0, int32, (count, 1))
    start = side_by_side([clouds.first, clouds.end, zeros, clouds.first])
    arguments |= {"twos": twos & WORD_MASK, "scale": to_bits(2.0**twos, float32), "width": width}
    arguments |= {"limit": ball.limit(twos), "mask": rows.size - 1, "steps": STEPS}
    arguments |= {"most": most, "skips_self": int(skips_self)}

    def search(**given: Any) -> None:
        given |= arguments | {"progress": in_order(start, order).buffer}
        work = count * min(STEPS, size + 32) * (SCATTERED_WORD + FUNCTION)
        while True:
            unfinished = copy(constant(0, int32, (1,)))
            variant: dict[str, Any] = {"dims": dims, "stores": "pairs" in given}
            launch("grid_search", count, variant, given | {"unfinished": unfinished.buffer}, work)
            if not download(unfinished)[0]:
                return

    counts = copy(constant(0, int32, (count,)))
    search(counts=counts.buffer)
    total = int(download(reduce("add", converted(counts, int64), (0,))))
    require_countable((2, total))
    ends, room = scan("add", [counts], 0), capacity(int32) // 2
    parts = [empty((2, min(room, total - first)), int32) for first in range(0, total, room)]
    for number, part in enumerate(parts):
        search(ends=ends.buffer, pairs=part.buffer, first_slot=number * room, slots=part.shape[1])
    if len(parts) < 2:
        return parts[0] if parts else empty((2, 0), int32)
    return concatenate(parts, 1, (2, total))
