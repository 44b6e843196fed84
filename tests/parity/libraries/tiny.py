"""Tiny random models and their data, and a way to run one job on both devices."""

import diffusers
import tokenizers
import torch
import transformers

from tests.parity.device.comparison import DEVICE, assert_same, tensors_in

WORDS = ["<pad>", "<end>", "<unk>", *"abcdefghijklmnopqrstuvwxyz", "<mask>"]
TOKENS = torch.randint(3, 29, (8, 6), generator=torch.Generator().manual_seed(0))
ROWS = [{"input_ids": row, "labels": row} for row in TOKENS]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER = {**SIZES, "intermediate_size": 32}
SPECIAL = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
DECODER = {**ENCODER, **SPECIAL, "num_key_value_heads": 2, "initializer_range": 0.2}


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def model(name, **options):
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    return kind(kind.config_class(**options))


def llama(**options):
    return model("LlamaForCausalLM", **DECODER | options)


def tokenizer():
    words = tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>")
    inner = tokenizers.Tokenizer(words)
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "eos_token": "<end>", "mask_token": "<mask>"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, model_max_length=8, **special
    )


def arguments(device, folder, kind=transformers.TrainingArguments, **options):
    """Adam first steps by the sign of a gradient, so a large epsilon keeps rounding small."""
    defaults = {
        "use_cpu": device == "cpu",
        "max_steps": 2,
        "per_device_train_batch_size": 2,
        "per_device_eval_batch_size": 2,
        "learning_rate": 1e-2,
        "adam_epsilon": 1e-3,
        "save_strategy": "no",
        "disable_tqdm": True,
    }
    return kind(folder / device, **defaults | options)


def trainer(network, device, folder, **options):
    settings = arguments(device, folder, **options)
    return transformers.Trainer(network, settings, train_dataset=ROWS, eval_dataset=ROWS[:4])


def unet():
    torch.manual_seed(0)
    return diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(8, 8),
        layers_per_block=1,
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
    )


def devices_of(module):
    return {x.device.type for x in module.parameters()}


def assert_job_matches(job, tolerance=None):
    """`job` takes a device's name, and every tensor that it returns must be on that device."""
    results = []
    for device in ("cpu", DEVICE):
        torch.manual_seed(0)
        results.append(job(device))
        assert {x.device.type for x in tensors_in(results[-1])} == {device}
    assert_same(results[1], results[0], tolerance)
