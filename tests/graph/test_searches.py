"""Searches against SciPy's k-d tree, and farthest points against a loop."""

import numpy as np
import pytest
from scipy.spatial import KDTree, distance

import wgtensor as wt
from tests.gpu.support import assert_equal, counted, in_new_process
from wgtensor.graph import tiles
from wgtensor.kernels import grid_search

RNG = np.random.default_rng


def zeros(*shape):
    return np.zeros(shape, np.float32)


def clouds(dims):
    """Points, and a radius. Multiples of 1/64 give the same distances in float32 and float64."""
    rng = RNG(dims)
    uniform = rng.integers(-256, 256, (300, dims)) / 64
    centres = rng.integers(-1000, 1000, (4, dims))
    yield uniform, [0.1, 0.7, 1.5, 3.0, 3.0][min(dims, 5) - 1]
    yield rng.integers(-2, 3, (200, dims)).astype(float), 1.0  # Duplicates, and ties at the radius.
    yield centres[rng.integers(0, 4, 300)] + uniform / 64, 0.04
    yield np.concatenate([uniform + 2**16, np.full((1, dims), -1e9)]), 1.25


def within(x, y, r, most=None):
    found = KDTree(x).query_ball_point(y, r, return_sorted=True) if len(x) else [[]] * len(y)
    pairs = [(query, point) for query, points in enumerate(found) for point in points[:most]]
    return np.array(pairs, int).reshape(-1, 2).T


def nearest(x, y, k):
    x, y, k = x.astype(float), y.astype(float), min(k, len(x))
    order = distance.cdist(y, x, "sqeuclidean").argsort(1, kind="stable")[:, :k]
    if k:  # The tree breaks ties in its own way, so only its distances must agree.
        gaps = np.linalg.norm(x[order] - y[:, None], axis=2)
        np.testing.assert_allclose(gaps, KDTree(x).query(y, range(1, k + 1))[0])
    return np.stack([np.arange(len(y)).repeat(k), order.ravel()])


def in_batches(search, x, y, batch_x, batch_y):
    parts = []
    for example in np.unique(batch_y):
        points, queries = np.flatnonzero(batch_x == example), np.flatnonzero(batch_y == example)
        found = search(x[points], y[queries])
        parts.append([queries[found[0]], points[found[1]]])
    return np.concatenate(parts, 1)


@pytest.mark.kernel
@pytest.mark.parametrize("dims", [1, 2, 3, 5])
def test_radius(dims):
    for points, r in clouds(dims):
        x = np.float32(points)
        y = x[::3] + 1 / 64
        assert_equal(wt.graph.radius(x, y, r, max_num_neighbors=10**10), within(x, y, r))
        assert_equal(wt.graph.radius(x, x, r, max_num_neighbors=3), within(x, x, r, 3))
        pairs = within(x, x, r)
        found = wt.graph.radius_graph(x, r, max_num_neighbors=len(x))
        assert_equal(found, pairs[::-1, pairs[0] != pairs[1]])


@pytest.mark.kernel
@pytest.mark.parametrize("dims", [2, 5])
def test_knn(dims):
    for x, _ in clouds(dims):
        x = np.float32(x[:-1])
        assert_equal(wt.graph.knn(x, x[::3], 5), nearest(x, x[::3], 5))


@pytest.mark.parametrize("dims", [2, 5])
def test_batches_that_are_empty_small_and_large(dims):
    rng = RNG(0)
    batch_x = np.repeat([0, 2, 3, 4, 9, 2**31 - 2], [40, 2, 1, 300, 17, 5])
    batch_y = np.repeat([0, 1, 2, 4, 9, 2**31 - 2], [9, 4, 3, 20, 6, 2])
    x, y = (rng.integers(-3, 4, (len(batch), dims)).astype("f4") for batch in (batch_x, batch_y))
    found = wt.graph.knn(x, y, 3, batch_x, batch_y)
    assert found.dtype is wt.long
    assert_equal(found, in_batches(lambda x, y: nearest(x, y, 3), x, y, batch_x, batch_y))
    expected = in_batches(lambda x, y: within(x, y, 3.0, 7), x, y, batch_x, batch_y)
    assert_equal(wt.graph.radius(x, y, 3.0, batch_x, batch_y, 7), expected)


def test_no_points_no_queries_and_no_pairs():
    some, none = np.arange(6, dtype="f4").reshape(3, 2), zeros(0, 2)
    for x, y in ((some, none), (none, some), (none, none)):
        assert wt.graph.knn(x, y, 2).shape == wt.graph.radius(x, y, 1.0).shape == (2, 0)
    assert wt.graph.radius_graph(some, 0.5).shape == wt.graph.knn_graph(some[:1], 4).shape == (2, 0)
    assert wt.graph.fps(none).shape == (0,)


def test_duplicates_get_exactly_k_neighbours_and_never_themselves():
    sources, targets = wt.graph.knn_graph(zeros(6, 2), 2).numpy()
    assert sources.tolist() == [1, 2, 0, 2] + [0, 1] * 4 and (np.bincount(targets) == 2).all()
    looped = wt.graph.knn_graph([0.0, 1.0, 5.0], 2, loop=True, flow="target_to_source")
    assert looped.tolist() == [[0, 0, 1, 1, 2, 2], [0, 1, 1, 0, 2, 1]]


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_scales_at_which_squares_leave_float32(scale):
    for dims in (2, 5):
        x = RNG(0).integers(-9, 9, (40, dims)).astype(np.float32)
        assert_equal(wt.graph.knn(x * scale, x * scale, 3), nearest(x, x, 3))
        assert_equal(wt.graph.radius(x * scale, x * scale, 9 * scale), within(x, x, 9))


def test_radii_of_zero_and_infinity_and_coordinates_far_beyond_the_cells():
    x = np.float32([0.0, -0.0, 1e-30, 3e30, 3e30, 2.0**27 - 8, 2.0**27, 2.0**27 + 16])[:, None]
    for r in (0.0, 8.0, 16.0, np.inf):
        assert_equal(wt.graph.radius(x, x, r), within(x, x, r), r)


def test_cosine_ignores_lengths_and_puts_a_zero_vector_at_a_right_angle():
    x = np.float32([[-1, 0], [0, 0], [1e30, 1e30], [1e-30, 0], [-1, 3]])
    assert wt.graph.knn(x, [[2.0, 0.0]], 5, cosine=True)[1].tolist() == [3, 2, 1, 4, 0]


@pytest.mark.kernel
def test_a_query_with_more_candidates_than_one_dispatch_takes():
    x = np.float32(RNG(0).integers(0, 128, (5 * grid_search.STEPS, 2)) / 64)
    assert_equal(wt.graph.radius(x, x[:9], 1.0, max_num_neighbors=10**6), within(x, x[:9], 1.0))


def test_a_cluster_costs_its_kept_pairs_and_not_all_of_them():
    x = wt.zeros(20_000, 3)
    with counted() as cost:
        assert wt.graph.radius_graph(x, 1.0, max_num_neighbors=4).shape == (2, 80_000)
    assert cost.readbacks <= 4  # Each further round of the search would add one.


def test_no_dense_matrix_is_stored(monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 2**16)
    x = RNG(0).integers(0, 512, (2000, 5)).astype(np.float32)
    with counted() as cost:
        found = wt.graph.knn(x, x, 2)
    assert cost.peak_bytes < 4 * 2000**2 / 10
    assert_equal(found, nearest(x, x, 2))


@in_new_process(WGTENSOR_MAX_BINDING=str(2**14))
def test_more_pairs_than_one_binding_holds_and_too_many_points():
    x = np.float32(RNG(0).integers(0, 64, (500, 2)) / 8)
    expected = within(x, x, 1.0)
    assert expected.nbytes > 4 * 2**14
    assert_equal(wt.graph.radius(x, x, 1.0, max_num_neighbors=500), expected)
    with pytest.raises(wt.OutOfMemoryError, match="radius_graph: .*bind"):
        wt.graph.radius_graph(zeros(2000, 2), 1.0)


def farthest(x, count, first=0):
    picks, distances = [first], np.full(len(x), np.inf)
    x = x.astype(float)
    while len(picks) < count:
        distances = np.minimum(distances, ((x - x[picks[-1]]) ** 2).sum(1))
        distances[picks[-1]] = -1
        picks.append(distances.argmax())
    return np.array(picks)


@pytest.mark.kernel
def test_fps_in_clouds_of_one_and_of_many_chunks():
    sizes = [30, 1, 5000, 300]
    x = RNG(0).integers(-20, 20, (sum(sizes), 3)).astype(np.float32)
    starts = np.cumsum([0, *sizes])
    parts = zip(starts, starts[1:], [1, 1, 50, 3])
    expected = [start + farthest(x[start:end], count) for start, end, count in parts]
    found = wt.graph.fps(x, np.repeat([0, 1, 4, 5], sizes), 0.01, random_start=False)
    assert_equal(found, np.concatenate(expected))


def test_fps_never_repeats_a_point_and_starts_anywhere():
    assert wt.graph.fps(zeros(4, 2), ratio=1, random_start=False).tolist() == [0, 1, 2, 3]
    assert len(wt.graph.fps(zeros(30), ratio=0.1)) == 3
    x, batch = np.tile(np.float32([0, 1, 3, 7]), 2000), np.arange(8000) // 4
    picks = wt.graph.fps(x, batch).numpy().reshape(-1, 2) % 4
    assert np.abs(np.bincount(picks[:, 0]) - 500).max() < 80
    assert (picks[:, 1] == np.where(picks[:, 0] == 3, 0, 3)).all()


def test_fps_takes_a_ratio_for_each_example():
    x, batch = np.arange(12, dtype=np.float32), np.repeat([0, 2], [4, 8])
    found = wt.graph.fps(x, batch, wt.tensor([0.75, 1.0, 0.25]), random_start=False)
    assert found.tolist() == [0, 3, 1, 4, 11]
    assert len(wt.graph.fps(x, batch, None)) == len(wt.graph.fps(x, batch, wt.tensor(0.5))) == 6
    assert len(wt.graph.fps(zeros(50), ratio=0.3)) == 16
    for ratio, message in (
        ([0.5, 0.5], "2 values, for 3"),
        ([1, 0, 1], "above 0"),
        ([[1]], "shape"),
    ):
        with pytest.raises(ValueError, match=f"fps: ratio .*{message}"):
            wt.graph.fps(x, batch, ratio)


@pytest.mark.parametrize("dims", [1, 5])
def test_a_point_at_a_radius_that_float32_rounds_is_inside(dims):
    for r in (0.1, 0.3, 0.7, 1.1, 1e-20):
        x = np.zeros((3, dims), np.float32)
        x[1:, 0] = r, -np.nextafter(np.float32(r), np.float32(2))
        assert wt.graph.radius_graph(x, r).tolist() == [[1, 0], [0, 1]], r


@pytest.mark.kernel
@pytest.mark.parametrize("dims", [2, 5])
def test_huge_coordinates_leave_the_other_distances_exact(dims):
    x = np.float32(RNG(0).integers(-9, 9, (24, dims)) / 64)
    x[-4:] = np.array([3, 3, -3, 2])[:, None] * 2.0**126
    batch = np.repeat([0, 1], 12)
    expected = in_batches(lambda x, y: nearest(x, y, 11), x, x, batch, batch)
    assert_equal(wt.graph.knn(x, x, 11, batch, batch), expected)
    assert_equal(wt.graph.fps(x, ratio=1, random_start=False), farthest(x, 24))
    for r in (0.0, 0.125):
        assert_equal(wt.graph.radius(x, x, r), within(x, x, r), r)


def test_sizes_too_far_apart_to_rank_are_an_error_but_not_for_a_radius():
    x = zeros(4, 5)
    x[:, 0] = 0, 3e-35, 1e-35, 3e38
    assert wt.graph.radius_graph(x, 1.5e-35).tolist() == [[2, 0], [0, 2]]
    for call in (lambda: wt.graph.knn_graph(x, 1), lambda: wt.graph.fps(x)):
        with pytest.raises(ValueError, match=r"cannot rank .* 1e-35 and 3e\+38"):
            call()
    x[3, 0] = 1
    assert wt.graph.knn_graph(x, 1)[0, :3].tolist() == [2, 2, 0]


def test_a_compiled_call_may_search():
    def neighbour_sums(x):
        sources, targets = wt.graph.knn_graph(x * 2, 2)
        return wt.segment_sum(x[sources], targets, len(x))

    x = wt.tensor(RNG(0).normal(size=(9, 2)), wt.float32, requires_grad=True)
    assert wt.equal(wt.compile(neighbour_sums)(x), neighbour_sums(x))


@pytest.mark.parametrize("dims", [3, 5])
def test_a_dense_cloud_keeps_every_pair_by_default(dims):
    x = np.random.default_rng(0).integers(0, 8, (200, dims)).astype(np.float32)
    pairs = within(x, x, 6.5)
    assert np.bincount(pairs[0]).max() > 64
    assert_equal(wt.graph.radius(x, x, 6.5), pairs)
    assert_equal(wt.graph.radius_graph(x, 6.5), pairs[::-1, pairs[0] != pairs[1]])
