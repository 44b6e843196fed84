"""Attention against float64, around its tiles and blocks."""

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import assert_close, counted, random_floats
from wgtensor.primitives import attention

pytestmark = pytest.mark.kernel


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr(attention, "BLOCK_SCORES", 1)


def reference(q, k, v, upstream, bias=0.0, kept=1.0):
    """The output and the three gradients, for a key and a value with the query's batch shape."""
    q, k, v = (x.astype(float) for x in (q, k, v))
    scale = q.shape[-1] ** -0.5
    scores = q @ k.swapaxes(-1, -2) * scale + bias
    weights = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    slopes = upstream @ v.swapaxes(-1, -2) * kept
    g = weights * (slopes - (weights * slopes).sum(-1, keepdims=True)) * scale
    dropped = weights * kept
    return [dropped @ v, g @ k, g.swapaxes(-1, -2) @ q, dropped.swapaxes(-1, -2) @ upstream]


def data(queries, keys, key_width=8, value_width=12, batch=(2,)):
    shapes = [(queries, key_width), (keys, key_width), (keys, value_width), (queries, value_width)]
    return [random_floats(*batch, *shape, seed=seed) for seed, shape in enumerate(shapes)]


def check(arrays, expected, **options):
    inputs = [wt.tensor(x, requires_grad=True) for x in arrays[:3]]
    output = F.scaled_dot_product_attention(*inputs, **options)
    found = [output, *wt.autograd.grad(output, inputs, wt.tensor(arrays[3]))]
    for tensor, right in zip(found, expected, strict=True):
        assert_close(tensor, right, 3e-5)


@pytest.mark.usefixtures("_small_blocks")
def test_causal_lengths():
    for queries, keys in [(15, 40), (16, 2), (31, 33), (32, 32), (65, 31), (130, 97)]:
        arrays = data(queries, keys)
        bias = np.where(np.tri(queries, keys), 0, -np.inf)
        check(arrays, reference(*arrays, bias), is_causal=True)


@pytest.mark.parametrize("widths", [(36, 128), (5, 132)])
def test_widths(widths):
    arrays = data(33, 70, *widths)
    arrays[1][:, -1] *= 8  # The maximum grows in the last tile.
    check(arrays, reference(*arrays))


@pytest.mark.usefixtures("_small_blocks")
def test_a_mask_dropout_and_shared_heads():
    q, _, _, upstream = data(70, 40, batch=(2, 4))
    _, k, v, _ = data(70, 40, batch=(2, 2))
    mask = random_floats(2, 1, 70, 40) > -0.5
    mask[0, 0, 3], mask[1, 0, 66, :35] = False, False
    wt.manual_seed(1)
    kept = (wt.rand(2, 4, 70, 40) >= 0.25).numpy() / 0.75
    repeated = [x.repeat(2, 1) for x in (k, v)]
    expected = reference(q, *repeated, upstream, np.where(mask, 0, -np.inf), kept)
    expected[2:] = [x.reshape(2, 2, 2, 40, -1).sum(2) for x in expected[2:]]
    wt.manual_seed(1)
    check([q, k, v, upstream], expected, attn_mask=mask, dropout_p=0.25, enable_gqa=True)


def test_a_row_of_the_lowest_float_is_not_hidden():
    arrays, bias = data(16, 20), random_floats(16, 20)
    bias[2], bias[3, :5] = np.finfo(np.float32).min, -np.inf
    check(arrays, reference(*arrays, bias), attn_mask=bias)


@pytest.mark.usefixtures("_small_blocks")
def test_memory_is_linear_in_the_length():
    def peak(length):
        inputs = [wt.tensor(x, requires_grad=True) for x in data(length, length)[:3]]
        with counted() as cost:
            F.scaled_dot_product_attention(*inputs, is_causal=True).sum().backward()
        return cost.peak_bytes

    assert peak(1024) <= 4.2 * peak(256)
