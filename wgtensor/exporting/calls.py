"""Traces a function until its calls can be matched, and then leaves its tensors as they were."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from wgtensor.cells.cell import Storage
from wgtensor.core.export import Unexportable
from wgtensor.exporting.arguments import Arguments
from wgtensor.exporting.assignments import Assignments
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.matching import Matched, State, Weight, matched, require_same_ops, rewind
from wgtensor.exporting.tracing import Changes, Trace
from wgtensor.exporting.variables import counters, holders, settings
from wgtensor.kernels.array import Array

MAX_CALLS = 32


class Calls:
    def __init__(self, function: Callable[..., Any], arguments: Arguments, guest: Guest) -> None:
        self._function, self._arguments, self._guest = function, arguments, guest
        self._assignments = Assignments(function, guest)
        self._traces: list[Trace] = []
        self._filled: set[frozenset[int]] = set()
        self._settings = settings(function, guest)

    def matched(self, new_scope: Callable[[], Any]) -> Matched:
        """What all calls have in common.

        Two calls are enough, unless a tensor from the first is still in a variable after the
        second, as in a sliding window. Later calls could use it, so they are traced until it is
        gone. If they move older tensors between variables, they go on until those are back, or
        have stopped.
        """
        function, guest, changes = self._function, self._guest, Changes()
        if self._traces:
            self.start_over()
        traces = self._traces = []
        # Which variables have tensors from before the export: at first, and after each call.
        held = [holders(function, guest, changes.made)]
        with ExitStack() as stack:
            stack.callback(self._assignments.take_back, traces)
            stack.callback(changes.undo)
            stack.enter_context(guest.tracing())
            while len(traces) % 2 or not traces or _has_survivors(traces[0]) or _is_moving(held):
                if len(traces) == MAX_CALLS:
                    raise Unexportable(
                        f"it keeps a tensor for over {MAX_CALLS} calls, as a growing list does; "
                        "write into one with copy_"
                    )
                traces.append(trace := Trace(changes, new_scope()))
                trace.trace(function, self._arguments, guest)
                gc.collect(1)  # Most cycles that a call leaves are young.
                trace.finish()
                held.append(holders(function, guest, changes.made))
                require_same_ops(traces[0], trace)
                if len(traces) == 1:
                    numbers, replaced = counters(function), self._replaced(held[0], trace)
            found = matched(traces)._replace(replaced=replaced)
            rewind(traces, found.states)
            # A branch on a count may go one way for many calls, so the ops need not show it.
            for name, now in counters(function).items():
                if numbers.get(name, now) != now:
                    raise Unexportable(f"it changes {name} in every call; keep that in a tensor")
        self._filled.add(frozenset(self._assignments.filled))
        if len(self._filled) > 1:  # A later call could then find a tensor where its trace had None.
            raise Unexportable("it puts a tensor in an empty variable only at some sizes")
        return found

    def _replaced(self, before: dict[str, Storage], trace: Trace) -> dict[Storage, State | None]:
        """A case that never reads what it assigns has no such state, but another case may."""
        now, places = (
            holders(self._function, self._guest, ()),
            {x: n for n, x in enumerate(trace.ops)},
        )
        found: dict[Storage, State | None] = {}
        for name, old in [(x, old) for x, old in before.items() if now.get(x) is not old]:
            first: Any = trace.changes.originals.get(old, old.data)
            new: Any = now[name].data if name in now else None
            is_alike = new in places and (new.shape, new.dtype) == (first.shape, first.dtype)
            is_plain = is_alike and type(first) is Array and old not in found
            found[old] = State(places[new], (Weight(first, old),)) if is_plain else None
        return found

    def start_over(self) -> None:
        """Between cases, and after the last of several.

        What one leaves in Python could send another a way that the page would not go.
        """
        self._assignments.take_back_all()
        for name, now in settings(self._function, self._guest).items():
            if self._settings.get(name, now) != now:
                raise Unexportable(
                    f"it changes {name}, and has conditions on sizes. If that happens just once, "
                    "call the function before you export it, and else keep that in a tensor"
                )

    def has_left_tensors(self) -> bool:
        return any(
            x not in each.changes.originals for each in self._traces for x in each.survivors()
        )


def _is_moving(held: list[dict[str, Storage]]) -> bool:
    return not any(held[-1].items() <= earlier.items() for earlier in (held[0], held[-2]))


def _has_survivors(trace: Trace) -> bool:
    if trace.survivors():
        gc.collect()
    return bool(trace.survivors())
