"""Finds the plan for some work on some arrays, or makes it, and runs it.

A *trace* is a function of a description and of arrays. It is run on placeholders, so its launchers
only record. Both come from the key, so a plan can depend on nothing else: on no data, and on no
constant's value, which each run supplies.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from wgtensor.dtypes import DType
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.plan import Late, Placeholder, Plan, Recording, Restart, Unplannable, planned_from
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import Array
from wgtensor.kernels.families import Family, split
from wgtensor.kernels.launch import call_recording, state
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.tuning import for_device

if TYPE_CHECKING:
    from wgtensor.gpu.context import Device

V = TypeVar("V")

MAX_CACHED_STEPS = 2**15  # In one cache. A step takes under a kilobyte of host memory.
NUMBERS_PER_STEP = 4  # About so many of a key's numbers stand for one step.
EAGER_KINDS = 2048
EAGER_PATIENCE = 4  # New sizes that an eager op meets before its plan gets formulas.

# It gives arrays, and whatever else the caller needs, which may have sizes in it.
Trace = Callable[[Any, list[Array]], tuple[Sequence[Array], Any]]
Commit = Callable[[list[Array], Any], object]
_Place = tuple[int | None, DType, Layout, Any]  # An array, with a slot in place of its buffer.


class _Call(NamedTuple):
    """A plan, with what comes before it and the way from its slots to arrays."""

    plan: Plan
    draws: Sequence[Callable[[], Sequence[int]]]
    ahead: Sequence[tuple[Callable[..., Any], _Place, Sequence[Any], Sequence[int]]]
    results: Sequence[_Place]
    extra: Any
    is_atomic: bool  # Whether Ctrl-C could leave its tail, or the taking of its results, half done.
    # Most eager ops are one dispatch into one new buffer, which then needs none of a plan's loops.
    only_step: tuple[Any, ...] | None


class _Recent(Generic[V]):
    """Keeps at least the last used entries that weigh `MAX_CACHED_STEPS` together, and about twice
    that at most. A hit in `new` needs no bookkeeping."""

    def __init__(self) -> None:
        self.new: dict[Hashable, V] = {}
        self._old: dict[Hashable, V] = {}
        self._weight = 0

    def take_old(self, key: Hashable) -> V | None:
        return self._old.pop(key, None) if self._old else None

    def add(self, key: Hashable, value: V, weight: int) -> None:
        if self._weight + weight > MAX_CACHED_STEPS and self.new:
            self._old, self.new, self._weight = self.new, {}, 0
        self.new[key] = value
        self._weight += weight


class PlanCache:
    """Keeps the plans for `size` kinds of call, or more. The caller holds the device's lock."""

    # Plans from an earlier one are void. It is no count, which a family would make a variable of.
    epoch = object()

    def __init__(self, size: int, patience: int = 0, label: str | None = None) -> None:
        self.size, self.patience, self.label = size, patience, label
        self.made = 0
        self.per_call = 1  # The most plans that one call has run. Each host read adds one.
        self._calls: _Recent[_Call] = _Recent()
        self._families: _Recent[Family] = _Recent()

    def run(
        self,
        device: Device,
        trace: Trace,
        description: Any,
        arrays: Sequence[Array],
        donated: Collection[Buffer] = (),
        commit: Commit | None = None,
    ) -> tuple[list[Array], Any]:
        """The trace's results. It may write over the `donated` buffers.

        An error changes nothing, and Ctrl-C cannot come between the writes and `commit`.
        """
        slots: dict[Buffer, int] = {}
        numbers = []
        parts: list[Any] = [trace, description, self.epoch, for_device(device).name]
        for x in arrays:
            if (buffer := x.buffer) is None:
                numbers.append(x.bits)
                parts.append((x.dtype, x.layout))
            else:
                slot = slots.setdefault(buffer, len(slots))
                parts.append((x.dtype, x.layout, slot, buffer.nbytes, buffer in donated))
        key = tuple(parts)
        call = self._calls.new.get(key) or self._find(key)
        plan, draws, ahead, places, extra, is_atomic, only_step = call
        if only_step and commit is None and device.timer is None:
            pipeline, pick, params, grid, nbytes, dtype, layout = only_step
            result = Array(device.allocate(nbytes), dtype, layout)
            device.dispatch(pipeline, pick([*slots, result.buffer]), params, grid)
            return [result], extra
        buffers: list[Any] = [*slots, *plan.spare]
        try:
            for draw in draws:
                numbers += draw()
            for function, (own, dtype, layout, _), args, filled in ahead:
                found = function(Array(buffers[own], dtype, layout), *args)  # type: ignore[index]
                for slot, x in zip(filled, found or ()):
                    buffers[slot] = x.buffer
            plan.start(device, buffers, numbers, self.label)
            results = []
            for own, dtype, layout, bits in places:
                if type(bits) is Late:
                    bits = numbers[bits.number]
                results.append(Array(None if own is None else buffers[own], dtype, layout, bits))
            if is_atomic and (commit or plan.tail):
                with uninterrupted():
                    plan.finish(device, buffers, numbers, self.label)
                    if commit:
                        commit(results, extra)
                return results, extra
            if plan.tail or plan.checked:
                plan.finish(device, buffers, numbers, self.label)
            if commit:
                commit(results, extra)
            return results, extra
        except BaseException:
            buffers.clear()  # The traceback would keep the scratch buffers from the pool.
            results = []
            raise

    def _weight(self, steps: int) -> int:
        return max(steps, MAX_CACHED_STEPS // (self.size * self.per_call), 1)

    def _find(self, key: tuple[Any, ...]) -> _Call:
        call = self._calls.take_old(key) or self._from_family(key)
        self._calls.add(key, call, self._weight(call.plan.length))
        return call

    def _from_family(self, key: tuple[Any, ...]) -> _Call:
        form, numbers = split(key)
        if (family := self._families.new.get(form)) is None:
            family = self._families.take_old(form) or Family(numbers)
            self._families.add(form, family, self._weight(len(numbers) // NUMBERS_PER_STEP))
        call: _Call | None = family.find(numbers)
        if call is not None:
            return call
        if family.is_refused:
            raise Unplannable
        try:
            if family.is_due(numbers, self.patience):
                call = family.generalise(key, numbers, _traced)
            call = call or _traced(key)
        except Unplannable:
            family.is_refused = not family.has_plans
            raise
        family.has_plans = True
        self.made += 1
        return call


def _recorded(key: tuple[Any, ...]) -> tuple[Recording, Sequence[Array], Any]:
    """A signal's handler may use tensors, so it must not run inside a recording. But compiling a
    graph's shaders can take seconds, so a signal ends the recording, and the next gets further."""
    trace, description, _, _, *given = key
    progress = 0
    while True:
        recording = Recording()
        recording.restarts_after = progress
        with suppress(Restart), uninterrupted():
            arrays = _stand_ins(given, recording)
            results, extra = call_recording(recording, trace, description, arrays)
            return recording, results, extra
        progress = 2 * len(recording.dispatches)


def _traced(key: tuple[Any, ...]) -> _Call:
    recording, results, extra = _recorded(key)
    outputs = [x.buffer for x in results if x.buffer is not None]
    plan, slots = planned_from(recording, outputs)

    def place_of(x: Array) -> _Place:
        return (None if x.buffer is None else slots[x.buffer]), x.dtype, x.layout, x.bits

    ahead = [
        (function, place_of(x), args, tuple([slots[each.buffer] for each in found]))
        for function, x, args, found in recording.ahead
    ]
    is_atomic = len(plan.tail) + len(results) > 1 or bool(plan.checked)
    places = list(map(place_of, results))
    only_step = None if recording.draws or ahead else _only_step(plan, places)
    return _Call(plan, tuple(recording.draws), ahead, places, extra, is_atomic, only_step)


def _only_step(plan: Plan, places: Sequence[_Place]) -> tuple[Any, ...] | None:
    if not len(plan.head) == plan.length == len(plan.spare) == len(places) == 1:
        return None
    (pipeline, pick, params, grid, taken, *_), (slot, dtype, layout, _) = plan.head[0], places[0]
    if not isinstance(params, bytes) or [own for own, _ in taken] != [slot]:
        return None
    return pipeline, pick, params, grid, taken[0][1], dtype, layout


def _stand_ins(given: Sequence[Any], recording: Recording) -> list[Array]:
    arrays, views = [], list[list[Array]]()
    for dtype, layout, *in_memory in given:
        if not in_memory:
            arrays.append(Array(None, dtype, layout, recording.late()))
            continue
        slot, nbytes, is_donated = in_memory
        if slot == len(views):
            views.append([Array(recording.input(nbytes, is_donated), dtype, layout)])
        # A kernel binds and loads an array once, however often it is used.
        same = [x for x in views[slot] if x.dtype is dtype and x.layout == layout]
        if not same:
            views[slot] += (same := [Array(views[slot][0].buffer, dtype, layout)])
        arrays.append(same[0])
    return arrays


EAGER = PlanCache(EAGER_KINDS, EAGER_PATIENCE)


def planned(
    trace: Trace, description: Any, arrays: Sequence[Array], donated: Collection[Buffer] = ()
) -> tuple[Sequence[Array], Any]:
    """`trace(description, arrays)`, through a plan wherever it can have one."""
    if state.recording is None:
        try:
            with (device := devices.get()).lock:
                return EAGER.run(device, trace, description, arrays, donated)
        except Unplannable:
            pass
    return trace(description, list(arrays))


def forget_plans() -> None:
    """After a change to a setting that traces read."""
    PlanCache.epoch = object()


def is_input(array: Array) -> bool:
    """Whether a run has its data before the first dispatch."""
    recording, buffer = state.recording, array.buffer
    return (
        recording is not None and buffer in recording.inputs and buffer not in recording.overwritten
    )


def run_ahead(
    function: Callable[..., Any], array: Array, args: Sequence[Any], results: Sequence[Array] = ()
) -> None:
    """Have each run begin with `function(array, *args)`, on the real form of an input.

    That can use what is cached on the buffer. The arrays that it gives fill the `results`.
    """
    recording = state.recording
    assert recording is not None
    for other, x, given, _ in recording.ahead if not results else ():
        if (
            other is function
            and x.buffer is array.buffer
            and (x.layout, given) == (array.layout, args)
        ):
            return
    recording.ahead.append((function, array, args, results))
    for each in results:
        assert type(each.buffer) is Placeholder
        recording.inputs[each.buffer] = None
