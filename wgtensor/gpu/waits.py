"""Waits for the device that Ctrl-C can end, and that end with an error if it has died.

wgpu's own wait has no limit, and aborts the process if the driver reports a lost device. So a GPU
is polled. A software driver is not: it cannot die alone, and polling would take its cores.
"""

from __future__ import annotations

import os
import time
from typing import Any

import wgpu

from wgtensor.gpu import native
from wgtensor.gpu.stopwatch import Stopwatch
from wgtensor.interrupts import uninterrupted

DEFAULT_TIMEOUT = 60  # For one submit, which should take a fraction of a second.
# A short wait never sleeps. A longer one sleeps for a share of the time so far, and so ends late
# by no more than that share.
SPIN_SECONDS = 0.0005
PAUSE_SHARE = 0.02
LONGEST_PAUSE = 0.005
LONGEST_GAP = 0.1  # Beyond this, the process or the machine was asleep, which does not count.


def timeout_seconds() -> float:
    given = os.environ.get("WGTENSOR_TIMEOUT") or str(DEFAULT_TIMEOUT)
    try:
        if float(given) > 0:
            return float(given)
    except ValueError:
        pass
    raise ValueError(f"WGTENSOR_TIMEOUT={given} must be a number of seconds above 0")


class Waits:
    def __init__(self, queue: native.Queue, stopwatch: Stopwatch[Any], is_software: bool) -> None:
        self._queue, self._stopwatch, self._is_software = queue, stopwatch, is_software
        self.timeout = timeout_seconds()

    def poll(self) -> None:
        with uninterrupted():  # A poll runs callbacks, which would swallow Ctrl-C.
            self._poll()

    def _poll(self) -> None:
        if self._stopwatch.running:
            before = self._stopwatch.clock()
            self._queue.poll()
            self._stopwatch.look(self._queue.finished, before)
        else:
            self._queue.poll()

    def before_submit(self) -> None:
        """If the driver knows of a loss, this lets wgpu raise it before the submit would abort."""
        if not self._is_software:
            self._poll()

    def until_finished(self, submit: int) -> None:
        """Later submits go on running."""
        while (finished := self._queue.finished) < submit:
            if self._is_software:
                with uninterrupted():
                    self._queue.block_until_next()
            else:
                self._poll_for_more_than(finished)

    def until_mapped(self) -> None:
        """For the queue's latest request. This also finishes all submits."""
        self.until_finished(self._queue.submitted)
        while not self._queue.is_mapped():  # At most once, unless another thread is polling too.
            self.poll()
            if not self._queue.is_mapped():
                self._queue.raise_if_lost()

    def _poll_for_more_than(self, finished: int) -> None:
        queue, waited, last = self._queue, 0.0, time.perf_counter()
        self.poll()
        while queue.finished == finished:
            now = time.perf_counter()
            waited, last = waited + min(now - last, LONGEST_GAP), now
            if waited > self.timeout:
                problem = f"it has not answered for {self.timeout:g} s"
                raise wgpu.GPUError(f"{problem}; WGTENSOR_TIMEOUT allows a submit longer")
            if waited > LONGEST_GAP:
                with uninterrupted():
                    queue.raise_if_lost()
            if waited > SPIN_SECONDS:
                time.sleep(min(PAUSE_SHARE * waited, LONGEST_PAUSE))
            self.poll()
