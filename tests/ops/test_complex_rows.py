"""The rows of the op table that reduce, index or multiply, on complex numbers."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE
from tests.ops.compare import narrowed, noting
from tests.ops.derivatives import floating, signed_uneven, vjp
from tests.ops.selections import differentiable_samples, over
from tests.ops.table import (
    indexing,
    linear,
    masks,
    ordering,
    reductions,
    scatters,
    segments,
    statistics,
    windows,
)
from tests.ops.test_double_precision import (
    GRADIENT_TOLERANCE,
    assert_all_close,
    draw,
    extrapolated_vjp,
    some,
)

FAMILIES = indexing, linear, masks, ordering, reductions, scatters, segments, statistics, windows
OPS = [
    op
    for family in FAMILIES
    for op in family.OPS
    if "float32" in op.dtypes and floating(op.samples[0].draw())
]
REAL_ONLY = """
    max min amax amin aminmax argmax argmin cummax cummin softmax log_softmax cdist sort argsort
    topk kthvalue median quantile histc searchsorted bucketize bincount unique isin segment_max
    segment_min segment_argmax segment_argmin segment_sort segment_topk segment_logsumexp
    segment_softmax segment_log_softmax max_pool1d max_pool2d avg_pool1d avg_pool2d
    adaptive_avg_pool1d adaptive_avg_pool2d embedding_bag smooth_l1_loss binary_cross_entropy
"""
TYPICAL = ("mean", "std", "cumprod", "vdot", "segment_mean", "index_add")


def is_real_only(op, sample):
    arguments = [x for x in (*sample.args, *sample.kwargs.values()) if isinstance(x, str)]
    return op.name in REAL_ONLY.split() or bool({"amax", "amin", "max", "min"} & {*arguments})


REFUSING = [op for op in OPS if is_real_only(op, op.samples[0])]
TAKING = [op for op in OPS if op not in REFUSING and (EXHAUSTIVE or str(op) in TYPICAL)]


def draw_complex(sample):
    pairs = zip(draw(sample), draw(sample, seed=1))
    return [np.asarray(a + 0.5j * b) if a.dtype.kind == "f" else a for a, b in pairs]


@over(REFUSING)
def test_ops_for_real_numbers_refuse_complex_ones(op):
    with pytest.raises(TypeError, match="complex128"):
        op.run(op.samples[0], list(map(wt.tensor, draw_complex(op.samples[0]))))


@over(TAKING)
def test_values(op):
    for turn, sample in enumerate(some(op.samples)):
        if is_real_only(op, sample) or not floating(sample.draw()):
            continue
        arrays = draw_complex(sample)
        expected = op.expect(sample, arrays)
        with noting(op, sample):
            assert_all_close(op.run(sample, list(map(wt.tensor, arrays))), expected)
            if not turn:
                results = op.run(sample, [wt.tensor(narrowed(x)) for x in arrays])
                assert_all_close(results, list(map(narrowed, expected)), 2e-5)


def as_pairs(array):
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def from_pairs(pairs, like):
    return np.asarray(pairs[..., 0] + 1j * pairs[..., 1]) if like.dtype.kind == "c" else pairs


@over([op for op in TAKING if differentiable_samples(op)])
def test_gradients(op):
    """The gradient's parts are the derivatives of a real loss by the operand's parts."""
    for sample in some([x for x in differentiable_samples(op) if not is_real_only(op, x)]):
        arrays = draw_complex(sample)

        def reference(parts, sample=sample, arrays=arrays):
            return list(map(as_pairs, op.expect(sample, list(map(from_pairs, parts, arrays)))))

        parts = list(map(as_pairs, arrays))
        weights = signed_uneven(reference(parts))
        outs = [x for x in op.expect(sample, arrays) if x.dtype.kind in "fc"]
        upstream = [wt.tensor(from_pairs(*each)) for each in zip(weights, outs)]
        moving = [x for x in arrays if x.dtype.kind == "c"]
        expected = list(map(from_pairs, extrapolated_vjp(reference, parts, weights), moving))
        tensors = [wt.tensor(x, requires_grad=x.dtype.kind == "c") for x in arrays]
        with noting(op, sample):
            results = [x for x in op.run(sample, tensors) if x.dtype.is_inexact]
            found = vjp(results, [x for x in tensors if x.requires_grad], upstream)
            assert_all_close(found, expected, GRADIENT_TOLERANCE)
