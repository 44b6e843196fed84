"""Every row's derivatives against finite differences of its float64 reference."""

import pytest

import wgtensor as wt
from tests.ops import layouts
from tests.ops.compare import (
    GRADIENT_TOLERANCE,
    SECOND_ORDER_TOLERANCE,
    assert_all_match,
    noting,
    tensor32,
)
from tests.ops.derivatives import (
    floating,
    leaves,
    numeric_hvp,
    numeric_jvp,
    numeric_vjp,
    only_floating,
    pick,
    replaced,
    signed_uneven,
    vjp,
)
from tests.ops.selections import DIFFERENTIABLE, differentiable_samples, over, share


def check_gradient(op, sample, layout):
    """The leaves are the bases, so the gradient also passes through the layout's view."""
    held = layouts.hold(sample, layout)
    arrays = [each.base for each in held]

    def reference(arrays):
        return op.expect(sample, layouts.views(held, arrays))

    upstream = signed_uneven(reference(arrays))
    # The upstream gradient gets the layout too, since backward kernels read it.
    held_upstream = [layout(weights) for weights in upstream]
    upstream = [each.view(each.base) for each in held_upstream]
    bases = leaves(arrays)
    with noting(op, sample, layout):
        gradients = vjp(
            only_floating(op.run(sample, layouts.views(held, bases))),
            only_floating(bases),
            [each.view(tensor32(each.base)) for each in held_upstream],
        )
        assert_all_match(gradients, numeric_vjp(reference, arrays, upstream), GRADIENT_TOLERANCE)


@pytest.mark.kernel
@over(DIFFERENTIABLE)
def test_gradient_of_every_sample(op):
    for sample in differentiable_samples(op):
        check_gradient(op, sample, layouts.contiguous)


@over(DIFFERENTIABLE)
def test_gradient_in_other_layouts(op):
    for layout in share(op, layouts.LAYOUTS[1:], 2):
        check_gradient(op, differentiable_samples(op)[0], layout)


@over(DIFFERENTIABLE)
def test_gradient_of_one_operand_alone(op):
    """Rules skip the operands that need no gradient, and must skip the right ones."""
    sample = differentiable_samples(op)[0]
    arrays = sample.draw()
    upstream = signed_uneven(op.expect(sample, arrays))
    expected = numeric_vjp(lambda arrays: op.expect(sample, arrays), arrays, upstream)
    for position, gradient in zip(floating(arrays), expected):
        tensors = [tensor32(array) for array in arrays]
        tensors[position].requires_grad_()
        results = only_floating(op.run(sample, tensors))
        actual = vjp(results, [tensors[position]], [tensor32(u) for u in upstream])
        assert_all_match(actual, [gradient], GRADIENT_TOLERANCE)


def check_second_derivatives(op, sample):
    """Differentiating by the upstream gradient too tests the backward pass of linear ops."""

    def reference(arrays):
        return op.expect(sample, arrays)

    arrays = sample.draw()
    upstream, tangents = signed_uneven(reference(arrays)), signed_uneven(arrays, seed=2)
    tensors, weights = leaves(arrays), leaves(upstream)
    inputs = only_floating(tensors)
    first = vjp(only_floating(op.run(sample, tensors)), inputs, weights, create_graph=True)
    second = vjp(first, inputs + weights, [tensor32(tangent) for tangent in tangents])
    expected = numeric_hvp(reference, arrays, upstream, tangents)
    expected += numeric_jvp(reference, arrays, tangents)
    assert_all_match(second, expected, SECOND_ORDER_TOLERANCE)


@over(DIFFERENTIABLE)
def test_second_derivatives(op):
    for sample in differentiable_samples(op):
        with noting(op, sample):
            check_second_derivatives(op, sample)


@over(DIFFERENTIABLE)
def test_jvp(op):
    sample = differentiable_samples(op)[0]
    arrays = sample.draw()
    tensors, moving = [tensor32(array) for array in arrays], floating(arrays)
    tangents, expected = signed_uneven(arrays), op.expect(sample, arrays)

    def function(*primals):
        return tuple(only_floating(op.run(sample, replaced(tensors, moving, primals))))

    results, slopes = wt.func.jvp(
        function, tuple(pick(tensors, moving)), tuple(tensor32(tangent) for tangent in tangents)
    )
    assert_all_match(results, pick(expected, floating(expected)))
    expected_slopes = numeric_jvp(lambda arrays: op.expect(sample, arrays), arrays, tangents)
    assert_all_match(slopes, expected_slopes, GRADIENT_TOLERANCE)
