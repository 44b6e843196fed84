"""transformers picks devices and saves their random states from fixed lists, which lack this."""

from __future__ import annotations

import functools
import inspect
from pathlib import Path
from typing import Any

import torch
import wrapt

from wgtensor.torch import device_module, memory_counters
from wgtensor.torch.libraries.wrappers import only_argument
from wgtensor.torch.tensors import NAME, require_only_device


def _has_bf16(ask: Any, owner: None, args: Any, kwargs: Any) -> bool:
    return bool(ask(*args, **kwargs)) or device_module.is_available()


def _chosen(set_up: Any, owner: None, args: Any, kwargs: Any) -> Any:
    """`Trainer` takes the device that accelerate chose, which is the CPU under `use_cpu`."""
    found, arguments = set_up(*args, **kwargs), only_argument(args, kwargs)
    state = arguments.distributed_state
    if arguments.use_cpu or state is None or state.device.type != NAME:
        return found
    arguments._n_gpu = 1  # It has counted CUDA's, and would spread the model over them.
    return state.device


def adapt_arguments(module: Any) -> None:
    cached = module.TrainingArguments._setup_devices
    cached.func = wrapt.FunctionWrapper(cached.func, _chosen)
    wrapt.wrap_function_wrapper(module, "is_torch_bf16_gpu_available", _has_bf16)


def _on_own_device(create_accelerator: Any, trainer: Any, args: Any, kwargs: Any) -> None:
    """accelerate has one device for the process: that of the latest `TrainingArguments`."""
    from accelerate import PartialState

    if (trainer.args.device.type == NAME) != (PartialState().device.type == NAME):
        del trainer.args._setup_devices
        _ = trainer.args.device  # This sets accelerate up again.
    create_accelerator(*args, **kwargs)


def _random_state_path(trainer: Any, folder: str | None) -> Path | None:
    if folder is None or trainer.args.device.type != NAME:
        return None
    return Path(folder, f"rng_state_{NAME}_{trainer.args.process_index}.pth")


def _saved(save: Any, trainer: Any, args: Any, kwargs: Any) -> None:
    save(*args, **kwargs)
    if path := _random_state_path(trainer, only_argument(args, kwargs)):
        torch.save(device_module.get_rng_state(), path)


def _loaded(load: Any, trainer: Any, args: Any, kwargs: Any) -> None:
    load(*args, **kwargs)
    # A checkpoint from another device has no such file.
    if (path := _random_state_path(trainer, only_argument(args, kwargs))) and path.is_file():
        device_module.set_rng_state(torch.load(path, weights_only=True))


class _MemoryTracker:
    """Adds the device's figures to `Trainer`'s metrics.

    The tracker reads its caller's name off the stack, so `start` cannot be wrapped. It assigns
    `cur_stage` as each stage starts and ends, and that serves instead.
    """

    _stage: str | None = None
    _bytes_at_start: int | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._deltas: dict[str, int] = {}
        super().__init__(*args, **kwargs)

    @property
    def cur_stage(self) -> str | None:
        return self._stage

    @cur_stage.setter
    def cur_stage(self, stage: str | None) -> None:
        from accelerate import PartialState

        if stage is not None and PartialState().device.type == NAME:
            memory_counters.reset_peak_memory_stats()
            self._bytes_at_start = memory_counters.memory_allocated()
        elif self._stage is not None and self._bytes_at_start is not None:
            now, peak = memory_counters.memory_allocated(), memory_counters.max_memory_allocated()
            self._deltas[f"{self._stage}_mem_gpu_alloc_delta"] = now - self._bytes_at_start
            self._deltas[f"{self._stage}_mem_gpu_peaked_delta"] = peak - now
        self._stage = stage

    def update_metrics(self, stage: str, metrics: dict[str, Any]) -> None:
        super().update_metrics(stage, metrics)  # type: ignore[misc]
        metrics.update(
            {k: v for k, v in self._deltas.items() if k.replace("_gpu_", "_cpu_") in metrics}
        )


def adapt_trainer(module: Any) -> None:
    wrapt.wrap_function_wrapper(
        module.Trainer, "create_accelerator_and_postprocess", _on_own_device
    )
    wrapt.wrap_function_wrapper(module.Trainer, "_save_rng_state", _saved)
    wrapt.wrap_function_wrapper(module.Trainer, "_load_rng_state", _loaded)
    bases = _MemoryTracker, module.TrainerMemoryTracker
    module.TrainerMemoryTracker = type(bases[1].__name__, bases, {"__module__": module.__name__})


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


def adapt_cache(module: Any) -> None:
    """An offloaded cache asks CUDA for the stream of any device.

    The cache's own methods stay unwrapped, since each layer calls them and Dynamo traces them.
    """
    cuda = module.torch.cuda
    theirs = cuda.default_stream

    @functools.wraps(theirs)
    def default_stream(device: Any = None) -> Any:
        is_ours = getattr(device, "type", None) == NAME
        return device_module.default_stream(device) if is_ours else theirs(device)

    cuda.default_stream = default_stream
