"""Searches among float64 points, which float32 could not tell apart."""

import numpy as np
import pytest

import wgtensor as wt
from wgtensor.graph import tiles


def squares(x, y):
    return ((y[:, None] - x) ** 2).sum(2)


def crystal(side):
    """Its ties are broken only in the digits that float32 lacks."""
    grid = np.indices((side,) * 3).reshape(3, -1).T
    return grid + 1e-11 * np.random.default_rng(0).random(grid.shape)


def cloud(count, dims):
    return 1e9 + np.random.default_rng(0).random((count, dims))


def with_outlier(points):
    return np.vstack([points, np.full(points.shape[1], 1e18)])


def assert_nearest(points, queries, k):
    found = wt.graph.knn(points, queries, k).numpy()
    expected = squares(points, queries).argsort(1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found[0], np.arange(len(queries)).repeat(k))
    np.testing.assert_array_equal(found[1], expected.ravel())


def assert_within(points, r, most=None):
    is_inside = squares(points, points) <= r * r
    is_inside &= is_inside.cumsum(1) <= (most or len(points))
    found = wt.graph.radius(points, points, r, max_num_neighbors=most)
    np.testing.assert_array_equal(found.numpy(), np.stack(is_inside.nonzero()))


@pytest.mark.parametrize("points", [cloud(1000, 3), crystal(9)], ids=["far", "crystal"])
def test_in_few_dims_not_every_pair_is_measured(points, monkeypatch):
    monkeypatch.delattr(tiles, "_searched")
    assert_nearest(points, points[:300], 3)
    r = 1.0 if points[0, 0] < 1 else 0.15
    assert_within(points, r)
    assert_within(points, r, most=3)


def test_points_that_the_lattice_cannot_resolve():
    points = with_outlier(cloud(600, 3))
    assert_nearest(points, points[:300], 3)
    assert_within(points[-200:], 0.2)


def test_many_dims():
    assert_nearest(cloud(60, 6), cloud(60, 6)[:7], 4)
    assert_within(cloud(60, 6), 0.8, most=9)


@pytest.mark.parametrize("twos", [-900, 900])
def test_sizes_whose_squares_leave_the_range(twos):
    points, scale = cloud(40, 3), 2.0**twos
    assert wt.equal(wt.graph.knn_graph(points * scale, 3), wt.graph.knn_graph(points, 3))
    scaled = wt.graph.radius_graph(points * scale, 0.4 * scale)
    assert scaled.numel() and wt.equal(scaled, wt.graph.radius_graph(points, 0.4))


def test_radii_at_the_ends():
    points = np.array([0.0, 5e-324, 0.0, 1e308, -1e308])
    assert wt.graph.radius_graph(points, 0.0).tolist() == [[2, 0], [0, 2]]
    assert wt.graph.radius_graph(points, np.inf).shape == (2, 20)
    with pytest.raises(ValueError, match="float64 cannot rank"):
        wt.graph.knn_graph(points, 1)


def test_float32_queries_leave_the_points_in_float64():
    points = np.array([1 + 2e-12, 1 + 1e-12])
    assert wt.graph.knn(points, wt.ones(1), 1).tolist() == [[0], [1]]


def test_farthest_points():
    points, picks, nearest = crystal(6), [0], np.inf
    while len(picks) < 27:
        nearest = np.minimum(nearest, squares(points, points[picks[-1:]])[0])
        picks.append(int(nearest.argmax()))
    assert wt.graph.fps(points, ratio=0.125, random_start=False).tolist() == picks
