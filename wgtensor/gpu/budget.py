"""How much of each kernel's work one submit may hold, learnt from how long submits take.

An estimate of work may be far too high for one kernel and too low for the next, so each kernel has
a limit of its own, and takes up its share of a submit. Nothing tells how a submit's time was
divided. So a limit rises only as far as is safe if its kernel took all of that time, and a slow
submit lowers the limit of every kernel in it. Those that were not to blame soon earn theirs back.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from wgtensor.gpu.grid import BATCH_WORK

if TYPE_CHECKING:
    from wgtensor.gpu.pipelines import Pipeline

TARGET_SECONDS = 0.1  # For a full submit. It leaves a factor of 20 for other sizes and data.
SLOW_SECONDS = 0.25
LEAST_WORK = 2**26
MOST_WORK = 2**38  # More would not keep the fastest GPU any busier.
MEASURED_WORK = 2**18  # A whole batch of smaller dispatches is within the lowest limit.
# A little work fits the GPU's caches, so it cannot vouch for more than this many times as much.
REACH = 64
MAX_KERNELS = 4096
# How long these run depends on the data, so a quick submit says nothing about the next.
UNPREDICTABLE_TEMPLATES = {"user", "jacobi", "secular", "schur"}
UNPREDICTABLE_TEMPLATES |= {"grid_search", "kd_search", "exhaustive_search"}


class Budget:
    def __init__(self) -> None:
        self._limits: dict[Pipeline, int] = {}
        self.lowest = BATCH_WORK  # Of all kernels' limits.

    def limit(self, kernel: Pipeline) -> int:
        return self._limits.get(kernel, BATCH_WORK)

    def cost(self, kernel: Pipeline, work: int) -> int:
        """The work's share of a submit, where a full one costs `BATCH_WORK`."""
        return work * BATCH_WORK // self._limits.get(kernel, BATCH_WORK)

    def learn(self, works: Mapping[Pipeline, int], at_least: float, at_most: float) -> None:
        """A submit with this much work of each kernel ran for a time between these seconds."""
        fullness = sum([work / self.limit(kernel) for kernel, work in works.items()])
        if at_least > max(TARGET_SECONDS, fullness * SLOW_SECONDS):
            for kernel in works:
                lowered = self.limit(kernel) * fullness * TARGET_SECONDS / at_least
                self._set(kernel, max(LEAST_WORK, int(lowered)))
            return
        for kernel, work in works.items():
            reach = 0 if kernel.template in UNPREDICTABLE_TEMPLATES else REACH * work
            proven = min(work * TARGET_SECONDS / at_most, max(BATCH_WORK, reach), MOST_WORK)
            if proven > self.limit(kernel):
                self._set(kernel, int(proven))

    def _set(self, kernel: Pipeline, limit: int) -> None:
        earlier = self._limits.pop(kernel, BATCH_WORK)
        self._limits[kernel] = limit
        if len(self._limits) > MAX_KERNELS:
            earlier = min(earlier, self._limits.pop(next(iter(self._limits))))
        if min(earlier, limit) < BATCH_WORK:
            self.lowest = min(BATCH_WORK, *self._limits.values())
