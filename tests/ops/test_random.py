"""Random ops: their distributions, their seeding and their generators.

The seed is fixed, so no test here is flaky. Bounds are five standard errors.
"""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, bits, floats
from tests.ops.table.elementwise import erf

COUNT = 200_000

DRAWS = {
    "rand": lambda **options: wt.rand(50, **options),
    "randn": lambda **options: wt.randn(50, **options),
    "randint": lambda **options: wt.randint(1000, (50,), **options),
    "randperm": lambda **options: wt.randperm(50, **options),
    "bernoulli": lambda **options: wt.bernoulli(wt.full((50,), 0.5), **options),
    "multinomial": lambda **options: wt.multinomial(wt.ones(50), 20, **options),
    "multinomial with replacement": lambda **options: wt.ones(50).multinomial(20, True, **options),
    "normal": lambda **options: wt.normal(wt.zeros(50), 2.0, **options),
    "bernoulli_": lambda **options: wt.zeros(50).bernoulli_(0.5, **options),
    "uniform_": lambda **options: wt.zeros(50).uniform_(**options),
    "normal_": lambda **options: wt.zeros(50).normal_(**options),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


def assert_frequencies(counts, probabilities):
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    total = counts.sum()
    spread = np.sqrt(total * probabilities * (1 - probabilities))
    assert (np.abs(counts - total * probabilities) <= 5 * spread).all(), counts


def assert_uniform(values, bins=50):
    assert values.min() >= 0
    assert values.max() <= 1
    assert_frequencies(np.histogram(values, bins, (0, 1))[0], 1 / bins)


def normal_cdf(values):
    return (1 + erf(values / math.sqrt(2))) / 2


@pytest.mark.kernel
def test_rand_is_uniform_below_one():
    values = wt.rand(COUNT).numpy()
    assert_uniform(values)
    assert values.max() < 1
    assert len(np.unique(values)) > 0.98 * COUNT


@pytest.mark.kernel
def test_randn_is_normal_into_its_tails():
    values = wt.randn(COUNT).numpy()
    assert_uniform(normal_cdf(values))
    far = np.abs(values) > 3
    assert_frequencies([far.sum(), (~far).sum()], [0.0027, 0.9973])


@pytest.mark.parametrize("make", [wt.rand, wt.randn])
def test_no_correlation_between_elements_calls_or_seeds(make):
    first, second = make(COUNT).numpy(), make(COUNT).numpy()
    wt.manual_seed(1)
    others = [second, make(COUNT).numpy(), *(np.roll(first, lag) for lag in (1, 2, 4, 256))]
    for other in others:
        assert abs(np.corrcoef(first, other)[0, 1]) < 5 / math.sqrt(COUNT)
    assert len(np.intersect1d(first[:1000], second[:1000])) < 5


def test_in_place_draws_take_their_parameters_and_fill_only_their_view():
    x = wt.zeros(3, COUNT // 4)
    x[0].uniform_(-2, 6)
    x[2].normal_(3, 0.5)
    assert_uniform((x[0].numpy() + 2) / 8)
    assert not x[1].any()
    assert_uniform(np.exp(-4 * x[1].exponential_(4).numpy()))
    assert_uniform(normal_cdf((x[2].numpy() - 3) / 0.5))


def test_normal_takes_a_mean_and_a_deviation_for_each_element():
    mean, deviation = np.linspace(-5, 5, COUNT), np.linspace(0.5, 3, COUNT)
    values = wt.normal(floats(mean), floats(deviation)).numpy()
    assert_uniform(normal_cdf((values - mean) / deviation))


@pytest.mark.kernel
def test_randint_covers_its_range_evenly():
    values = wt.randint(-3, 4, (COUNT,))
    assert values.dtype is wt.int64
    assert_frequencies(np.bincount(values.numpy() + 3), [1 / 7] * 7)


@pytest.mark.kernel
def test_randint_over_a_wide_range_is_unbiased_and_exact():
    """Reducing 32 random bits to this range would favour some values two to one."""
    low, span = -(2**31), 3 * 2**30
    values = wt.randint(low, low + span, (COUNT,)).numpy().astype(np.int64) - low
    assert_uniform(values / span)
    assert_frequencies(np.bincount(values % 12), [1 / 12] * 12)


def test_bernoulli():
    probabilities = [0, 0.1, 0.5, 1]
    ones = wt.bernoulli(floats(probabilities).expand(COUNT // 4, 4)).sum(0).numpy()
    for count, p in zip(ones, probabilities):
        assert_frequencies([count, COUNT // 4 - count], [p, 1 - p])


@pytest.mark.parametrize("size", [0, 1, 7, 5000])
def test_randperm_is_a_permutation(size):
    assert_equals(wt.randperm(size).sort().values, np.arange(size))


def test_randperm_gives_every_order_equally_often():
    orders = wt.vmap(lambda _: wt.randperm(3), randomness="different")(wt.zeros(6000))
    counts = Counter(map(tuple, orders.tolist()))
    assert len(counts) == 6
    assert_frequencies(list(counts.values()), 1 / 6)


def test_multinomial_with_replacement_follows_each_row():
    weights = np.array([[0, 1, 3, 0, 4, 0], [5, 0, 0, 0, 0, 15]])
    for drawn, row in zip(wt.multinomial(floats(weights), 50_000, True).numpy(), weights):
        assert_frequencies(np.bincount(drawn, minlength=6), row / row.sum())


def test_multinomial_without_replacement_draws_in_order():
    p = np.array([1, 0, 2, 5]) / 8
    first, second = wt.multinomial(floats(p).expand(20_000, 4), 2).numpy().T
    pairs = p[:, None] * p / (1 - p[:, None]) * (1 - np.eye(4))
    assert_frequencies(np.bincount(first * 4 + second, minlength=16), pairs.ravel())


@pytest.mark.parametrize("weights", [[0, 0], [1, -1, 1], [1, np.nan], [1, np.inf]], ids=str)
@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_reports_weights_that_are_no_distribution(weights, replacement):
    with pytest.raises(ValueError, match="multinomial"):
        wt.multinomial(floats(weights), 1, replacement).numpy()


def test_shapes_and_dtypes():
    like = wt.zeros(2, 3)
    assert wt.rand_like(like).shape == wt.randn_like(like).shape == wt.rand((2, 3)).shape == (2, 3)
    assert wt.rand(()).shape == wt.randn(()).shape == wt.randint(3, ()).shape == ()
    assert_equals(wt.randint_like(like, 4, 5), np.full((2, 3), 4))
    assert wt.randn(0, 3).numpy().shape == (0, 3)
    assert wt.randn(2, requires_grad=True).requires_grad


@each_draw
def test_seed_decides_the_whole_sequence(draw):
    sequences = []
    for seed in (7, 7, 8, 7 + 2**32):
        wt.manual_seed(seed)
        assert wt.initial_seed() == seed
        sequences.append([bits(draw()), bits(draw())])
    assert sequences[0] == sequences[1]
    assert len({*sequences[1], *sequences[2], *sequences[3]}) == 6


@each_draw
def test_generator_is_a_stream_of_its_own(draw):
    expected = bits(draw())
    wt.manual_seed(0)
    own = [bits(draw(generator=wt.Generator().manual_seed(seed))) for seed in (5, 5, 6)]
    assert own[0] == own[1] != own[2]
    assert bits(draw()) == expected


def test_state_resumes_a_sequence():
    wt.rand(3)
    state = wt.get_rng_state()
    expected = bits(wt.randn(9))
    wt.set_rng_state(state)
    assert bits(wt.randn(9)) == expected
    generator = wt.Generator()
    generator.set_state(state)
    assert bits(generator.get_state()) == bits(state)
    assert bits(wt.randn(9, generator=generator)) == expected


def test_each_thread_has_its_own_default_generator():
    def seeded_draw():
        wt.manual_seed(0)
        return bits(wt.rand(9))

    first, second = seeded_draw(), bits(wt.rand(9))
    seeded_draw()
    with ThreadPoolExecutor(1) as worker:
        assert worker.submit(seeded_draw).result() == first
        worker.submit(wt.manual_seed, 99).result()
    assert bits(wt.rand(9)) == second


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda: wt.rand(-1)),
        (TypeError, lambda: wt.rand(2, dtype=wt.int32)),
        (TypeError, lambda: wt.zeros(2, dtype=wt.int32).normal_()),
        (ValueError, lambda: wt.zeros(2).normal_(0, -1)),
        (ValueError, lambda: wt.zeros(2).uniform_(1, 0)),
        (ValueError, lambda: wt.randint(3, 3, (2,))),
        (OverflowError, lambda: wt.randint(2**40, (2,), dtype=wt.int32)),
        (OverflowError, lambda: wt.randint(2**70, (2,))),
        (ValueError, lambda: wt.randperm(-1)),
        (ValueError, lambda: wt.multinomial(wt.ones(2), 3)),
        (ValueError, lambda: wt.multinomial(wt.ones(2, 2, 2), 1)),
    ],
)
def test_bad_call_raises_and_consumes_no_randomness(error, call):
    state = bits(wt.get_rng_state())
    with pytest.raises(error):
        call()
    assert bits(wt.get_rng_state()) == state
