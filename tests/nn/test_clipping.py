"""Gradient clipping, on .grad and on a store."""

import math

import numpy as np
import pytest

import wgtensor as wt
from wgtensor.nn.utils import clip_grad_norm_, clip_grad_value_


@pytest.fixture(params=["grad", "store"])
def setup(request):
    """Leaves with the gradients [3, -4], 12, [] and none; the `grads=` argument; a reader."""
    a, b, empty, unused = (wt.zeros(shape, requires_grad=True) for shape in [(2,), (), (0,), (1,)])
    loss = (a * wt.tensor([3.0, -4.0])).sum() + 12 * b + empty.sum()
    store = wt.autograd.gradients(loss) if request.param == "store" else loss.backward()
    return [a, b, empty, unused], store, (lambda p: p.grad) if store is None else store.get


@pytest.mark.parametrize(
    ("order", "norm"), [(2, 13), (1, 19), (math.inf, 12), (3, 1819 ** (1 / 3))]
)
def test_scales_to_the_limit_without_a_read(setup, order, norm):
    leaves, store, gradient = setup
    held, reads = gradient(leaves[0]), wt.counters().readbacks
    total = clip_grad_norm_(iter(leaves), 2.0, order, grads=store)
    assert wt.counters().readbacks == reads
    assert total.item() == pytest.approx(norm, rel=1e-5)
    np.testing.assert_allclose(gradient(leaves[0]), np.array([3, -4]) * 2 / norm, rtol=1e-5)
    assert gradient(leaves[3]) is None
    assert held.tolist() == [3, -4]


def test_leaves_small_gradients_and_other_parameters_alone(setup):
    (a, b, *_), store, gradient = setup
    clip_grad_norm_(a, 6.0, grads=store)
    assert gradient(a).tolist() == [3, -4]
    clip_grad_value_([a], 3.5, grads=store)
    assert (gradient(a).tolist(), gradient(b).item()) == ([3, -3.5], 12)


def test_no_gradients_have_norm_zero():
    assert clip_grad_norm_([], 1.0).item() == 0


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_a_used_up_generator_raises_and_an_empty_iterator_warns(clip, recwarn):
    parameters = wt.nn.Linear(1, 1).parameters()
    clip(parameters, 1.0)
    clip([], 1.0)
    assert not recwarn
    with pytest.raises(ValueError, match=f"{clip.__name__}: the generator .* is used up"):
        clip(parameters, 1.0)
    with pytest.warns(UserWarning, match=f"{clip.__name__}: the iterator .* is empty") as caught:
        clip(iter([]), 1.0)
    assert caught[0].filename == __file__


def test_errors_change_nothing():
    w = wt.zeros(2, requires_grad=True)
    w.grad = wt.tensor([math.inf, 1.0])
    with pytest.raises(RuntimeError, match="clip_grad_norm_: the norm of the gradients is inf"):
        clip_grad_norm_(w, 1.0, error_if_nonfinite=True)
    with pytest.raises(ValueError, match="max_norm must not be negative"):
        clip_grad_norm_(w, -1.0)
    with pytest.raises(TypeError, match="grads must be a GradientStore, not dict"):
        clip_grad_norm_(w, 1.0, grads={})
    assert w.grad.tolist() == [math.inf, 1]
