"""Traces a function until its calls can be matched, and then leaves its tensors as they were."""

from __future__ import annotations

import gc
import inspect
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from wgtensor.cells.cell import Storage
from wgtensor.core.export import Unexportable
from wgtensor.errors import error
from wgtensor.exporting.assignments import Assignments
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.matching import Matched, matched, require_same_ops, rewind
from wgtensor.exporting.tracing import Changes, Trace, users_line
from wgtensor.exporting.variables import counters, holders

MAX_CALLS = 32


def traced(
    function: Callable[..., Any], args: tuple[Any, ...], guest: Guest
) -> tuple[Trace, Matched]:
    """The first call, and what all calls have in common.

    Two calls are enough, unless a tensor from the first is still in a variable after the second,
    as in a sliding window. Later calls could use it, so they are traced until it is gone. If they
    move older tensors between variables, they go on until those are back, or have stopped.
    """
    changes, assignments = Changes(), Assignments(function, guest)
    traces: list[Trace] = []
    # Which variables have tensors from before the export: at first, and after each call.
    held = [holders(function, guest, changes.made)]
    try:
        with ExitStack() as stack:
            stack.callback(assignments.take_back, traces)
            stack.callback(changes.undo)
            stack.enter_context(guest.tracing())
            while len(traces) % 2 or not traces or _has_survivors(traces[0]) or _is_moving(held):
                if len(traces) == MAX_CALLS:
                    raise Unexportable(
                        f"it keeps a tensor for over {MAX_CALLS} calls, as a growing list does; "
                        "write into one with copy_"
                    )
                traces.append(trace := Trace(changes))
                trace.trace(function, args, guest)
                gc.collect(1)  # Most cycles that a call leaves are young.
                trace.finish()
                held.append(holders(function, guest, changes.made))
                require_same_ops(traces[0], trace)
                if len(traces) == 1:
                    numbers = counters(function)
            found = matched(traces)
            rewind(traces, found.states)
            # A branch on a count may go one way for many calls, so the ops need not show it.
            for name, now in counters(function).items():
                if numbers.get(name, now) != now:
                    raise Unexportable(f"it changes {name} in every call; keep that in a tensor")
    except Unexportable as reason:
        frames = list(traceback.walk_tb(reason.__traceback__))
        line = users_line(reversed(frames)) or _first_line(function)
        problem = f"the function cannot run in a page, since {reason}; see {line}"
        if any(x not in changes.originals for each in traces for x in each.survivors()):
            problem += ". Some variables still hold tensors that it made"
        raise error(RuntimeError, problem) from None
    return traces[0], found


def _is_moving(held: list[dict[str, Storage]]) -> bool:
    return not any(held[-1].items() <= earlier.items() for earlier in (held[0], held[-2]))


def _has_survivors(trace: Trace) -> bool:
    if trace.survivors():
        gc.collect()
    return bool(trace.survivors())


def _first_line(function: Any) -> str:
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else "an unknown line"
