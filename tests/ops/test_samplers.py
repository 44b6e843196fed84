"""The gamma, Dirichlet, beta, Poisson and binomial samplers. The seed is fixed."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE
from tests.ops.special_references import gamma_tails
from wgtensor.cells.base import wrap
from wgtensor.primitives import elementwise as ew

COUNT = 100_000 if EXHAUSTIVE else 4000
LEVEL = 1e-4
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
wide_if_exhaustive = pytest.mark.parametrize("dtype", [np.float32, *[np.float64] * EXHAUSTIVE])


def repeated(value, dtype=np.float32, count=COUNT):
    return wt.tensor(np.full((count, *np.shape(value)), value, dtype))


def assert_follows(draws, distribution, edges=None):
    """Pearson's test, on bins that end at quantiles and reach into both tails."""
    if edges is None:
        edges = distribution.ppf([2e-3, 0.02, *np.linspace(0.1, 0.9, 9), 0.98, 0.998])
    edges = np.unique(edges)
    shares = np.diff([0, *distribution.cdf(edges), 1])
    counts = np.bincount(np.searchsorted(edges, draws.astype(np.float64)), minlength=len(shares))
    assert not counts[shares == 0].any()
    assert stats.chisquare(counts[shares > 0], len(draws) * shares[shares > 0]).pvalue > LEVEL


@each_dtype
def test_gamma_draws(dtype):
    for a in (0.3, 1, 2.5, 40, 1e4, 1e8):
        assert_follows(wt.standard_gamma(repeated(a, dtype)).numpy(), stats.gamma(a))
    tiny = wt.standard_gamma(repeated(1e-3, dtype)).numpy()
    assert tiny.min() == np.finfo(dtype).tiny
    assert_follows(tiny, stats.gamma(1e-3), [1e-35, 1e-20, 1e-10, 1e-3])
    ends = wt.standard_gamma(np.array([0, 1e-37, 1e37], dtype)).numpy()
    np.testing.assert_allclose(ends, [np.finfo(dtype).tiny] * 2 + [1e37], rtol=1e-6)


@wide_if_exhaustive
def test_poisson_draws(dtype):
    for rate in (0.01, 1, 9.9, 10, 37.5, 1e4, 1e7):
        assert_follows(wt.poisson(repeated(rate, dtype)).numpy(), stats.poisson(rate))
    deviation = 3 * 2.0 ** (
        15 if dtype is np.float32 else 44
    )  # About a hundred of the dtype's steps.
    rate = dtype(deviation**2)
    edges = np.linspace(-3, 3, 13) * deviation + np.spacing(rate) / 2
    assert_follows(
        wt.poisson(repeated(rate, dtype)).numpy() - rate, stats.norm(0, deviation), edges
    )
    ends = np.array([0, 1e-30, 1e38], dtype)
    np.testing.assert_array_equal(wt.poisson(ends).numpy(), ends.round())


@wide_if_exhaustive
def test_binomial_draws(dtype):
    for n, p in [
        (1, 0.3),
        (19, 0.5),
        (20, 0.5),
        (30, 0.9),
        (99, 0.7),
        (1e7, 0.25),
        (1e9, 3e-9),
        (1e9, 1e-7),
    ]:
        draws = wt.binomial(repeated(n, dtype), repeated(p, dtype)).numpy()
        assert_follows(draws, stats.binom(int(n), p))
    counts, chances = np.array([[0, 7, 7, 2.0**100], [0.5, 0, 1, 0.5]], dtype)
    np.testing.assert_allclose(wt.binomial(counts, chances).numpy(), [0, 0, 7, 2.0**99], 1e-12)


@wide_if_exhaustive
def test_dirichlet_and_beta_draws(dtype):
    for row in ([0.3, 1, 5], [1e6, 2e6, 3e6]):
        draws = wt.sample_dirichlet(repeated(row, dtype)).numpy()
        np.testing.assert_allclose(draws.sum(1), 1, 4 * np.finfo(dtype).eps)
        for own, column in zip(row, draws.T):
            assert_follows(column, stats.beta(own, sum(row) - own))
    corners = wt.sample_dirichlet(repeated([1e-37, 3e-37, 4e-37], dtype)).numpy()
    assert 0 < corners.min() < corners.max() < 1
    assert stats.chisquare((corners > 0.5).sum(0), np.array([1, 3, 4]) * COUNT / 8).pvalue > LEVEL
    huge = wt.sample_dirichlet(repeated([np.finfo(dtype).max] * 3, dtype)).numpy()
    np.testing.assert_allclose(huge, 1 / 3, 1e-6)
    assert_follows(wt.sample_beta(repeated(2, dtype), 0.7).numpy(), stats.beta(2, 0.7))


def gamma_slope(a, x):
    lower, upper = gamma_tails(a * (1 + mp.mpf(1e-15)), x), gamma_tails(a * (1 - mp.mpf(1e-15)), x)
    change = lower[0] - upper[0] if x < a else upper[1] - lower[1]
    return -change / (2 * a * 1e-15) / mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))


def dirichlet_slope(x, a, total):
    b = total - a

    def lower_tail(x, a, b):
        series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
        return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * series

    def tail(a):
        return lower_tail(x, a, b) if x < (a + 1) / (total + 2) else -lower_tail(1 - x, b, a)

    change = (tail(a * (1 + mp.mpf(1e-15))) - tail(a * (1 - mp.mpf(1e-15)))) / (2 * a * 1e-15)
    return -change * mp.beta(a, b) / (x ** (a - 1) * (1 - x) ** b)


@wide_if_exhaustive
@pytest.mark.parametrize("exact", [gamma_slope, dirichlet_slope])
def test_how_a_quantile_moves_with_its_parameter(exact, dtype):
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(
        -4, 5.5 if exact is gamma_slope else 3.7, (2, 600 if EXHAUSTIVE else 30)
    )
    least, most = np.finfo(dtype).tiny * 1e9, 1 - np.finfo(dtype).eps
    if exact is gamma_slope:
        points = np.array([a, rng.gamma(a).clip(least)], dtype)
    else:
        points = np.array([rng.beta(a, b).clip(least, most), a, a + b.clip(a * 1e-5)], dtype)
    found = wrap(ew.apply(exact.__name__, *[wt.tensor(x)._value() for x in points])).numpy()
    with mp.workdps(50):
        expected = np.array([float(exact(*map(mp.mpf, point))) for point in points.T.tolist()])
    np.testing.assert_allclose(found, expected, 5e-5 if dtype is np.float32 else 1e-10)


def assert_mean(values, expected):
    assert (abs(values.mean(0) - expected) < 5 * values.std(0) / len(values) ** 0.5).all()


@pytest.mark.kernel
def test_gradients_are_those_of_the_moments():
    a = repeated(0.6).requires_grad_()
    wt.standard_gamma(a).square().sum().backward()
    assert_mean(a.grad.numpy(), 2 * 0.6 + 1)
    row = repeated([0.5, 1.5, 2.0]).requires_grad_()
    wt.sample_dirichlet(row)[:, 0].sum().backward()
    assert_mean(row.grad.numpy(), np.array([3.5, -0.5, -0.5]) / 16)
    with pytest.raises(NotImplementedError, match="has no gradient"):
        wt.func.hessian(wt.standard_gamma)(wt.tensor(2.0))
    assert not wt.poisson(a).requires_grad


DRAWS = {
    "standard_gamma": wt.standard_gamma,
    "sample_dirichlet": wt.sample_dirichlet,
    "poisson": wt.poisson,
    "binomial": lambda x, **options: wt.binomial(x, 0.5, **options),
}


@pytest.mark.parametrize("name", DRAWS if EXHAUSTIVE else ["standard_gamma", "poisson"])
def test_seeds_compile_and_vmap(name):
    draw, x = DRAWS[name], repeated([3, 50, 900], count=8)

    def seeded(function):
        wt.manual_seed(1)
        return [function(x).tolist() for _ in range(2)]

    first, second = expected = seeded(draw)
    assert first != second
    assert draw(x, generator=wt.Generator().manual_seed(1)).tolist() == first
    assert seeded(wt.compile(draw)) == expected
    assert seeded(wt.vmap(draw, randomness="different")) == expected
    assert seeded(wt.vmap(draw, randomness="same"))[0] == [first[0]] * 8
    assert seeded(lambda x: draw(x.T.contiguous().T)) == expected
    assert draw(x[:0]).shape == (0, 3)
    if EXHAUSTIVE:
        assert draw(x.half()).dtype is wt.float16


def test_export(tmp_path):
    wt.export(lambda x: wt.poisson(wt.standard_gamma(x.lgamma())), wt.full((3,), 9.0), tmp_path)
    written = "".join(each.read_text("latin-1") for each in tmp_path.rglob("*") if each.is_file())
    assert all(name in written for name in ("lgamma_f32", "random_gamma_f32", "random_poisson_f32"))


@pytest.mark.parametrize(
    ("draw", "parameters"),
    [
        (wt.standard_gamma, [-1.0]),
        (wt.sample_dirichlet, [0.0]),
        (wt.poisson, [np.nan]),
        (wt.poisson, [np.inf]),
        (wt.binomial, [2.5, 0.5]),
        (wt.binomial, [2.0, 1.5]),
    ],
)
def test_bad_parameters_are_reported(draw, parameters):
    with pytest.raises(ValueError, match=f"^{draw.__name__}: "):
        draw(*map(repeated, parameters)).numpy()
