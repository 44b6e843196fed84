"""Derivatives two ways: finite differences of a float64 reference, and wgtensor's autograd.

A `function` here takes a list of operands and returns a tuple of results. Only floating operands
and results take part.
"""

import numpy as np

import wgtensor as wt
from tests.ops.compare import tensor32

FIRST_STEP = 1e-6
SECOND_STEP = 1e-4


def floating(arrays):
    """The positions of the floating arrays."""
    return [position for position, array in enumerate(arrays) if array.dtype.kind == "f"]


def pick(items, positions):
    return [items[position] for position in positions]


def replaced(items, positions, replacements):
    items = list(items)
    for position, replacement in zip(positions, replacements):
        items[position] = replacement
    return items


def signed_uneven(arrays, seed=1):
    """A weight for each element of each floating array. All ones would hide faults."""
    rng = np.random.default_rng(seed)
    shapes = [array.shape for array in pick(arrays, floating(arrays))]
    return [
        np.asarray(rng.integers(4, 25, shape) * rng.choice([-1, 1], shape) / 16) for shape in shapes
    ]


def _finite_results(function, arrays):
    """An infinite result, such as an empty segment's maximum, is a constant."""
    results = function(arrays)
    return [np.where(np.isfinite(out), out, 0.0) for out in pick(results, floating(results))]


def numeric_vjp(function, arrays, upstream, step=FIRST_STEP):
    """The gradient of sum(result * upstream) for each floating operand."""
    arrays = [array.copy() for array in arrays]

    def loss():
        return sum(np.vdot(out, u) for out, u in zip(_finite_results(function, arrays), upstream))

    gradients = []
    for array in pick(arrays, floating(arrays)):
        gradient = np.zeros(array.shape)
        for element in np.ndindex(array.shape):
            centre = array[element]
            array[element] = centre + step
            above = loss()
            array[element] = centre - step
            gradient[element] = (above - loss()) / (2 * step)
            array[element] = centre
        gradients.append(gradient)
    return gradients


def _slope(function, arrays, tangents, step):
    moving = floating(arrays)

    def at(distance):
        moved = [np.asarray(a + distance * t) for a, t in zip(pick(arrays, moving), tangents)]
        return function(replaced(arrays, moving, moved))

    return [(above - below) / (2 * step) for above, below in zip(at(step), at(-step))]


def numeric_jvp(function, arrays, tangents):
    """Each floating result's derivative along `tangents`."""
    return _slope(lambda moved: _finite_results(function, moved), arrays, tangents, FIRST_STEP)


def numeric_hvp(function, arrays, upstream, tangents):
    """The derivative of `numeric_vjp` along `tangents`."""

    def gradient(moved):
        return numeric_vjp(function, moved, upstream, SECOND_STEP)

    return _slope(gradient, arrays, tangents, SECOND_STEP)


def leaves(arrays):
    return [tensor32(array, requires_grad=array.dtype.kind == "f") for array in arrays]


def only_floating(tensors):
    return [tensor for tensor in tensors if tensor.dtype.is_floating_point]


def vjp(results, inputs, upstream, create_graph=False):
    """`wt.autograd.grad`, with zeros for an input that the results do not depend on."""
    live = [(out, u) for out, u in zip(results, upstream, strict=True) if out.requires_grad]
    gradients = [None] * len(inputs)
    if live:
        results, upstream = zip(*live)
        gradients = wt.autograd.grad(
            results, inputs, upstream, create_graph=create_graph, allow_unused=True
        )
    return [wt.zeros_like(x) if g is None else g for x, g in zip(inputs, gradients)]


def weighted_sum(results, upstream):
    terms = [(out * u).sum() for out, u in zip(only_floating(results), upstream, strict=True)]
    return sum(terms[1:], terms[0])
