"""The backward sweep on long graphs: the same bits every way, from any thread, at any depth."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import GRADIENT_TOLERANCE, assert_equals, assert_matches, bits, leaf
from tests.ops.derivatives import numeric_vjp


def chain(a, b, steps, tanh=wt.tanh):
    """Both leaves take part in every step, so their gradients are sums whose order shows."""
    state = a
    for _ in range(steps):
        state = tanh(state * a + b)[[1, 2, 2, 0, 4]]
    return state.sum()


def inputs(seed):
    return list(np.random.default_rng(seed).uniform(-1, 1, (2, 5)).astype(np.float32))


def by_backward(seed, steps):
    a, b = map(leaf, inputs(seed))
    chain(a, b, steps).backward()
    return bits(a.grad), bits(b.grad)


def by_store(seed, steps):
    a, b = map(leaf, inputs(seed))
    store = wt.autograd.gradients(chain(a, b, steps))
    assert a.grad is b.grad is None
    return bits(store[a]), bits(store[b])


def test_backward_and_gradients_agree_bit_for_bit_with_the_pool_on_and_off():
    pooled = by_backward(0, 64)
    assert by_store(0, 64) == pooled
    limits = wt.memory.set_limits(cached_bytes=0)
    try:
        wt.memory.empty_cache()
        assert by_backward(0, 64) == by_store(0, 64) == pooled
        assert wt.memory.stats().cached_bytes == 0
    finally:
        wt.memory.set_limits(**limits._asdict())


def test_gradient_of_the_chain_is_right():
    a, b = map(leaf, inputs(0))
    chain(a, b, 64).backward()
    arrays = [array.astype(float) for array in inputs(0)]
    expected = numeric_vjp(lambda ab: [np.asarray(chain(*ab, 64, np.tanh))], arrays, [1.0])
    assert_matches(a.grad, expected[0], GRADIENT_TOLERANCE)
    assert_matches(b.grad, expected[1], GRADIENT_TOLERANCE)


def test_two_threads_sweeping_their_own_graphs_get_the_serial_bits():
    together = Barrier(2, timeout=60)

    def sweep_many(seed):
        a, b = map(leaf, inputs(seed))
        loss = chain(a, b, 16)
        together.wait()
        results = set()
        for _ in range(40):
            a.grad = b.grad = None
            loss.backward(retain_graph=True)
            results.add((bits(a.grad), bits(b.grad)))
        return results

    serial = [{by_backward(seed, 16)} for seed in (1, 2)]
    with ThreadPoolExecutor(2) as workers:
        assert list(workers.map(sweep_many, (1, 2))) == serial


@pytest.mark.parametrize("swept", [True, False], ids=["swept", "dropped"])
def test_chain_of_10000_steps_does_not_overflow_the_stack(swept):
    x = leaf([0])
    state = x
    for _ in range(10_000):
        state = state + x
    assert_equals(state, [0])
    if swept:
        state.sum().backward()
        assert_equals(x.grad, [10_001])
    del state


def test_chain_of_2000_views_does_not_overflow_the_stack():
    x = leaf(np.zeros(2002))
    base = x * 1
    view = base
    for _ in range(2000):
        view = view[1:]
    view *= 3
    base.sum().backward()
    assert_equals(x.grad, [1] * 2000 + [3, 3])


def test_shared_values_are_swept_once():
    """A sweep that followed every path would take 2**60 steps."""
    x = leaf(1)
    state = x
    for _ in range(60):
        state = state + state
    state.backward()
    assert_equals(x.grad, 2.0**60)


def test_sweep_frees_each_value_once_it_is_used():
    x = wt.rand(16_384, requires_grad=True)
    state = x
    for _ in range(30):
        state = state.tanh()
    loss = state.sum()
    del state
    wt.memory.reset_peak()
    before = wt.memory.stats().active_bytes
    loss.backward()
    size = 4 * x.numel()
    assert wt.memory.stats().peak_bytes <= before + 6 * size
    assert wt.memory.stats().active_bytes <= before - 28 * size
