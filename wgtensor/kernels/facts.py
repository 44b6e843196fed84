"""Results cached on the buffer that they were derived from, such as an index's grouping."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from wgtensor.gpu import device as devices
from wgtensor.gpu.recording import Placeholder, Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import recording_into, state

MAX_FACTS = 8  # Per buffer. The least recently used goes first.

Build = Callable[[Array], tuple[Array, ...]]


class InputFact(NamedTuple):
    """A fact about a recording's input, which each replay looks up on the real buffer."""

    source: Array
    key: Hashable
    build: Build
    placeholders: tuple[Array, ...]


class FactRecording(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.input_facts: list[InputFact] = []


def is_known(array: Array, key: Hashable) -> bool:
    return array.buffer is not None and (key, array.layout) in array.buffer.facts


def fact(array: Array, key: Hashable, build: Build) -> tuple[Array, ...]:
    """`build(array)`, whose results must not share the array's buffer."""
    buffer, recording = array.buffer, state.recording
    if buffer is None:
        return build(array)
    with devices.get().lock:
        results: tuple[Array, ...] | None = buffer.facts.pop((key, array.layout), None)
        if results is None:
            if isinstance(recording, FactRecording) and buffer in recording.inputs:
                with recording_into(Recording()):  # Only to learn the results' sizes.
                    results = build(array)
                recording.input_facts.append(InputFact(array, key, build, results))
            else:
                with recording_into(recording if isinstance(buffer, Placeholder) else None):
                    results = tuple(result.hold() for result in build(array))
            derived = [each for each in buffer.facts if isinstance(each, tuple)]
            if len(derived) >= MAX_FACTS:
                del buffer.facts[derived[0]]
        buffer.facts[key, array.layout] = results
    return results
