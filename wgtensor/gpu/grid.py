"""The size of a dispatch, and how one that is too long is cut into pieces.

An operating system resets a GPU that spends about 2 s on one submit, so each dispatch comes with an
estimate of its work. The unit is one multiply-add; `kernels/work.py` prices everything else in it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

MAX_WORKGROUPS = 65535  # In one dispatch.

# The most work in one submit. The slowest integrated GPUs should manage 2**34 units a second, and
# the slowest discrete ones 2**37, which makes either limit a quarter of a second. A lower limit
# would starve fast GPUs, which finish it in a few milliseconds.
BATCH_WORK = 2**32
_DISCRETE_BATCH_WORK = 2**35

Grid = tuple[int, int]  # The number of workgroups, and their work in all.


def batch_work(adapter_kind: str) -> int:
    chosen = os.environ.get("WGTENSOR_BATCH_WORK")
    if not chosen:
        return _DISCRETE_BATCH_WORK if adapter_kind == "discrete" else BATCH_WORK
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
