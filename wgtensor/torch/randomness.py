"""The device's random generator. As in PyTorch, all threads share it."""

from __future__ import annotations

import struct

import torch

from wgtensor.cells.counts import write_count
from wgtensor.core.export import is_exporting, refuse_export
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
    seed, draws = generator._position()
    packed = bytearray(_STATE.pack(seed, 0 if is_exporting() else draws % 2**64))
    saved = torch.frombuffer(packed, dtype=torch.uint8)
    if is_exporting():  # The page counts the draws. `checkpoint` hands this very tensor back.
        saved.exported_draws = draws
    return saved


def restore_state(generator: Generator, state: torch.Tensor) -> Generator:
    if state.dtype != torch.uint8 or state.shape != (_STATE.size,):
        found = f"{tuple(state.shape)} of {state.dtype}"
        raise RuntimeError(f"a webgpu random state is {_STATE.size} bytes, not {found}")
    if is_exporting() and hasattr(state, "exported_draws"):
        write_count(generator._draws, state.exported_draws)
    else:
        refuse_export("it restores a random state from outside it")
        generator._restart(*_STATE.unpack(bytes(state.tolist())))
    return generator
