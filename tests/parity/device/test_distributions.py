"""torch.distributions and torch.special on the device, beside the CPU."""

import pytest
import torch
from torch import distributions as D

from tests.gpu.support import EXHAUSTIVE
from tests.parity.device import databases
from tests.parity.device.comparison import DEVICE

pytestmark = pytest.mark.filterwarnings("ignore")

COUNT = 4000
SPREAD = [[2.0, 0.5], [0.5, 1.0]]
# Each takes a function that makes its parameters.
CLASSES = {
    "Bernoulli": lambda t: D.Bernoulli(t([0.3, 0.8])),
    "Beta": lambda t: D.Beta(t([0.7, 30.0]), t([2.0, 5.0])),
    "Binomial": lambda t: D.Binomial(60, t([0.1, 0.7])),
    "Categorical": lambda t: D.Categorical(t([0.2, 0.3, 0.5])),
    "Cauchy": lambda t: D.Cauchy(t([1.0]), t([2.0])),
    "Chi2": lambda t: D.Chi2(t([1.0, 7.0])),
    "ContinuousBernoulli": lambda t: D.ContinuousBernoulli(t([0.2, 0.7])),
    "Dirichlet": lambda t: D.Dirichlet(t([0.7, 2.0, 30.0])),
    "Exponential": lambda t: D.Exponential(t([0.5, 3.0])),
    "FisherSnedecor": lambda t: D.FisherSnedecor(t([5.0]), t([12.0])),
    "Gamma": lambda t: D.Gamma(t([0.6, 25.0]), t([2.0, 0.5])),
    "GeneralizedPareto": lambda t: D.GeneralizedPareto(t([0.5]), t([2.0]), t([0.1])),
    "Geometric": lambda t: D.Geometric(t([0.1, 0.6])),
    "Gumbel": lambda t: D.Gumbel(t([1.0]), t([2.0])),
    "HalfCauchy": lambda t: D.HalfCauchy(t([2.0])),
    "HalfNormal": lambda t: D.HalfNormal(t([2.0])),
    "Independent": lambda t: D.Independent(D.Normal(t([1.0, 2.0]), t([2.0, 0.5])), 1),
    "InverseGamma": lambda t: D.InverseGamma(t([6.0]), t([2.0])),
    "Kumaraswamy": lambda t: D.Kumaraswamy(t([2.0]), t([3.0])),
    "LKJCholesky": lambda t: D.LKJCholesky(3, t(1.5)),
    "Laplace": lambda t: D.Laplace(t([1.0]), t([2.0])),
    "LogNormal": lambda t: D.LogNormal(t([1.0]), t([0.5])),
    "LogisticNormal": lambda t: D.LogisticNormal(t([1.0, 0.2]), t([0.5, 0.7])),
    "LowRankMultivariateNormal": lambda t: D.LowRankMultivariateNormal(
        t([1.0, 2.0]), t([[1.0], [0.5]]), t([0.5, 2.0])
    ),
    "MixtureSameFamily": lambda t: D.MixtureSameFamily(
        D.Categorical(t([0.3, 0.7])), D.Normal(t([1.0, 4.0]), t([2.0, 0.5]))
    ),
    "Multinomial": lambda t: D.Multinomial(9, t([0.2, 0.3, 0.5])),
    "MultivariateNormal": lambda t: D.MultivariateNormal(t([1.0, 2.0]), t(SPREAD)),
    "NegativeBinomial": lambda t: D.NegativeBinomial(t([3.0, 40.0]), t([0.3, 0.6])),
    "Normal": lambda t: D.Normal(t([1.0]), t([2.0])),
    "OneHotCategorical": lambda t: D.OneHotCategorical(t([0.2, 0.3, 0.5])),
    "OneHotCategoricalStraightThrough": lambda t: D.OneHotCategoricalStraightThrough(t([0.2, 0.8])),
    "Pareto": lambda t: D.Pareto(t([2.0]), t([6.0])),
    "Poisson": lambda t: D.Poisson(t([0.7, 40.0])),
    "RelaxedBernoulli": lambda t: D.RelaxedBernoulli(t(2.0), t([0.3])),
    "RelaxedOneHotCategorical": lambda t: D.RelaxedOneHotCategorical(t(2.0), t([0.3, 0.7])),
    "StudentT": lambda t: D.StudentT(t([7.0]), t([1.0]), t([2.0])),
    "TransformedDistribution": lambda t: D.TransformedDistribution(
        D.Normal(t([0.2]), t([0.5])), [D.TanhTransform()]
    ),
    "Uniform": lambda t: D.Uniform(t([1.0]), t([3.0])),
    "VonMises": lambda t: D.VonMises(t([1.0]), t([2.0])),
    "Weibull": lambda t: D.Weibull(t([2.0]), t([1.5])),
    "Wishart": lambda t: D.Wishart(t(6.0), t(SPREAD)),
}
USUAL = ["Binomial", "Dirichlet", "Gamma", "Poisson"]
CASES = [(name, torch.float32) for name in (CLASSES if EXHAUSTIVE else USUAL)]
CASES += [(name, torch.float64) for name in (CLASSES if EXHAUSTIVE else [])]
# On the CPU too, these fail in PyTorch 2.13: one in float64, and the other in its backward pass.
CASES = [case for case in CASES if case != ("GeneralizedPareto", torch.float64)]
WITHOUT_RSAMPLE = ("Wishart",)


def made(name, device, dtype, factor=1.0):
    parameters = []

    def parameter(values):
        parameters.append((torch.tensor(values, dtype=dtype) * factor).to(device).requires_grad_())
        return parameters[-1]

    return CLASSES[name](parameter), parameters


def test_every_class_is_listed():
    classes = [getattr(D, name) for name in D.__all__]
    found = {x.__name__ for x in classes if isinstance(x, type) and issubclass(x, D.Distribution)}
    assert found - set(CLASSES) == {"Distribution", "ExponentialFamily"}


def summaries(name, device, dtype):
    """For each of 20 batches, the mean of a bounded function of the draws, and its gradient."""
    distribution, parameters = made(name, device, dtype)
    has_gradient = distribution.has_rsample and name not in WITHOUT_RSAMPLE
    draw = distribution.rsample if has_gradient else distribution.sample
    rows = []
    for _ in range(20):
        draws = draw((COUNT // 20,))
        assert draws.device.type == torch.device(device).type
        means = (draws / 4).atan().mean(0).flatten()
        found = [means]
        if has_gradient:
            found += torch.autograd.grad(means[0], parameters, retain_graph=True)
        rows.append(torch.cat([x.detach().cpu().flatten() for x in found]))
    return torch.stack(rows)


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_draws_and_their_gradients(name, dtype):
    torch.manual_seed(0)
    ours, theirs = summaries(name, DEVICE, dtype), summaries(name, "cpu", dtype)
    error = ((ours.var(0) + theirs.var(0)) / len(ours)).sqrt()
    assert ((ours.mean(0) - theirs.mean(0)).abs() <= 5 * error + 1e-6).all()


@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_formulas(name, dtype):
    torch.manual_seed(0)
    points = made(name, "cpu", dtype)[0].sample((6,))
    formulas = [
        lambda own, other, x: own.log_prob(x),
        lambda own, other, x: own.cdf(x),
        lambda own, other, x: own.entropy(),
        lambda own, other, x: D.kl_divergence(own, other),
    ]

    def result(formula, device):
        (own, parameters), (other, _) = made(name, device, dtype), made(name, device, dtype, 0.9)
        value = formula(own, other, points.to(device))
        if name in ("Gamma", "Chi2", "InverseGamma") and formula is formulas[1]:
            return [value.cpu()]  # PyTorch has no gradient to the shape.
        slopes = torch.autograd.grad(value.sum(), parameters, materialize_grads=True)
        return [x.cpu() for x in (value, *slopes)]

    # The CPU's trigamma has 9 digits in float64. In float32, large terms cancel on both sides.
    tolerance = 2e-4 if dtype is torch.float32 else 1e-8
    for formula in formulas:
        try:
            expected = result(formula, "cpu")
        except NotImplementedError:
            assert formula is not formulas[0]
            continue
        torch.testing.assert_close(
            result(formula, DEVICE), expected, rtol=tolerance, atol=tolerance
        )


@pytest.mark.parametrize("name", ["igamma", "special.zeta", "special.i1e", "special.ndtri"])
def test_special_functions(name):
    databases.check_op(name)


def test_a_given_generator_seeds_the_samplers():
    rates = torch.full((20,), 30.0, device=DEVICE)
    for draw in (torch.poisson, torch._standard_gamma, torch._sample_dirichlet):
        a, b, c = (draw(rates, torch.Generator().manual_seed(seed)) for seed in (1, 1, 2))
        assert torch.equal(a, b)
        assert not torch.equal(a, c)
