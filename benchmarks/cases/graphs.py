"""Building and sampling graphs: how the cost grows with ten times the nodes."""

import functools

import numpy as np
from scipy.spatial import KDTree

import wgtensor as wt
from benchmarks import libraries
from benchmarks.cases.common import integers
from benchmarks.harness import Case, Ratio

DEGREE = 10
SIZES = {"1M": 10**6, "100,000": 10**5}
GROWTH = [Ratio(*SIZES, 15), Ratio(*SIZES, 12, of="memory")]


def _case(title, contender, ratios):
    return Case(title, {name: functools.partial(contender, n) for name, n in SIZES.items()}, ratios)


def _distinct(sources, targets, nodes):
    return np.stack(np.divmod(np.unique(sources.astype(np.int64) * nodes + targets), nodes))


def _exactly(contender):
    """The harness allows a relative error, which indices must not have."""
    read, expected = contender.read, contender.expected
    contender.read = lambda output: [np.array([np.array_equal(read(output), expected)], float)]
    contender.expected = [np.ones(1)]
    return contender


def radius_graph():
    def contender(size):
        # Whole coordinates, so that SciPy's float64 distances decide each pair as float32 does.
        radius = 40.5
        points = integers(0, round(radius * (size * 4.19 / DEGREE) ** (1 / 3)), size, 3)
        near = KDTree(points).query_pairs(radius, output_type="ndarray").T
        expected = _distinct(*np.concatenate([near, near[::-1]], 1), size)[::-1]
        x = wt.tensor(points, dtype=wt.float32)
        run = lambda: (wt.graph.radius_graph(x, radius, max_num_neighbors=64),)  # noqa: E731
        return _exactly(libraries.wgtensor.contender(run, [expected]))

    return _case(f"radius_graph in 3 dims, about {DEGREE} neighbours each", contender, GROWTH)


def _knn_graph(title, draw):
    """`draw` gives points whose near neighbours' squared distances are exact in float32."""
    k, sizes = 16, {"100,000": 10**5, "10,000": 10**4}

    def contender(size):
        points = draw(size)
        # SciPy breaks ties in its own way, so it finds more, which are then put in order.
        near = KDTree(points).query(points, 2 * k)[1]
        squares = ((points[near] - points[:, None]) ** 2).sum(2).astype(float)
        squares[near == np.arange(size)[:, None]] = np.inf
        sources = np.take_along_axis(near, np.lexsort((near, squares))[:, :k], 1)
        expected = np.stack([sources.ravel(), np.arange(size).repeat(k)])
        x = wt.tensor(points, dtype=wt.float32)
        run = lambda: (wt.graph.knn_graph(x, k),)  # noqa: E731
        return _exactly(libraries.wgtensor.contender(run, [expected]))

    contenders = {name: functools.partial(contender, size) for name, size in sizes.items()}
    ratios = [Ratio(*sizes, 15), Ratio(*sizes, 12, of="memory")]
    return Case(f"knn_graph in 3 dims, {k} neighbours, {title}", contenders, ratios)


def knn_graph():
    return _knn_graph("uniform", lambda size: integers(0, 4096, size, 3))


def knn_graph_clustered():
    def draw(size):
        offsets = np.random.default_rng(0).normal(4096, 200, (size, 3)).round()
        return offsets / 4.0 ** integers(1, 8, size, 1)

    return _knn_graph("8 clusters, each 64 times as dense as the last", draw)


def coalesce():
    def contender(size):
        pairs = integers(0, size, 2, DEGREE * size)
        edges, expected = wt.tensor(pairs), [_distinct(*pairs, size)]
        return _exactly(libraries.wgtensor.contender(lambda: (wt.graph.coalesce(edges),), expected))

    return _case(f"coalesce, {DEGREE} edges for each node", contender, GROWTH)


def sample_neighbors():
    seeds, fanouts = 1024, [10, 5]

    def contender(size):
        pairs = np.stack([integers(0, size, DEGREE * size), np.arange(DEGREE * size) % size])
        edges, batch = (
            wt.tensor(pairs),
            wt.tensor(np.random.default_rng(0).permutation(size)[:seeds]),
        )
        timed = libraries.wgtensor.contender(
            lambda: wt.graph.sample_neighbors(edges, batch, fanouts), [np.ones(2)]
        )

        def is_valid(found):
            nodes, links, ids = (each.numpy() for each in found[:3])
            counts = [n * k for n, k in zip(found.num_sampled_nodes, fanouts)]
            checks = np.array_equal(nodes[links], pairs[:, ids]), counts == found.num_sampled_edges
            return [np.array(checks, float)]

        timed.read = is_valid
        return timed

    title = f"sample_neighbors, {seeds:,} seeds and {fanouts} neighbours at degree {DEGREE}"
    return _case(title, contender, [Ratio(*SIZES, 1.5)])


CASES = {
    case.__name__: case
    for case in (radius_graph, knn_graph, knn_graph_clustered, coalesce, sample_neighbors)
}
