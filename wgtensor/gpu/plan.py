"""A plan: a flat list of dispatches over numbered slots, which can run any number of times.

A plan holds no memory. A run is given its inputs' buffers and its late numbers, takes each scratch
buffer from the pool when it is first bound, and gives it back after its last use, as eager code
would. A plan is plain tuples, so `symbols.Formulas` can work one out anew for other sizes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.dtypes import WORD_MASK
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Binding, Block, Buffer, Window
from wgtensor.gpu.grid import Grid
from wgtensor.gpu.pool import Habits
from wgtensor.symbols import applied

if TYPE_CHECKING:
    from wgtensor.gpu.context import Device
    from wgtensor.gpu.pipelines import Pipeline

SMALL_SCRATCH = 2**13  # Bytes.
MOST_IDLE = 8  # Small buffers that wait in a plan's head for their next use.
LONG_PLAN = 8  # Dispatches. A shorter one serves an op, which a step calls on many tensors.
_NO_BLOCK = Block(None, 0)


class Unplannable(BaseException):
    """The work needs what no plan has, such as data on the host, and must run by itself.

    It has to pass through any `except Exception` on its way out.
    """


class Restart(BaseException):
    """Ends a recording so that a signal can be handled. It then begins again."""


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


CHECK_SLOT = Late(-1)  # In the fault record.
TURN = Late(-2)  # Of `Recording.repeat`.


class Placeholder(Buffer):
    """Stands for a buffer that each run is given, or takes from the pool."""

    __slots__ = ()

    def __init__(self, nbytes: int) -> None:
        super().__init__(_NO_BLOCK, nbytes, nbytes > devices.get().max_binding)


class Dispatch(NamedTuple):
    pipeline: Pipeline
    bindings: Sequence[Binding]
    words: Sequence[Any]  # Each is an int, a symbol or a `Late`.
    grid: Grid
    op: str


class Recording:
    """Takes the launchers' dispatches in place of the device, to become a plan."""

    def __init__(self) -> None:
        self.dispatches: list[Dispatch] = []
        self.op = ""  # What a profile calls the dispatches that come next.
        self.fault_record = Placeholder(0)
        self.inputs: dict[Buffer, None] = {}  # In the order of their slots.
        self.read_only: set[Buffer | None] = set()  # Something outside the plan still reads these.
        self.overwritten: dict[Buffer, int] = {}  # Inputs, each with its first dispatch to write.
        self.ahead: list[Any] = []  # See `kernels.plans.run_ahead`.
        self.draws: list[Callable[[], Sequence[int]]] = []  # Each gives a run more late numbers.
        # Whether it stands for eager code, which raises at once for a fault that the host knows.
        self.is_eager = True
        self.checks_ahead = True  # Whether an input's check runs by itself, before the plan.
        self.restarts_after = sys.maxsize  # So many dispatches, if a signal is waiting.
        self.derive: Callable[..., Any] | None = None  # In place of `kernels.derived.derivation`.
        self._numbers = 0

    def scratch(self, nbytes: int) -> Placeholder:
        return Placeholder(nbytes)

    def add(self, dispatch: Dispatch) -> None:
        self.dispatches.append(dispatch)

    # An export runs each of these several times, for the variants that other sizes call for.

    def step(self, position: int, launch: Callable[[], Any], base: Any = None) -> Any:
        """The result of a graph's step, which may write over a base."""
        return launch()

    def joined(self, launch: Callable[[], Any], specs: Callable[[], Sequence[Any]]) -> Any:
        """Some work's results, which are arrays of those specs."""
        return launch()

    def part(self, launch: Callable[[], object]) -> None:
        """Work that writes to buffers that exist, and changes nothing else that it is given."""
        launch()

    def repeat(self, times: int, launch: Callable[[Any, Any], Any], carried: Any) -> Any:
        """`carried = launch(turn, carried)`, for a whole array. The turn is only a parameter."""
        for turn in range(times):
            carried = launch(turn, carried)
        return carried

    def loop(self, launch: Callable[[], Any]) -> None:
        """A part, until the count that it gives is 0. That needs a read, as only a page can."""
        raise Unplannable

    def input(self, nbytes: int, is_donated: bool) -> Placeholder:
        self.inputs[placeholder := Placeholder(nbytes)] = None
        if not is_donated:
            self.read_only.add(placeholder)
        return placeholder

    def late(self) -> Late:
        self._numbers += 1
        return Late(self._numbers - 1)

    def overwrite(self, buffer: Buffer) -> None:
        """The dispatches that come next write over the buffer's contents."""
        buffer.derived.clear()
        if buffer in self.inputs:
            self.overwritten.setdefault(buffer, len(self.dispatches))


class _LateParams(NamedTuple):
    words: Sequence[int]
    lates: Sequence[tuple[int, int, int]]  # A place among the words, a number and a shift.
    check_place: int | None


class _Windows(NamedTuple):
    """Picks a step's bindings, where some are windows."""

    parts: Sequence[tuple[int, tuple[int, int] | None]]

    def __call__(self, buffers: list[Any]) -> list[Binding]:
        return [Window(buffers[slot], *own) if own else buffers[slot] for slot, own in self.parts]


_Scratch = Sequence[tuple[int, int]]  # Slots, each with its bytes, or 0 to keep its buffer.
# A pipeline, what picks its bindings, its parameters, its grid, the buffers to take before it, the
# slots to empty after it, and its op.
_Step = tuple["Pipeline", Callable[[list[Any]], Any], Any, Grid, _Scratch, Sequence[int], str]


class Plan(NamedTuple):
    """A run that fails has written nothing that anyone can see.

    Up to the first dispatch that writes over an input, that is plain. The rest, the *tail*, gets
    all of its memory beforehand, so nothing but Ctrl-C could stop it halfway.
    """

    spare: Sequence[None]  # A slot for each buffer that a run is not given.
    head: Sequence[_Step]
    reserved: _Scratch
    tail: Sequence[_Step]
    overwritten: Sequence[int]
    checked: Sequence[int] | None  # If it has checks: the fault record's slot, then the outputs'.
    habits: Habits | None  # Only a long plan has them.

    @property
    def length(self) -> int:
        return len(self.head) + len(self.tail)

    def start(
        self, device: Device, buffers: list[Any], numbers: Sequence[int], label: str | None
    ) -> None:
        """Run the head. `buffers` has the inputs, and gets the outputs. Hold the device's lock.

        With a `label`, a profile shows it and each dispatch's op, and not the running call's name.
        """
        if self.checked:
            buffers[self.checked[0]] = device.fault_record
        if self.head:
            _queue(device, self.head, buffers, numbers, label, self.habits)
        for slot, nbytes in self.reserved:
            buffers[slot] = device.allocate(nbytes)

    def finish(
        self, device: Device, buffers: list[Any], numbers: Sequence[int], label: str | None
    ) -> None:
        """Run the tail."""
        for slot in self.overwritten:
            buffers[slot].derived.clear()
        _queue(device, self.tail, buffers, numbers, label, None)
        # Fusion may have put an output's last write ahead of a check.
        for slot in self.checked[1:] if self.checked else ():
            device.faults.pass_on([buffers[slot]], [0])


def _queue(
    device: Device,
    steps: Sequence[_Step],
    buffers: list[Any],
    numbers: Sequence[int],
    label: str | None,
    habits: Habits | None,
) -> None:
    label = label if device.timer else None
    for pipeline, pick, params, grid, taken, finished, op in steps:
        for slot, nbytes in taken:
            if nbytes:
                buffers[slot] = device.allocate(nbytes, habits, slot)
            else:
                buffers[slot].doubt = None  # No error in what it held affects what it is to hold.
        if type(params) is not bytes:
            words, lates, check_place = params
            words = list(words)
            for place, number, shift in lates:
                words[place] = numbers[number] >> shift & WORD_MASK
            if check_place is not None:
                words[check_place] = device.add_check()
            params = pipeline.pack(*words)
        device.dispatch(pipeline, pick(buffers), params, grid, label and f"{label}: {op.lower()}")
        for slot in finished:
            buffers[slot] = None


def planned_from(
    recording: Recording, outputs: Collection[Buffer]
) -> tuple[Plan, dict[Buffer, int]]:
    """The plan, and the slots of its inputs and outputs. The given inputs have the first ones."""
    dispatches, record = recording.dispatches, recording.fault_record
    bound = [buffer for dispatch in dispatches for buffer in buffers_of(dispatch)]
    if any(type(buffer) is not Placeholder for buffer in (*bound, *outputs)):
        raise Unplannable  # It would hold that memory.
    lasting = {*recording.inputs, *outputs, record}
    start = min(recording.overwritten.values(), default=len(dispatches))
    slots = {buffer: slot for slot, buffer in enumerate(recording.inputs)}
    given = len(slots) - sum([len(found) for *_, found in recording.ahead])
    has_checks = record in bound
    if has_checks:
        slots[record] = len(slots)
    count = len(slots)
    lenders = _lenders(dispatches, lasting, start)
    lent = set(lenders.values())
    reserved: list[tuple[int, int]] = []
    steps, begun = [], set(slots)
    for number, (dispatch, finished) in enumerate(zip(dispatches, _last_uses(dispatches, lasting))):
        taken = []
        for buffer in [x for x in dict.fromkeys(buffers_of(dispatch)) if x not in begun]:
            begun.add(buffer)
            if (lender := lenders.get(buffer)) is not None:
                slots[buffer] = slots[lender]
                taken.append((slots[buffer], 0))
            else:
                slots[buffer] = count
                (taken if number < start else reserved).append((count, buffer.nbytes))
                count += 1
        emptied = [slots[x] for x in finished if number < start and x not in lent]
        steps.append(_step(dispatch, slots, tuple(taken), tuple(emptied)))
    for buffer in [x for x in dict.fromkeys(outputs) if x not in slots]:  # No kernel writes it.
        reserved.append((slots.setdefault(buffer, count), buffer.nbytes))
        count += 1
    overwritten = tuple([slots[buffer] for buffer in recording.overwritten])
    written = [x for x in outputs if x not in recording.inputs or x in recording.overwritten]
    checked = tuple([slots[buffer] for buffer in (record, *written)]) if has_checks else None
    head, tail = tuple(steps[:start]), tuple(steps[start:])
    spare, habits = (None,) * (count - given), Habits() if len(steps) >= LONG_PLAN else None
    return Plan(spare, head, tuple(reserved), tail, overwritten, checked, habits), slots


def _step(
    dispatch: Dispatch, slots: dict[Buffer, int], taken: _Scratch, finished: Sequence[int]
) -> _Step:
    pipeline, bindings, words, grid, op = dispatch
    own = [slots[buffer] for buffer in buffers_of(dispatch)]
    pick: Any
    if any(type(x) is Window for x in bindings):
        ranges = [(x.offset, x.nbytes) if type(x) is Window else None for x in bindings]
        pick = _Windows(tuple(zip(own, ranges)))
    else:  # For one item it would give no sequence.
        pick = itemgetter(*own) if len(own) > 1 else itemgetter(slice(own[0], own[0] + 1))
    lates = {place: x for place, x in enumerate(words) if type(x) is Late}
    if not lates:
        return pipeline, pick, applied(pipeline.pack, *words), grid, taken, finished, op
    params = _LateParams(
        tuple([0 if place in lates else x for place, x in enumerate(words)]),
        tuple([(place, x.number, x.shift) for place, x in lates.items() if x is not CHECK_SLOT]),
        next((place for place, x in lates.items() if x is CHECK_SLOT), None),
    )
    return pipeline, pick, params, grid, taken, finished, op


def buffers_of(dispatch: Dispatch) -> list[Buffer]:
    return [x.buffer if isinstance(x, Window) else x for x in dispatch.bindings]


def _last_uses(dispatches: Sequence[Dispatch], lasting: set[Buffer]) -> list[list[Buffer]]:
    """For each dispatch, the scratch placeholders that no later one binds."""
    last = {x: number for number, each in enumerate(dispatches) for x in buffers_of(each)}
    found: list[list[Buffer]] = [[] for _ in dispatches]
    for buffer, number in last.items():
        if type(buffer) is Placeholder and buffer not in lasting:
            found[number].append(buffer)
    return found


def _lenders(
    dispatches: Sequence[Dispatch], lasting: set[Buffer], start: int
) -> dict[Buffer, Buffer]:
    """The scratch placeholders that take over a finished one's buffer, each with that one.

    The tail, from `start` on, holds all of its buffers at once, so it shares all that it can. The
    head shares only small ones, for which the way through the pool costs more than the memory.
    """
    size_class = devices.get().pool.size_class
    lenders: dict[Buffer, Buffer] = {}
    sizes: dict[Buffer, int] = {}  # Of the buffer that each has.
    idle: list[Buffer] = []

    def fits(free: int, wanted: Buffer, is_in_head: bool) -> bool:
        if type(free) is not int or type(wanted.nbytes) is not int:  # Nearness is a condition.
            return free is wanted.nbytes
        most = size_class(wanted.nbytes) * (1 if is_in_head else 2)
        is_near = wanted.nbytes <= size_class(free) <= most
        return is_near and (free > devices.get().max_binding) == wanted.oversized

    for number, (dispatch, finished) in enumerate(zip(dispatches, _last_uses(dispatches, lasting))):
        if number == start:
            idle.clear()
        for buffer in buffers_of(dispatch):
            if type(buffer) is Placeholder and buffer not in sizes and buffer not in lasting:
                options = [x for x in idle if fits(sizes[x], buffer, number < start)]
                if options:
                    idle.remove(lender := min(options, key=sizes.__getitem__))
                    lenders[buffer] = lender
                sizes[buffer] = sizes[lender] if options else buffer.nbytes
        idle += [x for x in finished if number >= start or _is_small(sizes[x])]
        if number < start:
            del idle[:-MOST_IDLE]
    return lenders


def _is_small(nbytes: Any) -> bool:
    return type(nbytes) is int and nbytes <= SMALL_SCRATCH
