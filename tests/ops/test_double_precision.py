"""The rows of the op table in float64, on values that float32 cannot hold.

Emulated arithmetic is slow to compile. So unless the run is exhaustive, a few rows stand for the
rest, each with its typical sample.
"""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, QUICK, in_new_process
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


@pytest.mark.slow
@in_new_process(WGTENSOR_MAX_BINDING="32", WGTENSOR_BASELINE="1", **QUICK)
def test_past_the_binding_limit():
    """A window holds four elements, or two of a mean's totals."""
    for op in [op for op in ROWS if op.splits][:: 1 if EXHAUSTIVE else 3]:
        test_values(op)
        if EXHAUSTIVE and differentiable_samples(op):
            test_gradients(op)


def test_evenly_spaced_numbers():
    double, ends = {"dtype": wt.float64}, (0.1 + 1j, 2 - 0.3j)
    found = [
        wt.arange(1e9, 1e9 + 0.95, 0.1, **double) - 1e9,
        wt.arange(2**40, 2**40 + 3, **double),
        wt.linspace(0.1, 1e300, 7, **double),
        wt.logspace(-0.1, 2.3, 5, **double),
        wt.linspace(*ends, 4, dtype=wt.complex128),
    ]
    expected = [
        np.arange(10) * 0.1 + 1e9 - 1e9,
        np.arange(3.0) + 2**40,
        np.linspace(0.1, 1e300, 7),
        np.logspace(-0.1, 2.3, 5),
        np.linspace(*ends, 4),
    ]
    assert_all_close(found, expected)
    assert wt.logspace(0, 15, 16, dtype=wt.int64).tolist() == [10**n for n in range(16)]
    with pytest.raises(TypeError, match="real numbers"):
        wt.arange(3, dtype=wt.complex64)


def test_a_list_of_floats_takes_the_tensors_precision():
    x = wt.tensor([0.1, 0.2], wt.float64)
    assert (x + [0.1, 0.1]).tolist() == [0.2, 0.2 + 0.1]
    assert wt.isin(x, [0.1]).tolist() == [True, False]


def test_weights_other_than_float32_are_counted_in_float64():
    assert wt.bincount([0, 0], [2**40, 1]).tolist() == [2**40 + 1]


def test_a_compiled_function_that_mixes_widths():
    """Products and totals of float32 take in the work that follows them."""

    def mixed(x, y):
        product = -(x @ x).double()
        spread = x.sum(1, keepdim=True).expand(8, 8).double()
        return product, spread, y - y.mean(1, keepdim=True), y.sum(1, keepdim=True).float() * x

    arrays = np.random.default_rng(0).normal(size=(2, 8, 8))
    x, y = wt.tensor(arrays[0], wt.float32), wt.tensor(arrays[1])
    for found, expected in zip(wt.compile(mixed)(x, y), mixed(x, y), strict=True):
        assert found.dtype is expected.dtype and wt.equal(found, expected)
