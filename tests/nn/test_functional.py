"""Each function against its formula in float64: values, gradients, and under vmap."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy import special

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.ops.compare import tensor32
from wgtensor import nn

CLASSES = np.array([2, 0, -100, 3])
KEPT = CLASSES >= 0
WEIGHTS = np.array([0.5, 2.0, 1.0, 3.0], np.float32)
MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1]], bool)
IDS = np.array([3, 1, 1, 0, 3])
OFFSETS = [0, 2, 2]


class Case(NamedTuple):
    function: object
    formula: object
    # Shapes repeat across cases, so that few pipelines are compiled.
    shapes: tuple = ((4, 4),)


def log_softmax(x):
    return special.log_softmax(x, axis=1)


def picked(x):
    return x[KEPT, CLASSES[KEPT]]


def attention(q, k, v, mask=True, bias=0.0, scale=0.5):
    weights = np.exp(q @ k.T * scale + bias) * mask
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


def smoothed(x):
    terms = -log_softmax(x) * WEIGHTS
    return (0.8 * picked(terms).sum() + 0.2 * terms[KEPT].sum() / 4) / WEIGHTS[CLASSES[KEPT]].sum()


def bags(reduce, rows):
    return np.stack([reduce(rows[:2], axis=0), np.zeros(4), reduce(rows[2:], axis=0)])


def sdpa(**options):
    return lambda q, k, v: F.scaled_dot_product_attention(q, k, v, **options)


SQUARES = ((4, 4),) * 3
CASES = {
    "relu": Case(nn.ReLU(), lambda x: np.maximum(x, 0)),
    "leaky_relu": Case(nn.LeakyReLU(0.2), lambda x: np.maximum(x, 0.2 * x)),
    "elu": Case(nn.ELU(1.5), lambda x: np.where(x > 0, x, 1.5 * np.expm1(x))),
    "gelu": Case(nn.GELU(), lambda x: x * special.ndtr(x)),
    "gelu tanh": Case(
        nn.GELU("tanh"),
        lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ),
    "silu": Case(nn.SiLU(), lambda x: x * special.expit(x)),
    "softplus": Case(nn.Softplus(2.0), lambda x: np.log1p(np.exp(2 * x)) / 2),
    "logsigmoid": Case(nn.LogSigmoid(), special.log_expit),
    "linear": Case(F.linear, lambda x, w, b: x @ w.T + b, ((2, 4, 4), (4, 4), (4,))),
    "layer_norm": Case(
        lambda x, w, b: F.layer_norm(x, (4,), w, b, eps=0.1),
        lambda x, w, b: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 0.1) * w + b,
        ((4, 4), (4,), (4,)),
    ),
    "rms_norm": Case(
        lambda x, w: F.rms_norm(x, (4,), w, eps=0.1),
        lambda x, w: x / np.sqrt((x * x).mean(1)[:, None] + 0.1) * w,
        ((4, 4), (4,)),
    ),
    "batch_norm": Case(
        lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True, eps=0.1),
        lambda x, w, b: (x - x.mean(0)) / np.sqrt(x.var(0) + 0.1) * w + b,
        ((4, 4), (4,), (4,)),
    ),
    "attention learnt mask": Case(
        F.scaled_dot_product_attention,
        lambda q, k, v, bias: attention(q, k, v, bias=bias),
        ((4, 4),) * 4,
    ),
    "normalize": Case(F.normalize, lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    "attention": Case(sdpa(scale=0.3), lambda *x: attention(*x, scale=0.3), SQUARES),
    "attention causal": Case(sdpa(is_causal=True), lambda *x: attention(*x, np.tri(4)), SQUARES),
    "attention bool mask": Case(sdpa(attn_mask=MASK), lambda *x: attention(*x, MASK), SQUARES),
    "attention float mask": Case(
        sdpa(attn_mask=np.where(MASK, WEIGHTS, -np.inf)),
        lambda *x: attention(*x, MASK, WEIGHTS),
        SQUARES,
    ),
    "cross_entropy": Case(
        lambda x: F.cross_entropy(x, CLASSES), lambda x: -picked(log_softmax(x)).mean()
    ),
    "cross_entropy weighted and smoothed": Case(
        lambda x: nn.CrossEntropyLoss(wt.tensor(WEIGHTS), label_smoothing=0.2)(x, CLASSES), smoothed
    ),
    "cross_entropy of probabilities": Case(
        lambda x, p: F.cross_entropy(x, p, WEIGHTS, label_smoothing=0.2),
        lambda x, p: -(log_softmax(x) * (0.8 * p + 0.05) * WEIGHTS).sum(1).mean(),
        SQUARES[:2],
    ),
    "cross_entropy of a sequence": Case(
        lambda x: F.cross_entropy(x, CLASSES[None], reduction="none"),
        lambda x: -log_softmax(x)[:, CLASSES.clip(0), range(4)] * KEPT,
        ((1, 4, 4),),
    ),
    "nll_loss": Case(
        lambda x: nn.NLLLoss(wt.tensor(WEIGHTS), reduction="sum")(x, CLASSES),
        lambda x: -picked(x * WEIGHTS).sum(),
    ),
    "mse_loss": Case(nn.MSELoss(), lambda x, y: ((x - y) ** 2).mean(), SQUARES[:2]),
    "l1_loss": Case(nn.L1Loss(reduction="none"), lambda x, y: abs(x - y), SQUARES[:2]),
    "bce_with_logits": Case(
        lambda x, y: F.binary_cross_entropy_with_logits(x, y, WEIGHTS[::-1], pos_weight=WEIGHTS),
        lambda x, y: (
            -np.mean(
                WEIGHTS[::-1]
                * (WEIGHTS * y * special.log_expit(x) + (1 - y) * special.log_expit(-x))
            )
        ),
        SQUARES[:2],
    ),
    "embedding": Case(lambda w: F.embedding(IDS[None], w), lambda w: w[IDS[None]]),
    **{
        f"embedding_bag {mode}": Case(
            lambda w, mode=mode: F.embedding_bag(IDS, w, OFFSETS, mode=mode),
            lambda w, mode=mode: bags(getattr(np, mode), w[IDS]),
        )
        for mode in ("sum", "mean", "max")
    },
    "embedding_bag weighted": Case(
        lambda w, s: F.embedding_bag(IDS, w, OFFSETS, mode="sum", per_sample_weights=s),
        lambda w, s: bags(np.sum, w[IDS] * s[:, None]),
        ((4, 4), (5,)),
    ),
    "pad constant": Case(
        lambda x: F.pad(x, (2, -1, 0, 1), value=7),
        lambda x: np.pad(x[:, :-1], ((0, 1), (2, 0)), constant_values=7),
    ),
    **{
        f"pad {mode}": Case(
            lambda x, mode=mode: F.pad(x, (3, 1), mode),
            lambda x, name=name: np.pad(x, ((0, 0), (3, 1)), name),
        )
        for mode, name in {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}.items()
    },
    "einsum": Case(
        lambda *x: wt.einsum("ij,kj,kk->ki", *x), lambda *x: np.einsum("ij,kj,kk->ki", *x), SQUARES
    ),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def draw(shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape).astype(np.float32).astype(float) for shape in shapes]


@each_case
def test_value_and_gradient(case):
    arrays = draw(case.shapes)
    inputs = [tensor32(array, requires_grad=True) for array in arrays]
    result, expected = case.function(*inputs), case.formula(*arrays)
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result.detach(), expected, rtol=1e-5, atol=1e-5)

    [upstream] = draw([result.shape], seed=1)
    result.backward(tensor32(upstream))
    for array, tensor in zip(arrays, inputs):
        slopes = np.zeros(array.shape)
        for position in np.ndindex(array.shape):
            for step in (1e-6, -1e-6):
                centre = array[position]
                array[position] += step
                slopes[position] += (case.formula(*arrays) * upstream).sum() / (2 * step)
                array[position] = centre
        np.testing.assert_allclose(tensor.grad, slopes, rtol=1e-4, atol=2e-5)


FUSED = [name for name in CASES if name.endswith("_norm") or name.startswith(("att", "cross"))]


@pytest.mark.parametrize("name", FUSED)
def test_fused_kernels_under_nested_transforms(name):
    case = CASES[name]
    arrays, others = draw(case.shapes), draw(case.shapes, seed=1)
    every = tuple(range(len(arrays)))

    def loss(*inputs):
        return case.function(*inputs).sin().sum()

    def along(step):
        return np.sin(case.formula(*[x + step * y for x, y in zip(arrays, others)])).sum()

    def slope(*inputs):
        grads = wt.func.grad(loss, every)(*inputs)
        return sum((g * tensor32(y)).sum() for g, y in zip(grads, others))

    inputs = [tensor32(array) for array in arrays]
    second = sum(np.vdot(g.numpy(), y) for g, y in zip(wt.func.grad(slope, every)(*inputs), others))
    expected = (along(1e-4) - 2 * along(0) + along(-1e-4)) / 1e-8
    assert second == pytest.approx(expected, rel=1e-3, abs=1e-3)

    # Only the last argument is mapped, and the tape runs inside the map and then outside it.
    batch = wt.stack([inputs[-1], tensor32(others[-1])]).requires_grad_()
    gradient = wt.func.grad(lambda last: loss(*inputs[:-1], last))
    looped = np.stack([gradient(each).numpy() for each in batch.detach()])
    np.testing.assert_allclose(wt.vmap(gradient)(batch.detach()), looped, atol=2e-5)
    wt.vmap(lambda last: loss(*inputs[:-1], last))(batch).sum().backward()
    np.testing.assert_allclose(batch.grad, looped, atol=2e-5)


@each_case
def test_vmap(case):
    arrays = draw([(3, *shape) for shape in case.shapes])
    result = wt.vmap(case.function)(*map(tensor32, arrays))
    expected = [case.formula(*row) for row in zip(*arrays)]
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (F.elu, [-1, 0, 200], [0, 1, 1]),
        (F.gelu, [0, 0, 200], [0, 0.5, 1]),
        (nn.GELU("tanh"), [0, 0, 200], [0, 0.5, 1]),
        (F.silu, [0, 0, 200], [0, 0.5, 1]),
        (F.softplus, [0, math.log(2), 200], [0, 0.5, 1]),
        (F.logsigmoid, [-200, -math.log(2), 0], [1, 0.5, 0]),
        (
            lambda x: F.binary_cross_entropy_with_logits(x, wt.ones(3), reduction="none"),
            [200, math.log(2), 0],
            [-1, -0.5, 0],
        ),
    ],
)
def test_zero_and_far_tails(function, values, slopes):
    x = wt.tensor([-200.0, 0.0, 200.0], requires_grad=True)
    result = function(x)
    result.sum().backward()
    np.testing.assert_allclose(result.detach(), values, atol=1e-6)
    np.testing.assert_allclose(x.grad, slopes, atol=1e-6)


def test_gelu_keeps_its_left_tail():
    assert F.gelu(wt.tensor(-6.0)).item() == pytest.approx(-6 * special.ndtr(-6), rel=1e-4)


def test_layer_norm_survives_a_large_mean():
    x = 4096 + np.array([-1.0, 1.0, -1.0, 1.0])
    np.testing.assert_allclose(nn.LayerNorm(4)(tensor32(x)).detach(), x - 4096, atol=1e-4)


def test_in_place_activations_write_their_input():
    x = wt.tensor([-1.0, 2.0])
    assert nn.ReLU(inplace=True)(x) is x
    assert x.tolist() == [0, 2]


def test_dropout_keeps_the_mean_and_uses_one_mask_for_both_passes():
    x = wt.ones(20_000, requires_grad=True)
    result = F.dropout(x, 0.75)
    result.sum().backward()
    assert set(result.tolist()) == {0.0, 4.0}
    assert result.mean().item() == pytest.approx(1, abs=0.05)
    assert x.grad.tolist() == result.tolist()
    assert F.dropout(wt.tensor([math.inf, 1.0]), 1.0).tolist() == [0, 0]


def test_dropout_follows_vmaps_randomness():
    same = wt.vmap(F.dropout, randomness="same")(wt.ones(2, 64)).tolist()
    different = wt.vmap(F.dropout, randomness="different")(wt.ones(2, 64)).tolist()
    assert same[0] == same[1]
    assert different[0] != different[1]


def test_an_ignored_row_adds_nothing_even_if_it_is_infinite():
    log_probs = wt.tensor([[-math.inf, math.nan], [-1.0, -2.0]], requires_grad=True)
    loss = F.nll_loss(log_probs, wt.tensor([-100, 1]))
    loss.backward()
    assert (loss.item(), log_probs.grad.tolist()) == (2, [[0, 0], [0, -1]])


def test_a_masked_out_class_does_not_spoil_cross_entropy():
    logits = wt.tensor([[-math.inf, 0.0, 0.0]], requires_grad=True)
    loss = F.cross_entropy(logits, wt.tensor([1]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    np.testing.assert_allclose(logits.grad, [[0, -0.5, 0.5]], atol=1e-6)


@pytest.mark.parametrize("bad", [4, -1])
def test_a_bad_class_is_an_index_error(bad):
    logits, message = wt.zeros(2, 4), f"cross_entropy: index {bad} is out of range"
    with pytest.raises(IndexError, match=message):
        F.cross_entropy(logits, wt.tensor([-100, bad]))
    late = F.cross_entropy(logits, wt.tensor([-100, bad]) + 0)
    with pytest.raises(IndexError, match=message):
        late.item()


def test_a_broadcast_target_warns():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        F.mse_loss(wt.zeros(3, 1), wt.zeros(3))


def test_grouped_queries_share_heads():
    q, k, v = draw([(4, 4, 4), (2, 4, 4), (2, 4, 4)])
    result = F.scaled_dot_product_attention(*map(tensor32, (q, k, v)), enable_gqa=True)
    expected = [attention(q[head], k[head // 2], v[head // 2]) for head in range(4)]
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: nn.Linear(4, 2)(x), ValueError, r"linear: .*\(2, 3\).*\(2, 4\)"),
        (lambda x: nn.Linear(3, 2)(x.long()), TypeError, "linear: input must hold floats"),
        (lambda x: nn.LayerNorm(2)(x), ValueError, r"layer_norm: .*\(2, 3\) must end in \(2,\)"),
        (lambda x: nn.Dropout(1.5), ValueError, "Dropout: p must be between 0 and 1, not 1.5"),
        (lambda x: F.gelu(x, "fast"), ValueError, "gelu: approximate must be one of"),
        (lambda x: F.softmax(x[None]), ValueError, "softmax: dim is needed"),
        (lambda x: F.cross_entropy(x, [0]), ValueError, r"target must have shape \(2,\)"),
        (lambda x: F.cross_entropy(x, [0.0, 1.0]), TypeError, "target must hold integers"),
        (lambda x: F.cross_entropy(x, [0, 2**32]), IndexError, "cross_entropy: "),
        (lambda x: F.nll_loss(x, [0, 1], wt.ones(2)), ValueError, r"weight must have shape \(3,\)"),
        (lambda x: F.mse_loss(x, x, reduction="avg"), ValueError, "mse_loss: reduction must be"),
        (lambda x: F.binary_cross_entropy_with_logits(x, x[0]), ValueError, "target must have"),
        (lambda x: F.pad(x, (1,)), ValueError, "pad: pad must hold up to 2 pairs"),
        (lambda x: F.pad(x, (3, 0), "reflect"), ValueError, "too wide for dim 1 of size 3"),
        (lambda x: F.pad(x, (-2, -2)), ValueError, "crops more than dim 1 of size 3"),
        (lambda x: sdpa()(x, x.T, x), ValueError, r"attention: expected shapes .*\(3, 2\)"),
        (lambda x: sdpa(attn_mask=x)(x, x, x), ValueError, r"attn_mask .* to \(2, 2\)"),
        (lambda x: sdpa(attn_mask=x, is_causal=True)(x, x, x), ValueError, "not both"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call(wt.zeros(2, 3))


def test_nll_loss_takes_an_ignore_index_beyond_int32():
    assert F.nll_loss(wt.tensor([[-1.0, -2.0]]), [1], ignore_index=2**40).item() == 2
