"""Moments of data far from zero, against float64 arithmetic on the same float32 values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf
from wgtensor.nn import functional as F

TOLERANCE = 3e-6  # Of the largest result. At an offset of 1e9, `x - x.mean()` is off by about 0.1.

MODES = {
    "eager": lambda function: function,
    "vmapped": lambda function: lambda x: wt.vmap(function)(wt.stack([x, -x]))[0],
    "compiled": wt.compile,
}
each_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
few_examples = settings(max_examples=12)


@st.composite
def far_data(draw, shape):
    """Normal data around an offset, whose spread is from half a float32 step to 10,000 steps."""
    offset = draw(st.sampled_from([1e9, -1e9, 777.7]) | st.floats(1, 1e9))
    steps = draw(st.sampled_from([0.5, 3, 100, 10_000]))
    noise = np.random.default_rng(draw(st.integers(0, 2**32))).normal(size=shape)
    return (offset + noise * steps * np.spacing(np.float32(abs(offset)))).astype(np.float32)


def assert_accurate(tensor, expected, tolerance=TOLERANCE):
    assert tensor.shape == np.shape(expected)
    assert np.abs(tensor.detach().numpy() - expected).max() <= tolerance * np.abs(expected).max()


def centred(data, axes):
    data = data.astype(np.float64)
    data = data - data.mean(axes, keepdims=True)
    return data - data.mean(axes, keepdims=True)


@each_mode
@pytest.mark.parametrize("axes", [(2,), (0,), (0, 2)], ids=str)
def test_variance_and_its_gradient(mode, axes):
    variance = mode(lambda x: x.var(axes))

    @few_examples
    @given(far_data((70, 3, 33)))
    def check(data):
        x, gaps = leaf(data), centred(data, axes)
        expected = gaps.var(axes, ddof=1)
        assert_accurate(variance(floats(data)), expected)
        result = variance(x)
        assert_accurate(result, expected)
        result.sum().backward()
        assert_accurate(x.grad, 2 * gaps / (data.size / expected.size - 1))

    check()


@pytest.mark.kernel
@few_examples
@given(far_data((100_003,)))
def test_std_and_mean_of_a_long_series(data):
    x, exact = floats(data), data.astype(np.float64)
    assert_accurate(x.std(), exact.std(ddof=1))
    spread, mean = wt.std_mean(x, correction=0)
    assert_accurate(spread, exact.std())
    assert_accurate(mean, exact.mean(), 2.0**-23)


@each_mode
def test_layer_norm_and_its_gradient(mode):
    normalise = mode(lambda x: F.layer_norm(x, (384,)))
    upstream = np.random.default_rng(0).normal(size=(5, 384))

    @few_examples
    @given(far_data((5, 384)))
    def check(data):
        x, gaps = leaf(data), centred(data, 1)
        scale = 1 / np.sqrt(gaps.var(1, keepdims=True) + 1e-5)
        expected = gaps * scale
        assert_accurate(normalise(floats(data)), expected)
        result = normalise(x)
        assert_accurate(result, expected)
        result.backward(floats(upstream))
        along = (upstream * expected).mean(1, keepdims=True)
        assert_accurate(x.grad, scale * (centred(upstream, 1) - expected * along))

    check()


@each_mode
@pytest.mark.parametrize("shape", [(2, 7), (3, 384)], ids=str)
def test_constant_data_has_no_spread_at_all(mode, shape):
    def spreads(x):
        rows = [x.var(1), x.std(1), wt.std_mean(x, 1)[0], x.T.var(0), x.std()]
        others = [F.layer_norm(x, shape[1:]), wt.cdist(x, x, 2, "use_mm_for_euclid_dist")]
        return wt.cat([each.flatten() for each in rows + others])

    all_spreads, variance = mode(spreads), mode(lambda x: x.var(1) + x.std(1))
    for value in (0.1, 777.7, -1.7e9, 1e-30, 3e38):
        x = leaf(np.full(shape, value))
        assert not all_spreads(x.detach()).numpy().any()
        assert_equals(wt.var_mean(x, 1)[1], [value] * shape[0])
        variance(x).sum().backward()
        assert_equals(x.grad, np.zeros(shape))


@pytest.mark.parametrize("position", [0, 2000])
def test_an_outlier_costs_the_other_elements_no_digits(position):
    data = np.random.default_rng(0).normal(size=4096).astype(np.float32)
    data[position] = 1e4
    gaps = centred(data, 0)
    others = np.arange(4096) != position
    assert_accurate(F.layer_norm(floats(data), (4096,))[others], (gaps / gaps.std())[others])


def test_values_that_are_not_finite():
    rows = [[np.inf, 1], [1, np.inf], [np.inf, np.inf], [1, np.nan], [3e38, -3e38], [1, 3]]
    assert_equals(floats(rows).var(1), [np.nan] * 4 + [np.inf, 2])
    assert_equals(wt.var_mean(floats(rows), 1)[1], [np.inf] * 3 + [np.nan, 0, 2])
    assert_equals(wt.stack(wt.var_mean(wt.zeros(2, 0), 1)), np.full((2, 2), np.nan))


@each_mode
def test_cdist_through_a_product_and_its_gradient(mode):
    distances = mode(lambda x: wt.cdist(x[:30], x[30:], 2, "use_mm_for_euclid_dist"))

    @few_examples
    @given(far_data((70, 16)))
    def check(data):
        x, gaps = leaf(data), data[:30, None].astype(np.float64) - data[30:]
        expected = np.linalg.norm(gaps, axis=-1)
        result = distances(x)
        assert_accurate(result, expected, 2e-5)
        result.sum().backward()
        directions = gaps / np.maximum(expected, 1e-30)[..., None]
        assert_accurate(x.grad, np.concatenate([directions.sum(1), -directions.sum(0)]), 2e-5)

    check()


@pytest.mark.parametrize("odd", [1e9, np.inf, np.nan])
def test_an_odd_row_does_not_spoil_the_other_distances(odd):
    data = np.random.default_rng(0).normal(size=(40, 8)).astype(np.float32)
    data[30] = odd
    expected = np.linalg.norm(data[:30, None] - data[31:], axis=-1)
    for mode in ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist"):
        assert_accurate(wt.cdist(floats(data[:30]), floats(data[30:]), 2, mode)[:, 1:], expected)


@few_examples
@given(far_data((3000, 2)))
def test_means_by_index(data):
    ids = np.arange(3000) % 3
    expected = np.stack([data[ids == n].mean(0, np.float64) for n in range(3)])
    assert_accurate(wt.segment_mean(data, ids, 3), expected, 1e-6)
    by_index = wt.zeros(3, 2).index_reduce(0, ids, data, "mean", include_self=False)
    assert_accurate(by_index, expected, 1e-6)


def test_variance_stores_nothing_of_the_datas_size():
    x = wt.randn(64, 4096)
    wt.synchronize()
    dispatches, active = wt.counters().dispatches, wt.memory.stats().active_bytes
    wt.memory.reset_peak()
    x.var(1)
    assert wt.counters().dispatches - dispatches <= 8
    assert wt.memory.stats().peak_bytes - active < 0.1 * 4 * x.numel()


def test_the_zero_norm_counts_nan():
    assert wt.tensor([0.0, np.nan, -2.0]).norm(0).item() == 2


def test_a_count_of_differences_does_not_hide_nan():
    found = wt.cdist([[np.nan, 1.0], [np.inf, 1.0]], [[0.0, 0.0]], 0)
    np.testing.assert_array_equal(found.numpy(), [[np.nan], [2]])
