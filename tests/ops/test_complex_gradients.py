"""A complex gradient is `dL/dx + i dL/dy`, on every way to take one."""

import numpy as np
import pytest

import wgtensor as wt

FUNCTIONS = {
    "analytic": lambda a, b: a.exp() * b.log() / a.sqrt(),
    "inverses": lambda a, b: a.asinh() + b.acosh() + a.atanh(),
    "power": wt.pow,
    "parts": lambda a, b: wt.polar(a.abs(), b.angle()) + a.real * b.conj(),
    "sgn": lambda a, b: a.sgn() * b,
}


def point(*values):
    return wt.tensor(values, requires_grad=True)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_gradients_match_differences_to_second_order(function):
    def gradients(a, b):
        return wt.func.vjp(function, a, b)[1](a * b)

    a, b = point(0.7 + 0.6j, -0.8 - 0.5j), point(-0.6 + 0.9j, 0.5 - 0.7j)
    assert wt.testing.gradcheck(function, (a, b)) and wt.testing.gradcheck(gradients, (a, b))


def test_gradients_at_zero_are_finite():
    z, power = point(0j), point(2 + 0j)
    (z.abs() + z.angle() + z.sgn().real + (z**power).real + (z**0).real).sum().backward()
    assert z.grad.tolist() == power.grad.tolist() == [0]


def test_a_complex_output_needs_a_gradient():
    z = point(1 + 2j)
    for run in (z.sum().backward, lambda: wt.autograd.grad(z.sum(), z)):
        with pytest.raises(RuntimeError, match="complex output needs a gradient"):
            run()
    (z * z).backward(wt.tensor([1j]))
    assert z.grad.tolist() == [1j * (2 - 4j)]
    with pytest.raises(TypeError, match="complex64, but must be real"):
        z.real.backward(wt.tensor([1j]))
    for run in ((z * z).backward, wt.func.vjp(wt.exp, z)[1]):
        with pytest.raises(TypeError, match="float32, but must be complex"):
            run(wt.ones(1))


def test_a_real_input_gets_a_real_gradient():
    x = point(2.0)
    (x * (1 + 2j)).cdouble().backward(wt.tensor([3 + 5j], wt.complex128))
    assert x.grad.dtype is wt.float32 and x.grad.tolist() == [13]


def test_custom_functions_and_hooks_see_the_same_gradient():
    class Square(wt.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z.conj())
            return z * z

        @staticmethod
        def backward(ctx, g):
            return 2 * g * ctx.saved_tensors[0]

    z, seen = point(1 + 2j), []
    square = Square.apply(z)
    square.register_hook(lambda g: seen.append(g.tolist()) or g * 2)
    square.imag.sum().backward()
    assert seen == [[1j]] and z.grad.tolist() == [4j * (1 - 2j)]


def test_function_transforms():
    z, tangent = wt.tensor([1 + 2j, 3j]), wt.tensor([1j, 2 - 1j])
    assert wt.vmap(wt.func.grad(lambda z: (z * z.conj()).real))(z).tolist() == [2 + 4j, 6j]
    pushed = wt.func.jvp(lambda z: z * z + z.conj(), (z,), (tangent,))[1]
    assert pushed.tolist() == (2 * z * tangent + tangent.conj()).tolist()
    assert wt.func.jvp(lambda x: x * 2j, (z.real,), (z.imag,))[1].tolist() == [4j, 6j]
    turn = wt.func.jacrev(lambda x: wt.view_as_real(wt.view_as_complex(x) * 1j))(wt.ones(2))
    np.testing.assert_array_equal(turn, [[0, -1], [1, 0]])
    for transform in (wt.func.grad, wt.func.jacrev, wt.func.jacfwd, wt.func.hessian):
        with pytest.raises(RuntimeError, match="must be real"):
            transform(wt.sum)(z)
