"""Cases for the kernels that search and sample graphs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import wgtensor as wt
from wgtensor.graph.searches import PointSearch, nearest_in_page
from wgtensor.ops.arguments import long_tensor
from wgtensor.selfcheck.case import Case, ids_below


def _in_six_dims(x: wt.Tensor) -> PointSearch:
    points = x.float().repeat(1, 2)
    return PointSearch.between(points, points[:50], None, None, None)


def searches_and_samplers() -> Iterator[Case]:
    points = ids_below(60, 2500, 3).astype(np.float64) - 30
    distances = ((points[:50, None] - points) ** 2).sum(2)
    yield Case(
        "radius",
        lambda x: wt.graph.radius(x, x[:50], 7.0, max_num_neighbors=2500),
        [points],
        np.stack(np.nonzero(distances <= 49)),
    )
    ranked = ((points[:300, None] - points) ** 2).sum(2).argsort(1, kind="stable")
    yield Case("knn", lambda x: wt.graph.knn(x, x[:300], 5)[1], [points], ranked[:, :5].ravel())
    yield Case(
        "a page's search in many dims",
        lambda x: long_tensor(nearest_in_page(_in_six_dims(x), 5, False))[1],
        [points],
        ranked[:50, :5].ravel(),
    )
    picks, nearest = [0], np.inf
    while len(picks) < 10:
        nearest = np.minimum(nearest, ((points - points[picks[-1]]) ** 2).sum(1))
        picks.append(int(np.argmax(nearest)))
    yield Case("fps", lambda x: wt.graph.fps(x, None, 0.004, False), [points], np.array(picks))
    padded = np.array([0, 3, 1, 3e38, 7])
    yield Case(
        "fps with padding",
        lambda x: wt.graph.fps(x, None, 1.0, False),
        [padded],
        np.array([0, 3, 4, 1, 2]),
    )

    edges = ids_below(30, 2, 200)
    is_free = ~np.eye(30, dtype=bool)
    is_free[edges[0], edges[1]] = False
    yield Case("every negative", _all_negatives, [edges], np.flatnonzero(is_free))


def _all_negatives(edges: wt.Tensor) -> wt.Tensor:
    sources, targets = wt.graph.negative_sampling(edges, 30, 900)
    return (30 * sources + targets).sort().values
