"""The least and the most time that a submit can have run for, from the host's polls alone.

The host may look late, as when it sleeps or compiles a shader, and a submit may wait behind others.
Both only move the bounds apart, so neither can make a GPU seem quicker or slower than it is.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

# Some GPUs begin a submit before the one ahead of it has ended. So its wait counts by this share.
WAIT_SHARE = 1 / 8
RESOLUTION = 1e-6


@dataclass(slots=True)
class _Timed(Generic[T]):
    number: int
    contents: T
    submitted: float
    earliest_start: float
    latest_start: float = math.inf
    last_seen_running: float = 0.0


class Stopwatch(Generic[T]):
    """`report` gets a finished submit's contents, and the two bounds in seconds."""

    def __init__(self, report: Callable[[T, float, float], None]) -> None:
        self._report = report
        self.clock = time.perf_counter
        self.running: deque[_Timed[T]] = deque()

    def start(self, number: int, contents: T, before: float, finished: int) -> None:
        """The driver has just taken a submit, which was handed to it at the time `before`."""
        self.running.append(timed := _Timed(number, contents, before, before))
        if finished >= number - 1:
            timed.latest_start = self.clock()

    def look(self, finished: int, before: float) -> None:
        """A poll, which began at the time `before`, has just found so many submits finished."""
        now, running = self.clock(), self.running
        while running and running[0].number <= finished:
            timed = running.popleft()
            at_least = max(0.0, timed.last_seen_running - timed.latest_start)
            at_most = max(now - timed.earliest_start, WAIT_SHARE * (now - timed.submitted))
            self._report(timed.contents, at_least, at_most + RESOLUTION)
        for timed in running:
            if finished < timed.number - 1:
                timed.earliest_start = before
            else:
                timed.latest_start, timed.last_seen_running = min(timed.latest_start, now), before
