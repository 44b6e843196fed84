"""Modules, optimizers and schedules load PyTorch's state as it is, and then follow PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import snapshot_download

import wgtensor as wt
from tests.optim.test_extremes import ENDS, moves, wild_gradients

pytestmark = pytest.mark.filterwarnings("ignore:Detected call")

GRADIENTS = np.random.default_rng(0).standard_normal((12, 2, 3)).astype(np.float32)
ROWS, IDS = GRADIENTS[0], np.array([[0, 2], [1, 1]])
FP8 = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]


@pytest.fixture(params=["directly", "through a file"])
def carry(request, tmp_path):
    def through_a_file(state):
        wt.save(state, tmp_path / "state")
        return wt.load(tmp_path / "state")

    return (lambda state: state) if request.param == "directly" else through_a_file


MODULES = {
    "Linear": (lambda lib: lib.nn.Linear(3, 2), [ROWS]),
    "LayerNorm": (lambda lib: lib.nn.LayerNorm(3), [ROWS]),
    "LayerNorm without bias": (lambda lib: lib.nn.LayerNorm(3, bias=False), [ROWS]),
    "Embedding": (lambda lib: lib.nn.Embedding(3, 2, padding_idx=1), [IDS]),
    "EmbeddingBag": (lambda lib: lib.nn.EmbeddingBag(3, 2), [IDS]),
    "CrossEntropyLoss": (lambda lib: lib.nn.CrossEntropyLoss(lib.ones(3)), [ROWS, IDS[0]]),
    "NLLLoss": (lambda lib: lib.nn.NLLLoss(lib.ones(3)), [ROWS, IDS[0]]),
    "BCEWithLogitsLoss": (
        lambda lib: lib.nn.BCEWithLogitsLoss(lib.ones(3), pos_weight=lib.ones(3)),
        [ROWS, ROWS.clip(0, 1)],
    ),
    "Sequential": (lambda lib: lib.nn.Sequential(lib.nn.GELU(), lib.nn.Linear(3, 1)), [ROWS]),
    "ModuleList": (lambda lib: lib.nn.ModuleList([lib.nn.Linear(3, 1)] * 2), None),
    "ModuleDict": (lambda lib: lib.nn.ModuleDict({"a": lib.nn.Linear(3, 1)}), None),
    "ParameterList": (lambda lib: lib.nn.ParameterList([lib.ones(2), lib.ones(())]), None),
}


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize(("build", "arguments"), MODULES.values(), ids=MODULES)
def test_modules(build, arguments, assign, carry):
    theirs, ours = build(torch), build(wt)
    for tensor in theirs.state_dict().values():
        tensor.uniform_(0.5, 1.5)
    ours.load_state_dict(carry(theirs.state_dict(keep_vars=True)), assign=assign)
    found, expected = ([(k, v.tolist()) for k, v in m.state_dict().items()] for m in (ours, theirs))
    assert found == expected
    if arguments:
        output = theirs(*map(torch.tensor, arguments)).detach()
        np.testing.assert_allclose(ours(*map(wt.tensor, arguments)).detach(), output, atol=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.half,
        torch.Tensor.bfloat16,
        torch.Tensor.double,
        torch.Tensor.long,
        torch.Tensor.to_sparse,
        lambda x: x.to(torch.float8_e4m3fn),
        lambda x: x.T.contiguous().T,
    ],
)
def test_tensors_of_any_type_and_layout_are_copied(convert):
    source, layer = torch.tensor([[1.0, 0.0], [-3.0, 4.0]]), wt.nn.Linear(2, 2, bias=False)
    layer.load_state_dict({"weight": convert(source)})
    source.zero_()
    assert layer.weight.tolist() == [[1, 0], [-3, 4]]


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (torch.empty(1, device="meta"), "'bias' is on PyTorch's meta device"),
        (torch.ones(1, dtype=torch.complex64), "'bias' is complex64 in the state but real"),
        (torch.tensor([2**63], dtype=torch.uint64), "'bias' holds integers beyond int64"),
    ],
)
def test_a_refused_tensor_changes_nothing(bias, message):
    layer = wt.nn.Linear(1, 1)
    before = repr(layer.state_dict())
    with pytest.raises((ValueError, TypeError, OverflowError), match=message):
        layer.load_state_dict({"weight": torch.ones(1, 1), "bias": bias})
    assert repr(layer.state_dict()) == before


def test_float64_and_complex_tensors_keep_every_bit(carry):
    z = torch.tensor([1 / 3 + 2j / 7], dtype=torch.complex128)
    for source in (z, z.conj(), z.cfloat(), z.real, z.conj().imag):
        module = wt.nn.Module()
        module.register_buffer("x", wt.zeros(1, dtype=wt.complex128))
        module.load_state_dict(carry({"x": source}))
        assert module.x.tolist() == source.tolist()


def test_extra_state_and_a_scalar_saved_with_one_dim(carry):
    def build(lib):
        class Noted(lib.nn.Module):
            def get_extra_state(self):
                return self.note

            def set_extra_state(self, state):
                self.note = state

        module = Noted()
        module.note, module.gain = {}, lib.nn.Parameter(lib.zeros(()))
        return module

    theirs, ours = build(torch), build(wt)
    theirs.note = {"seen": [torch.arange(2), "text"]}
    ours.load_state_dict(carry({**theirs.state_dict(), "gain": torch.ones(1)}))
    assert repr(ours.note) == repr({"seen": [wt.arange(2), "text"]})
    assert ours.gain.tolist() == 1


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: setattr(wt.nn.Module(), "body", torch.nn.Linear(1, 1)),
        lambda: setattr(wt.nn.Module(), "gain", torch.nn.Parameter(torch.ones(1))),
        lambda: setattr(wt.nn.Linear(1, 1), "bias", torch.nn.Parameter(torch.ones(1))),
        lambda: wt.nn.Module().add_module("body", torch.nn.ReLU()),
        lambda: wt.nn.Module().register_buffer("total", torch.ones(1)),
        lambda: wt.nn.Sequential(torch.nn.ReLU()),
        lambda: wt.nn.ModuleDict({"a": torch.nn.ReLU()}),
        lambda: wt.nn.ParameterList([torch.ones(1)]),
        lambda: wt.optim.SGD(torch.nn.Linear(1, 1).parameters()),
        lambda: wt.nn.utils.clip_grad_norm_(torch.nn.Linear(1, 1).parameters(), 1.0),
    ],
)
def test_pytorchs_objects_are_refused_by_name(mistake):
    with pytest.raises(TypeError, match="PyTorch's"):
        mistake()


def test_loading_imports_no_pytorch():
    script = (
        "import sys, wgtensor as wt; layer = wt.nn.Linear(1, 1); layer.note = 1;"
        "layer.load_state_dict(layer.state_dict()); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def train(lib, optimizer, gradients):
    weights = [p for group in optimizer.param_groups for p in group["params"]]
    for step in gradients:
        for weight, gradient in zip(weights, step):
            weight.grad = lib.tensor(gradient)
        optimizer.step()
    return [weight.tolist() for weight in weights]


def as_in(version, state):
    """The state as an earlier PyTorch laid it out."""
    added = {"decoupled_weight_decay": (2, 6), "maximize": (1, 11), "foreach": (1, 12)}
    added |= {"capturable": (1, 12), "differentiable": (1, 13), "fused": (1, 13)}
    groups = [
        {name: value for name, value in group.items() if added.get(name, version) <= version}
        for group in state["param_groups"]
    ]
    states = {position: dict(entry) for position, entry in state["state"].items()}
    for entry in states.values():
        if version < (1, 12) and "step" in entry:
            entry["step"] = int(entry["step"])
    if version < (2, 2) and groups[0].get("momentum") == 0:
        states = {position: {"momentum_buffer": None} for position in range(2)}
    if version < (1, 6):  # Parameters went by their addresses.
        states = {2**46 - position: entry for position, entry in states.items()}
        groups = [{**group, "params": [2**46 - p for p in group["params"]]} for group in groups]
    return {"state": states, "param_groups": groups}


OPTIMIZERS = [
    ("SGD", "SGD", {"weight_decay": 0.1}),
    ("SGD", "SGD", {"momentum": 0.9, "dampening": 0.4}),
    ("SGD", "SGD", {"momentum": 0.9, "nesterov": True, "lr": torch.tensor(0.05)}),
    ("Adam", "Adam", {"weight_decay": 0.3, "amsgrad": True, "betas": (0.5, 0.6), "eps": 0.1}),
    ("Adam", "Adam", {"lr": torch.tensor(0.05), "betas": (torch.tensor(0.5), torch.tensor(0.7))}),
    ("Adam", "Adam", {"maximize": True, "fused": True}),
    ("Adam", "AdamW", {"weight_decay": 0.3}),
    ("AdamW", "Adam", {"weight_decay": 0.3}),
    ("AdamW", "AdamW", {"weight_decay": 0.3, "foreach": True}),
]


@pytest.mark.parametrize("version", [(2, 13), (2, 5), (1, 10), (1, 4)], ids=str)
@pytest.mark.parametrize(("saver", "loader", "options"), OPTIMIZERS)
def test_optimizers(saver, loader, options, version, carry):
    def build(lib, name, values, **options):
        return getattr(lib.optim, name)([{"params": [lib.tensor(v)]} for v in values], **options)

    first = build(torch, saver, np.ones_like(ROWS), **{"lr": 0.1, **options})
    values = train(torch, first, GRADIENTS[:6])
    theirs, ours = build(torch, loader, values), build(wt, loader, values)
    ours.load_state_dict(carry(as_in(version, first.state_dict())))
    theirs.load_state_dict(as_in(version, first.state_dict()))
    expected = train(torch, theirs, GRADIENTS[6:])
    np.testing.assert_allclose(train(wt, ours, GRADIENTS[6:]), expected, rtol=0, atol=2e-6)


class Shrinking:
    factor = 1.0

    def __call__(self, epoch):
        self.factor *= 0.9
        return self.factor


SCHEDULES = {
    "StepLR": lambda n: (n, 1 / n),
    "MultiStepLR": lambda n: ([2, 2 * n, 2 * n, 9], 1 / n),
    "ExponentialLR": lambda n: (1 - 1 / n,),
    "CosineAnnealingLR": lambda n: (n, n / 100),
    "LambdaLR": lambda n: ([Shrinking(), lambda epoch: 1 / (1 + epoch)],),
}


@pytest.mark.parametrize("layout", ["today", "tensor rates", "with verbose", "no last rates"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(name, layout, carry):
    def build(lib, rate, setting):
        groups = [{"params": [lib.zeros(1)], "lr": rate(lr)} for lr in (1.0, 0.5)]
        optimizer = lib.optim.SGD(groups)
        kind = getattr(lib.optim.lr_scheduler, name)
        return optimizer, kind(optimizer, *SCHEDULES[name](setting))

    def rates(optimizer, schedule, count):
        groups = optimizer.param_groups
        return [([float(g["lr"]) for g in groups], schedule.step())[0] for _ in range(count)]

    theirs = build(torch, torch.tensor if layout == "tensor rates" else float, 3)
    ours = build(wt, lambda lr: 7 * lr, 5)
    rates(*theirs, 5)
    state = theirs[1].state_dict()
    if layout == "with verbose":
        state["verbose"] = False
    if layout == "no last rates":
        del state["_last_lr"]
    ours[0].load_state_dict(carry(theirs[0].state_dict()))
    ours[1].load_state_dict(carry(state))
    np.testing.assert_allclose(rates(*ours, 12), rates(*theirs, 12), rtol=1e-5)


@pytest.mark.parametrize("beta2", ENDS[1:])
def test_adam_follows_pytorch_where_the_average_of_squares_overflows(beta2):
    gradients, weight = np.abs(wild_gradients(0)), torch.zeros(256)
    optimizer = torch.optim.Adam([weight], lr=1.0, betas=(0.9, beta2))
    for gradient, move in zip(gradients, moves(wt.optim.Adam, gradients, betas=(0.9, beta2))):
        weight.zero_().grad = torch.tensor(gradient, dtype=torch.float32)
        optimizer.step()
        np.testing.assert_allclose(move, -weight, rtol=1e-5, atol=1e-28, equal_nan=False)


@pytest.mark.parametrize("kind", FP8)
def test_every_fp8_value(kind, tmp_path):
    values = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{kind}"))
    safetensors.torch.save_file(
        {"x": values.view(16, 16), "one": values[9].clone()}, tmp_path / "f"
    )
    loaded = wt.load(tmp_path / "f")
    assert repr(loaded["x"].flatten().tolist()) == repr(values.float().tolist())
    assert loaded["one"].tolist() == values[9].item()


def test_shards_written_by_transformers(tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=2, **sizes))
    model.bfloat16().save_pretrained(tmp_path, max_shard_size="2KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    expected = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    assert {name: tensor.tolist() for name, tensor in wt.load(tmp_path).items()} == expected


def test_a_folder_in_the_hubs_cache():
    model, file = "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"
    folder = snapshot_download(model, allow_patterns=[file])
    loaded, expected = wt.load(folder), safetensors.torch.load_file(f"{folder}/{file}")
    assert loaded.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_array_equal(loaded[name], tensor)
