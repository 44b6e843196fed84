"""Initial values follow their distributions."""

import math

import pytest
from scipy import stats

import wgtensor as wt
from wgtensor import nn
from wgtensor.nn import init

FAN_OUT, FAN_IN = 50, 200


def uniform(bound):
    return stats.uniform(-bound, 2 * bound)


@pytest.mark.parametrize(
    ("fill", "law"),
    [
        (lambda w: init.uniform_(w, 2, 5), stats.uniform(2, 3)),
        (lambda w: init.normal_(w, 1, 3), stats.norm(1, 3)),
        (lambda w: init.trunc_normal_(w, 1, 2, -1, 6), stats.truncnorm(-1, 2.5, 1, 2)),
        (lambda w: init.trunc_normal_(w, std=0.02), stats.norm(0, 0.02)),
        (lambda w: init.trunc_normal_(w, a=3, b=4), stats.truncnorm(3, 4)),
        (lambda w: init.xavier_uniform_(w, 2), uniform(2 * math.sqrt(6 / (FAN_IN + FAN_OUT)))),
        (init.xavier_normal_, stats.norm(0, math.sqrt(2 / (FAN_IN + FAN_OUT)))),
        (lambda w: init.kaiming_uniform_(w, math.sqrt(5)), uniform(FAN_IN**-0.5)),
        (lambda w: init.kaiming_normal_(w, mode="fan_out"), stats.norm(0, math.sqrt(2 / FAN_OUT))),
        (lambda w: nn.Linear(FAN_IN, FAN_OUT).weight, uniform(FAN_IN**-0.5)),
        (lambda w: nn.Embedding(FAN_OUT, FAN_IN).weight, stats.norm()),
    ],
)
def test_distribution(fill, law):
    weight = fill(nn.Parameter(wt.zeros(FAN_OUT, FAN_IN)))
    assert weight.is_leaf and weight.requires_grad
    assert stats.kstest(weight.detach().numpy().ravel(), law.cdf).pvalue > 1e-3


def test_a_generator_leaves_the_default_one_alone():
    state = wt.get_rng_state().tolist()
    first, second = (
        init.trunc_normal_(wt.empty(8), generator=wt.Generator().manual_seed(3)) for _ in range(2)
    )
    assert first.tolist() == second.tolist()
    assert wt.get_rng_state().tolist() == state


def test_bad_input():
    with pytest.raises(ValueError, match=r"xavier_uniform_: expected at least 2 dims"):
        init.xavier_uniform_(wt.zeros(3))
    with pytest.raises(ValueError, match="mode must be 'fan_in' or 'fan_out'"):
        init.kaiming_normal_(wt.zeros(3, 3), mode="both")
    with pytest.raises(ValueError, match="nonlinearity must be one of"):
        init.calculate_gain("cubic")
