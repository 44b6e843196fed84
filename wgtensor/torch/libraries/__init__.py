"""Other libraries know only some devices by name. One file for each tells it of this one.

A file is loaded when its library is, and changes nothing for work on another device.
"""

from __future__ import annotations

import functools
import importlib
import warnings
from types import ModuleType

import wrapt

# A library's module, and the function that adapts it.
ADAPTERS = {
    "accelerate.accelerator": "accelerate.adapt_accelerator",
    "accelerate.state": "accelerate.adapt_state",
    "accelerate.utils.memory": "accelerate.adapt_memory",
    "diffusers.pipelines.pipeline_utils": "diffusers.adapt_pipelines",
    "diffusers.utils.torch_utils": "diffusers.adapt_detection",
    "kernels._internals.layer.kernelize": "kernels.adapt",
    "lightning.fabric.connector": "lightning.adapt_fabric",
    "lightning.pytorch.trainer.trainer": "lightning.adapt_trainer",
    "lightning.pytorch.utilities.memory": "lightning.adapt_memory",
    "lightning_fabric.connector": "lightning.adapt_fabric",
    "pytorch_lightning.trainer.trainer": "lightning.adapt_trainer",
    "pytorch_lightning.utilities.memory": "lightning.adapt_memory",
    "peft.peft_model": "peft.adapt_model",
    "peft.utils.other": "peft.adapt_detection",
    "safetensors": "safetensors.adapt",
    "torchvision.extension": "torchvision.adapt",
    "transformers.cache_utils": "transformers.adapt_cache",
    "transformers.pipelines.base": "transformers.adapt_pipeline",
    "transformers.trainer": "transformers.adapt_trainer",
    "transformers.training_args": "transformers.adapt_arguments",
}


def _adapt(adapter: str, module: ModuleType) -> None:
    library, _, function = adapter.partition(".")
    try:
        getattr(importlib.import_module(f"{__name__}.{library}"), function)(module)
    except Exception as problem:  # This runs inside the library's import, which must go on.
        warnings.warn(
            f"wgtensor.torch does not fit this version of {module.__name__}, which may "
            f"therefore refuse the device webgpu or use the CPU in its place: {problem!r}",
            RuntimeWarning,
            stacklevel=2,
        )


def register() -> None:
    for name, adapter in ADAPTERS.items():
        wrapt.register_post_import_hook(functools.partial(_adapt, adapter), name)
