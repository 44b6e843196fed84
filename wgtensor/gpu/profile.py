"""`wt.profile`: device time by op."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wgtensor.gpu import device as devices
from wgtensor.gpu.timing import Event, Timer


class Profile:
    """The dispatches of a `with wt.profile()` block, filled in when the block ends."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def table(self) -> str:
        """Dispatches and device time for each op and kernel, the costliest first."""
        calls = Counter((event.name, event.kernel) for event in self.events)
        times: Counter[tuple[str, str]] = Counter()
        for event in self.events:
            times[event.name, event.kernel] += event.end_ns - event.start_ns
        total = max(1, times.total())
        lines = [f"{'op':<28}{'kernel':<18}{'dispatches':>10}{'ms':>11}{'share':>8}"]
        for (op, kernel), time in times.most_common():
            count = calls[op, kernel]
            lines.append(f"{op:<28}{kernel:<18}{count:>10}{time / 1e6:>11.3f}{time / total:>8.1%}")
        return "\n".join(lines)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file for Perfetto or `chrome://tracing`."""
        events = [
            {"name": name, "cat": kernel, "ph": "X", "pid": 0, "tid": 0}
            | {"ts": start / 1e3, "dur": (end - start) / 1e3}
            for name, start, end, kernel in self.events
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")

    def __str__(self) -> str:
        return self.table()


@contextmanager
def profile() -> Iterator[Profile]:
    """Time every dispatch in the block, of all threads, with timestamp queries.

    >>> with wt.profile() as p:
    ...     y = wt.ones(1000).exp()
    >>> [event.name for event in p.events]
    ['ones', 'exp']
    """
    device = devices.get()
    if "timestamp-query" not in device.features:
        raise RuntimeError(
            "profile: needs timestamp queries, which this adapter lacks or baseline mode turns off"
        )
    result, timer = Profile(), Timer(device)
    with device.lock:
        if device.timer is not None:
            raise RuntimeError("profile: another profile is running")
        device.timer = timer
    try:
        yield result
    finally:
        device.timer = None
    device.synchronize()
    with device.lock:
        result.events = timer.events()
