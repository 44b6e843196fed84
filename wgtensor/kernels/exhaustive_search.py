"""Searches in any number of dims that measure every pair within a cloud, and store no distance.

Their launches follow from the shapes alone, so a page can run them. Where the queries are few, each
one's cloud is cut into *shares*, which are searched side by side and then joined.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wgtensor.dtypes import float32, int32, to_bits
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.clouds import Clouds, column_walks, indices_in, side_by_side
from wgtensor.kernels.elementwise import copy, in_memory
from wgtensor.kernels.expression import Apply
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.layout import Shape
from wgtensor.kernels.rounds import until_finished
from wgtensor.kernels.work import SCATTERED_WORD, WORD
from wgtensor.symbols import larger, smaller

# These keep an invocation within the loop cap.
WIDEST = 2**15  # Coordinates of a point.
STEPS = 4096  # Fours of coordinates for each share and dispatch.
MOST_SHARES = 512
BUSY_INVOCATIONS = 2**15  # Enough to fill a GPU.
SHORTEST_SHARE = 64


def _share_count(size: int, count: int) -> int:
    wanted = smaller(BUSY_INVOCATIONS // larger(count, 1), size // SHORTEST_SHARE)
    return larger(smaller(wanted, MOST_SHARES), 1)  # type: ignore[no-any-return]


def _rows(points: Array, queries: Array, clouds: Clouds) -> list[Array]:
    """The bits of both, padded to fours, and the bounds of each query's cloud."""
    padded = [
        side_by_side([Apply("copy", int32, x), constant(0, int32, (x.shape[0], -x.shape[1] % 4))])
        for x in (points, queries)
    ]
    return [*padded, side_by_side([clouds.first, clouds.end])]


def _measure(
    rows: Sequence[Array], progress: Array, variant: dict[str, Any], arguments: dict[str, Any]
) -> None:
    (count, shares, _), (size, width) = progress.shape, rows[0].shape
    steps = max(1, 4 * STEPS // width)
    arguments = arguments | dict(zip(("points", "queries", "clouds"), [x.buffer for x in rows]))
    arguments |= {"progress": progress.buffer, "count": count, "shares": shares}
    arguments |= {"quads": width // 4, "steps": steps}
    each = 2 * width * WORD + 4 * variant.get("places", 0)
    work = count * smaller(shares * steps, size) * each

    def search(unfinished: Any) -> None:
        given = arguments | {"unfinished": unfinished}
        launch("exhaustive_search", count * shares, dict(variant), given, work)

    until_finished(search)


def nearest(
    points: Array, queries: Array, clouds: Clouds, is_wide: Array, k: int, skips_self: bool
) -> Array:
    """A row for each query with its `k` nearest points. It ends in -1 if the cloud has too few."""
    count, rows = queries.shape[0], _rows(points, queries, clouds)
    shares, found = _share_count(points.shape[0], count), empty((count, k, 2), int32)
    arguments: dict[str, Any] = {"found": found.buffer, "k": k, "shares": shares}
    arguments |= {"is_wide": in_memory(is_wide).buffer, "skips_self": int(skips_self)}
    for places, column, kept in column_walks(k):
        best = empty((count, shares, kept, 2), int32)
        arguments |= {"best": best.buffer, "column": column, "kept": kept}
        progress = copy(constant(0, int32, (count, shares, 2)))
        _measure(rows, progress, {"phase": "nearest", "places": places}, arguments)
        work = count * shares * kept * (SCATTERED_WORD + 4 * places)
        launch("exhaustive_search", count, {"phase": "merge", "places": places}, arguments, work)
    return indices_in(found)


@dataclass(frozen=True)
class ExhaustiveSearch:
    """A radius search, in the two passes of a `GridSearch`."""

    gap_twos: int  # The gaps are multiplied by `2**gap_twos`,
    limit: int  # and a point is inside if their squares' sum has lower bits than these.
    most: int
    skips_self: bool

    def kept_shapes(self, size: int, count: int, dims: int) -> list[Shape]:
        width = dims + -dims % 4
        return [(size, width), (count, width), (count, 2), (count, _share_count(size, count), 2)]

    def counted(self, points: Array, queries: Array, clouds: Clouds) -> list[Array]:
        count, rows = queries.shape[0], _rows(points, queries, clouds)
        shares, counts = _share_count(points.shape[0], count), empty((count,), int32)
        progress = copy(constant(0, int32, (count, shares, 2)))
        _measure(rows, progress, {"phase": "count"}, arguments := self._arguments())
        arguments |= {"progress": progress.buffer, "counts": counts.buffer, "shares": shares}
        work = count * shares * 2 * SCATTERED_WORD
        launch("exhaustive_search", count, {"phase": "total"}, arguments, work)
        return [counts, *rows, progress]

    def stored(self, ends: Array, total: int, kept: Sequence[Array]) -> Array:
        pairs = empty((2, total), int32)
        arguments = self._arguments() | {"ends": ends.buffer, "pairs": pairs.buffer, "slots": total}
        _measure(kept[:-1], copy(kept[-1]), {"phase": "store"}, arguments)
        return pairs

    def _arguments(self) -> dict[str, Any]:
        own = {"scale": to_bits(2.0**self.gap_twos, float32), "limit": self.limit}
        return own | {"most": self.most, "skips_self": int(self.skips_self)}
