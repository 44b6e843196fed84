"""`compile` inside and outside the other transforms, and `backward()` through it."""

import pytest

import wgtensor as wt
from tests.gpu.support import assert_close, random_floats, random_ids


def loss(x, ids):
    return wt.segment_sum(x[ids].sin() * x, ids, 3).square().sum()


def batch(seed):
    return wt.tensor(random_floats(4, 5, seed=seed)), wt.tensor(random_ids(3, 4, 5, seed=seed))


grad = wt.func.grad
NESTINGS = {
    "compile(vmap)": lambda c: c(wt.vmap(loss)),
    "vmap(compile)": lambda c: wt.vmap(c(loss)),
    "compile(vmap(grad))": lambda c: c(wt.vmap(grad(loss))),
    "vmap(compile(grad))": lambda c: wt.vmap(c(grad(loss))),
    "vmap(grad(compile))": lambda c: wt.vmap(grad(c(loss))),
    "compile(grad(vmap))": lambda c: c(grad(lambda *args: wt.vmap(loss)(*args).sum())),
    "compile(compile)": lambda c: c(lambda x, ids: c(loss)(x[0], ids[0]) * 2),
    "compile(hessian)": lambda c: c(lambda x, ids: wt.func.hessian(loss)(x[0], ids[0])),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_nesting_matches_eager(name):
    compiled, eager = NESTINGS[name](wt.compile), NESTINGS[name](lambda f: f)
    for seed in range(2):
        assert_close(compiled(*batch(seed)), eager(*batch(seed)).numpy())


def test_backward_passes_through_several_calls_to_arguments_and_outside_leaves():
    def gradients(wrap):
        (x, ids), w = batch(0), wt.tensor(random_floats(5, 5) / 2, requires_grad=True)
        layer = wrap(lambda h, ids: (h @ w).tanh().gather(1, ids))
        h = x.requires_grad_() * 2
        for _ in range(3):  # Each call must keep its own saved values.
            h = layer(h, ids)
        h.backward(x.detach())
        return x.grad, w.grad

    for found, right in zip(gradients(wt.compile), gradients(lambda f: f)):
        assert_close(found, right.numpy())


def test_backward_uses_the_random_numbers_of_its_own_call():
    x, drop = wt.ones(100, requires_grad=True), wt.compile(wt.nn.functional.dropout)
    results = [drop(x), drop(x)]
    assert not wt.equal(*results)
    for y in results:
        assert wt.equal(wt.autograd.grad(y.sum(), x)[0], y)


def test_unused_result_adds_nothing_not_even_nan():
    x, y = wt.zeros(2, requires_grad=True), wt.ones(2, requires_grad=True)
    used, _ = wt.compile(lambda x, y: (x * 3, x.log() * y))(x, y)
    used.sum().backward()
    assert x.grad.tolist() == [3, 3] and y.grad is None


def test_graph_is_freed_unless_retained():
    x = wt.tensor(3.0, requires_grad=True)
    y = wt.compile(lambda x: x * x)(x)
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_hook_on_a_leaf_applies_once():
    w = wt.ones((), requires_grad=True)
    w.register_hook(lambda g: g * 10)
    wt.compile(lambda: w * 2)().backward()
    wt.compile(lambda: (w * 3).backward())()
    assert w.grad.item() == 50


def test_write_to_an_argument_is_differentiated():
    x = wt.tensor([1.0, 2.0], requires_grad=True)
    f = wt.compile(lambda h: h.mul_(h).sum())
    for _ in range(2):
        h = x * 1
        f(h[:1])
        assert wt.autograd.grad(h.sum(), x)[0].tolist() == [2, 1]


def test_a_pass_crosses_the_boundary_in_both_directions_and_to_any_order():
    x = wt.tensor(3.0, requires_grad=True)
    wt.compile(lambda h: (h * h).backward())(x * 2)
    assert x.grad.item() == 24
    seen = []

    @wt.compile
    def cube(x):
        square = x * x
        square.register_hook(lambda g: seen.append(g.item()))
        return square * x

    y = cube(x)
    assert not seen
    (slope,) = wt.autograd.grad(y, x, create_graph=True)
    assert (slope.item(), seen) == (27, [3])
    assert wt.autograd.grad(slope, x)[0].item() == 18


def test_an_unused_result_leaves_a_zero_gradient_zero_and_an_absent_one_absent():
    x, y = (wt.ones(2, requires_grad=True) for _ in range(2))
    used, _ = wt.compile(lambda x, y: (x.floor(), x * y))(x, y)
    used.sum().backward()
    assert x.grad.tolist() == [0, 0]
    assert y.grad is None
