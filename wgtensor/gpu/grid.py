"""The size of a dispatch, and how one that is too long is cut into pieces.

An operating system resets a GPU that spends about 2 s on one submit, so each dispatch comes with an
estimate of its work. The unit is one multiply-add; `kernels/work.py` prices everything else in it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

MAX_WORKGROUPS = 65535  # In one dispatch.

# The most work in one submit, until its kernel has been timed. The slowest integrated GPUs should
# manage it in a quarter of a second.
BATCH_WORK = 2**32

Grid = tuple[int, int]  # The number of workgroups, and their work in all.


def fixed_batch_work(is_software: bool) -> int | None:
    """None if the limit is to be measured. A software driver has no watchdog to measure it for."""
    chosen = os.environ.get("WGTENSOR_BATCH_WORK")
    if not chosen:
        return BATCH_WORK if is_software else None
    if not chosen.isdigit() or not int(chosen):
        raise ValueError(f"WGTENSOR_BATCH_WORK={chosen} must be 1 or more, in multiply-adds")
    return int(chosen)


def pieces(grid: Grid, max_work: int) -> Iterator[tuple[int, Grid]]:
    """The first workgroup and the grid of each piece. No piece is smaller than one workgroup.

    Workgroups never wait for each other, so the cuts cannot change a result.
    """
    workgroups, work = grid
    largest = min(MAX_WORKGROUPS, max(1, workgroups * max_work // max(1, work)))
    count = -(-workgroups // largest)
    step = -(-workgroups // count)
    for first in range(0, workgroups, step):
        size = min(step, workgroups - first)
        yield first, (size, work * size // workgroups)
