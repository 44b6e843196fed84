"""The graph ops that draw nothing. tests/graph/ has their edge cases, and the samplers."""

from dataclasses import replace

import numpy as np

from tests.ops.rows import NUMBERS, Bad, Op, Sample, data, fixed, index


def coalesce(edges, attributes=None, num_nodes=None, reduce="sum"):
    distinct, ids = np.unique(edges, axis=1, return_inverse=True)
    if attributes is None:
        return distinct
    merge = {"sum": np.sum, "add": np.sum, "max": np.max}[reduce]
    merged = [merge(attributes[ids == n], 0) for n in range(distinct.shape[1])]
    return distinct, np.stack(merged, dtype=attributes.dtype)


def to_undirected(edges, attributes=None):
    both = None if attributes is None else np.concatenate([attributes, attributes])
    return coalesce(np.concatenate([edges, edges[::-1]], 1), both)


def _distances(x, y):
    return np.linalg.norm(y[:, None] - x, axis=2)


def knn(x, y, k):
    nearest = _distances(x, y).argsort(1, kind="stable")[:, :k]
    return np.stack([np.arange(len(y)).repeat(k), nearest.ravel()])


def knn_graph(x, k):
    distances = _distances(x, x) + np.diag([np.inf] * len(x))
    return np.stack(
        [distances.argsort(1, kind="stable")[:, :k].ravel(), np.arange(len(x)).repeat(k)]
    )


def radius(x, y, r):
    return np.stack(np.nonzero(_distances(x, y) <= r))


def radius_graph(x, r):
    pairs = radius(x, x, r)
    return pairs[::-1, pairs[0] != pairs[1]]


def fps(x, random_start):
    picks = [0]
    while 2 * len(picks) < len(x):
        distances = _distances(x[picks], x).min(1)
        distances[picks] = -1
        picks.append(distances.argmax())
    return np.array(picks)


def points(*shape):
    return replace(data(*shape), sets_shape=True)


def row(name, reference, samples, bad, **options):
    return Op(name, reference, samples, bad=bad, home="graph", **options)


EDGES = index(2, 9, below=3, sets_shape=True)
BAD_EDGES = [
    Bad(ValueError, fixed([[0, 1], [1, 2], [2, 0]]), mentions=("(3, 2)", "transpose")),
    Bad(TypeError, fixed([[0.0], [1.0]]), mentions=("integers",)),
    Bad(IndexError, fixed([[0], [-3]]), mentions=("-3",)),
    Bad(IndexError, fixed([[0], [7]]), num_nodes=4, mentions=("7", "4")),
    Bad(ValueError, fixed([[0], [1]]), data(2), mentions=("edge_attr",)),
    Bad(ValueError, fixed([[0], [1]]), reduce="median", mentions=("median",)),
]
NOT_FINITE = fixed([[0.0], [np.nan]])

OPS = [
    row(
        "coalesce",
        coalesce,
        [Sample(EDGES, data(9, 2)), Sample(EDGES, data(9), 5, "max"), Sample(EDGES)],
        [
            *BAD_EDGES,
            Bad(ValueError, fixed([[0, 0], [2, 1]]), is_sorted=True, mentions=("sorted",)),
        ],
        dtypes=NUMBERS,
    ),
    row("to_undirected", to_undirected, [Sample(EDGES, data(9)), Sample(EDGES)], BAD_EDGES),
    row(
        "knn",
        knn,
        [Sample(points(6, 2), points(3, 2), 2)],
        [
            Bad(ValueError, data(3, 2), data(3, 3), 1),
            Bad(ValueError, data(3, 2), data(3, 2), -1, mentions=("-1",)),
            Bad(ValueError, data(2, 1), NOT_FINITE, 1, mentions=("finite",)),
            Bad(ValueError, data(2, 1), data(2, 1), 1, fixed([0, 0]), mentions=("batch_y",)),
        ],
    ),
    row(
        "knn_graph",
        knn_graph,
        [Sample(points(6, 5), 2)],
        [
            Bad(ValueError, data(3, 2), 1, fixed([0, 1, 0]), mentions=("sorted",)),
            Bad(IndexError, data(3, 2), 1, fixed([0, 1, 2]), batch_size=2),
            Bad(ValueError, data(3, 2), 1, fixed([0, 0])),
            Bad(ValueError, data(3, 2), 1, flow="upstream", mentions=("upstream",)),
        ],
    ),
    row(
        "radius",
        radius,
        [Sample(points(6, 4), points(3, 4), 4.5)],
        [Bad(ValueError, data(3, 2), data(3, 2), -1.0, mentions=("negative",))],
    ),
    row(
        "radius_graph",
        radius_graph,
        [Sample(points(6, 2), 2.5)],
        [
            Bad(ValueError, NOT_FINITE, 1.0, mentions=("finite",)),
            Bad(ValueError, data(2, 2, 2), 1.0),
        ],
        splits=False,
    ),
    row(
        "fps",
        fps,
        [Sample(points(7, 2), random_start=False)],
        [Bad(ValueError, data(3, 2), ratio=0, mentions=("ratio",))],
        splits=False,
    ),
]
