"""The rows of the op table in float64, on values that float32 cannot hold.

Emulated arithmetic is slow to compile. So unless the run is exhaustive, a few rows stand for the
rest, each with its typical sample.
"""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE
from tests.ops import layouts
from tests.ops.compare import noting
from tests.ops.derivatives import (
    floating,
    numeric_hvp,
    numeric_vjp,
    only_floating,
    signed_uneven,
    vjp,
)
from tests.ops.selections import WITH_OPERANDS, differentiable_samples, over

TOLERANCE = 1e-12
# Rounding to float32 anywhere on the way would be some 30 times this.
GRADIENT_TOLERANCE = 2e-9
SECOND_ORDER_TOLERANCE = 1e-4  # Of the differences of differences.
NUDGE = 1 - 2.0**-26 / 3  # It keeps zeros, ties and the order.
STEP = 1e-4

# The reference takes the bits to be 32, or the result is float32 by definition.
NOT_DOUBLE = ("view-dtype", "float", "to", "type_as")
TYPICAL = ("cdist", "quantile", "histc", "bincount", "nanmean", "segment_mean", "avg_pool2d")
ROWS = [
    op
    for op in WITH_OPERANDS
    if "float32" in op.dtypes
    and floating(op.samples[0].draw())
    and not {str(op), op.name} & {*NOT_DOUBLE}
    and (EXHAUSTIVE or str(op) in TYPICAL)
]


def some(samples):
    return samples if EXHAUSTIVE else samples[:1]


def nudged(array):
    return np.asarray(array * NUDGE) if array.dtype.kind == "f" else array


def draw(sample, seed=0):
    return list(map(nudged, sample.draw("float32", seed)))


def assert_all_close(tensors, expected, tolerance=TOLERANCE):
    for tensor, array in zip(tensors, expected, strict=True):
        actual = tensor.numpy()
        assert (actual.shape, actual.dtype) == (array.shape, array.dtype)
        if array.dtype.kind in "fc":
            np.testing.assert_allclose(actual, array, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(actual, array)


def extrapolated_vjp(reference, arrays, upstream):
    """Two steps cancel the leading error of central differences."""
    long, short = (numeric_vjp(reference, arrays, upstream, step) for step in (STEP, STEP / 2))
    return [np.asarray((4 * b - a) / 3) for a, b in zip(long, short)]


@over(ROWS)
def test_values(op):
    for turn, sample in enumerate(some(op.samples)):
        if not floating(sample.draw()):
            continue
        layout = layouts.LAYOUTS[(len(op.name) + turn) % len(layouts.LAYOUTS)]
        held = layouts.hold(sample, layout)
        arrays = [nudged(each.base) for each in held]
        with noting(op, sample, layout):
            results = op.run(sample, layouts.views(held, map(wt.tensor, arrays)))
            assert_all_close(results, op.expect(sample, layouts.views(held, arrays)))


@over([op for op in ROWS if differentiable_samples(op)])
def test_gradients(op):
    for sample in some(differentiable_samples(op)):
        arrays = draw(sample)
        upstream = list(map(nudged, signed_uneven(op.expect(sample, arrays))))
        expected = extrapolated_vjp(lambda x, s=sample: op.expect(s, x), arrays, upstream)
        tensors = [wt.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
        with noting(op, sample):
            results = only_floating(op.run(sample, tensors))
            found = vjp(results, only_floating(tensors), list(map(wt.tensor, upstream)))
            assert_all_close(found, expected, GRADIENT_TOLERANCE)


@pytest.mark.skipif(not EXHAUSTIVE, reason="the rules are those of float32")
@over([op for op in ROWS if differentiable_samples(op)])
def test_second_derivatives(op):
    sample = differentiable_samples(op)[0]
    arrays = draw(sample)
    upstream, tangents = signed_uneven(op.expect(sample, arrays)), signed_uneven(arrays, seed=2)
    tensors = [wt.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    inputs, weights = only_floating(tensors), list(map(wt.tensor, upstream))
    first = vjp(only_floating(op.run(sample, tensors)), inputs, weights, create_graph=True)
    second = vjp(first, inputs, list(map(wt.tensor, tangents)))
    expected = numeric_hvp(lambda x: op.expect(sample, x), arrays, upstream, tangents)
    assert_all_close(second, list(map(np.asarray, expected)), SECOND_ORDER_TOLERANCE)


@over([op for op in ROWS if not any(x.sets_shape for x in op.samples[0].operands)])
def test_mapped_and_compiled(op):
    sample = op.samples[0]
    entries = [draw(sample, seed) for seed in range(2)]
    function = wt.compile(wt.vmap(lambda *tensors: op.run(sample, tensors)))
    results = function(*[wt.tensor(np.stack(column)) for column in zip(*entries)])
    expected = zip(*[op.expect(sample, entry) for entry in entries])
    assert_all_close(results, [np.stack(column) for column in expected])
