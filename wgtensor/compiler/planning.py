"""A graph as a function on arrays: fused and recorded once, then replayed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from wgtensor.compiler.fusion import run_fused
from wgtensor.compiler.tracing import Traced, ancestors
from wgtensor.core.value import Value
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.recording import LateWord, Placeholder, Replay
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.derived import DerivingRecording, derived
from wgtensor.kernels.elementwise import copy, in_memory, packed
from wgtensor.kernels.launch import recording_into

MAX_PLANS = 4  # Each holds its own scratch buffers.

# Takes a function for the late words. That may have effects, so it comes after every allocation.
Run = Callable[[Callable[[], Sequence[int]]], list[Array]]


class Executable:
    """`stops` are nodes to take as inputs, though the graph could compute them."""

    def __init__(
        self, outputs: Sequence[Value], effects: Sequence[Traced], stops: Sequence[Traced] = ()
    ) -> None:
        self.outputs, self.effects = outputs, effects
        stopping = set(stops)
        sources = [
            node
            for node in ancestors([*outputs, *effects], stopping)
            if node.primitive is None or node in stopping
        ]
        self.inputs = [node for node in sources if node.late is None]
        self.late = [node for node in sources if node.late is not None]
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def planned(self, given: Mapping[Traced, Array], donated: Mapping[Traced, int]) -> Run:
        """All that is slow, and changes nothing. See `run_fused` for `donated`."""
        arrays = [in_memory(given[node]) for node in self.inputs]
        donated = {node: donated[node] for node in self.inputs if node in donated}
        with devices.get().lock:
            placements = tuple(map(_placement, arrays))
            if self._plans and (placements, *donated) not in self._plans:
                # Slices at ever new offsets would each need a plan, so those that moved are copied.
                first = next(iter(self._plans))[0]
                arrays = [
                    x if own == old else packed(x)
                    for x, own, old in zip(arrays, placements, first, strict=True)
                ]
                placements = tuple(map(_placement, arrays))
            key = placements, *donated
            if key not in self._plans:
                if len(self._plans) >= MAX_PLANS:
                    self._plans.popitem()
                self._plans[key] = _Plan(self, arrays, donated)
            return functools.partial(self._plans[key].run, arrays)


def _placement(array: Array) -> Hashable:
    return array.buffer and (array.layout, array.buffer.nbytes)


class _Plan:
    """The dispatches for inputs of given layouts."""

    def __init__(
        self, executable: Executable, arrays: Sequence[Array], donated: Mapping[Traced, int]
    ) -> None:
        recording = DerivingRecording()
        self._inputs = [x.buffer and Placeholder(x.buffer.nbytes) for x in arrays]
        recording.inputs = {buffer for buffer in self._inputs if buffer is not None}
        given = {
            node: Array(buffer, array.dtype, array.layout)
            for node, buffer, array in zip(executable.inputs, self._inputs, arrays, strict=True)
        }
        given |= {node: from_bits(LateWord(node.late or 0), node.dtype) for node in executable.late}
        with recording_into(recording):
            results = run_fused(executable.outputs, executable.effects, given, recording, donated)
            self._outputs = [copy(x) if isinstance(x.bits, LateWord) else x for x in results]
        self._derivations = recording.derivations
        supplied = recording.inputs | {
            x.buffer for each in self._derivations for x in each.placeholders if x.buffer
        }
        buffers = dict.fromkeys(output.buffer for output in self._outputs)
        self._fresh = [b for b in buffers if isinstance(b, Placeholder) and b not in supplied]
        self._replay = Replay(recording, {*supplied, *self._fresh})

    def run(self, arrays: Sequence[Array], read_late: Callable[[], Sequence[int]]) -> list[Array]:
        device = devices.get()
        buffers: dict[Buffer, Buffer] = {}

        def supply(placeholder: Buffer | None, array: Array) -> None:
            if placeholder is not None and array.buffer is not None:
                buffers[placeholder] = array.buffer

        def real(array: Array) -> Array:
            buffer = array.buffer and buffers.get(array.buffer, array.buffer)
            return Array(buffer, array.dtype, array.layout, array.bits)

        for placeholder, array in zip(self._inputs, arrays, strict=True):
            supply(placeholder, array)
        for source, key, build, placeholders in self._derivations:
            results = derived(real(source), key, build)
            for stand_in, array in zip(placeholders, results, strict=True):
                supply(stand_in.buffer, array)
        # Results get fresh buffers in every call, so a later call never overwrites them.
        buffers |= {placeholder: device.allocate(placeholder.nbytes) for placeholder in self._fresh}
        self._replay.run(buffers, read_late())
        return [real(output) for output in self._outputs]
