"""Small inputs at the edges of the device's ops."""

import math
from functools import partial

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm

from tests.parity.device import audit
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved

pytestmark = pytest.mark.filterwarnings("ignore")

INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def tensor(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def leaf(values, dtype=torch.float32):
    return tensor(values, dtype).requires_grad_()


def slope(function, x):
    return torch.autograd.grad(function(x).sum(), x)[0]


def half(values):
    return tensor(values, torch.float16)


def on_both(function, *inputs):
    assert_same(*[function(*moved(inputs, device)) for device in (DEVICE, "cpu")])


def corner_slope(padding, corner):
    image = tensor([[[[1.0, 2, 3], [4, 5, 6]]]])
    return slope(lambda at: F.grid_sample(image, at, "bilinear", padding, True), leaf([[[corner]]]))


def bag_weights_slope(offsets, **options):
    table, ids = tensor([[1.0], [INF]]), tensor([0, 1])
    options |= {"offsets": tensor(offsets), "mode": "sum"}
    return slope(
        lambda x: F.embedding_bag(ids, table, per_sample_weights=x, **options), leaf([1.0, 1.0])
    )


def octets():
    return torch.zeros(2, dtype=torch.uint8, device=DEVICE)


VALUES = {
    "a label of 0 counts once": (
        lambda: F.multilabel_margin_loss(tensor([[0.0, 0]]), tensor([[0, -1]])),
        0.5,
    ),
    "a row with no label": (
        lambda: F.multilabel_margin_loss(tensor([[0.0, 0]]), tensor([[-1, 1]])),
        0.0,
    ),
    "weight_norm of a vector": (lambda: weight_norm(nn.LayerNorm(4).to(DEVICE)).weight, [1.0] * 4),
    "linear interpolation to the same size": (
        lambda: F.interpolate(tensor([[[1.0, 2, 3]]]), scale_factor=1.25, mode="linear"),
        [[[1.0, 2, 3]]],
    ),
    "bilinear interpolation that keeps one size": (
        lambda: F.interpolate(tensor([[[[1.0, 2, 3]]]]), None, (2, 1.25), "bilinear"),
        [[[[1.0, 2, 3]] * 2]],
    ),
    "unbatched multi_margin_loss": (
        lambda: F.multi_margin_loss(tensor([0.0, 0]), tensor(0), reduction="none"),
        0.5,
    ),
    "grid gradient on the border": (lambda: corner_slope("border", [1, 1]), [[[[0.0, 0]]]]),
    "grid gradient on the mirror": (lambda: corner_slope("reflection", [1, 1]), [[[[0.0, 0]]]]),
    "grid gradient on one border": (lambda: corner_slope("border", [-1, 0]), [[[[0.0, 1.5]]]]),
    "an infinity far from the sample": (
        lambda: F.grid_sample(
            tensor([[[[INF, 1, 2, 3]]]]), tensor([[[[1.0, 0]]]]), align_corners=True
        ),
        [[[[3.0]]]],
    ),
    "interpolation between infinities": (
        lambda: F.interpolate(tensor([[[-INF, -INF]]]), 3, mode="linear"),
        [[[-INF] * 3]],
    ),
    "an infinity with no weight": (
        lambda: F.interpolate(tensor([[[1, INF]]]), 3, mode="linear", align_corners=True),
        [[[1, INF, INF]]],
    ),
    "an infinite padding row": (lambda: bag_weights_slope([0], padding_idx=1), [1.0, 0]),
    "an infinite row after the last bag": (
        lambda: bag_weights_slope([0, 1], include_last_offset=True),
        [1.0, 0],
    ),
    "smooth_l1_loss's gradient at NaN": (
        lambda: slope(lambda x: F.smooth_l1_loss(x, tensor([0.0])), leaf([NAN])),
        [NAN],
    ),
    "softshrink of NaN": (lambda: F.softshrink(tensor([NAN, INF])), [NAN, INF]),
    "ldexp of a half": (lambda: half([2**-9, 0]).ldexp(tensor([17, 200])), [256.0, 0]),
    "ldexp in place": (lambda: tensor([2.0**100]).ldexp_(tensor([-200])) * 2.0**100, [1.0]),
    "ldexp's gradient": (lambda: slope(lambda x: x.ldexp(tensor([-2])), leaf([1.0])), [0.25]),
    "weight_norm of small halves": (
        lambda: torch._weight_norm(half([[3e-4, 4e-4]]), half([[200]])),
        [[120.0, 160]],
    ),
    "weight_norm of large halves, along a middle dim": (
        lambda: torch._weight_norm(half([[[4.5e4, 6e4]]]), half([[[5]]]), 1),
        [[[3.0, 4]]],
    ),
    "renorm of large halves": (lambda: half([[6e4, 6e4]]).renorm(2, 0, 1), [[0.5**0.5] * 2]),
    "renorm's gradient in a row that stays": (
        lambda: slope(lambda x: x.renorm(2, 0, 1), leaf([[NAN, 1], [0, 0]])),
        [[1.0, 1], [1, 1]],
    ),
    "softplus's gradient past the range of exp": (
        lambda: slope(lambda x: F.softplus(x, threshold=1000), leaf([100.0])),
        [1.0],
    ),
    "a table of integers": (lambda: F.embedding(tensor([1]), tensor([[1], [2]])), [[2]]),
    "attention to a NaN": (
        lambda: F.scaled_dot_product_attention(tensor([[NAN]]), *[tensor([[1.0]])] * 2),
        [[NAN]],
    ),
    "the median of nothing": (lambda: tensor([]).median(), NAN),
    "-1 in masked_fill": (lambda: octets().masked_fill(tensor([True, False]), -1), [255.0, 0]),
    "-1 in index_fill": (lambda: octets().index_fill(0, tensor([0]), -1), [255.0, 0]),
    "a number beyond uint8 in isin": (lambda: torch.isin(octets(), 256), [False, False]),
    "a fraction in addcmul of integers": (
        lambda: octets().addcmul(octets() + 2, octets() + 1, value=1.5),
        [2, 2],
    ),
    "-1 in scatter": (lambda: octets().scatter_(0, tensor([0]), -1), [255.0, 0]),
}


@pytest.mark.parametrize("case", VALUES)
def test_values(case):
    run, expected = VALUES[case]
    found = run().cpu()
    torch.testing.assert_close(found, torch.tensor(expected).to(found), equal_nan=True)


def bag(offsets):
    return F.embedding_bag(tensor([0, 1]), torch.ones(2, 1, device=DEVICE), tensor(offsets))


def unpooled(index):
    places = tensor([[[[index]], [[0]]]])
    return F.max_unpool2d(torch.ones(1, 2, 1, 1, device=DEVICE), places, 2)


ERRORS = {
    "unpooling into the next plane": (lambda: unpooled(4), "index 4"),
    "unpooling at a negative index": (lambda: unpooled(-1), "index -1"),
    "draws beyond uint8": (lambda: octets().random_(0, 300), "300"),
    "a fill beyond uint8": (lambda: octets().masked_fill(tensor(True), tensor(300)), "overflow"),
    "draws below uint8": (lambda: octets().random_(-1, 3), "-1"),
    "draws between two bfloat16s": (lambda: octets().bfloat16().random_(1001, 1003), "holds no"),
    "a reflection wider than the row": (
        lambda: F.pad(torch.ones(1, 2, 2, device=DEVICE), (3, 0, 0, 0), "reflect"),
        "too wide",
    ),
    "a bag past the end": (lambda: bag([0, 3]), "offset 3"),
    "a first bag that starts late": (lambda: bag([1]), "first offset"),
    "bilinear interpolation of int32": (
        lambda: F.interpolate(tensor([[[[1, 2]]]], torch.int32), 3, mode="bilinear"),
        "floats",
    ),
    "hardsigmoid of integers": (lambda: F.hardsigmoid(tensor([1])), "floats"),
    "logcumsumexp of integers": (lambda: tensor([1, 1]).logcumsumexp(0), "floats"),
    "a label beyond the classes": (
        lambda: F.multilabel_margin_loss(tensor([[0.0, 0]]), tensor([[2, -1]])),
        "target 2",
    ),
}


@pytest.mark.parametrize("case", ERRORS)
def test_errors(case):
    run, message = ERRORS[case]
    with pytest.raises((RuntimeError, IndexError, ValueError), match=message):
        run().cpu()


@pytest.mark.parametrize(
    "divide",
    [
        torch.floor_divide,
        torch.remainder,
        torch.Tensor.fmod_,
        partial(torch.div, rounding_mode="trunc"),
    ],
)
def test_an_integer_divided_by_zero_is_an_error(divide):
    with pytest.raises(RuntimeError, match="by zero"):
        divide(tensor([1, 2]), 0)
    with pytest.raises(RuntimeError, match="by zero"):
        divide(tensor([1, 2]), tensor([1, 2]) - 1).cpu()


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [(torch.bfloat16, 984, 1000), (torch.float16, 4091, 4100)], ids=str
)
def test_rounding_keeps_draws_within_their_bounds(dtype, low, high):
    draws = torch.randint(low, high, (500,), dtype=dtype, device=DEVICE).cpu().float()
    assert low <= draws.min() < draws.max() < high


@pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss, F.huber_loss])
def test_an_empty_batch_has_an_empty_gradient(loss):
    assert slope(lambda x: loss(x, x.detach()), leaf([[], []]).T).shape == (0, 2)


def test_nearest_sampling_gives_the_grid_a_gradient_of_zero():
    image = torch.ones(1, 1, 2, 2, device=DEVICE)
    found = slope(lambda at: F.grid_sample(image, at, "nearest"), leaf([[[[0.3, 0.3]]]]))
    assert found.tolist() == [[[[0, 0]]]]


@pytest.mark.parametrize(
    ("name", "options", "dtype", "quartiles"),
    [
        ("log_normal_", (1, 0.5), torch.float32, [1.940, 2.718, 3.809]),
        ("cauchy_", (5, 2), torch.float32, [3, 5, 7]),
        ("geometric_", (0.35,), torch.int32, [1, 2, 4]),
    ],
)
def test_distributions_take_a_generator(name, options, dtype, quartiles):
    def draw(seed):
        fill = getattr(torch.empty(20_000, dtype=dtype, device=DEVICE), name)
        return fill(*options, generator=torch.Generator().manual_seed(seed)).cpu()

    assert torch.equal(draw(1), draw(1)) and not torch.equal(draw(1), draw(2))
    found = draw(1).float().quantile(torch.tensor([0.25, 0.5, 0.75]))
    assert found.tolist() == pytest.approx(quartiles, rel=0.05)


@pytest.mark.parametrize("shape", [(3,), (3, 4), (3, 200)], ids=str)
@pytest.mark.parametrize("scale", [1.25, 2.2])
def test_nearest_interpolation_by_a_scale_that_misses_the_size(shape, scale):
    on_both(partial(F.interpolate, scale_factor=scale), torch.randn(1, 1, *shape))


def test_results_keep_their_channels_last():
    def strides(x):
        results = [
            *(
                F.hardswish(x),
                F.prelu(x, x[0, :, 0, 0]),
                F.channel_shuffle(x, 2),
                F.rms_norm(x, (3,)),
            ),
            *(F.pad(x, (1, 1, 1, 1), "reflect"), F.mse_loss(x, x, reduction="none")),
        ]
        return [each.stride() for each in results]

    on_both(strides, torch.randn(2, 4, 3, 3).contiguous(memory_format=torch.channels_last))


def test_other_orders_give_contiguous_results_as_on_the_cpu():
    def strides(x):
        results = [
            *(F.rms_norm(x, (3,)), F.channel_shuffle(x, 3), F.pad(x, (1, 1, 1, 1), "reflect")),
            *(F.scaled_dot_product_attention(*[x[0]] * 3), torch.cdist(x[0, 0], x[0, 0])),
        ]
        return [each.stride() for each in results]

    on_both(strides, torch.randn(2, 3, 3, 3).transpose(2, 3))


def test_inputs_that_the_cpu_does_not_save_may_be_written_before_backward():
    def run(x, mask):
        logits, query, heads = x[0] * 1, x * 1, x[None] * 1
        total = F.cross_entropy(logits, torch.arange(3, device=x.device))
        logits[:, 0] = -INF
        query += F.scaled_dot_product_attention(query, x, x)
        for column in (0, 1):
            heads = F.scaled_dot_product_attention(heads, heads, heads, mask.expand(1, 2, 3, 3))
            mask[:, column] = False
        return gradients(total + query + heads, [x])

    on_both(run, torch.randn(2, 3, 4, requires_grad=True), torch.ones(3, 3, dtype=torch.bool))


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (partial(F.interpolate, scale_factor=1.25, mode="linear"), [[[1.0, 2, 3]]]),
        (nn.Upsample(scale_factor=1.25), [[[[1.0, 2, 3]]]]),
        (lambda x: F.multilabel_margin_loss(x, (x[:, :2] - 1).long()), [[1.0, 0]]),
        (lambda x: F.multi_margin_loss(x, x[0].long(), reduction="none"), [0.0, 0]),
    ],
)
def test_torch_compile_brings_back_no_decomposition(function, values):
    torch.compiler.reset()
    x, expected = leaf(values), torch.tensor(values, requires_grad=True)
    found = torch.compile(function, backend="wgtensor")(x)
    assert_same(
        [found, *gradients(found, [x])], [y := function(expected), *gradients(y, [expected])], None
    )


def test_a_bags_weights_may_come_from_a_product_under_autocast():
    table = torch.ones(2, 1, device=DEVICE)
    with torch.autocast(DEVICE):
        weights = (table @ table.T)[0]
        found = F.embedding_bag(
            tensor([[0, 1]]), table, mode="sum", per_sample_weights=weights[None]
        )
    assert found.tolist() == [[2]]


def test_writes_to_results_that_need_a_gradient():
    def run(x):
        return gradients(F.scaled_dot_product_attention(x, x, x).renorm_(2, 0, 1), [x])

    on_both(run, torch.randn(2, 3, 4, requires_grad=True))


def test_forms_that_no_sample_reaches():
    def run(x):
        into = partial(x.new_empty, 0)
        return (
            torch.renorm(x, 2, 0, 1, out=into()),
            torch.ldexp(x, x, out=into()),
            torch.mvlgamma(x + 2, 2, out=into()),
            torch.narrow_copy(x, 0, 1, 1, out=into()),
            torch.native_batch_norm(x, *[None] * 4, True, 0.1, 1e-5, out=(into(), into(), into())),
            torch._addmm_activation(x, x, x, beta=-2),
        )

    on_both(run, torch.rand(3, 3))


@pytest.mark.parametrize(
    ("query", "key", "mask"),
    [
        ((3, 4), (5, 4), (3, 5)),
        ((2, 3, 4), (5, 4), (2, 1, 5)),
        ((2, 1, 3, 4), (3, 5, 4), (5,)),
        ((2, 3, 2, 3, 4), (3, 1, 5, 4), (2, 1, 1, 3, 5)),
    ],
)
def test_attention_broadcasts_any_number_of_dims(query, key, mask):
    def run(query, key, mask):
        out = F.scaled_dot_product_attention(query, key, key, mask)
        return out, gradients(out, [query, key])

    operands = [torch.randn(shape, requires_grad=True) for shape in (query, key)]
    on_both(run, *operands, torch.rand(mask) < 0.7)


SMOOTH = {
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    "cosine_similarity": lambda x: F.cosine_similarity(x, x[:1]) + F.cosine_similarity(x, x),
    "rms_norm": lambda x: F.rms_norm(x, (2,), x[0, 0]),
    "interpolate": lambda x: F.interpolate(x, 5, mode="linear"),
    "grid_sample": lambda x: F.grid_sample(x[None], x[None].tanh(), align_corners=False),
}


@pytest.mark.parametrize("layer", SMOOTH)
def test_second_derivatives(layer):
    def run(x):
        (first,) = torch.autograd.grad(SMOOTH[layer](x).sin().sum(), x, create_graph=True)
        return first, gradients(first, [x])

    on_both(run, torch.randn(2, 3, 2, requires_grad=True))


def test_a_second_derivative_sees_attentions_own_dropout():
    x = torch.randn(2, 5, 3, device=DEVICE, requires_grad=True)
    loss = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5).square().sum()
    assert_same(*[torch.autograd.grad(loss, x, None, True, each) for each in (True, False)])


def test_tracers_and_transforms_see_inside_a_layer():
    def run(x):
        traced = make_fx(SMOOTH["rms_norm"])(x)
        batched = torch.autograd.functional.jacobian(SMOOTH["rms_norm"], x, vectorize=True)
        return traced(x + 1), batched, torch.func.jvp(SMOOTH["rms_norm"], (x,), (x.cos(),))

    on_both(run, torch.randn(2, 3, 2))


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_a_bags_sparse_gradient(mode):
    def run(table, ids):
        out = F.embedding_bag(ids, table, mode=mode, sparse=True, padding_idx=2)
        (grad,) = torch.autograd.grad(out.square().sum(), table)
        return grad, grad.is_sparse

    on_both(run, torch.randn(4, 2, requires_grad=True), torch.tensor([[0, 2, 0], [3, 1, 2]]))


@pytest.mark.parametrize("name", audit.NAMES[::4])
def test_a_part_of_the_audit(name):
    assert audit.differences(name, count=1, dtypes=audit.DTYPES[:2]) == []


BAD_INDEXING = {
    "gather": lambda x, index: x.gather(0, index),
    "scatter": lambda x, index: x.scatter(0, index, 1.0),
    "scatter_add": lambda x, index: x.scatter_add(0, index, x),
    "scatter_reduce": lambda x, index: x.scatter_reduce(0, index, x, "amax"),
    "index_add": lambda x, index: x[None].index_add(1, index, x[None]),
    "index_select": lambda x, index: x[None].index_select(1, index),
    "subscript": lambda x, index: x[index],
}


@pytest.mark.parametrize("name", BAD_INDEXING)
def test_a_bad_index_is_caught_by_the_handler_that_catches_the_cpus(name):
    x, index = torch.ones(2), torch.tensor([0, 5])
    with pytest.raises((IndexError, RuntimeError)) as on_cpu:
        BAD_INDEXING[name](x, index)
    for given in (index.to(DEVICE), index.to(DEVICE) + 0):  # From the host, and computed.
        with pytest.raises(on_cpu.type, match="index 5 is out of range"):
            BAD_INDEXING[name](x.to(DEVICE), given).cpu()
