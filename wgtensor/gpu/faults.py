"""Errors that the device finds, and the values that they affect.

The host hears from the device only when it reads. The work between two reads is a *round*. Each
check in a round has a slot in the fault record, and a buffer's `Doubt` says which of those checks
its contents depend on. A check puts in doubt whatever the rest of the same call writes, since an
error raised at once would have ended that call. Each dispatch then passes the doubts of its inputs
on to its outputs. Once the round has ended, a doubt either means nothing or names `Failure`s.

A failed result raises whenever it is read. `cells/recovery.py` makes the one exception.

The caller holds the device's lock.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from wgtensor.errors import DeviceLostError, running_call
from wgtensor.gpu.buffer import Binding, Buffer
from wgtensor.interrupts import Lock

MAX_CHECKS = 4096  # In one round. The next one waits for the device.
SLOT_WORDS = 4  # Whether it failed, the site, the limit and the value; see shaders/check.wgsl.
SLOT_BYTES = 4 * SLOT_WORDS

_DROPPED = (
    "the GPU dropped some of its work without reporting it, so what was computed or written "
    "between two reads is lost; compute it again, or build the model anew from a checkpoint"
)
_AGAIN = (
    "This error was raised before, and affects this value too. To go on with what ran despite "
    "it, write the value in place: zeros_like(x).copy_(x)"
)

after_report: list[Callable[[], object]] = []  # Called just before a failure is raised.


class Site(NamedTuple):
    """One kind of error. The message may mention `{value}` and `{limit}`."""

    kind: type[Exception]
    message: str

    def error(self, value: int, limit: int) -> Exception:
        return self.kind(self.message.format(value=value, limit=limit))


_numbers: dict[Site, int] = {}
_lock = Lock()


def site_number(site: Site) -> int:
    with _lock:
        return _numbers.setdefault(site, len(_numbers))


def site_numbered(number: int) -> Site:
    with _lock:
        return list(_numbers)[number]


class _WaitingChecks(threading.local):
    """A compiled call's checks wait in its graph. They must run before the host hears back."""

    run: Callable[[], object] | None = None


waiting_checks = _WaitingChecks()


def run_waiting_checks() -> None:
    if waiting_checks.run is not None:
        waiting_checks.run()


class Failure:
    """A failed check, or a round with a dropped submit."""

    def __init__(self, site: Site, value: int = 0, limit: int = 0) -> None:
        self.site, self.value, self.limit = site, value, limit
        self.is_check = site.kind is not DeviceLostError
        self.is_reported = False


def reported(failures: Sequence[Failure]) -> Exception:
    """One exception stands for all of them."""
    first = min(failures, key=lambda each: (each.is_reported, each.is_check))
    problem = first.site.error(first.value, first.limit)
    if all(each.is_reported and each.is_check for each in failures):
        problem.add_note(_AGAIN)
    for each in failures:
        each.is_reported = True
    for callback in after_report:
        callback()
    return problem


class Round:
    __slots__ = ("failures", "number", "slots")

    def __init__(self, number: int) -> None:
        self.number = number
        # For each check, its thread and the doubt that its call was already in. A thread's number
        # may be used again, so its `running_call()` stands for it.
        self.slots: list[tuple[object, Doubt | None]] = []
        self.failures: dict[int, Failure] = {}  # By slot, once it has ended.


class Doubt(NamedTuple):
    round: Round
    checks: int  # A bit for each slot of that round.
    failures: tuple[Failure, ...] = ()  # From earlier rounds.

    def known_failures(self) -> tuple[Failure, ...]:
        found = [each for slot, each in self.round.failures.items() if self.checks >> slot & 1]
        return tuple(dict.fromkeys([*self.failures, *found]))


class Faults:
    def __init__(self) -> None:
        self.round = Round(0)
        self.has_failures = False
        self.is_active = False  # While it is not, no doubt means anything.
        self._alive: weakref.WeakSet[Failure] = weakref.WeakSet()
        # What each thread has caused, and may not have heard of.
        self._caused: weakref.WeakKeyDictionary[object, list[Failure]] = weakref.WeakKeyDictionary()

    def add_check(self) -> int:
        """Gives its slot."""
        call, slot = running_call(), len(self.round.slots)
        self.round.slots.append((call, earlier := self.current(call)))
        self.is_active = True
        call.doubt = _joined(earlier, Doubt(self.round, 1 << slot))
        return slot

    def pass_on(self, bindings: Sequence[Binding], written: Sequence[int]) -> None:
        """For a dispatch, which writes the bindings at these places."""
        doubt = (call := running_call()).doubt
        if doubt is not None and (doubt.round is not self.round or doubt.failures):
            # A call that has caught its error goes on.
            doubt = self.without_reported_checks(self.current(call))
        for binding in bindings:
            if (own := binding.doubt) is None or own is doubt:
                continue
            if own.round is not self.round:
                doubt = _joined(doubt, self.current(binding))
            elif doubt is None or own.failures or own.checks & ~doubt.checks:
                doubt = _joined(doubt, own)
        if doubt is not None:
            for place in written:
                bindings[place].doubt = doubt

    def inherit(self, buffer: Buffer) -> None:
        """Put all that the rest of this call writes in the buffer's doubt."""
        if (doubt := self.current(buffer)) is not None:
            call = running_call()
            call.doubt = _joined(self.current(call), doubt)

    def current(self, holder: Any) -> Doubt | None:
        """The doubt of a buffer or a call, with the outcome of a round that has ended."""
        doubt: Doubt | None = holder.doubt
        if doubt is not None and doubt.round is not self.round:
            failures = (doubt.failures or doubt.round.failures) and doubt.known_failures()
            doubt = holder.doubt = Doubt(self.round, 0, failures) if failures else None
        return doubt

    @staticmethod
    def without_reported_checks(doubt: Doubt | None) -> Doubt | None:
        """The same object, if it has none."""
        if doubt is None:
            return None
        rest = tuple([x for x in doubt.failures if not (x.is_reported and x.is_check)])
        if len(rest) == len(doubt.failures):
            return doubt
        return doubt._replace(failures=rest) if rest or doubt.checks else None

    def end_round(self, record: Sequence[int]) -> None:
        """`record` has the words of the round's slots. It may be empty if none failed."""
        ended = self.round
        for slot, (thread, earlier) in enumerate(ended.slots if record else ()):
            failed, site, limit, value = record[SLOT_WORDS * slot : SLOT_WORDS * (slot + 1)]
            if not failed:
                continue
            # An earlier error would have ended the call, so this is no news. PyTorch's backward
            # pass, for one, checks the same index again.
            causes = [x for x in earlier.known_failures() if not x.is_reported] if earlier else []
            if causes:
                ended.failures[slot] = causes[0]
            else:
                failure = Failure(site_numbered(site), value - 2**32 * (value >= 2**31), limit)
                ended.failures[slot] = self._noted(failure, thread)
        ended.slots, self.round = [], Round(ended.number + 1)
        if self.is_active:
            self.is_active = self.has_failures = bool(self._alive)

    def end_dropped_round(self, buffers: Iterable[Buffer]) -> Failure:
        """Nobody knows which of the round's writes were made, so all count as lost."""
        failure = self._noted(Failure(Site(DeviceLostError, _DROPPED)), running_call())
        for buffer in buffers:
            buffer.derived.clear()
            if buffer.written_in == self.round.number:
                buffer.doubt = Doubt(self.round, 0, (failure,))
        self.end_round(())
        return failure

    def _noted(self, failure: Failure, thread: object) -> Failure:
        self.is_active = True
        self._alive.add(failure)
        self._caused.setdefault(thread, []).append(failure)
        return failure

    def raise_for(self, read: Buffer | None, buffers: Callable[[], Iterable[Buffer]]) -> None:
        """After a read, or with None after a wait for all work.

        A failure that no tensor carries any longer would reach nobody, so the thread that caused
        it gets it with its next read of anything.
        """
        if read is not None and (doubt := self.current(read)) is not None:
            raise reported(doubt.failures)
        if unheard := [x for x in self._caused.pop(running_call(), ()) if not x.is_reported]:
            self._caused[running_call()] = unheard
            doubts = [] if read is None else map(self.current, buffers())
            carried = {failure for doubt in doubts if doubt for failure in doubt.failures}
            if due := [failure for failure in unheard if failure not in carried]:
                raise reported(due)


def _joined(first: Doubt | None, second: Doubt | None) -> Doubt | None:
    """Both are of the present round."""
    if first is None or second is None:
        return first or second
    checks = first.checks | second.checks
    if checks == first.checks and not second.failures:
        return first
    if checks == second.checks and not first.failures:
        return second
    # Those that have been reported differ only in their kind, so a running total keeps few.
    failures = dict.fromkeys(first.failures + second.failures)
    kept = {x.is_check if x.is_reported else x: x for x in reversed(failures)}
    return Doubt(first.round, checks, tuple(reversed(kept.values())))
