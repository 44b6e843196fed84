"""Models and transforms that need float64, complex numbers, solvers, antialiasing or CTC."""

import diffusers
import pytest
import timm
import torch
from torchvision.transforms import InterpolationMode, v2

from tests.parity.device.comparison import assert_module_matches
from tests.parity.libraries import tiny

pytestmark = pytest.mark.filterwarnings("ignore")

_TEXT = {"input_ids": tiny.TOKENS[:2], "labels": tiny.TOKENS[:2]}
_EXPERTS = {**tiny.DECODER, "num_experts_per_tok": 1, "initializer_range": 0.02}
_LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4}
_LINEAR = {
    f"linear_{name}": size
    for name, size in {
        "key_head_dim": 4,
        "value_head_dim": 4,
        "num_key_heads": 2,
        "num_value_heads": 2,
    }.items()
}
TRANSFORMERS = {
    "Llama4ForCausalLM": (
        {**_EXPERTS, "head_dim": 8, "intermediate_size_mlp": 32, "num_local_experts": 2},
        _TEXT,
    ),
    "DeepseekV2ForCausalLM": (
        {**_EXPERTS, **_LATENT, "v_head_dim": 8, "n_routed_experts": 2, "moe_intermediate_size": 8},
        _TEXT,
    ),
    "Qwen3NextForCausalLM": (
        {
            **_EXPERTS,
            **_LINEAR,
            "layer_types": ["linear_attention"],
            "num_experts": 2,
            "moe_intermediate_size": 8,
            "shared_expert_intermediate_size": 8,
        },
        {**_TEXT, "use_cache": False},
    ),
    "Wav2Vec2ForCTC": (
        {
            **tiny.ENCODER,
            "vocab_size": 30,
            "conv_dim": [8],
            "conv_kernel": [4],
            "conv_stride": [4],
            "num_conv_pos_embeddings": 4,
            "num_conv_pos_embedding_groups": 2,
            "mask_time_prob": 0.0,
            "layerdrop": 0.0,
        },
        {"input_values": tiny.noise(2, 48), "labels": tiny.TOKENS[:2, :3]},
    ),
}


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_model(name):
    options, inputs = TRANSFORMERS[name]
    assert_module_matches(tiny.model(name, **options), (), inputs, lambda x: (x.loss, x.logits))


def test_flux():
    torch.manual_seed(0)
    model = diffusers.FluxTransformer2DModel(
        in_channels=4,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=8,
        pooled_projection_dim=8,
        axes_dims_rope=(2, 2, 4),
    )
    inputs = {
        "hidden_states": tiny.noise(1, 4, 4),
        "encoder_hidden_states": tiny.noise(1, 4, 8),
        "pooled_projections": tiny.noise(1, 8),
        "timestep": torch.tensor([0.05]),
        "img_ids": torch.arange(12.0).reshape(4, 3),
        "txt_ids": torch.zeros(4, 3),
    }
    assert_module_matches(model, (), inputs, lambda x: x.sample)


def test_unipc():
    def job(device):
        scheduler = diffusers.UniPCMultistepScheduler(solver_order=3)
        scheduler.set_timesteps(6, device=device)
        sample = tiny.noise(1, 3, 4, 4).to(device)
        for time in scheduler.timesteps:
            sample = scheduler.step(sample.tanh(), time, sample).prev_sample
        return sample

    tiny.assert_job_matches(job)


@pytest.mark.parametrize("mode", [InterpolationMode.BILINEAR, InterpolationMode.BICUBIC])
def test_torchvisions_resize(mode):
    tiny.assert_job_matches(lambda x: v2.Resize((5, 7), mode)(tiny.noise(3, 16, 12).to(x)))


def test_timms_vit_at_another_size():
    torch.manual_seed(0)
    sizes = {"img_size": 16, "patch_size": 4, "embed_dim": 16, "depth": 1, "num_heads": 2}
    model = timm.models.VisionTransformer(**sizes, num_classes=3, dynamic_img_size=True)
    assert_module_matches(model, (tiny.noise(2, 3, 12, 8),))
