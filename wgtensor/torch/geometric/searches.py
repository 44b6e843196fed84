"""pyg-lib's searches among points. The pointers say where each example starts."""

from __future__ import annotations

from typing import Any

import torch

import wgtensor as wt
from wgtensor.graph.searches import PointSearch
from wgtensor.kernels.grid_search import Ball
from wgtensor.ops.arguments import long_tensor
from wgtensor.tensor import Tensor
from wgtensor.torch import tensors
from wgtensor.torch.geometric import cpu_searches
from wgtensor.torch.geometric.serving import served
from wgtensor.torch.randomness import GENERATOR


def _are_on_cpu(x: torch.Tensor, y: torch.Tensor) -> bool:
    if x.device != y.device:
        raise tensors.mixed_devices_error()
    return bool(x.is_cpu)


def knn(
    x: torch.Tensor,
    y: torch.Tensor,
    ptr_x: torch.Tensor | None = None,
    ptr_y: torch.Tensor | None = None,
    k: int = 1,
    cosine: bool = False,
    num_workers: int = 1,
) -> torch.Tensor:
    if k < 0:
        raise ValueError(f"knn: k must be at least 0, not {k}")
    search = cpu_searches.knn if _are_on_cpu(x, y) else served("knn", _knn)
    return search(x, y, ptr_x, ptr_y, k, cosine)


def radius(
    x: torch.Tensor,
    y: torch.Tensor,
    ptr_x: torch.Tensor | None = None,
    ptr_y: torch.Tensor | None = None,
    r: float = 1.0,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    ignore_same_index: bool = False,
) -> torch.Tensor:
    """A point at exactly `r` is left out."""
    if not (r >= 0 and max_num_neighbors >= 0):
        raise ValueError("radius: r and max_num_neighbors must be at least 0")
    search = cpu_searches.radius if _are_on_cpu(x, y) else served("radius", _radius)
    return search(x, y, ptr_x, ptr_y, r, max_num_neighbors, ignore_same_index)


def nearest(
    x: torch.Tensor,
    y: torch.Tensor,
    ptr_x: torch.Tensor | None = None,
    ptr_y: torch.Tensor | None = None,
) -> torch.Tensor:
    if _are_on_cpu(x, y):
        found = cpu_searches.knn(y, x, ptr_y, ptr_x, 1, False)[1]
    else:
        found = served("nearest", _nearest)(x, y, ptr_x, ptr_y)
    if found.shape[0] != x.shape[0]:
        raise ValueError("nearest: an example has points in x, but none in y")
    return found


def fps(
    src: torch.Tensor, ptr: torch.Tensor, ratio: float = 0.5, random_start: bool = True
) -> torch.Tensor:
    return (cpu_searches.fps if src.is_cpu else served("fps", _fps))(src, ptr, ratio, random_start)


def _runs(pointers: Tensor | None, rows: Tensor) -> Tensor:
    """The number of each row's run, from where the runs start."""
    if pointers is None:
        return wt.zeros(rows.shape[0], dtype=wt.long)
    places = wt.arange(rows.shape[0], dtype=pointers.dtype)
    return wt.searchsorted(pointers, places, right=True) - 1


def _search(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> PointSearch:
    if ptr_x is None and ptr_y is None:
        return PointSearch.between(x, y, None, None, None)
    return PointSearch.between(x, y, _runs(ptr_x, x), _runs(ptr_y, y), None)


def _knn(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, k: int, cosine: bool) -> Tensor:
    return long_tensor(_search(x, y, ptr_x, ptr_y).nearest(k, cosine))


def _nearest(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any) -> Tensor:
    return _knn(y, x, ptr_y, ptr_x, 1, False)[1].clone()


def _radius(
    x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, r: float, most: int, skips_self: bool
) -> Tensor:
    search = _search(x, y, ptr_x, ptr_y)._replace(skips_self=skips_self)
    return long_tensor(search.within(Ball(r, is_open=True), most))


def _fps(x: Tensor, pointers: Tensor, ratio: float, random_start: bool) -> Tensor:
    return wt.graph.fps(x, _runs(pointers, x), ratio, random_start, generator=GENERATOR)
