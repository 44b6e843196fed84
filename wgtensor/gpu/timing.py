"""Device time of each dispatch, from timestamp queries."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wgtensor.gpu.buffer import Buffer

if TYPE_CHECKING:
    from wgtensor.gpu.context import Device

QUERIES_PER_SET = 2048


class Event(NamedTuple):
    """One dispatch: the op that asked for it, when it ran, and the kernel."""

    name: str
    start_ns: int
    end_ns: int
    kernel: str


class Timer:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._sets: list[Any] = []
        self._labels: list[tuple[str, str]] = []

    def next_pair(self, op: str, kernel: str) -> tuple[Any, int]:
        """The query set for one dispatch, and the first of its two places there."""
        index = 2 * len(self._labels) % QUERIES_PER_SET
        if index == 0:
            self._sets.append(self._device.new_query_set(QUERIES_PER_SET))
        self._labels.append((op, kernel))
        return self._sets[-1], index

    def repeat_pair(self) -> tuple[Any, int]:
        """The same, for one more piece of the last dispatch."""
        return self.next_pair(*self._labels[-1])

    def events(self) -> list[Event]:
        """Call this once the timed work has finished, holding the device's lock."""
        device = self._device
        ticks: list[int] = []
        for queries in self._sets:
            count = min(QUERIES_PER_SET, 2 * len(self._labels) - len(ticks))
            results = device.new_block(8 * count, "QUERY_RESOLVE|COPY_SRC")
            resolve = partial(device.stream.commands.resolve, queries, count, results.raw)
            device.stream.append(resolve, 0)
            words = device.read(Buffer(results, 8 * count, False), 0, 8 * count)
            ticks += words.view(np.uint64).tolist()
        period = device.stream.queue.tick_ns()
        times = [round((tick - ticks[0]) * period) for tick in ticks]
        pairs = zip(self._labels, times[::2], times[1::2], strict=True)
        return [Event(op, start, end, kernel) for (op, kernel), start, end in pairs]
