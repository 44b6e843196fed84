import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf
from wgtensor.testing import gradcheck


def product_with(backward):
    class Product(wt.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, upstream):
            return backward(upstream, *ctx.saved_tensors)

    return Product.apply


def pair():
    return leaf([0.5, -1.5, 2]), leaf([3, 1, -0.25])


def test_right_gradient_passes():
    assert gradcheck(product_with(lambda g, a, b: (g * b, g * a)), pair())


@pytest.mark.parametrize(
    "wrong",
    [
        lambda g, a: g * a * 1.05,
        lambda g, a: g.flip(0) * a,
        lambda g, a: g.abs() * a,
        lambda g, a: g * float("nan"),
        lambda g, a: None,
    ],
    ids=["scale", "position", "sign of upstream", "nan", "missing"],
)
def test_wrong_gradient_fails_and_names_the_input(wrong):
    product = product_with(lambda g, a, b: (g * b, wrong(g, a)))
    with pytest.raises(AssertionError, match="output 0 by input 1"):
        gradcheck(product, pair())
    assert gradcheck(product, pair(), raise_exception=False) is False


def test_float64_finds_an_error_that_float32_cannot():
    product = product_with(lambda g, a, b: (g * b, g * a * 1.003))
    doubles = [x.detach().double().requires_grad_() for x in pair()]
    assert gradcheck(product, pair()) and gradcheck(wt.mul, doubles)
    assert not gradcheck(product, doubles, raise_exception=False)
    assert gradcheck(product, doubles, rtol=1e-2)


def test_the_step_is_small_only_if_the_outputs_are_float64_too():
    x = wt.tensor([1e-4, 0.7], wt.float64, requires_grad=True)
    assert gradcheck(wt.relu, x)
    assert gradcheck(lambda x: x.float() * 1.1, x)


@pytest.mark.parametrize("dtype", [wt.complex64, wt.complex128], ids=str)
def test_complex_gradients_must_be_conjugated(dtype):
    inputs = [wt.tensor(x, dtype, requires_grad=True) for x in ([0.5 + 1j, -2j], [3 - 1j, 1])]
    assert gradcheck(product_with(lambda g, a, b: (g * b.conj(), g * a.conj())), inputs)
    for wrong in (lambda g, a: g * a, lambda g, a: (g * a).conj()):
        product = product_with(lambda g, a, b, wrong=wrong: (g * b.conj(), wrong(g, a)))
        with pytest.raises(AssertionError, match="output 0 by input 1"):
            gradcheck(product, inputs)


def test_from_real_to_complex_and_back():
    assert gradcheck(lambda x: x * (1 + 2j), leaf(0.5))
    assert gradcheck(wt.abs, wt.tensor(3 - 4j, requires_grad=True))


def test_detached_output_fails():
    with pytest.raises(AssertionError, match="output 1 by input 0"):
        gradcheck(lambda x: (x * 2, x.detach()), leaf([1]))


def test_other_arguments_and_outputs_pass_through():
    def function(x, ids, count, scale):
        return wt.segment_max(x * scale, ids, count), ids, x.sum()

    assert gradcheck(function, (leaf([1, 2, 3]), wt.tensor([0, 2, 0]), 3, floats(2)))


def test_0d_empty_and_large_inputs():
    assert gradcheck(lambda a, b, c: a * c + b.sum(), (leaf(2), leaf([]), floats(3)))
    assert gradcheck(wt.square, leaf([1e6]))


def test_inputs_are_left_alone_even_by_a_function_that_writes():
    a, b = pair()
    with wt.no_grad():
        assert gradcheck(lambda a, b: a.mul_(b), (a, b))
    assert_equals(a, [0.5, -1.5, 2])
    assert a.grad is b.grad is None


def test_second_derivatives_by_checking_a_gradient():
    def gradient(x):
        return wt.autograd.grad(x.prod(), x, create_graph=True)

    assert gradcheck(gradient, leaf([0, 2, -1]))


def test_a_check_of_nothing_is_refused():
    with pytest.raises(ValueError, match=r"gradcheck.*requires grad"):
        gradcheck(wt.exp, floats([1]))
    with pytest.raises(ValueError, match="no floating"):
        gradcheck(wt.argmax, leaf([1]))
    with pytest.raises(ValueError, match="eps"):
        gradcheck(wt.exp, leaf([1]), eps=0)
