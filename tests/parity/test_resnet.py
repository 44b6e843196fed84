"""A pretrained resnet18 against PyTorch. It downloads the weights on first use."""

import numpy as np
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_image

import wgtensor as wt
from benchmarks.resnet import resnet18


def test_logits_match_pytorch():
    path = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    photo = load_sample_image("flower.jpg")[100:324, 200:424].transpose(2, 0, 1)
    image = ((photo[None] / 255 - 0.45) / 0.225).astype(np.float32)
    logits = []
    for lib, load in ((wt, wt.load), (torch, safetensors.torch.load_file)):
        model = resnet18(lib).eval()
        model.load_state_dict(load(path))
        with lib.inference_mode():
            logits.append(model(lib.tensor(image)).numpy())
    print(f"The logits differ by {np.abs(logits[0] - logits[1]).max():.1e}")
    np.testing.assert_allclose(*logits, atol=1e-3, rtol=0)
