"""Small tensors share the dispatches of a step or a clip, with no change to their bits."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_close, bits, counted, random_floats
from wgtensor import nn, optim
from wgtensor.kernels import tuning

pytestmark = pytest.mark.kernel

MODES = {"eager": lambda f: f, "compiled": wt.compile}


def parameters_with_gradients():
    """Gradients that are whole, transposed, permuted, one number, and past the size that shares."""
    large = tuning.current().batched_elements + 1
    shapes = [(), (0, 3), (1,), (5,), (large,), *[(3, 7)] * 9, (2, 3, 5)]
    found = [nn.Parameter(wt.tensor(random_floats(*x, seed=n))) for n, x in enumerate(shapes)]
    terms = [x.sum() * found[0].detach() for x in found[:4]]
    terms += [(x * x).sum() for x in found[4:10]]
    terms += [(x.permute(*range(x.ndim)[::-1]).contiguous() ** 2).sum() for x in found[10:]]
    sum(terms).backward()
    return found


@pytest.mark.parametrize("mode", MODES)
def test_a_step_over_many_tensors(mode):
    together, alone = parameters_with_gradients(), parameters_with_gradients()
    step = MODES[mode](optim.Adam(together, 0.1).step)
    optimizers = [optim.Adam([parameter], 0.1) for parameter in alone]
    shared = together[5].detach().clone()
    before = bits(shared)
    for _ in range(3):
        step()
        for optimizer in optimizers:
            optimizer.step()
    assert list(map(bits, together)) == list(map(bits, alone))
    assert bits(shared) == before != bits(together[5])


@pytest.mark.parametrize("order", [1, 2, 3, np.inf])
def test_clipping_many_tensors(order):
    parameters = parameters_with_gradients()
    before = [parameter.grad.numpy() for parameter in parameters]
    norm = np.linalg.norm(np.concatenate([each.ravel() for each in before]).astype(float), order)
    assert_close(nn.utils.clip_grad_norm_(parameters, 0.5, order), norm)
    for parameter, gradient in zip(parameters, before):
        assert_close(parameter.grad, gradient * 0.5 / norm)


def test_a_later_step_builds_no_expression_and_takes_no_memory(monkeypatch):
    parameters = [nn.Parameter(wt.randn(8)) for _ in range(12)]
    for parameter in parameters:
        parameter.grad = wt.randn(8)
    optimizer = optim.Adam(parameters)
    optimizer.step()
    optimizer.step()
    monkeypatch.setattr(wt.Tensor, "sqrt", None)
    with counted() as cost:
        optimizer.step()
    assert cost.dispatches <= 6 and cost.hits + cost.misses == 0
