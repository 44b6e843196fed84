"""Norms and cross entropy against float64, at each size where their kernels change."""

import numpy as np
import pytest
from scipy import special

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_close, random_floats, random_ids
from tests.ops.compare import tensor32
from wgtensor.kernels import rows, tuning

pytestmark = pytest.mark.kernel


def lengths():
    """For one invocation, for a team, and too long for one kernel; with and without vectors."""
    steps = tuning.current().row_steps
    too_long = 256 * max(steps, rows.FEW_ROWS_MOST_STEPS) + 1
    return [1, 3, 4 * steps, 4 * steps + 4, 4 * steps + 1, too_long]


def leaves(*arrays):
    return [tensor32(array, requires_grad=True) for array in arrays]


def normalized(x, weight, bias, upstream, axes, centres=True, eps=1e-2):
    """The result, and the gradients of the data, the weight and the bias."""
    x, upstream = x.astype(float), upstream.astype(float)
    gaps = x - centres * x.mean(axes, keepdims=True)
    scale = 1 / np.sqrt((gaps**2).mean(axes, keepdims=True) + eps)
    standard, g = gaps * scale, upstream * weight
    along = standard * (g * standard).mean(axes, keepdims=True)
    of_x = scale * (g - centres * g.mean(axes, keepdims=True) - along)
    shared = tuple(axis for axis, size in enumerate(weight.shape) if size != x.shape[axis])
    sums = [each.sum(shared).ravel() for each in (upstream * standard, upstream)]
    return standard * weight + bias, of_x, *sums


def check(result, inputs, upstream, expected, tolerance=3e-5):
    found = [result, *wt.autograd.grad(result, inputs, wt.tensor(upstream))]
    for tensor, right in zip(found, expected):
        largest = max(1, np.abs(right).max())
        assert_close(tensor / largest, right / largest, tolerance)


def test_layer_norm_and_rms_norm():
    for length in lengths():
        x, upstream = random_floats(2, 3, length) + 5
        weight, bias = random_floats(2, 1, length)
        inputs = leaves(x, weight[0], bias[0])
        result = F.layer_norm(inputs[0], (length,), *inputs[1:], eps=1e-2)
        check(result, inputs, upstream, normalized(x, weight, bias, upstream, 1))
        result = F.rms_norm(inputs[0], (length,), inputs[1], eps=1e-2)
        check(result, inputs[:2], upstream, normalized(x, weight, 0, upstream, 1, centres=False))


@pytest.mark.parametrize("shape", [(2, 3), (2500, 17), (70_001, 2), (5, 3, 4), (300, 2, 3, 3)])
def test_batch_norm(shape):
    x, upstream = random_floats(2, *shape) + 5
    axes, spread = (0, *range(2, len(shape))), (1, shape[1], *[1] * (len(shape) - 2))
    weight, bias = random_floats(2, *spread)
    inputs, mean, variance = leaves(x, weight.ravel(), bias.ravel()), *wt.ones(2, shape[1])
    result = F.batch_norm(inputs[0], mean, variance, *inputs[1:], True, 0.25, 1e-2)
    check(result, inputs, upstream, normalized(x, weight, bias, upstream, axes))
    assert_close(mean, 0.75 + 0.25 * x.mean(axes, float))
    assert_close(variance, 0.75 + 0.25 * x.var(axes, float, ddof=1))
    statistics = [each.numpy().reshape(spread) for each in (mean, variance)]
    expected = (x - statistics[0]) / np.sqrt(statistics[1] + 1e-5) * weight + bias
    assert_close(F.batch_norm(inputs[0], mean, variance, *inputs[1:]), expected)


def test_norms_far_from_zero():
    x, upstream = random_floats(2, 40, 24)
    x = np.float32(1e9) + 64 * (8 * x).round()
    (leaf,) = leaves(x)
    ones = np.ones((1, 1))
    result = F.layer_norm(leaf, (24,), eps=1e-2)
    check(result, [leaf], 512 * upstream, normalized(x, ones, 0, 512 * upstream, 1))
    result = F.batch_norm(leaf, None, None, training=True, eps=1e-2)
    check(result, [leaf], 512 * upstream, normalized(x, ones, 0, 512 * upstream, 0))


@pytest.mark.parametrize("smoothing", [0, 0.25])
def test_cross_entropy(smoothing):
    for classes in lengths():
        logits, upstream = 3 * random_floats(3, classes), random_floats(3)
        weight, target = 1 + random_floats(classes) ** 2, random_ids(classes, 3)
        target[1] = -100
        wanted = (1 - smoothing) * (np.arange(classes) == target[:, None]) + smoothing / classes
        wanted *= target[:, None] >= 0
        logs, g = special.log_softmax(logits.astype(float), 1), upstream[:, None]
        mass = (wanted * weight).sum(1, keepdims=True)
        expected = [
            -(wanted * weight * logs).sum(1),
            g * (np.exp(logs) * mass - wanted * weight),
            -(g * wanted * logs).sum(0),
        ]
        inputs = leaves(logits, weight)
        options = {"reduction": "none", "label_smoothing": smoothing}
        check(F.cross_entropy(inputs[0], target, inputs[1], **options), inputs, upstream, expected)


def test_a_masked_class_costs_nothing():
    (logits,) = leaves([[-np.inf, 1.0, 1.0]])
    loss = F.cross_entropy(logits, [2])
    check(loss, [logits], 1.0, [np.log(2), np.array([[0, 0.5, -0.5]])])


@pytest.mark.parametrize("shape", [(0, 3), (2, 3, 0)])
def test_an_empty_batch_has_zero_gradients(shape):
    x, weight, bias = leaves(np.zeros(shape), np.ones(3), np.ones(3))
    F.batch_norm(x, None, None, weight, bias, training=True).sum().backward()
    assert weight.grad.tolist() == bias.grad.tolist() == [0, 0, 0]


@pytest.mark.parametrize("number", [np.int64, wt.tensor])
def test_options_that_are_not_python_numbers(number):
    logits, options = wt.tensor([[0.0, 0.0], [1.0, 9.0]]), {"label_smoothing": np.float32(0.5)}
    assert_close(F.cross_entropy(logits, [0, 1], ignore_index=number(1), **options), np.log(2))
