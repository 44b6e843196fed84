"""`utils.checkpoint` changes the memory, and nothing else. And `inference_mode`."""

from contextlib import nullcontext

import pytest

import wgtensor as wt
from tests.gpu.support import active_bytes, assert_close, counted
from wgtensor import nn
from wgtensor.utils.checkpoint import checkpoint


def direct(function, *args):
    return function(*args)


def test_gradients_draws_and_statistics_are_the_same():
    def train(call):
        wt.manual_seed(0)
        block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh())
        out = call(lambda x: {"y": call(block, block(x))}, wt.randn(8, 4))["y"]
        out.square().sum().backward()
        return [out, *[each.grad for each in block.parameters()], *block.buffers(), wt.rand(2)]

    for found, expected in zip(train(checkpoint), train(direct), strict=True):
        assert_close(found, expected.numpy())


def test_only_the_inputs_are_kept():
    x, weight = wt.randn(512, 32, requires_grad=True), wt.randn(32, 32, requires_grad=True)

    def block(x):
        for _ in range(6):
            x = (x @ weight).tanh()
        return x

    def cost_of(call):
        before, y = active_bytes(), x
        with counted() as cost:
            for _ in range(6):
                y = call(block, y)
            kept = active_bytes() - before
            wt.autograd.grad(y.sum(), [x, weight])
        return kept / (4 * x.numel()), cost.peak_bytes

    (kept, peak), (all_kept, full_peak) = cost_of(checkpoint), cost_of(direct)
    assert kept == 6 and all_kept == 36 and peak < full_peak / 2


def test_later_writes_do_not_reach_the_repeated_ops():
    x, scale = wt.ones(3, requires_grad=True), wt.ones(3) + 1
    y = checkpoint(lambda x: (x * scale).square(), x)
    scale[0] = 100
    y.sum().backward(retain_graph=True)
    y.sum().backward()
    assert x.grad.tolist() == [16, 16, 16]


@pytest.mark.parametrize("transform", [lambda f: f, wt.compile])
def test_under_transforms(transform):
    def curvature(call):
        slope = wt.func.grad(lambda x: call(lambda x: x.sin().exp(), x))
        return transform(wt.vmap(wt.func.grad(slope)))(wt.arange(3.0))

    assert_close(curvature(checkpoint), curvature(direct).numpy())


def test_inference_mode_as_a_block_and_as_a_decorator():
    x = wt.ones(1, requires_grad=True)
    with wt.inference_mode():
        assert not (x * 2).requires_grad
        with wt.inference_mode(False):
            assert (x * 2).requires_grad
    for decorate in (wt.inference_mode, wt.inference_mode()):
        assert not decorate(lambda: x * 2)().requires_grad


def test_pytorchs_options_do_not_reach_the_function():
    x = wt.zeros(2, requires_grad=True)
    options = {"determinism_check": "none", "debug": True, "early_stop": False}
    checkpoint(wt.sin, x, context_fn=lambda: (nullcontext(),) * 2, **options).sum().backward()
    assert x.grad.tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="checkpoint: context_fn"):
        checkpoint(wt.sin, x, context_fn=lambda: (wt.no_grad(), wt.no_grad()))
    with pytest.raises(ValueError, match="checkpoint: determinism_check"):
        checkpoint(wt.sin, x, determinism_check="all")
