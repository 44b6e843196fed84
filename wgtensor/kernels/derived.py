"""Results cached on the buffer that they were derived from, such as an index's grouping."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from wgtensor.errors import running_call
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.plan import Placeholder, Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import recording_into, state
from wgtensor.kernels.layout import Layout

# Per buffer. The least recently used goes first. A result for part of the buffer counts as that
# share of one, so that an index that is split into pieces keeps the groupings of all of them.
MAX_DERIVED = 8
SMALLEST_SHARE = 1 / 32

Build = Callable[[Array], tuple[Array, ...]]


class Derivation(NamedTuple):
    """A result derived from a plan's input. Each run looks it up on the real buffer."""

    source: Array
    key: Hashable
    build: Build
    placeholders: tuple[Array, ...]


class DerivingRecording(Recording):
    """A recording for inputs that are at hand, so their cached results can be further inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.real: dict[Buffer, Buffer] = {}  # By their placeholders.
        self.derivations: list[Derivation] = []

    def stand_in(self, buffer: Buffer) -> Placeholder:
        placeholder = Placeholder(buffer.nbytes)
        self.real[placeholder] = buffer
        self.inputs.add(placeholder)
        return placeholder

    def derive(self, array: Array, key: Hashable, build: Build) -> tuple[Array, ...]:
        with recording_into(None):
            found = derived(with_buffers(array, self.real), key, build)
        stand_ins = {x.buffer: self.stand_in(x.buffer) for x in found if x.buffer is not None}
        results = tuple([with_buffers(x, stand_ins) for x in found])
        self.derivations.append(Derivation(array, key, build, results))
        return results


def with_buffers(array: Array, buffers: Mapping[Buffer, Buffer]) -> Array:
    buffer = array.buffer and buffers.get(array.buffer, array.buffer)
    return Array(buffer, array.dtype, array.layout, array.bits)


def is_derived(array: Array, key: Hashable) -> bool:
    if state.recording is not None:
        state.recording.derived_lookups += 1
    return array.buffer is not None and (key, array.layout) in array.buffer.derived


def derived(array: Array, key: Hashable, build: Build) -> tuple[Array, ...]:
    """`build(array)`, whose results must not share the array's buffer."""
    buffer, recording = array.buffer, state.recording
    if recording is not None:
        recording.derived_lookups += 1
    if buffer is None:
        return build(array)
    with devices.get().lock:
        results: tuple[Array, ...] | None = buffer.derived.pop((key, array.layout), None)
        if results is None:
            if (
                isinstance(recording, DerivingRecording)
                and buffer in recording.inputs
                and buffer not in recording.overwritten
            ):
                results = recording.derive(array, key, build)
            else:
                results = _built(array, build, recording if type(buffer) is Placeholder else None)
            if recording is not None:  # The cache reads them too.
                recording.read_only.update([each.buffer for each in results])
            _make_room(buffer, array)
        buffer.derived[key, array.layout] = results
    return results


def _built(array: Array, build: Build, recording: Recording | None) -> tuple[Array, ...]:
    """Later calls use the results, so a check that fails in this one must not affect them."""
    call = running_call()
    doubt = call.doubt
    try:
        call.doubt = None
        with recording_into(recording):
            return build(array)
    finally:
        call.doubt = doubt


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
