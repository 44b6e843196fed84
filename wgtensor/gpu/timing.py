"""Device time of each dispatch, from timestamp queries."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

QUERIES_PER_SET = 2048


class Event(NamedTuple):
    """One dispatch: the op that asked for it, when it ran, and the kernel."""

    name: str
    start_ns: int
    end_ns: int
    kernel: str


class Timer:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._sets: list[Any] = []
        self._labels: list[tuple[str, str]] = []

    def next_pair(self, op: str, kernel: str) -> dict[str, Any]:
        """The `timestamp_writes` for the pass of one dispatch."""
        index = 2 * len(self._labels) % QUERIES_PER_SET
        if index == 0:
            self._sets.append(
                self._device.create_query_set(type="timestamp", count=QUERIES_PER_SET)
            )
        self._labels.append((op, kernel))
        return {
            "query_set": self._sets[-1],
            "beginning_of_pass_write_index": index,
            "end_of_pass_write_index": index + 1,
        }

    def events(self) -> list[Event]:
        """Call this once the timed work has finished."""
        ticks: list[int] = []
        for queries in self._sets:
            count = min(QUERIES_PER_SET, 2 * len(self._labels) - len(ticks))
            results = self._device.create_buffer(size=8 * count, usage="QUERY_RESOLVE|COPY_SRC")
            encoder = self._device.create_command_encoder()
            encoder.resolve_query_set(queries, 0, count, results, 0)
            self._device.queue.submit([encoder.finish()])
            ticks += np.frombuffer(self._device.queue.read_buffer(results), np.uint64).tolist()
        period = self._tick_ns()
        times = [round((tick - ticks[0]) * period) for tick in ticks]
        pairs = zip(self._labels, times[::2], times[1::2], strict=True)
        return [Event(op, start, end, kernel) for (op, kernel), start, end in pairs]

    def _tick_ns(self) -> float:
        # wgpu-py does not wrap this call, and a tick is not a nanosecond on every GPU.
        from wgpu.backends.wgpu_native._ffi import lib

        return float(lib.wgpuQueueGetTimestampPeriod(self._device.queue._internal))
