"""transformers picks devices and saves their random states from fixed lists, which lack this."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

import torch
import wrapt

from wgtensor.torch import device_module
from wgtensor.torch.tensors import NAME, require_only_device


def _has_bf16(ask: Any, owner: None, args: Any, kwargs: Any) -> bool:
    return bool(ask(*args, **kwargs)) or device_module.is_available()


def adapt_arguments(module: Any) -> None:
    """`Trainer` takes the device that accelerate chose, which is the CPU under `use_cpu`."""
    theirs = module.TrainingArguments.device

    def device(arguments: Any) -> torch.device:
        found, state = theirs.fget(arguments), arguments.distributed_state
        if arguments.use_cpu or state is None or state.device.type != NAME:
            return found
        arguments._n_gpu = 1  # It has counted CUDA's, and would spread the model over them.
        return state.device

    module.TrainingArguments.device = property(device, doc=theirs.__doc__)
    wrapt.wrap_function_wrapper(module, "is_torch_bf16_gpu_available", _has_bf16)


def _random_state_path(trainer: Any, args: Any, kwargs: Any) -> Path | None:
    """Both methods take just the checkpoint's folder."""
    folder = next(iter([*args, *kwargs.values()]))
    if folder is None or trainer.args.device.type != NAME:
        return None
    return Path(folder, f"rng_state_{NAME}_{trainer.args.process_index}.pth")


def _saved(save: Any, trainer: Any, args: Any, kwargs: Any) -> None:
    save(*args, **kwargs)
    if path := _random_state_path(trainer, args, kwargs):
        torch.save(device_module.get_rng_state(), path)


def _loaded(load: Any, trainer: Any, args: Any, kwargs: Any) -> None:
    load(*args, **kwargs)
    # A checkpoint from another device has no such file.
    if (path := _random_state_path(trainer, args, kwargs)) and path.is_file():
        device_module.set_rng_state(torch.load(path, weights_only=True))


def adapt_trainer(module: Any) -> None:
    wrapt.wrap_function_wrapper(module.Trainer, "_save_rng_state", _saved)
    wrapt.wrap_function_wrapper(module.Trainer, "_load_rng_state", _loaded)


def _is_our_index(device: Any) -> bool:
    if not isinstance(device, int) or device < 0 or not device_module.is_available():
        return False
    require_only_device(device)
    return True


def _placed(init: Any, pipeline: Any, args: Any, kwargs: Any) -> None:
    """A pipeline's default is the accelerator 0, and it takes an unknown one for the CPU."""
    call = inspect.signature(init).bind(*args, **kwargs)
    device = call.arguments.get("device")
    device_map = getattr(call.arguments["model"], "hf_device_map", None)
    if device_map is None and _is_our_index(0 if device is None else device):
        call.arguments["device"] = torch.device(NAME, 0)
    init(*call.args, **call.kwargs)
    # With a map it refuses a device, and moves only the inputs.
    if device_map and _is_our_index(next(iter(device_map.values()))):
        pipeline.device = torch.device(NAME, 0)


def adapt_pipeline(module: Any) -> None:
    wrapt.wrap_function_wrapper(module.Pipeline, "__init__", _placed)
