"""A plan: a flat list of dispatches over placeholder buffers, which can run any number of times.

A plan holds no memory. A run is given its inputs' buffers and its late numbers, takes each scratch
buffer from the pool when it is first bound, and gives it back after its last use, as eager code
would. Every parameter that may change between runs is a `Late`, which works out its own word.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.dtypes import WORD_MASK
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Binding, Block, Buffer, Window
from wgtensor.gpu.grid import Grid
from wgtensor.interrupts import uninterrupted

if TYPE_CHECKING:
    from wgtensor.gpu.pipelines import Pipeline

_NO_BLOCK = Block(None, 0)


class Late:
    """Stands for the bits of one of a run's numbers.

    It is no int, so a launcher cannot choose its kernel by a value that the next run will change.
    A launcher may only cut it into words.
    """

    __slots__ = ("number", "shift")

    def __init__(self, number: int, shift: int = 0) -> None:
        self.number, self.shift = number, shift

    def __rshift__(self, bits: int) -> Late:
        return Late(self.number, self.shift + bits)

    def __and__(self, mask: int) -> Late:
        assert mask == WORD_MASK
        return self

    def word(self, numbers: Sequence[int]) -> int:
        return numbers[self.number] >> self.shift & WORD_MASK


CHECK_SLOT = Late(-1)  # In the fault record. A run adds it after its numbers.


class Placeholder(Buffer):
    """Stands for a buffer that each run is given, or takes from the pool."""

    __slots__ = ()

    def __init__(self, nbytes: int) -> None:
        super().__init__(_NO_BLOCK, nbytes, nbytes > devices.get().max_binding)


class Dispatch(NamedTuple):
    pipeline: Pipeline
    bindings: Sequence[Binding]
    words: Sequence[Any]  # Each is an int or a `Late`.
    grid: Grid
    op: str

    def params(self, numbers: Sequence[int]) -> bytes:
        return self.pipeline.pack(*[x.word(numbers) if type(x) is Late else x for x in self.words])


class Recording:
    """Takes the launchers' dispatches in place of the device, to become a plan."""

    def __init__(self) -> None:
        self.dispatches: list[Dispatch] = []
        self.op = ""  # What a profile calls the dispatches that come next.
        self.fault_record = Placeholder(0)
        self.derived_lookups = 0  # How often a launcher has asked for what is cached on a buffer.
        self.inputs: set[Buffer] = set()
        self.read_only: set[Buffer | None] = set()  # Something outside the plan still reads these.
        self.overwritten: dict[Buffer, int] = {}  # Inputs, each with its first dispatch to write.

    def overwrite(self, buffer: Buffer) -> None:
        """The dispatches that come next write over the buffer's contents."""
        buffer.derived.clear()
        if buffer in self.inputs:
            self.overwritten.setdefault(buffer, len(self.dispatches))


class Plan:
    """A run that fails has written nothing that anyone can see.

    Up to the first dispatch that writes over an input, that is plain. The rest, the *tail*, gets
    all of its memory beforehand and runs with Ctrl-C put off, so nothing can stop it halfway.
    """

    def __init__(self, recording: Recording, outputs: Collection[Buffer]) -> None:
        self.dispatches = dispatches = recording.dispatches
        self.fault_record = recording.fault_record
        self._overwritten = list(recording.overwritten)
        lasting = {*recording.inputs, *outputs, self.fault_record}
        start = min(recording.overwritten.values(), default=len(dispatches))
        self._head = list(zip(dispatches[:start], _last_uses(dispatches, lasting)))
        self._tail = dispatches[start:]
        self._has_checks = any(self.fault_record in each.bindings for each in dispatches)
        self._outputs = list(outputs) if self._has_checks else []
        self._reserved = shared_scratch(self._tail, lasting, dispatches[:start])
        self._reserved.update({each: each for each in outputs if each not in recording.inputs})

    def run(
        self,
        buffers: dict[Buffer, Buffer],
        numbers: Sequence[int],
        commit: Callable[[], object],
        label: str | None = None,
    ) -> None:
        """`buffers` has the inputs, and by `commit` the outputs. Hold the device's lock.

        `commit` ends the tail. It must give the new values to whatever held an overwritten input.
        With a `label`, a profile shows it and each dispatch's op, and not the running call's name.
        """
        device, numbers = devices.get(), [*numbers, 0]

        def queue(dispatch: Dispatch) -> None:
            if self._has_checks and self.fault_record in dispatch.bindings:
                numbers[-1] = device.add_check()
            bindings = [buffers.get(x) or _real(x, buffers) for x in dispatch.bindings]  # type: ignore[arg-type]
            op = f"{label}: {dispatch.op.lower()}" if label and device.timer else None
            device.dispatch(
                dispatch.pipeline, bindings, dispatch.params(numbers), dispatch.grid, op
            )

        try:
            if self._has_checks:
                buffers[self.fault_record] = device.fault_record
            for dispatch, finished in self._head:
                queue(dispatch)
                for placeholder in finished:
                    del buffers[placeholder]
            for placeholder, shared in self._reserved.items():
                buffers[placeholder] = _real(shared, buffers)
            with uninterrupted():
                for placeholder in self._overwritten:
                    buffers[placeholder].derived.clear()
                for dispatch in self._tail:
                    queue(dispatch)
                for each in self._outputs:  # Fusion may have put its last write ahead of a check.
                    device.faults.pass_on([buffers[each]], [0])
                commit()
        finally:
            buffers.clear()  # A traceback would keep the scratch buffers from the pool.


def _real(binding: Binding, buffers: dict[Buffer, Buffer]) -> Any:
    """A placeholder gets its buffer when it is first bound."""
    if type(binding) is Placeholder:
        if (found := buffers.get(binding)) is None:
            found = buffers[binding] = devices.get().allocate(binding.nbytes)
        return found
    if type(binding) is Window:
        return Window(_real(binding.buffer, buffers), binding.offset, binding.nbytes)
    return binding


def buffers_of(dispatch: Dispatch) -> list[Buffer]:
    return [x.buffer if isinstance(x, Window) else x for x in dispatch.bindings]


def _last_uses(dispatches: Sequence[Dispatch], lasting: set[Buffer]) -> list[list[Buffer]]:
    """For each dispatch, the scratch placeholders that no later one binds."""
    last = {
        x.buffer if type(x) is Window else x: number
        for number, dispatch in enumerate(dispatches)
        for x in dispatch.bindings
    }
    found: list[list[Buffer]] = [[] for _ in dispatches]
    for buffer, number in last.items():
        if type(buffer) is Placeholder and buffer not in lasting:
            found[number].append(buffer)
    return found


def shared_scratch(
    dispatches: Sequence[Dispatch], lasting: set[Buffer], earlier: Sequence[Dispatch] = ()
) -> dict[Buffer, Buffer]:
    """For each scratch placeholder, the one whose buffer it takes, so that few are held at once.

    Those that the `earlier` dispatches bind already hold data, and so keep their own.
    """
    ends = _last_uses(dispatches, lasting)
    if not any(ends):
        return {}
    begun = {buffer for dispatch in earlier for buffer in buffers_of(dispatch)}
    size_class = devices.get().pool.size_class
    shared: dict[Buffer, Buffer] = {}
    idle: list[Buffer] = []

    def fits(free: Buffer, wanted: Buffer) -> bool:
        is_near = wanted.nbytes <= size_class(free.nbytes) <= 2 * size_class(wanted.nbytes)
        return is_near and free.oversized == wanted.oversized

    for dispatch, finished in zip(dispatches, ends, strict=True):
        for buffer in buffers_of(dispatch):
            if type(buffer) is Placeholder and buffer not in shared and buffer not in lasting:
                options = [] if buffer in begun else [x for x in idle if fits(x, buffer)]
                shared[buffer] = min(options, key=lambda each: each.nbytes, default=buffer)
                if options:
                    idle.remove(shared[buffer])
        idle += [shared[buffer] for buffer in finished]
    return shared
