"""Users' own gradient rules, eagerly and under the transforms."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf


class Cube(wt.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        return 3 * x * x * upstream


class ReversedProduct(wt.autograd.Function):
    """Its rule negates the true gradient, which shows whether the rule was used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a, b, scale):
        return a * b * scale

    @staticmethod
    def setup_context(ctx, inputs, output):
        a, b, ctx.scale = inputs
        ctx.save_for_backward(a, b)

    @staticmethod
    def backward(ctx, upstream):
        a, b = ctx.saved_tensors
        return -upstream * b * ctx.scale, -upstream * a * ctx.scale, None


def reversed_loss(a, b):
    return ReversedProduct.apply(a, b, 2).sum()


def function_with(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (wt.autograd.Function,), methods).apply


def test_rule_replaces_the_true_gradient():
    a, b = leaf([1, 2]), leaf([3, 4])
    out = ReversedProduct.apply(a, b, 2)
    out.backward(floats([1, -10]))
    assert_equals(out, [6, 16])
    assert_equals(a.grad, [-6, 80])
    assert_equals(b.grad, [-2, 40])


def test_forward_records_nothing_and_knows_what_needs_a_gradient():
    seen = []

    def forward(ctx, a, b, c):
        seen.append((tuple(ctx.needs_input_grad), (a * b).requires_grad))
        return a * b

    apply = function_with(forward, lambda ctx, g: (g, None, None))
    assert apply(leaf(1), floats(2), 3).requires_grad
    assert seen == [((True, False, False), False)]
    assert not apply(floats(1), floats(2), 3).requires_grad
    with wt.no_grad():
        assert not apply(leaf(1), floats(2), 3).requires_grad


def test_unused_output_gets_zeros_and_an_integer_output_no_history():
    def backward(ctx, first, second, _):
        return first + 10 * second

    x = leaf([1, 2])
    _, second, position = function_with(lambda ctx, x: (x + 1, x + 2, x.argmax()), backward)(x)
    second.backward(floats([1, -2]))
    assert_equals(x.grad, [10, -20])
    assert not position.requires_grad


def test_mark_non_differentiable():
    def forward(ctx, x):
        flag = x.sign()
        ctx.mark_non_differentiable(flag)
        return x * 2, flag

    doubled, flag = function_with(forward, lambda ctx, g, _: g * 2)(leaf([1]))
    assert (doubled.requires_grad, flag.requires_grad) == (True, False)


def test_forward_may_return_its_input():
    x = leaf([1, 2])
    out = function_with(lambda ctx, x: x, lambda ctx, g: -g)(x)
    (out * 3 + x).sum().backward()
    assert x.is_leaf
    assert_equals(x.grad, [-2, -2])


def test_forward_may_leave_the_device():
    def forward(ctx, x):
        return wt.tensor(np.cumsum(x.numpy()))

    x = leaf([1, 2])
    function_with(forward, lambda ctx, g: g.flip(0).cumsum(0).flip(0))(x).sum().backward()
    assert_equals(x.grad, [2, 1])


def test_saved_tensor_ignores_a_later_write():
    x = leaf([2])
    inner = x * 1
    out = Cube.apply(inner)
    inner.zero_()
    out.sum().backward()
    assert_equals(x.grad, [12])


def test_second_derivative_through_a_saved_input():
    x = leaf(2)
    (first,) = wt.autograd.grad(Cube.apply(x), x, create_graph=True)
    assert_equals(wt.autograd.grad(first, x)[0], 12)
    assert_equals(wt.func.grad(wt.func.grad(Cube.apply))(floats(5)), 30)


def test_second_derivative_through_a_saved_output():
    def forward(ctx, x):
        out = 1 / x
        ctx.save_for_backward(out)
        return out

    inverse = function_with(forward, lambda ctx, g: -g * ctx.saved_tensors[0] ** 2)
    x = leaf(0.5)
    (first,) = wt.autograd.grad(inverse(x), x, create_graph=True)
    assert_equals(wt.autograd.grad(first, x)[0], 16)
    assert_equals(wt.func.grad(wt.func.grad(inverse))(floats(0.5)), 16)


@pytest.mark.parametrize(
    ("backward", "words"),
    [(lambda ctx, g: (g, g), "2"), (lambda ctx, g: wt.ones(3), r"\(3,\)")],
    ids=["count", "shape"],
)
def test_wrong_result_from_backward_names_the_function(backward, words):
    x = leaf([1, 2])
    with pytest.raises((RuntimeError, ValueError), match=f"Custom.*{words}"):
        function_with(lambda ctx, x: x * 2, backward)(x).sum().backward()
    assert x.grad is None


def test_exception_in_forward_restores_grad_mode():
    with pytest.raises(ZeroDivisionError):
        function_with(lambda ctx, x: 1 / 0, None)(leaf(1))
    assert wt.is_grad_enabled()


ROWS, SHARED = np.array([[1, 2], [3, 4], [5, 6]]), np.array([10, -20])


def test_under_func_grad_and_jacrev():
    assert_equals(wt.func.grad(reversed_loss)(floats([1, 2]), floats(SHARED)), -2 * SHARED)
    assert_equals(wt.func.jacrev(Cube.apply)(floats([1, 2])), [[3, 0], [0, 12]])


def test_under_jvp():
    assert_equals(wt.func.jvp(Cube.apply, (floats([1, 2]),), (floats([1, -1]),))[1], [3, -12])


def test_vmap_of_grad_uses_the_rule():
    per_row = wt.vmap(wt.func.grad(reversed_loss, (0, 1)), (1, None))
    by_row, by_shared = per_row(floats(ROWS.T), floats(SHARED))
    assert_equals(by_row, np.tile(-2 * SHARED, (3, 1)))
    assert_equals(by_shared, -2 * ROWS)


def test_grad_of_vmap_uses_the_rule():
    def total(rows, shared):
        return wt.vmap(reversed_loss, (1, None))(rows, shared).sum()

    rows, shared = leaf(ROWS.T), leaf(SHARED)
    total(rows, shared).backward()
    by_func = wt.func.grad(total, (0, 1))(floats(ROWS.T), floats(SHARED))
    for by_row, by_shared in ((rows.grad, shared.grad), by_func):
        assert_equals(by_row, np.tile(-2 * SHARED, (3, 1)).T)
        assert_equals(by_shared, -2 * ROWS.sum(0))


def test_backward_through_nested_vmap_uses_the_rule():
    a, b = leaf([1, 2, 3]), leaf([10, -20])
    outer = wt.vmap(wt.vmap(reversed_loss, (None, 0)), (0, None))(a, b)
    outer.sum().backward()
    assert_equals(outer, 2 * np.outer([1, 2, 3], [10, -20]))
    assert_equals(a.grad, [20, 20, 20])
    assert_equals(b.grad, [-12, -12])


def test_a_dirty_input_is_returned_itself_with_the_functions_gradient():
    class Double(wt.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, grad):
            return 10 * grad

    x = wt.tensor([1.0, 2.0], requires_grad=True)
    y = x * 3
    assert Double.apply(y) is y
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([6, 12], [30, 30])


@pytest.mark.parametrize("materialize", [True, False])
def test_an_unused_output_gets_zeros_unless_the_function_asks_for_none(materialize):
    seen = []

    class Pair(wt.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(materialize)
            return x * 1, x * 2

        @staticmethod
        def backward(ctx, first, second):
            seen.append(None if second is None else second.tolist())
            return first

    Pair.apply(wt.ones(2, requires_grad=True))[0].sum().backward()
    assert seen == [[0, 0] if materialize else None]
