"""PyTorch's objects, and a progress bar, in and around a compiled function."""

import io

import pytest
import torch
from tqdm import tqdm

import wgtensor as wt
import wgtensor.torch
from tests.gpu.support import counted, limits

pytestmark = pytest.mark.filterwarnings("error:compile")


def test_an_argument_that_is_changed_in_place_gives_its_new_value():
    f, x = wt.compile(lambda x: wt.tensor(x.numpy()) * 2), torch.ones(2)
    assert f(x).tolist() == f(x).tolist() == [2, 2]
    x[1] = 5
    assert f(x).tolist() == [2, 10]


def test_pytorchs_random_numbers_are_new_in_each_call():
    f = wt.compile(lambda x: x * torch.rand(()).item())
    torch.manual_seed(0)
    found = [f(wt.ones(())).item() for _ in range(3)]
    torch.manual_seed(0)
    assert found == [torch.rand(()).item() for _ in range(3)] and f.captures == 1


def test_a_function_may_read_a_data_loader_under_a_progress_bar():
    values = [1.0]
    loader = torch.utils.data.DataLoader(values)
    f = wt.compile(lambda: sum(wt.tensor(x.item()) * 2 for x in tqdm(loader, file=io.StringIO())))
    assert f().item() == 2
    values.append(3.0)
    assert f().item() == 8


def test_a_backward_pass_from_outside_is_fused_too():
    ids = torch.randint(50, (2, 20_000)).to("webgpu")

    def layer(x):
        rows = x.index_select(0, ids[0]) * 0.5
        return torch.zeros_like(x).scatter_add_(0, ids[1, :, None].expand_as(rows), rows)

    def gradient(function):
        x = torch.ones(50, 64, device="webgpu", requires_grad=True)
        with counted() as cost:
            function(x * 2).square().sum().backward()
        return x.grad.cpu(), cost.peak_bytes

    (found, peak), (right, eager_peak) = gradient(wt.compile(layer)), gradient(layer)
    torch.testing.assert_close(found, right)
    assert peak < 4 * 20_000 * 64 / 4 and eager_peak > 4 * 20_000 * 64


def test_a_step_that_runs_out_of_memory_leaves_the_model_as_it_was():
    model = torch.nn.Linear(4, 4).to("webgpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    @wt.compile
    def step(x):
        optimizer.zero_grad()
        h = model(x)
        ((h @ h.T).softmax(1) @ h).square().mean().backward()
        optimizer.step()

    before, large = model.weight.tolist(), torch.randn(512, 4).to("webgpu")
    with limits(total_bytes=wt.memory.stats().active_bytes + 3 * 2**19), pytest.raises(MemoryError):
        step(large)
    assert model.weight.tolist() == before and model.weight.grad is None
    step(large[:8])
    assert model.weight.tolist() != before


def test_a_functions_context_may_have_any_attribute():
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.variable = 3
            return x * 3

        @staticmethod
        def backward(ctx, g):
            return g * ctx.variable

    x = torch.ones(2, device="webgpu", requires_grad=True)
    wt.compile(Triple.apply)(x).sum().backward()
    assert x.grad.tolist() == [3, 3]
