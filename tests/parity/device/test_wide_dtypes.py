"""float64 and complex numbers on the device: views, plans, `gradcheck` and training."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.nn import functional as F
from torch_geometric import nn as pyg

from tests.gpu.support import EXHAUSTIVE
from tests.parity.device import databases
from tests.parity.device.comparison import DEVICE, assert_same, gradients, moved
from wgtensor.torch import graphs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("dtype", "names"),
    [
        (torch.float64, "lerp softmax nn.functional.layer_norm nn.functional.interpolate.linear"),
        (torch.complex64, "abs tanh addmm vdot view_as_real index_add logcumsumexp"),
    ],
    ids=["float64", "complex64"],
)
def test_some_entries_of_op_db(dtype, names, monkeypatch):
    monkeypatch.setattr(databases, "MOST_SAMPLES", 3)
    for name in names.split():
        databases.check_op(name, dtype)


def test_views_that_change_values_are_read_and_written():
    def run(z):
        written = [z.clone() for _ in range(5)]
        written[0].conj().copy_(z * 2j)
        written[1].imag.mul_(3)
        written[2].conj().imag.copy_(z.real)
        written[3].conj().addmm_(z, z.mH)
        torch.mm(z, z, out=written[4].conj())
        written[0].conj_physical_()
        written[3].conj().conj_physical_().imag.neg_()
        parts = z.conj().imag, z.conj().imag * 2, z.real + z.imag, z.double(), z.view(torch.float32)
        # The two products differ only in a bit, which must part their plans.
        products = z @ z.mT, z @ z.mH, z.imag @ z.real, z.conj().imag @ z.real
        return written, parts, products, z.conj()[0, 1].item(), z * -1j, z * 1j

    z = torch.randn(3, 3, dtype=torch.complex64)
    assert_same(run(z.to(DEVICE)), run(z))


def test_scalars_keep_their_digits():
    def run(x):
        tenth = torch.tensor(0.1, dtype=torch.float64)  # On the CPU.
        return x * tenth, x * 0.1, x.long() * tenth, x.float() * tenth, x.new_full((1,), 0.1)

    x = torch.randn(4, dtype=torch.float64) * 10
    assert_same(run(x.to(DEVICE)), run(x))


def test_integers_become_floats_of_the_default_dtype():
    def run(x):
        return x / 3, x * 0.1, x.sqrt(), x + 1, x > 2.0**24 + 0.5

    x = torch.tensor([2, 2**24 + 1])
    try:
        for dtype in (torch.float32, torch.float64):
            torch.set_default_dtype(dtype)
            assert_same(run(x.to(DEVICE)), run(x))
    finally:
        torch.set_default_dtype(torch.float32)


def test_hardsigmoids_slope_has_all_its_digits():
    x = torch.zeros((), dtype=torch.float64, device=DEVICE, requires_grad=True)
    assert torch.autograd.grad(F.hardsigmoid(x), x)[0].item() == 1 / 6


def test_autocast_leaves_float64_alone():
    x = torch.randn(3, 3, dtype=torch.float64)
    with torch.autocast(DEVICE):
        found = (x.to(DEVICE) @ x.to(DEVICE)).sum()
    assert_same(found, (x @ x).sum())


def test_compiled_graphs_follow_conjugates_and_parts(monkeypatch):
    def step(a, b):
        a, b = a * 2, b * 3
        return (a * b.conj() + 1j).imag * a.real + (a.mH @ b).abs()

    def run(function, device, flip):
        a, b = moved(pair, device)
        out = function(a.conj() if flip else a, b)
        return out, gradients(out, [a, b])

    torch.compiler.reset()
    pair = [torch.randn(3, 3, dtype=torch.complex64, requires_grad=True) for _ in range(2)]
    with monkeypatch.context() as patches:
        patches.setattr(graphs, "fuse", lambda _: lambda *args: pytest.fail("it has no plan"))
        for flip in (False, True):
            assert_same(run(torch.compile(step), DEVICE, flip), run(step, "cpu", flip))
    z = pair[0].detach().to(DEVICE)
    # Such views of an input have no plan, since they must stay views.
    conjugate, imag = torch.compile(lambda z: (z.conj(), z[1:].imag))(z)
    z.mul_(2)
    assert_same((conjugate, imag), (2 * pair[0].conj(), 2 * pair[0][1:].imag))


def _mlp(width):
    return nn.Sequential(nn.Linear(width, 2), nn.Tanh())


class _Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = pyg.TopKPooling(2, 0.75)

    def forward(self, x, edges):
        x, _, _, batch, *_ = self.top(x, edges, batch=torch.arange(5, device=x.device) // 3)
        return pyg.global_mean_pool(x, batch) * pyg.global_max_pool(x, batch)


LAYERS = {
    "GCNConv": lambda: pyg.GCNConv(2, 2),
    "GATConv": lambda: pyg.GATConv(2, 1, heads=2),
    "SAGEConv": lambda: pyg.SAGEConv(2, 2, normalize=True),
    "GINConv": lambda: pyg.GINConv(_mlp(2), train_eps=True),
    "TransformerConv": lambda: pyg.TransformerConv(2, 2),
    "EdgeConv": lambda: pyg.EdgeConv(_mlp(4)),
    "pooling": _Pooled,
}


@pytest.mark.parametrize("name", LAYERS)
def test_gradcheck_on_pyg_layers(name):
    """Of the features and every parameter. The fast mode checks random directions."""
    layer = LAYERS[name]().to(DEVICE, torch.float64)
    x = torch.randn(5, 2, dtype=torch.float64).to(DEVICE).requires_grad_()
    edges = torch.tensor([[0, 1, 1, 2, 2, 3, 4], [1, 0, 2, 0, 1, 4, 3]], device=DEVICE)
    parameters = dict(layer.named_parameters())

    def run(x, *values):
        return torch.func.functional_call(layer, dict(zip(parameters, values)), (x, edges))

    inputs = x, *parameters.values()
    assert gradcheck(run, inputs, atol=1e-8, rtol=1e-6)
    assert gradgradcheck(run, inputs, atol=1e-8, rtol=1e-6, fast_mode=not EXHAUSTIVE)


def test_gradcheck_on_attention_with_dropout():
    def run(x):
        torch.manual_seed(0)
        return F.scaled_dot_product_attention(x, x, x, dropout_p=0.3)

    x = torch.randn(1, 1, 3, 2, dtype=torch.float64).to(DEVICE).requires_grad_()
    assert gradcheck(run, x, atol=1e-8, rtol=1e-6)
    assert gradgradcheck(run, x, atol=1e-8, rtol=1e-6)


def trained(model, make_optimizer, x, device):
    model, x = copy.deepcopy(model).to(device), x.to(device)
    optimizer = make_optimizer(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        (model(x) - 0.5).abs().square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        optimizer.step()
    return list(model.parameters()), list(model.buffers())


OPTIMIZERS = {
    "AdamW": lambda given: torch.optim.AdamW(given, 0.1),
    "SGD": lambda given: torch.optim.SGD(given, 0.1, 0.9, weight_decay=0.01),
    "RMSprop": lambda given: torch.optim.RMSprop(given, 0.1),
    "fused": lambda given: torch.optim.Adam(given, 0.1, fused=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_double_model_trains_as_on_the_cpu(name):
    model = nn.Sequential(nn.Linear(3, 4, False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
    given = model.double(), OPTIMIZERS[name], torch.randn(6, 3, dtype=torch.float64)
    assert_same(trained(*given, DEVICE), trained(*given, "cpu"))


@pytest.mark.parametrize("name", ["AdamW", "SGD", "RMSprop"])
def test_complex_parameters_train_as_on_the_cpu(name):
    x = torch.randn(6, 3, dtype=torch.complex64)
    given = nn.Linear(3, 2, dtype=x.dtype), OPTIMIZERS[name], x
    assert_same(trained(*given, DEVICE), trained(*given, "cpu"))


def test_a_sparse_product_has_the_gradients_of_a_dense_one():
    matrix, x = (torch.randn(3, 3, dtype=torch.complex64) for _ in range(2))

    def run(device, first, multiply):
        operands = [each.to(device, copy=True).requires_grad_() for each in (first, x)]
        return gradients(multiply(*operands), operands)

    assert_same(run(DEVICE, matrix.to_sparse(), torch.sparse.mm), run("cpu", matrix, torch.mm))


def test_a_norm_refuses_parameters_of_another_width():
    with pytest.raises(RuntimeError, match="float64"):
        F.layer_norm(torch.ones(2, 3, device=DEVICE).double(), [3], torch.ones(3, device=DEVICE))
