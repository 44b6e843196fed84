"""Exports of PyTorch code on the device."""

import copy

import pytest
import torch
import transformers
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import GATConv

import wgtensor as wt
import wgtensor.torch
from tests import test_install
from tests.browser.support import assert_matches, exported
from tests.sharing.test_export_contents import found_in

DEVICE = "webgpu"


@pytest.fixture(autouse=True)
def _on_device():
    torch.manual_seed(0)
    with torch.device(DEVICE):
        yield


def graph():
    return torch.randn(20, 4), torch.randint(20, (2, 60))


def test_pyg_attention_on_new_edges(page, tmp_path):
    layer = GATConv(4, 3, heads=2, add_self_loops=False)
    run, inputs = exported(page, tmp_path, layer, *graph()), graph()
    assert_matches(run(*inputs), layer(*inputs))
    assert sorted(wt.load(tmp_path / "model.safetensors")) == sorted(layer.state_dict())


def test_bert(page, tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes)).eval()
    run, ids = exported(page, tmp_path, model, torch.randint(9, (1, 5))), torch.randint(9, (1, 5))
    assert_matches(run(ids), model(ids).to_tuple())


def test_llama_with_a_mask(page, tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))

    def logits(ids, mask):
        return model(ids, mask, use_cache=False).logits

    ids, mask = torch.randint(9, (1, 4)), torch.tensor([[1, 0, 1, 1]])
    assert_matches(
        exported(page, tmp_path, logits, ids, mask * 0 + 1)(ids, mask), logits(ids, mask)
    )


def test_a_static_cache_ships_its_prompt_only_on_request(page, tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))
    cache = transformers.StaticCache(model.config, max_cache_len=8)

    @torch.no_grad()
    def logits(ids):
        return model(ids, past_key_values=cache).logits

    logits(torch.tensor([[3, 1, 4]]))
    prompt, tokens = cache.layers[0].keys[:, :, :3].cpu().numpy(), torch.randint(9, (2, 1, 1))
    with pytest.raises(RuntimeError, match=r"keys.* may hold data from earlier calls"):
        wt.export(logits, tokens[0], tmp_path)
    for keep_state in (True, False):
        page.route("**/*", lambda route: route.continue_())  # This turns off the cache.
        page.reload()
        run = exported(page, tmp_path, logits, tokens[0], keep_state=keep_state)
        assert (found_in(tmp_path, prompt) == keep_state).all()
        for ids in tokens:
            assert_matches(run(ids), logits(ids))
        cache.reset()


def test_recomputed_dropout_and_assignments_outside_forward(page, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout())
    model.register_buffer("total", torch.zeros(8))

    def step(x):
        model.total = model.total + x
        model[0].weight.data = model[0].weight.data / 2
        y = checkpoint(model, model.total, use_reentrant=False)
        return y, *torch.autograd.grad(y.sum(), model[0].bias)

    batches = torch.randn(3, 8)  # The page draws on from where the export found the generator.
    run = exported(page, tmp_path, step, batches[0])
    for x in batches:
        assert_matches(run(x), step(x))


def training_step(new_optimizer, clears=True):
    layers = torch.nn.Linear(4, 4, bias=False), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2)
    model = torch.nn.Sequential(*layers)
    optimizer = new_optimizer(model.parameters())

    def step(x):
        if clears:
            optimizer.zero_grad()
        loss = (model(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return model, step


def adagrad(parameters):
    with torch.device("cpu"):
        return torch.optim.Adagrad(parameters)


def test_ten_training_steps(page, tmp_path):
    _, step = training_step(lambda x: torch.optim.Adam(x, 0.01, capturable=True))
    batches = torch.randn(11, 8, 4)
    step(batches[0])
    run = exported(page, tmp_path, step, batches[0])
    for x in batches[1:]:
        assert_matches(run(x), step(x))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ((torch.optim.Adam,), "capturable=True"),
        ((adagrad,), "counts steps on the CPU"),
        ((lambda x: torch.optim.SGD(x, momentum=0.9),), "call the function before you export it"),
        ((torch.optim.SGD, False), "gradients that it has not cleared"),
    ],
)
def test_a_refused_step_leaves_the_model_usable(tmp_path, options, reason):
    model, step = training_step(*options)
    before, x = copy.deepcopy(model.state_dict()), torch.randn(8, 4)
    with pytest.raises(RuntimeError, match=f"{reason}.*test_pytorch.py, line"):
        wt.export(step, x, tmp_path)
    torch.testing.assert_close(model.state_dict(), before)
    assert step(x).isfinite() and not list(tmp_path.iterdir())


def test_other_refusals(tmp_path):
    x, _ = graph()
    optimizer = torch.optim.SGD([torch.nn.Parameter(x)])
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 100)
    for function, args, reason in [
        (lambda x: x + torch.rand(4, device="cpu").to(DEVICE), x, "draws numbers on the CPU"),
        (lambda x: x * 2 if torch.rand((), device="cpu") < 2 else x, x, "draws numbers on the CPU"),
        (lambda x: (schedule.step(), x)[1], x, "for a schedule"),
        (torch.nn.LazyLinear(2), x, "lazy parameters"),
    ]:
        with pytest.raises(RuntimeError, match=reason):
            wt.export(function, args, tmp_path)
    with pytest.raises(TypeError, match='dense tensor on "webgpu"'):
        wt.export(torch.nn.Identity(), x.cpu(), tmp_path)


INSTALLED = """
import sys, torch, wgtensor as wt, wgtensor.torch

assert wt.__file__.startswith(sys.prefix), wt.__file__
layer, x = torch.nn.Linear(2, 1).to("webgpu"), torch.tensor([1.0, 2.0]).to("webgpu")
layer(x).backward()
assert layer.weight.grad.tolist() == [[1, 2]]
wt.export(layer, x, ".")
print(layer(x).item())
"""


def test_the_device_and_export_work_from_a_wheel(page, tmp_path):
    python = test_install.install(test_install.build_wheel(test_install.ROOT, tmp_path), tmp_path)
    expected = float(test_install.run(python, "-c", INSTALLED, cwd=tmp_path))
    call = """async () => {
        const run = await (await import('./model.js')).load();
        return (await run(Float32Array.of(1, 2)))[0][0];
    }"""
    assert page.evaluate(call) == pytest.approx(expected, abs=1e-5)
