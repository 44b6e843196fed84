"""Results cached on the buffer that they were derived from, such as an index's grouping."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.recording import Placeholder, Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import recording_into, state
from wgtensor.kernels.layout import Layout

# Per buffer. The least recently used goes first. A result for part of the buffer counts as that
# share of one, so that an index that is split into pieces keeps the groupings of all of them.
MAX_DERIVED = 8
SMALLEST_SHARE = 1 / 32

Build = Callable[[Array], tuple[Array, ...]]


class InputDerivation(NamedTuple):
    """A result derived from a recording's input. Each replay looks it up on the real buffer."""

    source: Array
    key: Hashable
    build: Build
    placeholders: tuple[Array, ...]


class DerivingRecording(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.derivations: list[InputDerivation] = []


def is_derived(array: Array, key: Hashable) -> bool:
    return array.buffer is not None and (key, array.layout) in array.buffer.derived


def derived(array: Array, key: Hashable, build: Build) -> tuple[Array, ...]:
    """`build(array)`, whose results must not share the array's buffer."""
    buffer, recording = array.buffer, state.recording
    if buffer is None:
        return build(array)
    with devices.get().lock:
        results: tuple[Array, ...] | None = buffer.derived.pop((key, array.layout), None)
        if results is None:
            if isinstance(recording, DerivingRecording) and buffer in recording.inputs:
                with recording_into(Recording()):  # Only to learn the results' sizes.
                    results = build(array)
                recording.derivations.append(InputDerivation(array, key, build, results))
                # What is derived from these in turn is looked up in the same way.
                recording.inputs |= {each.buffer for each in results if each.buffer is not None}
            else:
                with recording_into(recording if isinstance(buffer, Placeholder) else None):
                    results = build(array)
            _make_room(buffer, array)
        buffer.derived[key, array.layout] = results
    return results


def _make_room(buffer: Buffer, array: Array) -> None:
    def share(layout: Layout) -> float:
        return min(1, max(SMALLEST_SHARE, layout.size * array.dtype.itemsize / buffer.nbytes))

    cached = [each for each in buffer.derived if isinstance(each, tuple)]
    held = share(array.layout) + sum(share(layout) for _, layout in cached)
    for key in cached:
        if held <= MAX_DERIVED:
            return
        held -= share(key[1])
        del buffer.derived[key]
