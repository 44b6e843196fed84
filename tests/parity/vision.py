"""torchvision and timm, beside a CPU build of torch.

PyPI's torchvision for Linux is compiled against CUDA's torch. Beside another, its import fails, and
takes transformers' models with it. So `make` installs it in a folder that other programs never see.
Its transforms and models are plain Python, and need only the names of two compiled ops.
"""

import importlib.util
import sys
from pathlib import Path

import torch

FOLDER = str(Path(sys.prefix, "vision"))


def _import_torchvision():
    try:
        importlib.import_module("torchvision")
    except RuntimeError:
        for name in [x for x in sys.modules if x.startswith("torchvision.")]:
            del sys.modules[name]
        schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", schema)
        importlib.import_module("torchvision")


def load():
    """The folder does not stay on the path, since child processes would inherit it."""
    sys.path.append(FOLDER)
    try:
        if importlib.util.find_spec("torchvision"):
            _import_torchvision()
            importlib.import_module("timm")
    finally:
        sys.path.remove(FOLDER)
