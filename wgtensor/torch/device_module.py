"""`torch.webgpu`: what `torch.cuda` is to CUDA."""

from __future__ import annotations

import functools
import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

import wgtensor as wt
from wgtensor.gpu.device import is_open
from wgtensor.gpu.installed import has_driver
from wgtensor.torch import memory_counters
from wgtensor.torch.memory_counters import *  # noqa: F403
from wgtensor.torch.randomness import GENERATOR, restore_state, saved_state
from wgtensor.torch.streams import current_stream, set_stream, stream  # noqa: F401
from wgtensor.torch.tensors import TORCH_DTYPES, require_our_device

Stream, Event, default_stream = torch.Stream, torch.Event, current_stream
mem_get_info = memory_counters.get_memory_info
_initialized = True  # Without it, `checkpoint` would draw other numbers as it recomputes.
_has_driver = functools.cache(has_driver)


def is_available() -> bool:
    """Whether a driver is installed. It loads none, since optimizers and imports ask."""
    return is_open() or _has_driver()


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    require_our_device(device)


def device(device: Any) -> AbstractContextManager[None]:
    require_our_device(device)
    return nullcontext()


def get_device_name(device: Any = None) -> str:
    require_our_device(device)
    return wt.adapter_info().name


def get_device_capability(device: Any = None) -> dict[str, Any]:
    require_our_device(device)
    return {"supported_dtypes": set(TORCH_DTYPES.values())}


def synchronize(device: Any = None) -> None:
    """Wait for all queued work, and raise any index error that it found."""
    require_our_device(device)
    wt.synchronize()


def manual_seed(seed: int) -> None:
    GENERATOR.manual_seed(int(seed))


manual_seed_all = manual_seed


def seed() -> None:
    manual_seed(secrets.randbits(64))


seed_all = seed


def initial_seed() -> int:
    return GENERATOR.initial_seed()


def get_rng_state(device: Any = None) -> torch.Tensor:
    require_our_device(device)
    return saved_state(GENERATOR)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    require_our_device(device)
    restore_state(GENERATOR, new_state)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported() -> bool:
    return True
