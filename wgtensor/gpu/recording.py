"""Records dispatches over placeholder buffers, plans their memory, and replays them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Binding, Block, Buffer, Window
from wgtensor.gpu.grid import Grid

if TYPE_CHECKING:
    from wgtensor.gpu.pipelines import Pipeline


class LateWord(int):
    """A parameter that each replay supplies, by this number."""


FAULT_TICKET = LateWord(-1)


class Placeholder(Buffer):
    """Stands for a buffer that a replay supplies or plans."""

    __slots__ = ()

    def __init__(self, nbytes: int) -> None:
        super().__init__(Block(None, 0), nbytes, nbytes > devices.get().max_binding)


class Dispatch(NamedTuple):
    pipeline: Pipeline
    bindings: Sequence[Binding]
    words: Sequence[int]
    grid: Grid
    op: str


class Recording:
    def __init__(self) -> None:
        self.dispatches: list[Dispatch] = []
        self.op = "compile"  # What a profile calls the dispatches that come next.
        self.fault_record = Placeholder(0)
        self.inputs: set[Buffer] = set()


class _Step(NamedTuple):
    dispatch: Dispatch
    bind_group: Any  # None where a buffer changes from call to call.
    params: bytes | None  # None where a word does.


class Replay:
    """A recording whose scratch buffers are fixed. The caller supplies the `open` ones."""

    def __init__(self, recording: Recording, open_buffers: set[Buffer]) -> None:
        device = devices.get()
        self._fault_record = recording.fault_record
        scratch = plan_scratch(recording.dispatches, {*open_buffers, self._fault_record})
        self._steps = []
        for dispatch in recording.dispatches:
            bindings = [_substitute(binding, scratch) for binding in dispatch.bindings]
            is_open = any(isinstance(buffer_of(binding), Placeholder) for binding in bindings)
            is_late = any(isinstance(word, LateWord) for word in dispatch.words)
            self._steps.append(
                _Step(
                    dispatch._replace(bindings=bindings),
                    None if is_open else device.bind_group(dispatch.pipeline, bindings),
                    None if is_late else dispatch.pipeline.pack(*dispatch.words),
                )
            )

    def run(self, buffers: dict[Buffer, Buffer], late_words: Sequence[int]) -> None:
        device = devices.get()
        with device.lock:  # Two threads must not interleave their uses of the scratch buffers.
            for (pipeline, bindings, words, grid, op), bind_group, params in self._steps:
                if params is None:
                    ticket = 0
                    if self._fault_record in bindings:
                        buffers[self._fault_record], ticket = device.fault_record()
                    late = [*late_words, ticket]
                    params = pipeline.pack(*[late[w] if type(w) is LateWord else w for w in words])
                if bind_group is None:
                    bindings = [_substitute(binding, buffers) for binding in bindings]
                device.dispatch(pipeline, bindings, params, grid, bind_group, op)


def buffer_of(binding: Binding) -> Buffer:
    return binding.buffer if isinstance(binding, Window) else binding


def _substitute(binding: Binding, buffers: Mapping[Buffer, Buffer]) -> Binding:
    if isinstance(binding, Window):
        return Window(buffers.get(binding.buffer, binding.buffer), binding.offset, binding.nbytes)
    return buffers.get(binding, binding)


def plan_scratch(dispatches: Sequence[Dispatch], skip: set[Buffer]) -> dict[Buffer, Buffer]:
    """Give each placeholder a buffer, shared between those whose lifetimes do not overlap."""
    device = devices.get()
    uses = [
        [each for each in dict.fromkeys(map(buffer_of, dispatch.bindings)) if each not in skip]
        for dispatch in dispatches
    ]
    last_use = {buffer: step for step, buffers in enumerate(uses) for buffer in buffers}
    planned: dict[Buffer, Buffer] = {}
    idle: list[Buffer] = []
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            if isinstance(buffer, Placeholder) and buffer not in planned:
                size = device.pool.size_class(buffer.nbytes)
                fits = [b for b in idle if b.block.size >= size and b.oversized == buffer.oversized]
                if fits:
                    planned[buffer] = min(fits, key=lambda each: each.block.size)
                    idle.remove(planned[buffer])
                else:
                    planned[buffer] = device.allocate(buffer.nbytes)
        idle += [planned[b] for b in buffers if b in planned and last_use[b] == step]
    return planned
