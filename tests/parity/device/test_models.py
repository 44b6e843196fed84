"""Unmodified PyTorch Geometric and transformers give the CPU's outputs and gradients."""

import copy
import inspect

import pytest
import torch
import torch_geometric.nn
import transformers

from tests.parity.device.comparison import DEVICE, assert_module_matches
from tests.parity.device.pyg_layers import ABSENT, LAYERS
from wgtensor.gpu import device

pytestmark = pytest.mark.filterwarnings("ignore")

_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
_ENCODER = {**_SIZES, "intermediate_size": 32}
_TOKENS = torch.arange(14).reshape(2, 7) * 5 % 30
_TEXT = {"input_ids": _TOKENS, "attention_mask": (_TOKENS != 0).cummax(1)[0].long()}
_IMAGES = {"pixel_values": torch.linspace(0, 900, 1536).sin().reshape(2, 3, 16, 16)}
_CLASSES = {"labels": torch.tensor([1, 0])}
TRANSFORMERS = {
    "GPT2LMHeadModel": ({**_SIZES, "vocab_size": 30}, {**_TEXT, "labels": _TOKENS}),
    "BertForMaskedLM": ({**_ENCODER, "vocab_size": 30}, {**_TEXT, "labels": _TOKENS}),
    "LlamaForCausalLM": (
        {**_ENCODER, "vocab_size": 30, "num_key_value_heads": 2},
        {**_TEXT, "labels": _TOKENS},
    ),
    "MixtralForCausalLM": (
        {**_ENCODER, "vocab_size": 30, "num_key_value_heads": 2, "num_local_experts": 4},
        {**_TEXT, "labels": _TOKENS},
    ),
    "T5ForConditionalGeneration": (
        {**_SIZES, "vocab_size": 30, "d_kv": 4, "d_ff": 32, "decoder_start_token_id": 0},
        {**_TEXT, "labels": _TOKENS},
    ),
    "ViTForImageClassification": (
        {**_ENCODER, "image_size": 16, "patch_size": 4},
        _IMAGES | _CLASSES,
    ),
    "ResNetForImageClassification": (
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        _IMAGES | _CLASSES,
    ),
}


def test_every_pyg_module_is_compared_or_has_a_reason():
    packages = torch_geometric.nn, torch_geometric.nn.models, torch_geometric.nn.attention
    found = {
        name
        for package in packages
        for name, kind in inspect.getmembers(package, inspect.isclass)
        if issubclass(kind, torch.nn.Module)
    }
    assert found == {*LAYERS, *" ".join(ABSENT).split()}


@pytest.mark.parametrize("name", LAYERS)
def test_pyg_module(name):
    build, inputs = LAYERS[name]
    torch.manual_seed(0)
    # These draw numbers in training, and the devices draw different ones.
    is_random = name in ("VGAE", "ARGVA", "SuperGATConv")
    assert_module_matches(build().train(not is_random), inputs)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_model(name):
    options, inputs = TRANSFORMERS[name]
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    model = kind(kind.config_class(**options))
    assert_module_matches(model, (), inputs, lambda found: (found.loss, found.logits))


def test_distilgpt2_generates_the_cpus_tokens(monkeypatch):
    monkeypatch.setattr(device.get(), "poison", False)  # It is slow at this size.
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("Graphs are", return_tensors="pt")
    expected = model.generate(**prompt, max_new_tokens=12, do_sample=False)
    model, prompt = model.to(DEVICE), copy.copy(prompt).to(DEVICE)
    found = model.generate(**prompt, max_new_tokens=12, do_sample=False)
    assert found.device.type == DEVICE and found.tolist() == expected.tolist()
