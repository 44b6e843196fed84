"""Searches among points on the CPU, for datasets' transforms. They measure all pairs in an example.

They keep the device's order: nearest first in `knn`, and otherwise the lower index first.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from wgtensor.torch.geometric.runs import order_within, ranks_in

_BLOCK = 2**20  # Distances at a time.


def _points(name: str, x: Tensor) -> Tensor:
    """No square of a float32 overflows in float64."""
    if not x.isfinite().all():
        raise ValueError(f"{name}: the coordinates must be finite")
    return (x[:, None] if x.dim() == 1 else x.flatten(1)).detach().double()


def _examples(pointers: Tensor | None, x: Tensor) -> Iterator[tuple[int, int]]:
    return pairwise([0, len(x)] if pointers is None else pointers.tolist())


def _blocks(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None, cosine: bool = False
) -> Iterator[tuple[Tensor, int, int]]:
    """The distances from some rows of `y` to their example in `x`, and where each side starts."""
    if cosine:
        x, y = (torch.nn.functional.normalize(each, eps=math.ulp(0)) for each in (x, y))
    for (low, high), (first, end) in zip(_examples(ptr_x, x), _examples(ptr_y, y), strict=False):
        if low == high:
            continue
        height = math.ceil(_BLOCK / (high - low))
        for top in range(first, end, height):
            rows, columns = y[top : min(end, top + height)], x[low:high]
            if cosine:
                yield -rows @ columns.T, top, low
            else:
                yield torch.cdist(rows, columns, 2, "donot_use_mm_for_euclid_dist"), top, low


def _first_of_each(rows: Tensor, columns: Tensor, count: int) -> Tensor:
    return torch.stack([rows, columns])[:, ranks_in(rows) < count]


def knn(
    x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None, k: int, cosine: bool
) -> Tensor:
    found = [x.new_zeros((2, 0), dtype=torch.long)]
    for distances, top, low in _blocks(_points("knn", x), _points("knn", y), ptr_x, ptr_y, cosine):
        farthest = distances.topk(min(max(k, 1), distances.shape[1]), largest=False).values[:, -1:]
        rows, columns = (distances <= farthest).nonzero(as_tuple=True)
        order = order_within(rows, distances[rows, columns])
        found.append(_first_of_each(rows + top, columns[order] + low, k))
    return torch.cat(found, 1)


def radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Tensor | None,
    ptr_y: Tensor | None,
    r: float,
    most: int,
    skips_self: bool,
) -> Tensor:
    found, dtype = [x.new_zeros((2, 0), dtype=torch.long)], torch.result_type(x, y)
    for distances, top, low in _blocks(_points("radius", x), _points("radius", y), ptr_x, ptr_y):
        is_inside = distances.to(torch.promote_types(dtype, torch.float32)) < r
        if skips_self:
            is_inside.diagonal(top - low).fill_(False)
        rows, columns = is_inside.nonzero(as_tuple=True)
        found.append(_first_of_each(rows + top, columns + low, most))
    return torch.cat(found, 1)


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
