"""Results that a compiler's algebra would change. `make portability` tries Metal's fast math."""

import numpy as np
import pytest
from numpy import inf, nan

import wgtensor as wt
from tests.ops.compare import tensor32

pytestmark = pytest.mark.kernel

X = np.array([1e30, 2**24, 3, inf, -inf, nan, 0, -1e-3], np.float32)
Y = np.array([1, 1, 1e-9, 1, 2, 3, 5, 1e9], np.float32)

# Each is an identity for real numbers, and not for floats.
IDENTITIES = {
    "(x + y) - x": lambda x, y: (x + y) - x,
    "(y - x) + x": lambda x, y: (y - x) + x,
    "x - x": lambda x, y: x - x,
    "x + -x": lambda x, y: x + -x,
    "x * y - x * y": lambda x, y: x * y - x * y,
    "x / x": lambda x, y: x / x,
    "(x * x) / x": lambda x, y: (x * x) / x,
    "x / x != x / x": lambda x, y: x / x != x / x,
}


@pytest.mark.parametrize("function", IDENTITIES.values(), ids=IDENTITIES)
@pytest.mark.parametrize("wrap", [lambda function: function, wt.compile], ids=["eager", "compiled"])
def test_every_step_is_rounded(function, wrap):
    with np.errstate(all="ignore"):
        expected = function(X, Y)
    found = wrap(function)(wt.tensor(X), wt.tensor(Y)).numpy()
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_fused_sum_takes_each_term_as_it_was_rounded():
    total = wt.compile(lambda x, y: (x - y).sum())
    x = np.array([1, 1e30, 2, -1e30] * 16, np.float32)
    assert total(wt.tensor(x), wt.tensor(np.where(abs(x) > 2, x, 0))).item() == 48


def test_compensated_summation_survives_compile():
    @wt.compile
    def add(total, lost, term):
        corrected = term - lost
        new_total = total + corrected
        return new_total, (new_total - total) - corrected

    total, lost = wt.tensor([2.0**24]), wt.tensor([0.0])
    for _ in range(8):
        total, lost = add(total, lost, wt.tensor([0.5]))
    assert total.item() == 2**24 + 4


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_of_fused_logits_that_a_mask_swamps(name):
    function = wt.compile(lambda logits, mask: getattr(logits * 3 + mask, name)(1))
    found = function(wt.tensor([[0.5, 1.5, -2.0, 3.0]]), wt.tensor([[-1e9] * 4])).numpy()
    np.testing.assert_allclose(found, 0.25 if name == "softmax" else np.log(0.25), rtol=1e-6)


def test_truncated_quotients_of_whole_numbers_are_exact():
    a, b = np.meshgrid(np.arange(-300.0, 300), [-49.0, -7, 3, 41, 47, 55])
    found = wt.div(tensor32(a), tensor32(b), rounding_mode="trunc")
    np.testing.assert_array_equal(found.numpy(), np.trunc(a / b))
