"""The device's random generator. As in PyTorch, all threads share it."""

from __future__ import annotations

import struct
from typing import Any

import torch

from wgtensor.core.state import state as thread_state
from wgtensor.ops.factories.generator import Generator

_STATE = struct.Struct("<QQ")

GENERATOR = Generator().manual_seed(torch.initial_seed())


def generator_for(given: torch.Generator | None) -> Generator:
    """PyTorch cannot make a generator on this device, so one on the CPU seeds each draw."""
    if given is None:
        return GENERATOR
    return Generator().manual_seed(int(torch.randint(2**63 - 1, (), generator=given, device="cpu")))


def saved_state(generator: Generator) -> torch.Tensor:
    """The seed and the count of draws, as bytes on the CPU."""
    packed = bytearray(_STATE.pack(generator._seed, generator._draws))
    saved = torch.frombuffer(packed, dtype=torch.uint8)
    if late := _exported_draws():
        late.mark(generator, saved)
    return saved


def restore_state(generator: Generator, state: torch.Tensor) -> Generator:
    if state.dtype != torch.uint8 or state.shape != (_STATE.size,):
        found = f"{tuple(state.shape)} of {state.dtype}"
        raise RuntimeError(f"a webgpu random state is {_STATE.size} bytes, not {found}")
    if late := _exported_draws():  # As `checkpoint` does, to draw the same mask again.
        late.rewind(generator, state)
    else:
        generator._seed, generator._draws = _STATE.unpack(bytes(state.tolist()))
    return generator


def _exported_draws() -> Any:
    """During an export, the page counts the draws in the generator's place."""
    return getattr(thread_state.capture, "late", None)
