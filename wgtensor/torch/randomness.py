"""The device's random generator. As in PyTorch, all threads share it."""

from __future__ import annotations

import ctypes
import struct
from typing import Any
from weakref import WeakValueDictionary

import torch

from wgtensor.cells.counts import write_count
from wgtensor.core.export import is_exporting, refuse_export
from wgtensor.ops.factories.generator import Generator
from wgtensor.torch import private

_STATE = struct.Struct("<QQ")
STATE_BYTES = _STATE.size
# A `torch.Generator("webgpu")` has a CPU generator's state after its own.
_STATE_SIZES = STATE_BYTES, STATE_BYTES + torch.Generator().get_state().nbytes

GENERATOR = Generator().manual_seed(torch.initial_seed())
# By their C++ objects, since a kernel may be handed another Python object for the same one.
DEVICE_GENERATORS: WeakValueDictionary[int, Any] = WeakValueDictionary()


def generator_for(given: torch.Generator | None) -> Generator:
    """A generator on the CPU seeds each draw."""
    if given is None:
        return GENERATOR
    if (ours := DEVICE_GENERATORS.get(private.identity_of(given))) is not None:
        stream: Generator = ours.stream
        return stream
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
    if state.dtype != torch.uint8 or state.ndim != 1 or state.nbytes not in _STATE_SIZES:
        found = f"{tuple(state.shape)} of {state.dtype}"
        raise RuntimeError(f"a webgpu random state is {_STATE.size} bytes, not {found}")
    if is_exporting() and hasattr(state, "exported_draws"):
        write_count(generator._draws, state.exported_draws)
    else:
        refuse_export("it restores a random state from outside it")
        generator._restart(*_STATE.unpack(_first_bytes(state)))
    return generator


def _first_bytes(state: torch.Tensor) -> bytes:
    """`fork_rng` comes here in CPU programs too, whose tracers and transforms must see no op."""
    if type(state) is torch.Tensor and state.is_cpu and state.is_contiguous() and state.data_ptr():
        return ctypes.string_at(state.data_ptr(), STATE_BYTES)
    return bytes(state[:STATE_BYTES].tolist())
