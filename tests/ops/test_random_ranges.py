"""Each distribution's range, mean and tails, for ordinary and extreme parameters.

Seeds are fixed, so no test here is flaky. Bounds are five standard errors.
"""

import math

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from scipy import stats

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats
from wgtensor.nn import functional as F
from wgtensor.nn import init

COUNT = 100_000
LARGEST = float(np.finfo(np.float32).max)
SHARES = np.array([1e-4, 1e-3, 0.1, 0.5, 0.9, 1 - 1e-3, 1 - 1e-4])
# With this seed, the uniform draw at this position is exactly 0.
ZERO_SEED, ZERO_POSITION = 167, 15_973

few_examples = settings(max_examples=15)
scales = st.floats(-30, 30).map(lambda exponent: 10.0**exponent)
finite = st.floats(-LARGEST, LARGEST, width=32, allow_subnormal=False)


def assert_rate(hits, trials, probability):
    limit = 5 * np.sqrt(trials * probability * (1 - probability))
    assert (np.abs(hits - trials * probability) <= limit).all(), (hits, trials * probability)


def assert_follows(draws, law):
    """Check the mean, and the share of the draws below some quantiles, far ones included."""
    values = draws.numpy().astype(np.float64).ravel()
    assert np.isfinite(values).all()
    assert abs(values.mean() - law.mean()) <= 5 * law.std() / math.sqrt(values.size)
    assert_rate((values[:, None] < law.ppf(SHARES)).sum(0), values.size, SHARES)


@pytest.mark.kernel
@few_examples
@given(finite, finite)
@example(1000, 1001)
@example(1000.1, 1000.2)
@example(-LARGEST, LARGEST)
@example(2.0**24, 2.0**24 + 2)
@example(-1, 0)
def test_uniform_stays_in_its_half_open_range(a, b):
    a, b = sorted((a, b))
    assume(a < b)
    draws = wt.empty(5 * COUNT).uniform_(a, b)
    assert a <= draws.min().item()
    assert draws.max().item() < b
    assert not (draws >= b).any()


@few_examples
@given(scales, st.floats(-2, 1))
@example(2 * LARGEST, -0.5)
def test_uniform_is_uniform_at_any_scale(width, start):
    a = start * width
    assert_follows(wt.empty(COUNT).uniform_(a, a + width), stats.uniform(a, width))


@pytest.mark.parametrize("wrap", [lambda function: function, wt.compile], ids=["eager", "compiled"])
def test_uniform_gives_each_float_of_a_narrow_range_its_share(wrap):
    draws = wrap(lambda: wt.empty(COUNT).uniform_(2**24, 2**24 + 8))()
    values, counts = np.unique(draws.numpy(), return_counts=True)
    assert (values - 2**24).tolist() == [0, 2, 4, 6]
    assert_rate(counts, COUNT, 1 / 4)


def test_uniform_over_a_single_point():
    assert_equals(wt.empty(3).uniform_(0.7, 0.7), [0.7] * 3)


@few_examples
@given(scales, st.floats(-100, 100))
def test_normal_at_any_scale(std, distance):
    mean = distance * std
    assert_follows(wt.empty(COUNT).normal_(mean, std), stats.norm(mean, std))
    assert_follows(wt.normal(mean, wt.full((COUNT,), std)), stats.norm(mean, std))


@few_examples
@given(scales)
def test_exponential_at_any_rate(rate):
    assert_follows(wt.empty(COUNT).exponential_(rate), stats.expon(0, 1 / rate))


@pytest.mark.parametrize("rate", [1, 1e38])
def test_exponential_is_never_zero(rate):
    wt.manual_seed(ZERO_SEED)
    assert (wt.empty(COUNT).exponential_(rate) > 0).all()


@few_examples
@given(st.floats(-4.5, 0).map(lambda exponent: 10.0**exponent))
def test_bernoulli_and_dropout_near_both_ends(p):
    trials = 10 * COUNT
    for chance in (p, 1 - p):
        assert_rate(wt.empty(trials).bernoulli_(chance).sum().item(), trials, chance)
        assert_rate((F.dropout(wt.ones(trials), chance) == 0).sum().item(), trials, chance)


@pytest.mark.kernel
def test_a_uniform_draw_of_zero_does_not_make_the_unlikely_certain():
    def seeded(draw):
        wt.manual_seed(ZERO_SEED)
        return draw()

    assert seeded(lambda: wt.rand(COUNT))[ZERO_POSITION].item() == 0
    weights = wt.full((COUNT,), 1e-20)
    assert not seeded(weights.bernoulli).any()
    assert seeded(lambda: weights.bernoulli(2.0**-24))[ZERO_POSITION].item() == 1
    weights[7] = 1
    assert seeded(lambda: weights.multinomial(1)).item() == 7


@pytest.mark.kernel
@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("scale", [2.0**-140, 1e-37, 1, 6e37])
def test_multinomial_at_any_scale(scale, replacement):
    shares = np.array([1, 0, 5, 4])
    drawn = floats(shares * scale).expand(20_000, 4).multinomial(1, replacement)
    assert_rate(np.bincount(drawn.numpy().ravel(), minlength=4), 20_000, shares / 10)


@few_examples
@given(st.integers(-(2**31), 2**31 - 1000), st.integers(1000, 2**32))
@example(2**30 + 1, 1023)
def test_randint_stays_in_range_in_either_dtype(low, width):
    high = min(low + width, 2**31)
    for dtype in (wt.int32, wt.float32):
        draws = wt.randint(low, high, (COUNT,), dtype=dtype)
        assert low <= draws.min().item()
        assert draws.max().item() < high
    assert_rate((wt.randint(low, high, (COUNT,)) < (low + high) // 2).sum().item(), COUNT, 0.5)


@few_examples
@given(st.floats(-40, 40), st.floats(-1, 2), scales)
@example(6, 0, 1)
@example(-7, 0, 1)
@example(3.4, 2, 1)
@example(-1, 0.3, 3e38)
def test_truncated_normal_anywhere(low, log_width, std):
    high = low + 10**log_width
    draws = init.trunc_normal_(wt.empty(COUNT), 0, std, low * std, high * std)
    assert low * std <= draws.min().item()
    assert draws.max().item() <= high * std
    assert_follows(draws, stats.truncnorm(low, high, 0, std))


@pytest.mark.parametrize(
    ("parameters", "law"),
    [
        ({"std": 1e9}, stats.uniform(-2, 4)),
        ({"mean": 1, "a": 0, "b": 1e-30}, stats.uniform(0, 1e-30)),
        ({"mean": -1e6, "a": 0, "b": math.inf}, stats.expon(0, 1e-6)),
        ({"a": -math.inf, "b": -5}, stats.truncnorm(-math.inf, -5)),
        ({"a": -math.inf, "b": math.inf}, stats.norm()),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_truncated_normal_at_its_limits(parameters, law):
    assert_follows(init.trunc_normal_(wt.empty(COUNT), **parameters), law)


@pytest.mark.parametrize("low", [3.4, 5, 29.5, -8])
def test_truncated_normal_gives_each_uniform_draws_own_quantile(low):
    levels = wt.rand(2000).numpy().astype(np.float64)
    wt.manual_seed(0)
    draws = init.trunc_normal_(wt.empty(2000), a=low, b=low + 2)
    assert_matches(draws, stats.truncnorm(low, low + 2).ppf(levels))


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "a must be a finite", lambda x: x.uniform_(math.nan, 1)),
        (ValueError, "b must be a finite", lambda x: x.uniform_(0, math.inf)),
        (ValueError, "b must be a finite", lambda x: init.uniform_(x, 0, 1e39)),
        (TypeError, "a must be a number", lambda x: x.uniform_("0", 1)),
        (ValueError, "std must not", lambda x: x.normal_(0, math.nan)),
        (ValueError, "std must not", lambda x: x.normal_(0, np.float32(-1))),
        (ValueError, "p must be", lambda x: x.bernoulli_(np.float32(1.5))),
        (ValueError, "p must be", lambda x: x.bernoulli_(math.nan)),
        (ValueError, "lambd must be", lambda x: x.exponential_(math.nan)),
        (ValueError, "too large", lambda x: x.exponential_(1e-50)),
        (ValueError, "mean must be a finite", lambda x: init.trunc_normal_(x, math.nan)),
        (ValueError, "std must be a finite", lambda x: init.trunc_normal_(x, 0, math.inf)),
        (ValueError, "beyond float32", lambda x: init.trunc_normal_(x, a=1e39, b=1e40)),
        (TypeError, "must hold floats", lambda x: init.trunc_normal_(x.int())),
        (ValueError, "must be a finite", lambda x: init.xavier_uniform_(x, math.nan)),
        (ValueError, "std must not", lambda x: init.kaiming_normal_(x, math.nan)),
        (ValueError, "no float32", lambda x: wt.randint_like(x, 2**30 + 1, 2**30 + 9)),
        (OverflowError, "fit bool", lambda x: wt.randint_like(x.bool(), 3)),
        (OverflowError, "cannot hold", lambda x: wt.randperm(2**24 + 2, dtype=wt.float32)),
        (ValueError, "at most", lambda x: x[0, :1].expand(2**24 + 1).multinomial(1, True)),
    ],
)
def test_a_bad_number_raises_at_the_call_and_changes_nothing(error, message, call):
    x, state = wt.ones(2, 2), wt.get_rng_state().tolist()
    with pytest.raises(error, match=message):
        call(x)
    assert_equals(x, np.ones((2, 2)))
    assert wt.get_rng_state().tolist() == state


MODES = {
    "eager": lambda function: function,
    "vmapped": lambda function: lambda x: wt.vmap(function, randomness="different")(x[None]),
    "compiled": wt.compile,
}


@pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
@pytest.mark.parametrize(
    ("message", "draw", "bad_values"),
    [
        ("bernoulli: probabilities", wt.bernoulli, [1.5, -1, np.nan]),
        ("bernoulli_: probabilities", lambda p: wt.zeros_like(p).bernoulli_(p), [1.5]),
        ("normal: std", lambda std: wt.normal(0.0, std), [-1, np.nan]),
        ("multinomial: .* above zero", lambda weights: weights.multinomial(2), [0]),
    ],
)
def test_a_bad_tensor_raises_at_the_next_read(mode, message, draw, bad_values):
    draw = mode(draw)
    draw(floats([1, 0.5, -0.0])).numpy()
    for bad in bad_values:
        before = wt.counters().readbacks
        result = draw(floats([1, bad, -0.0]))
        assert wt.counters().readbacks == before
        with pytest.raises(ValueError, match=message):
            result.numpy()


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda: wt.empty(3).uniform_(-0.3, 5), [1.547905, 1.155681, 0.324668]),
        (lambda: wt.normal(wt.ones(3), wt.full((3,), 2.0)), [3.516119, -1.503772, -3.004957]),
        (lambda: wt.empty(3).exponential_(3), [0.142908, 0.107037, 0.041802]),
        (lambda: wt.full((12,), 0.5).bernoulli(), [1.0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0]),
        (lambda: wt.randint(-5, 1000, (4,), dtype=wt.float32), [345.0, 271, 113, 617]),
        (lambda: wt.randperm(6), [2, 3, 1, 4, 0, 5]),
        (lambda: wt.arange(100.0).multinomial(5), [68, 71, 67, 42, 78]),
        (lambda: wt.arange(100.0).multinomial(5, True), [59, 52, 34, 78, 51]),
        (lambda: init.trunc_normal_(wt.empty(3), 1, 2, -1, 6), [0.747841, 0.43109, -0.304712]),
        (lambda: init.kaiming_uniform_(wt.empty(1, 3))[0], [-0.428051, -0.637367, -1.08085]),
    ],
)
def test_a_seed_gives_the_draws_of_release_0_1_0(draw, expected):
    wt.manual_seed(7)
    assert_matches(draw(), expected)
