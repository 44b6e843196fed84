"""wt.func: grad, vjp, jvp, Jacobians, Hessians and functional_call."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats, leaf
from wgtensor.func import (
    functional_call,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    vjp,
)

ROWS = np.array([[1.0, 2, 3], [4, 5, 6]])

each_jacobian = pytest.mark.parametrize("jacobian", [jacrev, jacfwd])


def dot(a, b):
    return (a * b).sum()


def test_grad_by_argnums():
    a, b = floats([1, 2]), floats([3, 4])
    assert_equals(grad(dot)(a, b), [3, 4])
    assert_equals(grad(dot, -1)(a, b), [1, 2])
    assert [g.tolist() for g in grad(dot, (1, 0))(a, b)] == [[1, 2], [3, 4]]
    assert not a.requires_grad


def test_one_tensor_in_two_arguments_is_two_variables():
    x = floats([1, 2])
    assert_equals(grad(dot)(x, x), [1, 2])
    assert_equals(grad(lambda a: dot(a, x))(x), [1, 2])


def test_grad_of_containers_with_zeros_for_what_is_unused():
    params = {"w": floats([1, 2]), "rest": [floats(3), floats([4])]}
    out = grad(lambda p, *, scale: p["w"].sum() * p["rest"][0] * scale)(params, scale=2)
    assert_equals(out["w"], [6, 6])
    assert [g.tolist() for g in out["rest"]] == [6, [0]]
    assert_equals(grad(lambda x: wt.ones(()))(floats([1])), [0])


def test_value_and_aux():
    def function(x):
        return dot(x, x), {"doubled": x * 2}

    x = floats([1, 2])
    gradient, aux = grad(function, has_aux=True)(x)
    assert (gradient.tolist(), aux["doubled"].tolist()) == ([2, 4], [2, 4])
    gradient, (value, aux) = grad_and_value(function, has_aux=True)(x)
    assert (gradient.tolist(), value.item(), aux["doubled"].tolist()) == ([2, 4], 5, [2, 4])
    gradient, value = grad_and_value(dot)(x, x)
    assert (gradient.tolist(), value.item()) == ([1, 2], 5)
    assert not value.requires_grad


def test_nested_grads_do_not_confuse_their_variables():
    def outer(x):
        return x * grad(lambda y: x + y)(floats(1))

    assert_equals(grad(outer)(floats(1)), 1)
    assert_equals(grad(lambda x: grad(lambda y: x * x * y)(x))(floats(3)), 6)


def test_no_grad_outside_is_ignored_and_inside_is_obeyed():
    def function(x):
        with wt.no_grad():
            constant = x * x
        return x * constant + x.detach() * x

    with wt.no_grad():
        assert_equals(grad(function)(floats(3)), 12)


def test_backward_passes_through_grad():
    x, weight = leaf(2), leaf(5)
    slope = grad(lambda x: weight * x * x)(x)
    assert x.grad is weight.grad is None
    slope.backward()
    assert (x.grad.item(), weight.grad.item()) == (10, 4)


def test_function_may_write_in_place_and_read_values():
    def function(x):
        made = wt.zeros(3)
        made[1:] = x
        made *= made
        return made.sum() if x[0].item() > 0 else -made.sum()

    assert_equals(grad(function)(floats([1, 2])), [2, 4])
    assert_equals(grad(function)(floats([-1, 2])), [2, -4])


def test_differentiated_value_cannot_be_written_to_a_tensor_from_outside():
    outside = wt.zeros(())
    with pytest.raises(RuntimeError, match="grad"):
        grad(outside.add_)(floats(1))
    assert_equals(outside, 0)


def test_misuse_of_grad():
    x = floats([1, 2])
    with pytest.raises((RuntimeError, ValueError), match=r"grad.*\(2,\)"):
        grad(wt.neg)(x)
    with pytest.raises((RuntimeError, TypeError), match=r"grad.*int64"):
        grad(wt.sum)(wt.tensor([1]))
    with pytest.raises((RuntimeError, ValueError, IndexError), match=r"grad.*argnums"):
        grad(wt.sum, 1)(x)
    with pytest.raises((RuntimeError, ValueError, TypeError), match=r"grad.*has_aux"):
        grad(wt.sum, has_aux=True)(x)


def test_vjp_can_be_called_again_and_mapped():
    out, pullback, aux = vjp(lambda a, b: (a * b, a), floats([1, 2]), floats([3, 4]), has_aux=True)
    assert (out.tolist(), aux.tolist()) == ([3, 8], [1, 2])
    for sign in (1, -1):
        by_a, by_b = pullback(sign * floats([1, 10]))
        assert_equals(by_a, sign * np.array([3, 40]))
        assert_equals(by_b, sign * np.array([1, 20]))
    assert_equals(wt.vmap(pullback)(wt.eye(2))[0], [[3, 0], [0, 4]])
    with pytest.raises((ValueError, RuntimeError), match=r"\(3,\)"):
        pullback(wt.ones(3))


def test_vjp_of_containers():
    _, pullback = vjp(lambda p: {"sum": p[0] + p[1], "first": p[0]}, [floats(1), floats(2)])
    [(first, second)] = pullback({"sum": floats(3), "first": floats(10)})
    assert (first.item(), second.item()) == (13, 3)


def test_jvp_with_containers_constants_and_aux():
    def function(a, b):
        return {"product": a * b["b"], "constant": wt.ones(2)}, a

    primals, tangents = (floats(2), {"b": floats(3)}), (floats(1), {"b": floats(-10)})
    out, slopes, aux = jvp(function, primals, tangents, has_aux=True)
    assert (out["product"].item(), slopes["product"].item(), aux.item()) == (6, -17, 2)
    assert_equals(slopes["constant"], [0, 0])
    with pytest.raises((ValueError, RuntimeError), match=r"jvp.*\(3,\)"):
        jvp(wt.neg, (wt.ones(2),), (wt.ones(3),))


def test_jvp_of_jvp():
    def slope(function):
        return lambda x: jvp(function, (x,), (wt.ones_like(x),))[1]

    assert_equals(slope(slope(lambda x: x * x * x))(floats([1, -2])), [6, -12])


@each_jacobian
def test_jacobian_is_indexed_by_output_then_input(jacobian):
    matrix = np.arange(12.0).reshape(3, 4)
    out = jacobian(lambda x: x @ floats(matrix))(wt.ones(2, 3))
    assert_equals(out, np.einsum("ik,lj->ijkl", np.eye(2), matrix))
    assert_equals(jacobian(wt.square)(floats(3)), 6)
    assert jacobian(lambda x: x.sum().expand(2))(wt.ones(0, 3)).shape == (2, 0, 3)


@each_jacobian
def test_jacobian_of_several_outputs_by_several_inputs(jacobian):
    def function(a, b):
        return (a * b, a.sum()), b

    blocks, aux = jacobian(function, (0, 1), has_aux=True)(floats([1, 2]), floats(3))
    assert [[block.tolist() for block in row] for row in blocks] == [
        [[[3, 0], [0, 3]], [1, 2]],
        [[1, 1], 0],
    ]
    assert_equals(aux, 3)


def test_jacrev_in_chunks():
    assert_equals(jacrev(wt.square, chunk_size=2)(floats([1, 2, 3])), np.diag([2, 4, 6]))


def scattered_products(x):
    return dot(wt.segment_prod(x[[0, 1, 2, 2, 1]], [0, 0, 0, 1, 1], 2), floats([1, 10]))


def expected_hessian(a, b, c):
    return [[0, c, b], [c, 0, a + 10], [b, a + 10, 0]]


@pytest.mark.parametrize("outer", [jacrev, jacfwd])
@pytest.mark.parametrize("inner", [jacrev, jacfwd])
def test_every_way_to_a_hessian(outer, inner):
    assert_equals(outer(inner(scattered_products))(floats([0, 3, 5])), expected_hessian(0, 3, 5))


def test_vmap_of_hessian():
    points = [[2, 3, 5], [0, 0, 5]]
    expected = [expected_hessian(*point) for point in points]
    assert_equals(wt.vmap(hessian(scattered_products))(floats(points)), expected)


@pytest.fixture
def model():
    return wt.nn.Sequential(wt.nn.Linear(3, 2))


def test_functional_call_swaps_parameters_for_one_call(model):
    own = dict(model.named_parameters())
    x, weight = floats([1, 10, 100]), floats(ROWS)
    out = functional_call(model, {"0.weight": weight}, (x,))
    assert_matches(out, np.array([321, 654]) + own["0.bias"].numpy())
    with pytest.raises(ValueError):
        functional_call(model, {"0.weight": weight}, wt.ones(7))
    assert all(own[name] is parameter for name, parameter in model.named_parameters())
    with pytest.raises((ValueError, RuntimeError), match="0.bias"):
        functional_call(model, {"0.weight": weight}, x, strict=True)


def test_per_sample_gradients_match_a_loop(model):
    def loss(params, x):
        return functional_call(model, params, x).square().sum()

    params = {name: parameter.detach() for name, parameter in model.named_parameters()}
    per_sample = wt.vmap(grad(loss), (None, 0))(params, floats(ROWS))
    for i, row in enumerate(floats(ROWS)):
        store = wt.autograd.gradients(model(row).square().sum())
        for name, parameter in model.named_parameters():
            assert_matches(per_sample[name][i], store[parameter].numpy())


def test_ensemble(model):
    params = {"0.weight": floats([ROWS, -ROWS]), "0.bias": floats([[0, 0], [1, 1]])}
    out = wt.vmap(lambda p: functional_call(model, p, floats([1, 10, 100])))(params)
    assert_equals(out, [[321, 654], [-320, -653]])
