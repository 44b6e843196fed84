"""PyTorch's code, exported with a named size, gives the CPU's results at other sizes."""

import builtins
import copy
import numbers
import subprocess
import sys

import pytest
import torch
from torch import nn

import wgtensor as wt
from tests.parity.device.comparison import DEVICE
from tests.sharing import page

ROWS = {0: "rows"}


def assert_exports(folder, model, call, draw, shapes, sizes):
    """The first of the sizes is the example's."""
    ours = copy.deepcopy(model).to(DEVICE)
    example = [x.to(DEVICE) for x in draw(*sizes[0])]
    wt.export(lambda *args: call(ours, *args), example, folder, dynamic_shapes=shapes)
    run = page.Model(folder, "software")
    for size in sizes:
        args = draw(*size)
        [found] = run(*[x.numpy() for x in args])
        torch.testing.assert_close(torch.tensor(found), call(model, *args), rtol=1e-4, atol=1e-4)


FUNCTIONS = {
    "a size is an int": lambda x: x * isinstance(x.size(0), int),
    "a size is a number": lambda x: x * isinstance(x.size(0), numbers.Integral),
    "its half is a float": lambda x: x * isinstance(x.size(0) / 2, float),
    "the root of a known size": lambda x: x * (len(x) ** 0.5 * 2) if len(x) == 1 else x,
    "positions from the CPU": lambda x: x * torch.arange(len(x)).float().to(x.device)[:, None],
    "subscripts from the CPU": lambda x: x[torch.arange(len(x) - 1, -1, -1)],
    "views in inference mode": torch.inference_mode()(lambda x: x[1:].reshape(-1) * 2),
    "products of batches": lambda x: x.view(-1, 2, 2) @ x.view(-1, 1, 2, 2) @ x.new_ones(2, 3),
    "products with vectors": lambda x: x.new_ones(2) @ x.view(-1, 2, 2) @ x.new_ones(2),
    "a product in inference mode": torch.inference_mode()(lambda x: x[:, None] @ x[..., None]),
    "a deep copy": lambda x: x + copy.deepcopy(x).mul_(2),
    "nbytes": lambda x: x * x.nbytes,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_rows(tmp_path, name):
    def call(_, x):
        return FUNCTIONS[name](x)

    sizes = [(5,), (0,), (1,), (4,)]
    assert_exports(tmp_path, nn.Identity(), call, lambda n: [torch.randn(n, 4)], [ROWS], sizes)


def test_fixed_indices_into_a_named_dim(tmp_path):
    def call(_, x):
        index, starts = torch.tensor([2, 0, 2], device=x.device), torch.tensor([0], device=x.device)
        return x.index_add(0, index, x[index]) + nn.functional.embedding_bag(index, x, starts)

    sizes = [(5,), (3,), (9,)]
    assert_exports(tmp_path, nn.Identity(), call, lambda n: [torch.randn(n, 4)], [ROWS], sizes)


def test_a_refusal_does_not_blame_the_variables_of_a_module_that_keeps_nothing(tmp_path):
    model, x = nn.LSTM(4, 2).to(DEVICE), torch.ones(3, 4, device=DEVICE)
    with pytest.raises(RuntimeError, match="it fixes rows") as refusal:
        wt.export(model, x, tmp_path, dynamic_shapes=ROWS)
    assert "Some variables" not in str(refusal.value)


def test_an_encoder_with_padding(tmp_path):
    def draw(batch, tokens):
        return torch.randn(batch, tokens, 8), torch.arange(tokens) > torch.arange(batch)[:, None]

    def call(model, x, padding):
        return model(x, src_key_padding_mask=padding)

    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    shapes = [{0: "batch", 1: "tokens"}] * 2
    assert_exports(tmp_path, model, call, draw, shapes, [(3, 5), (1, 1), (8, 8)])


def test_a_training_step_on_batches_of_any_size(tmp_path):
    def step(model, x):
        model.zero_grad()
        (loss := model(x).square().mean()).backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter.sub_(parameter.grad, alpha=0.1)
        return loss.detach()

    sizes = [(5,), (1,), (4,), (9,)]
    assert_exports(tmp_path, nn.Linear(4, 3), step, lambda n: [torch.randn(n, 4)], [ROWS], sizes)


def test_the_patches_end_with_a_refused_export(tmp_path):
    def patched():
        return builtins.len, torch.Tensor.__bool__, torch.SymInt.__getattribute__

    before, x = patched(), torch.ones(3, device=DEVICE)
    with pytest.raises(RuntimeError, match="cannot read a value"):
        wt.export(lambda x: x if x.sum() > 0 else -x, x, tmp_path, dynamic_shapes=ROWS)
    assert patched() == before


def test_torch_compile_knows_len_after_an_export(tmp_path):
    program = """
import sys, torch, wgtensor as wt, wgtensor.torch
wt.export(torch.sin, torch.ones(3, device="webgpu"), sys.argv[1], dynamic_shapes={0: "rows"})
assert torch.compile(lambda x: x * len(x), backend="eager", fullgraph=True)(torch.ones(2))[0] == 2
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


@pytest.mark.parametrize("name", ["relations", "undirected", "jumping"])
def test_a_pyg_layer(tmp_path, name):
    from torch_geometric.nn import GraphSAGE, RGCNConv
    from torch_geometric.utils import to_undirected

    def draw(nodes, edges):
        return torch.randn(nodes, 4), torch.randint(nodes, (2, edges)), torch.randint(3, (edges,))

    model, call = {
        "relations": (RGCNConv(4, 4, 3), lambda model, *graph: model(*graph)),
        "undirected": (nn.Identity(), lambda _, x, edges, types: to_undirected(edges)),
        "jumping": (GraphSAGE(4, 4, 2, jk="lstm"), lambda model, x, edges, _: model(x, edges)),
    }[name]
    shapes, sizes = [ROWS, {1: "edges"}, {0: "edges"}], [(6, 9), (1, 0), (2, 40), (300, 2)]
    assert_exports(tmp_path, model, call, draw, shapes, sizes)
