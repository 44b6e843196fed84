"""Searches among points on the CPU, for datasets' transforms.

They keep the device's order: nearest first in `knn`, and otherwise the lower index first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from wgtensor.torch.geometric.runs import order_within, positions, ranks_in

_BLOCK, _LEAF = 2**20, 128  # Distances and rows at a time.
_SLACK = 1 + 1e-6  # So that rounding drops no neighbor.
_Blocks = Iterator[tuple[Tensor, Tensor]]
_Reach = Callable[[Tensor], Tensor | float]


def _points(name: str, x: Tensor) -> Tensor:
    """No square of a float32 overflows in float64."""
    if not x.isfinite().all():
        raise ValueError(f"{name}: the coordinates must be finite")
    return (x[:, None] if x.dim() == 1 else x.flatten(1)).detach().double()


def _examples(pointers: Tensor | None, x: Tensor) -> Iterator[tuple[int, int]]:
    return pairwise([0, len(x)] if pointers is None else pointers.tolist())


def _blocks(x: Tensor, y: Tensor, rows: Tensor, columns: Tensor, reach: _Reach) -> _Blocks:
    """Groups of these rows of `y`, each with those of the columns of `x` that may be near it.

    The rows are halved along their widest axis, as in a k-d tree. Each half keeps the columns
    within `reach` of its bounding box, which gets their distances to the box's farthest corner.
    """
    if not (len(rows) and len(columns)):
        return
    if len(rows) == 1 or (len(rows) <= _LEAF and len(rows) * len(columns) <= _BLOCK):
        yield rows, columns
        return
    points, candidates = y[rows], x[columns]
    widest = (points.amax(0) - points.amin(0)).argmax()
    for half in points[:, widest].argsort().chunk(2):
        below, above = points[half].amin(0) - candidates, candidates - points[half].amax(0)
        gaps = torch.maximum(below, above).clamp_min(0).norm(dim=1)
        is_near = gaps <= reach(torch.minimum(below, above).norm(dim=1)) * _SLACK
        yield from _blocks(x, y, rows[half], columns[is_near], reach)


def _search(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None, reach: _Reach
) -> _Blocks:
    all_columns, all_rows = positions(x), positions(y)
    for (low, high), (first, end) in zip(_examples(ptr_x, x), _examples(ptr_y, y), strict=False):
        yield from _blocks(x, y, all_rows[first:end], all_columns[low:high], reach)


def _distances(rows: Tensor, columns: Tensor) -> Tensor:
    return torch.cdist(rows, columns, 2, "donot_use_mm_for_euclid_dist")


def _first_of_each(rows: Tensor, columns: Tensor, i: Tensor, j: Tensor, count: int) -> Tensor:
    """`i` and `j` are the places of pairs in a block, by row."""
    return torch.stack([rows[i], columns[j]])[:, ranks_in(i) < count]


def _by_row(found: list[Tensor], x: Tensor) -> Tensor:
    pairs = torch.cat([x.new_zeros((2, 0), dtype=torch.long), *found], 1)
    return pairs[:, pairs[0].argsort(stable=True)]


def knn(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None, k: int, cosine: bool
) -> Tensor:
    def kth_least(distances: Tensor) -> Tensor:
        return distances.topk(min(max(k, 1), distances.shape[-1]), largest=False).values[..., -1:]

    x, y, found = _points("knn", x), _points("knn", y), []
    if cosine:
        x, y = (torch.nn.functional.normalize(each, eps=math.ulp(0)) for each in (x, y))
    # A vector of zeros is not on the sphere, so its distances do not follow its cosines.
    has_zeros = cosine and not (x.any(1).all() and y.any(1).all())
    reach: _Reach = (lambda _: math.inf) if has_zeros else kth_least
    for rows, columns in _search(x, y, ptr_x, ptr_y, reach):
        distances = -y[rows] @ x[columns].T if cosine else _distances(y[rows], x[columns])
        i, j = (distances <= kth_least(distances)).nonzero(as_tuple=True)
        found.append(_first_of_each(rows, columns, i, j[order_within(i, distances[i, j])], k))
    return _by_row(found, x)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float,
    most: int,
    skips_self: bool,
) -> Tensor:
    dtype = torch.promote_types(torch.result_type(x, y), torch.float32)
    x, y, found = _points("radius", x), _points("radius", y), []
    for rows, columns in _search(x, y, ptr_x, ptr_y, lambda _: r):
        is_inside = _distances(y[rows], x[columns]).to(dtype) < r
        if skips_self:
            is_inside &= rows[:, None] != columns
        i, j = is_inside.nonzero(as_tuple=True)
        found.append(_first_of_each(rows, columns, i, j, most))
    return _by_row(found, x)


def fps(src: Tensor, pointers: Tensor, ratio: float, random_start: bool) -> Tensor:
    if not 0 < ratio <= 1:
        raise ValueError(f"fps: ratio must be above 0 and at most 1, not {ratio}")
    x, picks = _points("fps", src), []
    for first, end in _examples(pointers, x):
        points, gaps = x[first:end], x.new_full((end - first,), torch.inf)
        is_random = random_start and end > first
        pick = int(torch.randint(end - first, (), device="cpu")) if is_random else 0
        for _ in range(math.ceil(np.float32(ratio) * np.float32(end - first))):
            picks.append(first + pick)
            gaps = torch.minimum(gaps, (points - points[pick]).square().sum(1))
            gaps[pick] = -1
            pick = int(gaps.argmax())
    return src.new_tensor(picks, dtype=torch.long)
