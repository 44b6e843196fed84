"""torchvision's compiled ops need all their tensors in one dtype, which autocast breaks.

So they run in float32 under autocast, as they do on CUDA.
"""

from __future__ import annotations

from typing import Any

import torch

from wgtensor.torch import autocast

_OPS = "nms", "roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool", "deform_conv2d"


def adapt(module: Any) -> None:
    if module._has_ops():
        for name in _OPS:
            autocast.compute_in_float32(getattr(torch.ops.torchvision, name).default)
