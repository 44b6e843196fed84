"""Results that fit float32 are right, though a square, a sum or a gap on the way would not fit."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import floats, leaf
from wgtensor import nn
from wgtensor.nn import functional as F

ROWS = np.float32([[1, 2, -3, 2.5], [3, 3, 3, -3], [3, 2.5, 1, 2]])
MODES = {"eager": lambda f: f, "compiled": wt.compile}


def assert_relative(tensor, expected):
    expected = np.asarray(expected)
    found = tensor.detach().numpy().astype(np.float64)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_deviation_of_two_numbers():
    for size in (1e30, 1e-26):
        assert_relative(floats([size, 2 * size]).std(), size * 0.5**0.5)


# Each function, and the power of the data's size that its result has.
SCALING = {
    "mean": (lambda x: x.mean(1), 1),
    "nanmean": (lambda x: x.nanmean(1), 1),
    "std": (lambda x: x.std(1, correction=0), 1),
    "std_mean": (lambda x: wt.stack(wt.std_mean(x, 1, correction=0)), 1),
    **{f"norm-{p}": (lambda x, p=p: (x / 2).norm(p, 1), 1) for p in (2, 3, -2)},
    **{f"cdist-{p}": (lambda x, p=p: wt.cdist(x[:1] / 4, x[1:] / 4, p), 1) for p in (2, 3)},
    "segment_mean": (lambda x: wt.segment_mean(x, [0, 0, 0], 1), 1),
    "index_reduce": (lambda x: x[:1].index_reduce(0, [0, 0], x[1:], "mean"), 1),
    "adaptive_avg_pool": (lambda x: F.adaptive_avg_pool1d(x, 3), 1),
    "lerp": (lambda x: x[0].lerp(x[1], 0.4), 1),
    "nll_loss": (lambda x: F.nll_loss(x, [0, 0, 0]), 1),
    "normalize": (lambda x: F.normalize(x, eps=0), 0),
    "cosine_similarity": (lambda x: F.cosine_similarity(x[:1], x, eps=0), 0),
    "layer_norm": (lambda x: F.layer_norm(x, (4,), eps=0), 0),
    "rms_norm": (lambda x: F.rms_norm(x, (4,), eps=0), 0),
    "atan2": (lambda x: x[0].atan2(x[1]), 0),
}


@pytest.mark.kernel
@pytest.mark.parametrize("name", SCALING)
def test_results_and_gradients_follow_the_size_of_the_data(name):
    function, degree = SCALING[name]

    def result_and_gradient(size):
        x = leaf(ROWS * size)
        result = function(x)
        result.backward(wt.arange(1.0, result.numel() + 1).reshape(result.shape))
        return result, x.grad

    result, gradient = (each.numpy().astype(np.float64) for each in result_and_gradient(1))
    for size in (2.0**100, 2.0**-100):
        found = result_and_gradient(size)
        assert_relative(found[0], result * size**degree)
        assert_relative(found[1], gradient * size ** (degree - 1))
    if name != "atan2":  # Its own division is past what WGSL promises.
        assert_relative(function(floats(ROWS * 2.0**126)), result * 2.0 ** (126 * degree))


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
def test_means_of_squares_that_overflow_one_by_one(mode):
    data = np.zeros(1000, np.float32)
    data[3] = 1e20
    exact = data.astype(np.float64)
    assert_relative(mode(wt.var)(floats(data)), exact.var(ddof=1))
    assert_relative(mode(F.mse_loss)(floats(data), wt.zeros(1000)), (exact**2).mean())


def test_rows_of_all_sizes_side_by_side():
    sizes = np.float32([[1e-30], [1], [1e30]])
    x, exact = floats(ROWS * sizes), ROWS.astype(np.float64)
    assert_relative(x.norm(2, 1) / sizes[:, 0], np.linalg.norm(exact, axis=1))
    assert_relative(x.std(1) / sizes[:, 0], exact.std(1, ddof=1))
    assert_relative(wt.cdist(x, x / 2).diagonal() / sizes[:, 0], np.linalg.norm(exact, axis=1) / 2)


def test_layer_norm_of_a_huge_constant_has_the_slope_that_eps_gives():
    x = leaf([3e38, 3e38])
    result = F.layer_norm(x, (2,), eps=1e-30)
    result[0].backward()
    assert result.tolist() == [0, 0]
    assert_relative(x.grad, [0.5e15, -0.5e15])


def test_batch_norm_of_huge_data_and_its_weights_gradient():
    exact, weight = ROWS.astype(np.float64), leaf([1, 1, 1, 1])
    standard = (exact - exact.mean(0)) / exact.std(0)
    result = F.batch_norm(floats(ROWS * 1e30), None, None, weight, training=True)
    result.backward(floats(ROWS))
    assert_relative(result, standard)
    assert_relative(weight.grad, (standard * exact).sum(0))


@pytest.mark.kernel
@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("size", [1e30, 1e-30])
def test_clipping_measures_huge_and_tiny_gradients(order, size):
    parameters = [leaf(row) for row in ROWS]
    for parameter, row in zip(parameters, ROWS):
        parameter.grad = floats(row * size)
    norm = np.linalg.norm(ROWS.ravel().astype(np.float64), order) * size
    assert_relative(nn.utils.clip_grad_norm_(parameters, 1.0, order), norm)
    assert_relative(parameters[0].grad, ROWS[0] * size / max(norm, 1))


@pytest.mark.kernel
def test_product_whose_parts_overflow_and_underflow():
    rows = [[1e30, 1e30, 1e-30, -2e-30], [1e-30, 1e-30, 1e30, 3e30], [1e30, 1e30, 0, 1]]
    assert_relative(floats(rows).prod(1), [-2, 3, 0])
    assert_relative(wt.segment_prod(floats(rows).T, [0] * 4, 1), [[-2, 3, 0]])
    assert floats([[1e30, 1e30], [1e-30, 1e-30]]).prod(1).tolist() == [np.inf, 0]


def test_ranges_and_rounding_near_the_largest_float():
    assert_relative(wt.arange(-3e38, 3e38, 2e38), [-3e38, -1e38, 1e38])
    assert_relative(wt.linspace(-3e38, 3e38, 2), [-3e38, 3e38])
    assert_relative(floats([3e37]).round(decimals=2), [3e37])
    assert floats([0, 1.5]).round(decimals=50).tolist() == [0, 1.5]
    assert floats([0, 1.5]).round(decimals=-50).tolist() == [0, 0]


def test_mean_by_index_of_integers_whose_sum_passes_int32():
    data = wt.tensor([2_000_000_000, 2_100_000_000], wt.int32)
    assert wt.segment_mean(data, [0, 0], 1).tolist() == [2_050_000_000]
    assert data[:1].scatter_reduce(0, [0], data[1:], "mean").tolist() == [2_050_000_000]


def test_distance_of_two_close_points_among_scattered_ones():
    points = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    points[1] = points[0] + np.float32(1e-5)
    gap = points[0].astype(np.float64) - points[1]
    x = leaf(points)
    distances = wt.cdist(x, x)
    distances[0, 1].backward()
    assert_relative(distances[0, 1], np.linalg.norm(gap))
    assert_relative(x.grad[0], gap / np.linalg.norm(gap))
    assert not distances.diagonal().any()


@pytest.mark.parametrize("centre", [0, 3e38])
def test_layer_norm_of_a_long_row_whose_gaps_overflow_beside_a_usual_one(centre):
    noise = np.random.default_rng(0).uniform(0, 1, 768)
    rows = np.float32([centre - 1e37 * noise, noise])
    rows[0, 0] = centre
    exact = rows.astype(np.float64)
    expected = (exact - exact.mean(1, keepdims=True)) / exact.std(1, keepdims=True)
    found = F.layer_norm(wt.tensor(rows), (768,), eps=0)
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)
