"""Every row of the op table in the dtypes that are not one word wide.

Each dtype needs shaders of its own, and compiling them takes the time. So a row's typical sample
runs in one layout for each dtype, and the layouts take turns. Unless the run is exhaustive, so do
the two halves, and the three narrow integers.
"""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops import layouts
from tests.ops.compare import noting, tensor32
from tests.ops.selections import DIFFERENTIABLE, WITH_OPERANDS, differentiable_samples, over, share

# The dtypes of one group compute in the same functions.
WIDTHS = {
    "float32": [("float16", "bfloat16")],
    "int32": [("int64",), ("int16", "int8", "uint8")],
}
HALF_ULPS = 2  # Of the result's largest element.
# These results are an operand's bits, which the reference takes to be 32.
READS_BITS = ("view-dtype",)
GIVE_FLOAT32 = ("float", "to", "type_as", "bincount")


def operands(sample, kind, dtype, layout):
    """The operands on the host, with values that `dtype` holds, and as tensors."""
    held = layouts.hold(sample, layout, kind)
    # An operand of the dtype under test is one that is a float when floats are tested.
    tested = [
        as_float.dtype.kind == "f" and each.base.dtype.kind == kind[0]
        for as_float, each in zip(sample.draw("float32"), held)
    ]
    arrays, tensors = [], []
    for each, is_tested in zip(held, tested):
        array = each.base
        if is_tested:
            # For uint8, the order is kept, and no divisor becomes 0.
            narrow = (array if dtype.is_signed else np.where(array < 0, 1, array + 2)).astype(
                dtype.numpy
            )
            array = np.asarray(narrow.astype(array.dtype))
        arrays.append(each.view(array))
        tensors.append(each.view(tensor32(array, dtype if is_tested else None)))
    return arrays, tensors, tested


def assert_near(tensor, expected, dtype):
    actual = tensor.numpy()
    assert actual.shape == expected.shape
    if not tensor.dtype.is_floating_point:
        assert (actual.dtype == bool) == (expected.dtype == bool) or dtype is wt.uint8
        if tensor.dtype is dtype:  # An empty segment gives the dtype's own limit.
            expected = np.where(expected == 2**31 - 1, dtype.highest, expected.astype(np.int64))
            expected = np.where(expected == -(2**31), dtype.lowest, expected)
        np.testing.assert_array_equal(actual, expected.astype(actual.dtype))
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    atol = max(1e-5, HALF_ULPS * wt.finfo(dtype).eps * largest) if dtype.is_half else 1e-5
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=1e-5, atol=atol)


@pytest.mark.kernel
@pytest.mark.filterwarnings("ignore:invalid value encountered")
@over([op for op in WITH_OPERANDS if str(op) not in READS_BITS])
def test_values(op):
    sample = op.samples[0]
    groups = [(kind, group) for kind in op.dtypes for group in WIDTHS.get(kind, ())]
    cases = [(kind, name) for kind, group in groups for name in share(op, group)]
    for turn, (kind, name) in enumerate(cases, len(op.name)):
        dtype, layout = getattr(wt, name), layouts.LAYOUTS[turn % len(layouts.LAYOUTS)]
        arrays, tensors, tested = operands(sample, kind, dtype, layout)
        with noting(op, sample, layout, name):
            results = op.run(sample, tensors)
            for result, expected in zip(results, op.expect(sample, arrays), strict=True):
                assert_near(result, expected, dtype)
                if dtype.is_half and any(tested) and op.name not in GIVE_FLOAT32:
                    assert result.dtype is not wt.float32


@over(DIFFERENTIABLE)
def test_gradients_of_halves_match_those_of_float32(op):
    sample, dtype = differentiable_samples(op)[0], (wt.float16, wt.bfloat16)[len(op.name) % 2]
    _, narrow, tested = operands(sample, "float32", dtype, layouts.contiguous)

    def gradients(as_dtype):
        tensors = [x.to(as_dtype).clone() if own else x for x, own in zip(narrow, tested)]
        leaves = [x.requires_grad_() for x, own in zip(tensors, tested) if own]
        results = [x for x in op.run(sample, tensors) if x.requires_grad]
        weights = [np.arange(x.numel()).reshape(x.shape) % 5 - 1.5 for x in results]
        return wt.autograd.grad(results, leaves, list(map(tensor32, weights)), allow_unused=True)

    with noting(op, sample, dtype):
        for found, expected in zip(gradients(dtype), gradients(wt.float32), strict=True):
            assert (found is None) == (expected is None)
            if found is not None:
                assert found.dtype is dtype
                assert_near(found, expected.numpy(), dtype)
