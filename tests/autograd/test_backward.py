"""backward, autograd.grad, hooks and what they leave in .grad."""

import gc
import weakref

import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf


def test_gradients_accumulate_over_uses_and_over_calls():
    x = leaf([1, -2])
    shared = x * 3
    (shared * shared + shared + x).sum().backward()
    assert_equals(x.grad, [22, -32])
    (x * 10).sum().backward()
    assert_equals(x.grad, [32, -22])


def test_backward_of_a_leaf_itself():
    x = leaf(3)
    x.backward()
    assert_equals(x.grad, 1)


def test_only_leaves_that_ask_for_it_get_a_grad():
    x, constant, unused = leaf([1]), floats([2]), leaf([3])
    product = x * constant
    product.sum().backward()
    assert constant.grad is unused.grad is product.grad is None
    assert (x.is_leaf, constant.is_leaf, product.is_leaf) == (True, True, False)
    assert x.grad_fn is constant.grad_fn is None
    assert product.grad_fn is not None
    assert not (x > 0).requires_grad
    assert not x.int().requires_grad


def test_each_grad_is_a_tensor_of_its_own():
    a, b, upstream = leaf([1, 2]), leaf([3, 4]), floats([5, -7])
    (a + b).backward(upstream)
    a.grad[0] = 0
    upstream[1] = 0
    assert_equals(a.grad, [0, -7])
    assert_equals(b.grad, [5, -7])
    assert_equals(upstream, [5, 0])


def test_grad_of_a_sum_is_writable_though_it_is_a_broadcast():
    x = leaf([[1, 2], [3, 4]])
    x.sum().backward()
    x.grad[0, 1] += 5
    assert_equals(x.grad.view(4), [1, 6, 1, 1])


def test_grad_held_from_earlier_keeps_its_value():
    x = leaf([1])
    (x * 2).sum().backward()
    held = x.grad
    (x * 3).sum().backward()
    assert_equals(held, [2])
    assert_equals(x.grad, [5])


def test_assigning_grad():
    x = leaf([1, 2])
    x.grad = floats([10, 20])
    x.sum().backward()
    assert_equals(x.grad, [11, 21])
    with pytest.raises(ValueError, match=r"\(3,\)"):
        x.grad = wt.ones(3)
    with pytest.raises(TypeError, match="int64"):
        x.grad = wt.tensor([1, 2])
    assert_equals(x.grad, [11, 21])
    x.grad = None
    assert x.grad is None


def test_second_sweep_needs_retain_graph_and_a_refused_one_changes_nothing():
    x, y = leaf([3]), leaf([1])
    square = (x * x).sum()
    square.backward(retain_graph=True)
    square.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        (square + y.sum()).backward()
    assert_equals(x.grad, [12])
    assert y.grad is None


def test_misuse_of_backward():
    x = leaf([1, 2])
    with pytest.raises(RuntimeError, match=r"backward.*grad"):
        floats(1).backward()
    doubled = x * 2
    with pytest.raises(RuntimeError, match="backward"):
        doubled.backward()
    with pytest.raises(ValueError, match=r"\(3,\)"):
        doubled.backward(wt.ones(3))
    doubled.backward(floats([1, -1]))
    assert_equals(x.grad, [2, -2])


def test_backward_with_inputs_fills_only_those():
    a, b = leaf(2), leaf(3)
    (a * b).backward(inputs=[a])
    assert_equals(a.grad, 3)
    assert b.grad is None


def test_grad_takes_several_outputs_and_inner_inputs_and_leaves_grad_alone():
    x = leaf([1, 2])
    inner = x * 3
    outputs = [inner * inner, inner.sum()]
    by_x, by_inner = wt.autograd.grad(outputs, [x, inner], [floats([1, -1]), None])
    assert_equals(by_inner, [7, -11])
    assert_equals(by_x, [21, -33])
    assert x.grad is None
    assert not by_x.requires_grad


def test_grad_of_an_unused_input():
    x, unused = leaf(1), leaf(2)
    with pytest.raises(RuntimeError, match="allow_unused"):
        wt.autograd.grad(x * 2, [x, unused])
    assert wt.autograd.grad(x * 2, [x, unused], allow_unused=True)[1] is None
    with pytest.raises(RuntimeError, match="grad"):
        wt.autograd.grad(x * 2, floats(1))


def test_create_graph_to_the_fourth_order():
    x = leaf(2)
    derivative = x * x * x * x * x
    for expected in (80, 160, 240, 240):
        (derivative,) = wt.autograd.grad(derivative, x, create_graph=True)
        assert_equals(derivative, expected)


def test_backward_with_create_graph_gives_a_differentiable_grad():
    x = leaf([1, -2])
    (x * x * x).sum().backward(create_graph=True)
    penalty, x.grad = x.grad.sum(), None
    penalty.backward()
    assert_equals(x.grad, [6, -12])


def test_retain_grad():
    x = leaf([1, 2])
    inner = x * 3
    inner.retain_grad()
    loss = (inner * inner).sum()
    loss.backward(retain_graph=True)
    assert_equals(inner.grad, [6, 12])
    loss.backward()
    assert_equals(inner.grad, [12, 24])
    with pytest.raises(RuntimeError, match="retain_grad"):
        floats(1).retain_grad()


def test_hook_sees_the_summed_gradient_once():
    x, seen = leaf([1, 2]), []
    inner = x * 2
    for tensor in (x, inner):
        tensor.register_hook(lambda g: seen.append(g.tolist()))
    (inner * 3 + inner + x).sum().backward()
    assert seen == [[4, 4], [9, 9]]


def test_hooks_replace_the_gradient_in_order_until_removed():
    x = leaf(1)
    first = x.register_hook(lambda g: g + 1)
    x.register_hook(lambda g: g * 10)
    assert_equals(wt.autograd.grad(x * 2, x)[0], 30)
    first.remove()
    (x * 2).backward()
    assert_equals(x.grad, 20)


def test_hook_on_a_leaf_outlives_an_update():
    x = leaf(1)
    x.register_hook(lambda g: -g)
    with wt.no_grad():
        x += 2
    (x * x).backward()
    assert_equals(x.grad, -6)


def test_hook_and_retain_grad_on_a_view():
    x = leaf([1, 2, 3])
    view = x[1:]
    view.register_hook(lambda g: g * 2)
    view.retain_grad()
    (view * view + view).sum().backward()
    assert_equals(view.grad, [10, 14])
    assert_equals(x.grad, [0, 10, 14])


def test_bad_hooks():
    with pytest.raises(RuntimeError, match="register_hook"):
        floats(1).register_hook(print)
    x = leaf([1, 2])
    handle = x.register_hook(lambda g: g[:1])
    with pytest.raises((ValueError, RuntimeError), match=r"\(1,\)"):
        x.sum().backward()
    handle.remove()
    x.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        x.sum().backward()
    assert x.grad is None
    assert wt.is_grad_enabled()


def test_graph_is_freed_without_the_cycle_collector():
    x = wt.rand(4096, requires_grad=True)
    gc.collect()
    gc.disable()
    try:
        before = wt.memory.stats().active_bytes
        inner = x.exp()
        watched, loss = weakref.ref(inner), (inner * inner.tanh()).sum()
        del inner
        loss.backward()
        x.grad = None
        assert watched() is None
        assert wt.memory.stats().active_bytes - before < 4096
    finally:
        gc.enable()
