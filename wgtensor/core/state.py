"""Which transforms are running in this thread, and which of its tapes record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wgtensor.core.value import AMBIENT_RANK, BaseLevel, Level, Value

if TYPE_CHECKING:
    from wgtensor.cells.cell import Storage


class _State(threading.local):
    def __init__(self) -> None:
        self.levels: list[Level] = []  # Running `vmap`s and `func.grad`s, the innermost last.
        self.rank = AMBIENT_RANK  # That of the innermost.
        self.paused_below = 0  # The grad mode: tapes below this rank do not record.
        self.outer_modes: list[int] = []  # To restore as each open `with` block ends.
        self.base_level: BaseLevel | None = None
        # During an export, tensors are read through this, so that it finds those from outside.
        self.export_read: Callable[[Storage], Value] | None = None
        self.in_torch_kernel = False  # Whether PyTorch's dispatcher is running one of its ops.


state = _State()


@contextmanager
def entered(level: Level) -> Iterator[None]:
    previous, depth = state.rank, len(state.levels)
    try:
        state.levels.append(level)
        state.rank = level.rank
        yield
    finally:
        del state.levels[depth:]
        state.rank = previous
        level.alive = False


# Grad mode is a rank and not a switch, because `no_grad` pauses only the tapes that are running
# when it is entered. A `func.grad` inside it has a higher rank, and records as usual.


def is_recording(tape_rank: int) -> bool:
    return tape_rank >= state.paused_below


def is_grad_enabled() -> bool:
    """Whether this thread records ops for a backward pass.

    >>> wt.is_grad_enabled()
    True
    """
    return state.rank >= state.paused_below


def rank_to_pause_below(grad_enabled: bool) -> int:
    return 0 if grad_enabled else state.rank + 1


@contextmanager
def tapes_paused_below(rank: int) -> Iterator[None]:
    previous = state.paused_below
    try:
        state.paused_below = rank
        yield
    except GeneratorExit:
        # Ctrl-C skipped the block's exit, so this runs only as the traceback is dropped. The mode
        # may since have moved on.
        previous = min(previous, rank) if state.paused_below == rank else state.paused_below
        raise
    finally:
        state.paused_below = previous
