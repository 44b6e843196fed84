"""PyTorch's machinery on the device: training, seeds, autocast, transforms, fusion and sharing."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import GCNConv

import wgtensor as wt
from tests.gpu.support import in_threads
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved
from wgtensor.torch import from_torch, to_torch

pytestmark = pytest.mark.filterwarnings("ignore")

OPTIMIZERS = [
    name
    for name in torch.optim.__all__
    if name[0].isupper() and name not in ("Optimizer", "SparseAdam")
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def on_both(function, *inputs, tolerance=None):
    found, expected = (function(*moved(inputs, device)) for device in (DEVICE, "cpu"))
    assert_same(found, expected, tolerance)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_take_the_cpus_steps(name):
    def train(weight, x):
        optimizer = getattr(torch.optim, name)([weight], lr=0.05)

        def closure():
            optimizer.zero_grad()
            loss = (x @ weight - 1).square().mean()
            loss.backward()
            nn.utils.clip_grad_norm_([weight], 5.0)
            return loss

        for _ in range(1 if name == "LBFGS" else 3):
            optimizer.step(closure)
        return weight

    tolerance = 2e-2 if name == "Muon" else None  # It works in bfloat16.
    on_both(train, torch.randn(3, 4, requires_grad=True), torch.randn(8, 3), tolerance=tolerance)


def test_sparse_gradients_reach_sparse_adam():
    def train(weight, ids):
        optimizer = torch.optim.SparseAdam([weight], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            F.embedding(ids, weight, sparse=True).square().sum().backward()
            optimizer.step()
        return weight, weight.grad.is_sparse

    on_both(train, torch.randn(6, 2, requires_grad=True), torch.tensor([4, 1, 4]))


def test_seeds_and_saved_states_repeat_the_draws():
    def draw():
        return F.dropout(torch.randn(20, device=DEVICE)).tolist()

    torch.manual_seed(3)
    first = draw()
    with torch.random.fork_rng(device_type=DEVICE):
        second = draw()
    assert draw() == second != first
    torch.manual_seed(3)
    assert draw() == first


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint_repeats_its_dropout(reentrant):
    x = torch.ones(50, device=DEVICE, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda x: F.dropout(x * x), x, use_reentrant=reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y) and 0 < y.count_nonzero() < 50


@pytest.mark.parametrize("dtype", [torch.complex32, torch.float8_e4m3fn])
def test_unsupported_dtypes_are_refused(dtype):
    for attempt in (
        lambda: torch.ones(2, dtype=dtype).to(DEVICE),
        lambda: torch.ones(2, device=DEVICE).to(dtype),
        lambda: torch.ones(2, device=DEVICE).sum(dtype=dtype),
    ):
        with pytest.raises(TypeError, match=f"does not support {dtype}"):
            attempt()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_multiplies_in_half_and_takes_losses_in_float32(dtype):
    layer, x = nn.Linear(4, 3).to(DEVICE), torch.randn(5, 4, device=DEVICE)
    with torch.autocast(DEVICE, dtype):
        y = layer(x)
        loss = F.cross_entropy(y, x[:, :3].argmax(1))
    loss.backward()
    assert (y.dtype, loss.dtype, layer.weight.grad.dtype) == (dtype, torch.float32, torch.float32)
    assert_same(y.float(), layer(x), 2e-2)


SPARSE_PRODUCTS = {
    "sparse.mm": torch.sparse.mm,
    "sparse.addmm": lambda matrix, x: torch.sparse.addmm(x, matrix, x),
    "matmul": torch.matmul,
    "a mean": lambda matrix, x: torch.sparse.mm(matrix, x, "mean"),
}


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize("name", SPARSE_PRODUCTS)
def test_autocast_multiplies_a_sparse_matrix_by_a_half(name, layout):
    def run(is_on):
        matrix = torch.ones(3, 3).tril().to_sparse(layout=layout).to(DEVICE).requires_grad_()
        x = torch.arange(6.0, device=DEVICE).view(3, 2).requires_grad_()
        with torch.autocast(DEVICE, torch.bfloat16, is_on):
            y = SPARSE_PRODUCTS[name](matrix, x.bfloat16() if is_on else x)
        y.sum().backward()
        return y.dtype, [y.float(), matrix.grad.to_dense(), x.grad]

    (dtype, found), (_, expected) = run(True), run(False)
    assert dtype == (torch.float32 if name == "a mean" else torch.bfloat16)
    assert_same(found, expected, 2**-8)


def test_the_gradient_scaler_skips_a_step_that_overflows():
    weight = nn.Parameter(torch.ones(1, device=DEVICE))
    optimizer, scaler = torch.optim.SGD([weight], 1.0), torch.amp.GradScaler(DEVICE, 2.0**16)
    seen = []
    for _ in range(2):
        optimizer.zero_grad()
        scaler.scale(weight.half().float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        seen.append((weight.item(), scaler.get_scale()))
    assert seen == [(1, 2**15), (0, 2**15)]


def test_func_transforms():
    def loss(weight, ids):
        return weight[ids].tanh().softmax(0).index_add(0, ids, weight[:3]).square().sum()

    def transformed(weight, ids):
        per_sample = torch.func.vmap(torch.func.grad(loss), (None, 0))(weight, ids)
        slope = torch.func.jvp(lambda w: loss(w, ids[0]), (weight,), (weight,))
        return per_sample, slope, torch.func.hessian(loss)(weight, ids[0])

    on_both(transformed, torch.randn(4, 2), torch.tensor([[0, 2, 2], [1, 0, 2]]))


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize(
    "product",
    [
        torch.matmul,
        torch.sparse.mm,
        lambda a, x: x.t() @ a.t(),
        lambda a, x: torch.sparse.mm(a.to_sparse_csr(), x, "mean"),
        lambda a, x: torch.sparse.mm(a.to_sparse_csr(), x, "amax"),
        lambda a, x: torch.sparse.mm(a.to_sparse(), a.to_sparse()).to_dense() @ x,
    ],
)
def test_sparse_products_and_their_gradients(layout, product):
    def run(dense, x):
        result = product(dense.to_sparse(layout=layout), x)
        of_dense, of_x = gradients(result, [dense, x])
        return result, of_dense * (dense != 0), of_x

    dense = torch.randn(5, 5) * (torch.rand(5, 5) < 0.4)
    dense[2] = 0
    on_both(run, dense.requires_grad_(), torch.randn(5, 3, requires_grad=True))


def test_writes_through_views_and_other_strides():
    def run(x):
        x[1:, ::2] += x.t()[:2, :2].clone()
        x.view(torch.int32)[0] &= 0x7FFFFFFF
        x.diagonal().fill_(5)
        permuted = x.t().clone()
        return x, permuted.stride(), (permuted + 1).stride(), x.unfold(0, 2, 1).sum(-1)

    on_both(run, torch.randn(3, 4))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.second = GCNConv(4, 8), nn.BatchNorm1d(8), GCNConv(8, 3)

    def forward(self, x, edges):
        return self.second(self.norm(self.first(x, edges)).relu(), edges)


def trained(model, wrap_model=lambda model: model, wrap_step=lambda step: step):
    """The weights after steps on graphs of several sizes, and the last step's dispatches."""
    model = copy.deepcopy(model).to(DEVICE)
    forward, optimizer = wrap_model(model), torch.optim.SGD(model.parameters(), 0.1, 0.9)

    @wrap_step
    def step(x, edges, labels):
        optimizer.zero_grad()
        F.cross_entropy(forward(x, edges), labels).backward()
        optimizer.step()

    torch.manual_seed(1)
    for nodes in (9, 9, 12):
        batch = torch.randn(nodes, 4), torch.randint(nodes, (2, 30)), torch.randint(3, (nodes,))
        before = wt.counters().dispatches
        step(*moved(batch))
    return list(model.state_dict().values()), wt.counters().dispatches - before


@pytest.mark.parametrize(
    "fusion",
    [
        {"wrap_model": torch.compile(backend="wgtensor")},
        {"wrap_step": wt.compile},
    ],
    ids=["torch.compile", "wt.compile"],
)
def test_fused_training_matches_with_fewer_dispatches(fusion):
    model = Network()
    (expected, unfused), (found, fused) = trained(model), trained(model, **fusion)
    assert_same(found, expected)
    assert fused < unfused


def test_a_compiled_function_that_uses_pytorch_runs_its_python():
    x = torch.zeros(1, device=DEVICE)
    step = wt.compile(lambda: x.add_(1))
    for _ in range(4):
        step()
    assert x.item() == 4


def test_tensors_pass_between_the_libraries_without_a_copy():
    theirs = torch.arange(6, device=DEVICE).reshape(2, 3)
    before = wt.counters()
    ours = from_torch(theirs[:, 1:])
    back = to_torch(ours.t())
    assert wt.counters() == before and ours.dtype.name == "int64"
    ours[0, 0] = 10
    back[1, 1] = 20
    assert theirs.tolist() == [[0, 10, 2], [3, 4, 20]]


def test_sharing_refuses_what_it_cannot_keep():
    for attempt, kind, message in [
        (lambda: from_torch(torch.ones(2)), ValueError, 'dense tensor on "webgpu"'),
        (lambda: from_torch(torch.ones(2, device=DEVICE).requires_grad_()), RuntimeError, "detach"),
        (lambda: to_torch(wt.ones(2, requires_grad=True)), RuntimeError, "detach"),
        (lambda: to_torch([1.0]), TypeError, "not list"),
    ]:
        with pytest.raises(kind, match=message):
            attempt()


@pytest.mark.parametrize(
    "share", [lambda h: (h, from_torch(h[1:])), lambda h: (to_torch(x := wt.ones(3)), x)]
)
def test_a_write_of_wgtensors_stops_a_backward_pass_that_needs_the_old_value(share):
    x = torch.ones(3, device=DEVICE, requires_grad=True)
    theirs, ours = share(torch.ones(3, device=DEVICE))
    y = (x * theirs).sum()
    y.backward(retain_graph=True)
    ours.detach().mul_(5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
    with pytest.raises(RuntimeError, match="cannot resize"):
        theirs.resize_(8)


def test_sharing_keeps_no_memory():
    before = wt.memory.stats().active_bytes
    to_torch(from_torch(torch.randn(1000, device=DEVICE)))
    assert wt.memory.stats().active_bytes <= before


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_sparse_writes_reach_whatever_shares_the_values(layout):
    def run(dense):
        matrix = dense.to_sparse(layout=layout)
        values = matrix.values()
        matrix.detach().abs_().neg_().mul_(3)
        matrix.data.div_(2) if matrix.is_sparse else None
        return matrix, values

    on_both(run, torch.tensor([[0.0, -2.0], [3.0, 0.0]]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adam", {"amsgrad": True, "weight_decay": 0.1, "maximize": True}),
        ("AdamW", {}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("SGD", {}),
        ("Adagrad", {"lr_decay": 0.1}),
    ],
)
def test_fused_optimizers_with_a_scaler(name, options):
    def train(weight):
        optimizer = getattr(torch.optim, name)([weight], 0.1, fused=True, **options)
        scaler = torch.amp.GradScaler(weight.device.type)
        for factor in (1.0, torch.inf, 2.0, 1.0):
            optimizer.zero_grad()
            scaler.scale(weight.square().sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        return weight, weight.grad

    on_both(train, torch.randn(5, requires_grad=True))


def test_results_lie_in_memory_as_on_the_cpu():
    def strides(x, row):
        last, heads = x.contiguous(memory_format=torch.channels_last), x.transpose(1, 2)
        results = [
            *(row + x.mT, x.mT + row, x.permute(2, 0, 3, 1)[::2].exp(), x.mT.flip(0), last * 2),
            F.scaled_dot_product_attention(heads, heads, heads),
            F.conv2d(last, x[..., :2, :2].contiguous()),
            F.batch_norm(last, None, None, training=True),
        ]
        return results, [each.stride() for each in results]

    on_both(strides, torch.randn(2, 3, 5, 4), torch.randn(4, 5))


def test_numbers_wrap_round_an_integer_dtype():
    def run(x):
        return x & 0xFFFFFFFF, x + 2**40 + 1, x.byte() != -100, x.byte() * 300

    on_both(run, torch.tensor([156, -7], dtype=torch.int32))


def test_histograms_of_integers():
    x = torch.tensor([0, 1, 1, 7, 3, -1], dtype=torch.int32)
    for options in [(4, 0, 3), (3,)]:
        assert_same(x.to(DEVICE).histc(*options), x.float().histc(*options).int())


@pytest.mark.parametrize("device", [DEVICE, "cpu"])
def test_data_parallel_just_calls_its_module(device):
    layer, x = nn.Linear(2, 2, device=device), torch.ones(3, 2, device=device)
    assert torch.equal(nn.DataParallel(layer)(x), layer(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.bool], ids=str)
def test_dlpack_both_ways(dtype):
    x = torch.arange(6).view(2, 3).T.to(dtype)
    for source in (x, x.to(DEVICE), torch.utils.dlpack.to_dlpack(x)):
        assert_same(torch.from_dlpack(wt.from_dlpack(source)), x)


def test_wgtensors_ops_point_to_sharing():
    with pytest.raises(TypeError, match="from_torch"):
        wt.tensor(torch.ones(1, device=DEVICE))


@pytest.mark.parametrize("wrap", [lambda step: step, wt.compile], ids=["eager", "compiled"])
def test_a_bad_index_fails_its_loss_and_gradients_on_any_thread_and_training_goes_on(wrap):
    model = nn.Sequential(nn.Embedding(4, 2, device=DEVICE), nn.LayerNorm(2, device=DEVICE))
    optimizer = torch.optim.Adam(model.parameters())

    @wrap
    def step(*ids):
        optimizer.zero_grad()
        loss = model(torch.tensor(ids, device=DEVICE) + 0).sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    (failed,) = in_threads(lambda _: step(1, 4), 1)
    for affected in (failed, failed, failed.exp(), model[0].weight.grad):
        with pytest.raises(IndexError, match="index 4"):
            affected.cpu()
    torch.save([model.state_dict(), optimizer.state_dict()], io.BytesIO())
    assert step(1, 2).isfinite()
