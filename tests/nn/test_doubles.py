"""Layers, losses and clipping keep float64's digits."""

import numpy as np
import pytest
from scipy import special

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE
from tests.ops.derivatives import signed_uneven
from tests.ops.test_double_precision import GRADIENT_TOLERANCE, assert_all_close, extrapolated_vjp

F = wt.nn.functional
CLASSES = np.array([2, 0, 3])
IDS, BAGS = np.array([1, 0, 2, 2]), np.array([0, 1])


def standard(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def smoothed_loss(x, w):
    logs, w = -special.log_softmax(x, 1), w * w
    each = 0.9 * w[CLASSES] * logs[range(3), CLASSES] + 0.1 * (logs * w).mean(1)
    return each.sum() / w[CLASSES].sum()


def attended(x, w):
    x = np.tile(x, (6, 1))
    return special.softmax(np.where(np.tri(18), (x * w) @ x.T / 2, -np.inf), 1) @ x


def attend(x, w):
    x = x.repeat(6, 1)
    return F.scaled_dot_product_attention(x * w, x, x, is_causal=True)


def binary_loss(x, w):
    p, t = special.expit(x), special.expit(w)
    return -(t * np.log(p) + (1 - t) * np.log1p(-p)).mean()


# Of a matrix (3, 4) and a vector (4,): ours, and the reference.
LAYERS = {
    "layer_norm": (lambda x, w: F.layer_norm(x, (4,), w), lambda x, w: standard(x, 1) * w),
    "bags": (
        lambda x, w: F.embedding_bag(IDS, x, BAGS, mode="sum", per_sample_weights=w),
        lambda x, w: np.add.reduceat(x[IDS] * w[:, None], BAGS),
    ),
    "attention": (attend, attended),
    "cross_entropy": (
        lambda x, w: F.cross_entropy(x, CLASSES, w * w, label_smoothing=0.1),
        smoothed_loss,
    ),
    "rms_norm": (
        lambda x, w: F.rms_norm(x * 1e-6, (4,), w),
        lambda x, w: x * w / np.sqrt((x * x).mean(1, keepdims=True) + 2.0**-52 * 1e12),
    ),
    "batch_norm": (
        lambda x, w: F.batch_norm(x, None, None, w, w, True),
        lambda x, w: standard(x, 0) * w + w,
    ),
    "batch_norm in eval": (
        lambda x, w: F.batch_norm(x, wt.ones(4), wt.ones(4), w),
        lambda x, w: (x - 1) / np.sqrt(1 + 1e-5) * w,
    ),
    "nll_loss": (
        lambda x, w: F.nll_loss(x * w, CLASSES),
        lambda x, w: -(x * w)[range(3), CLASSES].mean(),
    ),
    "binary_cross_entropy": (
        lambda x, w: F.binary_cross_entropy(x.sigmoid(), w.sigmoid().expand(3, 4)),
        binary_loss,
    ),
    "with logits": (
        lambda x, w: F.binary_cross_entropy_with_logits(x, w.sigmoid().expand(3, 4)),
        binary_loss,
    ),
    "gelu": (lambda x, w: F.gelu(x * w), lambda x, w: x * w * special.ndtr(x * w)),
}


@pytest.mark.parametrize("name", list(LAYERS)[: None if EXHAUSTIVE else 3])
def test_values_and_gradients(name):
    (function, reference), rng = LAYERS[name], np.random.default_rng(0)
    arrays = [rng.normal(size=(3, 4)), rng.normal(size=4)]
    expected = np.asarray(reference(*arrays))
    upstream = signed_uneven([expected])
    slopes = extrapolated_vjp(lambda each: [np.asarray(reference(*each))], arrays, upstream)
    for call in (function, wt.compile(function))[: 1 + EXHAUSTIVE]:
        tensors = [wt.tensor(x, requires_grad=True) for x in arrays]
        result = call(*tensors)
        assert_all_close([result], [expected])
        found = wt.autograd.grad(result, tensors, wt.tensor(upstream[0]))
        assert_all_close(found, slopes, GRADIENT_TOLERANCE)


def test_a_module_converts_its_floats_and_keeps_its_complex_numbers():
    module = wt.nn.BatchNorm1d(2)
    module.phase = wt.nn.Parameter(wt.tensor([1j]))
    assert module.double().weight.dtype is module.running_var.dtype is wt.float64
    assert module.num_batches_tracked.dtype is wt.int64 and module.phase.dtype is wt.complex64
    assert module.to(wt.complex128).weight.dtype is module.phase.dtype is wt.complex128


def test_the_cumulative_average_of_a_batch_norm():
    module, x = wt.nn.BatchNorm1d(2, momentum=None).double(), np.arange(12).reshape(3, 2, 2) / 7
    for batch in x:
        module(wt.tensor(batch))
    assert_all_close([module.running_mean], [x.mean((0, 1))])


@pytest.mark.parametrize("order", [2, np.inf, 3][: None if EXHAUSTIVE else 1])
def test_clipping_gradients_of_several_dtypes(order):
    arrays = [np.array([0.1, -0.7]), np.array([0.3 + 0.1j]), np.float32([0.5])]
    parameters = [wt.tensor(x, requires_grad=True) for x in arrays]
    for parameter, array in zip(parameters, arrays):
        parameter.grad = wt.tensor(array)
    total = np.linalg.norm(np.concatenate(arrays), order)
    found = wt.nn.utils.clip_grad_norm_(parameters, 0.2, order)
    expected = [np.asarray(total), *[x * (0.2 / (total + 1e-6)) for x in arrays[:2]]]
    assert_all_close([found, parameters[0].grad, parameters[1].grad], expected)
    assert parameters[2].grad.dtype is wt.float32


@pytest.mark.skipif(not EXHAUSTIVE, reason="its functions are slow to compile")
@pytest.mark.parametrize(("a", "b"), [(-2, 2), (6, np.inf), (-41, -40), (1, 1 + 1e-4)])
def test_truncated_normal_draws(a, b):
    from scipy.stats import truncnorm

    from wgtensor.nn.truncated_normal import quantiles

    levels = np.linspace(0.001, 0.999, 50)
    found = quantiles(wt.tensor(levels), 0, 1, a, b)
    assert_all_close([found], [truncnorm.ppf(levels, a, b)], 1e-11)
    draws = wt.nn.init.trunc_normal_(wt.empty(50, dtype=wt.float64), a=a, b=b).numpy()
    assert a <= draws.min() < draws.max() <= b and (draws != draws.astype(np.float32)).all()
