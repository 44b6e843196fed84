"""`torch.webgpu`: what `torch.cuda` is to CUDA."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

import wgtensor as wt
from wgtensor.gpu.device import is_open
from wgtensor.torch.randomness import GENERATOR, restore_state, saved_state
from wgtensor.torch.tensors import require_only_device

ACCELERATOR_FUNCTIONS = (
    *("synchronize", "empty_cache", "memory_allocated", "max_memory_allocated"),
    *("memory_reserved", "reset_peak_memory_stats"),
)
_initialized = True  # Without it, `checkpoint` would draw other numbers as it recomputes.


def is_available() -> bool:
    """Whether WebGPU has an adapter here. It opens no device."""
    return is_open() or bool(wt.adapters())  # Optimizers ask in every step.


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    require_only_device(device)


def device(device: Any) -> AbstractContextManager[None]:
    require_only_device(device)
    return nullcontext()


def get_device_name(device: Any = None) -> str:
    require_only_device(device)
    return wt.adapter_info().name


def synchronize(device: Any = None) -> None:
    """Wait for all queued work, and raise any index error that it found."""
    require_only_device(device)
    wt.synchronize()


def manual_seed(seed: int) -> None:
    GENERATOR.manual_seed(int(seed))


manual_seed_all = manual_seed


def initial_seed() -> int:
    return GENERATOR.initial_seed()


def get_rng_state(device: Any = None) -> torch.Tensor:
    require_only_device(device)
    return saved_state(GENERATOR)


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    require_only_device(device)
    restore_state(GENERATOR, new_state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported() -> bool:
    return True


def empty_cache() -> None:
    wt.memory.empty_cache()


def memory_allocated(device: Any = None) -> int:
    require_only_device(device)
    return wt.memory.stats().active_bytes


def max_memory_allocated(device: Any = None) -> int:
    require_only_device(device)
    return wt.memory.stats().peak_bytes


def memory_reserved(device: Any = None) -> int:
    require_only_device(device)
    return memory_allocated() + wt.memory.stats().cached_bytes


def reset_peak_memory_stats(device: Any = None) -> None:
    require_only_device(device)
    wt.memory.reset_peak()
