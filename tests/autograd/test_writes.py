"""Grad mode, detach and .data, and gradients across writes in place."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats, leaf


def test_grad_mode_nests_and_survives_an_exception():
    x = leaf(1)
    with pytest.raises(KeyError), wt.no_grad():
        assert not (x * 2).requires_grad
        with wt.enable_grad():
            assert (x * 2).requires_grad
        assert not wt.is_grad_enabled()
        raise KeyError
    assert (x * 2).requires_grad
    with wt.set_grad_enabled(False):
        assert not (x * 2).requires_grad
    assert wt.is_grad_enabled()


def test_no_grad_decorates_a_function_that_calls_itself():
    @wt.no_grad()
    def double(x, times):
        return double(x, times - 1) * x if times else x * 2

    assert not double(leaf(1), 2).requires_grad
    assert wt.is_grad_enabled()


def test_grad_mode_is_per_thread():
    x = leaf(1)
    with wt.no_grad(), ThreadPoolExecutor(1) as worker:
        assert worker.submit(lambda: x * 2).result().requires_grad
        assert not (x * 2).requires_grad


def test_later_writes_do_not_change_saved_values():
    x, weights, index = leaf([0, 1]), floats([2, 3]), wt.tensor([1, 1, 0])
    grown = x.exp()
    loss = (grown * weights)[index].sum()
    for tensor in (grown, weights, index, x.data):
        tensor.zero_()
    loss.backward()
    assert_matches(x.grad, [2, 6 * 2.718281828])


def test_gradient_follows_the_value_a_tensor_had_when_it_was_used():
    x = leaf([1, 2])
    y = x * 2
    early = (y * y).sum()
    y *= y
    y[0] = x[1]
    (early + y.sum()).backward()
    assert_equals(x.grad, [8, 33])


@pytest.mark.parametrize("overwrite", [wt.Tensor.zero_, lambda y: y.copy_(wt.ones(2))])
def test_tensor_that_was_wholly_overwritten_sends_back_zeros(overwrite):
    x = leaf([1, 2])
    overwrite(x * 2).sum().backward()
    assert_equals(x.grad, [0, 0])


def test_write_makes_a_constant_and_its_earlier_views_differentiable():
    base, value = wt.zeros(2, 2), leaf([3, 4])
    column = base[:, 1]
    base[0] = value
    assert base.requires_grad
    assert not base.is_leaf
    (column * 5).sum().backward()
    assert_equals(value.grad, [0, 5])


@pytest.mark.parametrize("alias", [wt.Tensor.detach, lambda x: x.data], ids=["detach", "data"])
class TestDetachedAlias:
    def test_follows_its_base_without_history(self, alias):
        base = leaf([1, 2]) * 1
        detached = alias(base)
        base += 1
        assert_equals(detached, [2, 3])
        assert not detached.requires_grad

    def test_write_changes_the_value_and_keeps_the_history(self, alias):
        x = leaf([1, 2])
        y = x * 3
        alias(y)[0] = 10
        assert_equals(y, [10, 6])
        (y * y).sum().backward()
        assert_equals(x.grad, [60, 36])

    def test_write_to_a_leaf_is_allowed(self, alias):
        x = leaf([1, 2])
        alias(x[1:]).mul_(5)
        assert x.is_leaf
        (x * x).sum().backward()
        assert_equals(x.grad, [2, 20])

    def test_can_become_a_leaf_of_its_own(self, alias):
        x = leaf([1, 2])
        fresh = alias(x * 3).requires_grad_()
        (fresh * fresh).sum().backward()
        assert_equals(fresh.grad, [6, 12])
        assert x.grad is None


def test_detach_in_place_cuts_only_later_uses():
    x = leaf([1, 2])
    y = x * 3
    early = y.sum()
    assert y.detach_() is y
    (early + (y * x).sum()).backward()
    assert_equals(x.grad, [6, 9])


def test_assigning_data_keeps_the_leaf():
    x = leaf([1, 2])
    x.data = floats([3, 4])
    (x * x).sum().backward()
    assert_equals(x.grad, [6, 8])


def test_view_of_a_leaf_refuses_a_write_outside_no_grad():
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match="leaf"):
        x[:1].zero_()
    with pytest.raises(RuntimeError, match="leaf"):
        x[0] = 5
    with wt.no_grad():
        x[1:].add_(1)
    assert_equals(x, [1, 3])
    assert x.is_leaf


def test_write_under_no_grad_keeps_the_history():
    x = leaf([1, 2])
    y = x * 3
    with wt.no_grad():
        y[0] = 10
    (y * y).sum().backward()
    assert_equals(x.grad, [60, 36])


def test_view_keeps_the_grad_mode_it_was_made_in():
    x = leaf([1, 2])
    tracked = x[1:]
    with wt.no_grad():
        untracked = x[:1]
        x += 1
        assert_equals(tracked, [3])
    (tracked * untracked).sum().backward()
    assert_equals(x.grad, [0, 2])


def test_view_of_a_parameter_serves_several_steps():
    x = leaf([[1, 2]])
    transposed = x.T
    for expected in ([[2, 4]], [[-2, -4]]):
        x.grad = None
        (transposed * transposed).sum().backward()
        assert_equals(x.grad, expected)
        with wt.no_grad():
            x -= x.grad


def test_requires_grad_can_change_only_on_a_leaf():
    x = leaf([1])
    with pytest.raises(RuntimeError, match="leaf"):
        (x * 2).requires_grad_(False)
    x.requires_grad = False
    assert not (x * 2).requires_grad


def test_view_of_a_constant_can_become_a_leaf():
    x = wt.arange(4.0).reshape(2, 2).requires_grad_()
    (x * x).sum().backward()
    assert x.is_leaf
    assert_equals(x.grad, [[0, 2], [4, 6]])
