"""Attention against float64, around its tiles and blocks."""

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import QUICK, assert_close, bits, counted, in_new_process, random_floats
from wgtensor.gpu import device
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


def decoded(arrays, bias=0.0, **options):
    """The cost of a forward pass with shared heads, whose result must be right and must repeat."""
    q, k, v, upstream = arrays
    repeated = [x.repeat(q.shape[-3] // k.shape[-3], -3) for x in (k, v)]
    inputs = [wt.tensor(x) for x in (q, k, v)]
    with counted() as cost:
        output = F.scaled_dot_product_attention(*inputs, enable_gqa=True, **options)
    assert_close(output, reference(q, *repeated, upstream, bias)[0], 3e-5)
    assert bits(F.scaled_dot_product_attention(*inputs, enable_gqa=True, **options)) == bits(output)
    return cost


def shared_heads(heads, shared, queries, keys, *widths):
    q, _, _, upstream = data(queries, keys, *widths, batch=(heads,))
    return [q, *data(queries, keys, *widths, batch=(shared,))[1:3], upstream]


@in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE="1", **QUICK)
def test_a_few_queries_split_their_keys():
    stream, workgroups = device.get().stream, []
    append = stream.append

    def note(command, *others):
        if isinstance(command, tuple):  # A dispatch, and not a copy.
            workgroups.append(command[3])
        return append(command, *others)

    stream.append = note
    for heads, shared in [(14, 2), (1, 1)]:
        cost = decoded(shared_heads(heads, shared, 1, 2048, 64, 64))
        assert cost.dispatches == 2 and max(workgroups) >= 128
        assert cost.peak_bytes < 4 * 2048 * 64 / 2, "the keys are not copied"
        print(heads, "heads:", max(workgroups), "workgroups")
        workgroups.clear()

    for keys in (1, 2, 31, 33, 256, 257, 530):
        arrays, mask = shared_heads(4, 2, 3, keys, 40, 12), random_floats(3, keys) > -0.5
        arrays[1][:, -1] *= 8  # The maximum grows at the last key.
        mask[0], mask[1, : keys // 2] = False, False
        cost = decoded(arrays, np.where(mask, 0, -np.inf), attn_mask=wt.tensor(mask))
        assert cost.dispatches == 1 + (keys > 256) and cost.pipelines == (keys == 1)

    bias = random_floats(3, 530)
    bias[0], bias[1, 5:] = np.finfo(np.float32).min, -np.inf
    decoded(arrays, bias, attn_mask=wt.tensor(bias))
    arrays[1][0, 500] = np.nan  # It reaches the queries that see it, and no others.
    found = F.scaled_dot_product_attention(*arrays[:3], wt.tensor(bias), enable_gqa=True).isnan()
    assert found.all(2).tolist() == found.any(2).tolist() == [[1, 0, 1]] * 2 + [[0, 0, 0]] * 2


@pytest.mark.usefixtures("_small_blocks")
def test_memory_is_linear_in_the_length():
    def peak(length):
        inputs = [wt.tensor(x, requires_grad=True) for x in data(length, length)[:3]]
        with counted() as cost:
            F.scaled_dot_product_attention(*inputs, is_causal=True).sum().backward()
        return cost.peak_bytes

    assert peak(1024) <= 4.2 * peak(256)
