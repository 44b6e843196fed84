"""Draws in float64 and complex dtypes, and the fills with long tails. The seed is fixed."""

import math

import numpy as np
import pytest
from scipy import stats

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE
from tests.ops.test_random import assert_frequencies

COUNT = 20_000
FILLS = {
    "uniform_": (lambda x: x.uniform_(-1, 3), stats.uniform(-1, 4)),
    "normal_": (lambda x: x.normal_(2, 3), stats.norm(2, 3)),
    "exponential_": (lambda x: x.exponential_(4), stats.expon(0, 0.25)),
    "cauchy_": (lambda x: x.cauchy_(1, 2), stats.cauchy(1, 2)),
    "log_normal_": (lambda x: x.log_normal_(1, 0.5), stats.lognorm(0.5, 0, math.e)),
}


def doubles():
    return wt.empty(COUNT, dtype=wt.float64)


def assert_follows(values, distribution):
    assert stats.kstest(values, distribution.cdf).pvalue > 1e-4


@pytest.mark.parametrize("dtype", [wt.float32, wt.float64], ids=str)
@pytest.mark.parametrize("name", FILLS)
def test_fills_follow_their_distributions(name, dtype):
    fill, distribution = FILLS[name]
    values = fill(wt.empty(COUNT, dtype=dtype)).numpy()
    assert values.dtype == dtype
    assert_follows(values, distribution)


@pytest.mark.kernel
def test_float64_draws_have_53_random_bits():
    steps = wt.rand(COUNT, dtype=wt.float64).numpy() * 2**53
    assert (steps == steps.round()).all()
    assert_frequencies(np.bincount(steps.astype(np.int64) % 16), 1 / 16)
    last_bits = wt.randn(COUNT, dtype=wt.float64).numpy().view(np.int64) % 16
    assert_frequencies(np.bincount(last_bits), 1 / 16)


def test_float64_parameters_are_not_rounded_to_float32():
    assert_follows((doubles().uniform_(1, 1 + 2**-30).numpy() - 1) * 2**30, stats.uniform())
    assert_follows(doubles().uniform_(-1.5e308, 1.5e308).numpy() / 1.5e308, stats.uniform(-1, 2))
    assert_follows((doubles().normal_(0.1, 1e-12).numpy() - 0.1) * 1e12, stats.norm())
    assert_follows(doubles().exponential_(1e-200).numpy() * 1e-200, stats.expon())
    whole = wt.randint(2**40, 2**40 + 3, (99,), dtype=wt.float64).numpy()
    assert set(whole) == {2**40, 2**40 + 1, 2**40 + 2}


def test_float64_probabilities_and_weights():
    assert_frequencies(np.bincount(doubles().bernoulli_(0.25).numpy().astype(int)), [0.75, 0.25])
    for scale in (1e-320, 5e307):
        weights = wt.tensor(np.array([1, 0, 3]) * scale)
        counts = np.bincount(weights.multinomial(COUNT, True).numpy())
        assert_frequencies(counts, [0.25, 0, 0.75])
        if EXHAUSTIVE:
            counts = np.bincount(weights.expand(COUNT, 3).multinomial(1).numpy()[:, 0])
            assert_frequencies(counts, [0.25, 0, 0.75])


@pytest.mark.parametrize("dtype", [wt.complex64, wt.complex128], ids=str)
def test_complex_draws_have_independent_parts(dtype):
    for draws, distribution in [
        (wt.rand(COUNT, dtype=dtype), stats.uniform()),
        (wt.randn(COUNT, dtype=dtype), stats.norm(0, 0.5**0.5)),
        (wt.empty(COUNT, dtype=dtype).uniform_(-1, 3), stats.uniform(-1, 4)),
        (wt.empty(COUNT, dtype=dtype).normal_(2, 3), stats.norm(2, 3 * 0.5**0.5)),
    ]:
        values = draws.numpy()
        assert values.dtype == dtype
        assert_follows(values.real, distribution)
        assert_follows(values.imag, distribution)
        assert abs(np.corrcoef(values.real, values.imag)[0, 1]) < 5 / COUNT**0.5


def test_geometric_counts_trials():
    counts = np.bincount(wt.empty(COUNT).geometric_(0.5).numpy().astype(int).clip(max=4))
    assert_frequencies(counts, [0, 0.5, 0.25, 0.125, 0.125])
    rare = wt.empty(COUNT, dtype=wt.int64).geometric_(1e-12).numpy()
    assert_follows(rare * 1e-12, stats.expon())
    assert_frequencies(np.bincount(rare % 2), 0.5)
    assert set(wt.empty(9, dtype=wt.uint8).geometric_(1e-12).tolist()) == {255}


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (lambda: wt.empty(1).cauchy_(0, 0), ValueError),
        (lambda: wt.empty(1).log_normal_(0, -1), ValueError),
        (lambda: wt.empty(1).geometric_(1), ValueError),
        (lambda: wt.arange(1).cauchy_(), TypeError),
        (lambda: wt.empty(1, dtype=wt.complex64).exponential_(), TypeError),
        (lambda: wt.randint(2, (1,), dtype=wt.complex64), TypeError),
    ],
)
def test_bad_parameters(mistake, kind):
    with pytest.raises(kind, match=r"^\w+: "):
        mistake()
