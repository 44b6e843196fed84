"""The searches that a page makes, run on this device. tests/browser/ has them in a page."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, counted
from tests.graph import test_searches as eager
from tests.graph.test_searches import RNG, nearest, within
from wgtensor.graph import farthest, searches
from wgtensor.kernels import exhaustive_search


@pytest.fixture
def as_in_a_page(monkeypatch):
    monkeypatch.setattr(searches, "is_exporting", lambda: True)
    monkeypatch.setattr(farthest, "is_exporting", lambda: True)


@pytest.mark.parametrize("dims", [2, 5])
@pytest.mark.parametrize(
    "test",
    [
        eager.test_knn,
        eager.test_radius,
        eager.test_batches_that_are_empty_small_and_large,
        eager.test_a_point_at_a_radius_that_float32_rounds_is_inside,
        eager.test_huge_coordinates_leave_the_other_distances_exact,
    ],
)
def test_they_pass_the_eager_tests_in_few_dims_and_in_many(test, dims, as_in_a_page):
    test(dims)


def test_they_pass_the_eager_tests_of_extremes(as_in_a_page):
    eager.test_no_points_no_queries_and_no_pairs()
    eager.test_duplicates_get_exactly_k_neighbours_and_never_themselves()
    eager.test_radii_of_zero_and_infinity_and_coordinates_far_beyond_the_cells()
    eager.test_cosine_ignores_lengths_and_puts_a_zero_vector_at_a_right_angle()
    for scale in (2.0**-100, 2.0**100):
        eager.test_scales_at_which_squares_leave_float32(scale)


def test_they_pass_the_eager_tests_of_fps(as_in_a_page):
    eager.test_fps_in_clouds_of_one_and_of_many_chunks()
    eager.test_fps_never_repeats_a_point_and_starts_anywhere()


@pytest.mark.kernel
def test_interrupted_shares_and_more_neighbours_than_one_walk_holds(as_in_a_page, monkeypatch):
    monkeypatch.setattr(exhaustive_search, "STEPS", 50)
    x = RNG(0).integers(-3, 4, (700, 6)).astype(np.float32)
    assert_equal(wt.graph.knn(x, x[:9], 35), nearest(x, x[:9], 35))
    for most in (None, 40):
        found = wt.graph.radius(x, x[:9], 5.0, max_num_neighbors=most)
        assert_equal(found, within(x, x[:9], 5.0, most))


def test_the_widest_points_and_the_most_shares_stay_within_the_loop_cap(as_in_a_page):
    x = RNG(0).integers(-1, 2, (12, exhaustive_search.WIDEST)).astype(np.float32)
    x[-1, 0] = 2.0**126  # The distances then take two passes.
    assert_equal(wt.graph.knn(x, x[:9], 3), nearest(x, x[:9], 3))
    x = RNG(0).integers(-99, 99, (40_000, 4)).astype(np.float32)
    assert_equal(wt.graph.knn(x, x[:9], 32), nearest(x, x[:9], 32))


def test_no_distance_is_stored(as_in_a_page):
    x = wt.tensor(RNG(0).integers(0, 512, (3000, 5)), wt.float32)
    with counted() as cost:
        wt.graph.knn(x, x, 2)
    assert cost.peak_bytes < 4 * 3000**2 / 10


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: wt.graph.knn_graph(x.double(), 1), "float64 points"),
        (lambda x: wt.graph.radius_graph(x.double(), 1), "float64 points"),
        (lambda x: wt.graph.knn_graph(x.repeat(1, 2**15), 1), "over 32,768 coordinates"),
        (lambda x: wt.graph.knn_graph(x, 5000), "5,000 nearest neighbours"),
        (lambda x: wt.graph.fps(x, ratio=[0.5]), "ratio that is no plain number"),
        (lambda x: wt.graph.coalesce(x.T.long()), "calls coalesce, and of the graph ops"),
        (lambda x: wt.graph.to_undirected(x.T.long()), "calls to_undirected"),
        (lambda x: wt.graph.negative_sampling(x.T.long()), "calls negative_sampling"),
        (lambda x: wt.graph.random_walk(x.T.long(), [0], 2), "calls random_walk"),
        (lambda x: wt.graph.sample_neighbors(x.T.long(), [0], [2]), "calls sample_neighbors"),
    ],
)
def test_what_a_page_cannot_do_is_refused_by_name(function, reason, tmp_path):
    with pytest.raises(RuntimeError, match=reason):
        wt.export(function, [wt.ones(5, 2)], tmp_path, dynamic_shapes=({0: "points"},))
