"""From the same weights, training follows PyTorch's losses."""

import types

import numpy as np
import pytest
import safetensors.torch
import torch

import wgtensor as wt

STEPS, VOCABULARY, WIDTH, LENGTH = 20, 11, 16, 6


def transformer(lib):
    """The same source for both libraries."""
    nn, F = lib.nn, lib.nn.functional

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(WIDTH)
            self.project = nn.Linear(WIDTH, 3 * WIDTH)
            self.merge = nn.Parameter(lib.randn(2, WIDTH // 2, WIDTH) / 4)
            self.mlp = nn.Sequential(nn.Linear(WIDTH, 32), nn.GELU(), nn.Linear(32, WIDTH))

        def forward(self, x):
            parts = self.project(self.norm(x)).split(WIDTH, dim=-1)
            q, k, v = (part.view(len(x), LENGTH, 2, -1).transpose(1, 2) for part in parts)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + lib.einsum("bhld,hdw->blw", mixed, self.merge)
            return x + self.mlp(x)

    class Transformer(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(VOCABULARY, WIDTH, padding_idx=0)
            self.register_buffer("positions", lib.randn(LENGTH, WIDTH))
            self.blocks = nn.ModuleList([Block(), Block()])
            self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
            self.head.weight = self.tokens.weight

        def forward(self, tokens):
            x = self.tokens(F.pad(tokens, (1, -1))) + self.positions
            for block in self.blocks:
                x = block(x)
            return self.head(F.normalize(x, dim=-1)).transpose(1, 2)

    return Transformer()


def perceptron(lib):
    nn = lib.nn
    layers = nn.Embedding(VOCABULARY, WIDTH), nn.Tanh(), nn.Linear(WIDTH, VOCABULARY)
    model = nn.Sequential(*layers)
    model.register_forward_hook(lambda module, args, output: output.transpose(1, 2))
    return model


OPTIMIZERS = {
    "SGD": ("SGD", {"lr": 0.3}),
    "SGD momentum": ("SGD", {"lr": 0.2, "momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
    "SGD Nesterov": ("SGD", {"lr": 0.2, "momentum": 0.9, "nesterov": True}),
    "Adam": ("Adam", {"lr": 0.02}),
    "Adam amsgrad": (
        "Adam",
        {"lr": 0.02, "betas": (0.8, 0.9), "weight_decay": 0.1, "amsgrad": True},
    ),
    "AdamW": ("AdamW", {"lr": 0.02, "weight_decay": 0.1}),
}


def new_run(lib, build, optimizer, compiled=False):
    torch.manual_seed(0)
    weights = {name: value.numpy() for name, value in build(torch).state_dict().items()}
    model = build(lib)
    model.load_state_dict({name: lib.tensor(value) for name, value in weights.items()})
    name, options = OPTIMIZERS[optimizer]
    first, *others = model.parameters()
    groups = [{"params": [first], "lr": options["lr"] / 2}, {"params": others}]
    optimizer = getattr(lib.optim, name)(groups, **options)
    schedule = lib.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    criterion = lib.nn.CrossEntropyLoss(ignore_index=0, label_smoothing=0.1)

    def step(tokens):
        optimizer.zero_grad()
        loss = criterion(model(tokens), tokens)
        loss.backward()
        lib.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        return loss.detach()

    run = wt.compile(step) if compiled else step
    batches = (np.random.default_rng(0).integers(0, 9, (STEPS, 8, 1)) + range(LENGTH)) % VOCABULARY
    return types.SimpleNamespace(
        parts=(model, optimizer, schedule),
        losses=lambda steps: [run(lib.tensor(tokens)).item() for tokens in batches[steps]],
    )


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("build", [perceptron, transformer])
def test_twenty_steps(build, optimizer, compiled):
    expected = new_run(torch, build, optimizer).losses(slice(None))
    losses = new_run(wt, build, optimizer, compiled).losses(slice(None))
    print(f"largest difference {np.abs(np.subtract(losses, expected)).max():.1e}")
    assert expected[-1] < 0.9 * expected[0]
    np.testing.assert_allclose(losses, expected, rtol=0, atol=1e-4)


def from_torch(value):
    if isinstance(value, dict):
        return {key: from_torch(item) for key, item in value.items()}
    return wt.tensor(value.numpy()) if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_run_begun_in_pytorch_continues(optimizer):
    theirs, ours = (new_run(lib, perceptron, optimizer) for lib in (torch, wt))
    theirs.losses(slice(10))
    for source, target in zip(theirs.parts, ours.parts):
        target.load_state_dict(from_torch(source.state_dict()))
    rest = slice(10, None)
    np.testing.assert_allclose(ours.losses(rest), theirs.losses(rest), rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Detected call")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("StepLR", (3, 0.5)),
        ("MultiStepLR", ([0, 4, 4],)),
        ("ExponentialLR", (0.8,)),
        ("CosineAnnealingLR", (4, 0.05)),
        ("LambdaLR", (lambda epoch: 1 / (2 + epoch),)),
    ],
)
def test_schedules(name, arguments):
    def rates(lib):
        optimizer = lib.optim.SGD([lib.zeros(1)], lr=1.0)
        schedule = getattr(lib.optim.lr_scheduler, name)(optimizer, *arguments)
        return [(schedule.get_last_lr()[0], schedule.step())[0] for _ in range(STEPS)]

    assert rates(wt) == pytest.approx(rates(torch), rel=1e-12)


def test_modules_have_pytorchs_names_and_repr():
    assert list(transformer(wt).state_dict()) == list(transformer(torch).state_dict())
    assert repr(perceptron(wt)) == repr(perceptron(torch))


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "bfloat16", "float64", "cfloat", "int64", "bool"]
)
def test_flat_files_pass_both_ways(dtype, tmp_path):
    dtype, path = getattr(torch, dtype), tmp_path / "weights.safetensors"
    torch.manual_seed(0)
    values = (torch.randn(3, 5) * 1000).to(dtype)
    theirs = {"matrix": values, "scalar": values[1, 1].clone(), "empty": values[:0].clone()}
    safetensors.torch.save_file(theirs, path)
    wt.save(wt.load(path), path)
    returned = safetensors.torch.load_file(path)
    assert returned.keys() == theirs.keys()
    for name, tensor in theirs.items():
        assert torch.equal(returned[name], tensor) and returned[name].dtype == dtype


def test_pytorch_loads_a_models_weights(tmp_path):
    ours, theirs, tokens = transformer(wt), transformer(torch), [[3, 1, 4, 1, 5, 9]]
    wt.save(ours.state_dict(), tmp_path / "weights")
    theirs.load_state_dict(safetensors.torch.load_file(tmp_path / "weights"))
    expected = theirs(torch.tensor(tokens)).detach()
    np.testing.assert_allclose(ours(wt.tensor(tokens)).detach(), expected, atol=1e-5)


def test_a_file_from_torch_save_is_refused_with_the_way_to_convert_it(tmp_path):
    torch.save({"w": torch.ones(2)}, tmp_path / "weights.pt")
    with pytest.raises(ValueError, match="torch.save .* safetensors.torch.save_file"):
        wt.load(tmp_path / "weights.pt")
