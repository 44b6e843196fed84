"""The k-d trees give what the exhaustive search gives, at a cost that follows the points."""

from types import SimpleNamespace

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal
from tests.graph.test_searches import RNG, in_batches, nearest
from wgtensor.graph import trees
from wgtensor.kernels import kd_tree
from wgtensor.kernels.clouds import MOST_HELD


def clusters(rng, size):
    """Each is a tenth as wide as the one before."""
    cluster = rng.integers(0, 6, (size, 1))
    return (rng.normal(size=(size, 3)) + 8) * 0.1**cluster


def plane_with_outliers(rng, size):
    points = rng.random((size, 3)) * [1, 1, 0]
    points[:3] = rng.normal(size=(3, 3)) * 1e9
    return points


def padded(rng, size):
    """From so far away, float32 finds all the other points equally near."""
    points = rng.random((size, 3))
    points[size // 2 :] = 3e38
    points[-1] = -3e38
    return points


CLOUDS = {
    "uniform": lambda rng, size: rng.random((size, 3)),
    "clusters": clusters,
    "duplicates": lambda rng, size: rng.integers(0, 2, (size, 3)),
    "line": lambda rng, size: rng.random((size, 1)) * [1, 2, -3],
    "plane with outliers": plane_with_outliers,
    "padded": padded,
}


def cloud(name, size):
    return wt.tensor(CLOUDS[name](RNG(0), size).astype(np.float32))


@pytest.fixture
def walks(monkeypatch):
    """Sends small searches through the trees too. Lists how many walks each dispatch has."""
    counts, launch = [], kd_tree.launch

    def counting(shader, threads, *others):
        counts.extend([threads] * (shader == "kd_search"))
        launch(shader, threads, *others)

    monkeypatch.setattr(kd_tree, "launch", counting)
    monkeypatch.setattr(trees, "BREAK_EVEN", 0)
    return counts


@pytest.mark.kernel
@pytest.mark.parametrize("name", CLOUDS)
def test_trees_rank_as_the_exhaustive_search_does(name, walks, monkeypatch):
    x = cloud(name, 300)
    searches = [lambda: wt.graph.knn_graph(x, 5), lambda: wt.graph.knn(x, x[::3] * 0.75, 5)]
    found = [search() for search in searches]
    assert walks == [300, 100]
    monkeypatch.setattr(trees, "BREAK_EVEN", 300)
    for pairs, search in zip(found, searches):
        assert_equal(pairs, search().numpy())
    assert len(walks) == 2


def test_distances_round_alike_where_only_rounding_orders_them(walks, monkeypatch):
    directions = RNG(0).normal(size=(300, 3))
    x = wt.tensor(directions / np.linalg.norm(directions, axis=1, keepdims=True), wt.float32)
    found = wt.graph.knn(x, wt.zeros(1, 3), 300)
    assert walks
    monkeypatch.setattr(trees, "BREAK_EVEN", 300)
    assert_equal(found, wt.graph.knn(x, wt.zeros(1, 3), 300).numpy())


@pytest.mark.kernel
@pytest.mark.parametrize(("dims", "k"), [(1, 1), (2, 8), (3, MOST_HELD + 3)])
def test_batches_of_every_depth_in_interrupted_walks(dims, k, walks, monkeypatch):
    monkeypatch.setattr(kd_tree, "STEPS", 30)
    batch_x = np.repeat([0, 2, 3, 4, 5, 6, 9, 2**31 - 2], [9, 8, 1, 257, 17, 9, 64, 33])
    batch_y = np.repeat([0, 1, 2, 3, 4, 5, 6, 9, 2**31 - 2], 6)
    x, y = (RNG(0).integers(-4, 5, (len(each), dims)).astype("f4") for each in (batch_x, batch_y))
    expected = in_batches(lambda x, y: nearest(x, y, k), x, y, batch_x, batch_y)
    assert_equal(wt.graph.knn(x, y, k, batch_x, batch_y), expected)
    assert 0 < walks[1] < walks[0]


def test_cosine_takes_the_trees_unless_a_vector_is_zero(walks):
    angles = RNG(0).permutation(40) ** 2 / 600
    x = np.float32(np.stack([np.cos(angles), np.sin(angles)], 1) * RNG(1).uniform(1, 9, (40, 1)))
    assert_equal(wt.graph.knn(x, x, 2, cosine=True), nearest(angles[:, None], angles[:, None], 2))
    assert wt.graph.knn([[1.0, 2], [0, 0]], [[2.0, 0]], 2, cosine=True)[1].tolist() == [0, 1]
    assert walks == [40]


@pytest.mark.parametrize("name", CLOUDS)
def test_ten_times_the_points_measure_at_most_15_times_the_distances(name, walks, monkeypatch):
    monkeypatch.setattr(kd_tree, "STEPS", 32)  # So each walk listed stands for about 32 distances.
    costs = []
    for size in (1100, 11_000):
        walks.clear()
        wt.graph.knn_graph(cloud(name, size), 5)
        costs.append(sum(walks))
    assert 11_000 <= costs[1] <= 15 * costs[0] and 32 * costs[1] < 200 * 11_000, costs


def test_more_queries_and_more_points_than_one_binding_holds(walks, monkeypatch):
    small = SimpleNamespace(max_binding=4000)
    monkeypatch.setattr(kd_tree, "devices", SimpleNamespace(get=lambda: small))
    x = RNG(0).integers(0, 64, (300, 3)).astype(np.float32)
    for size in (240, 300):
        assert_equal(wt.graph.knn(x[:size], x, 5), nearest(x[:size], x, 5))
    assert walks == [100, 100, 100]
