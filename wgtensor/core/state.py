"""Which transforms are running in this thread, and which of its tapes record."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from wgtensor.core.capture import Capture
from wgtensor.core.value import AMBIENT_RANK, BaseLevel, Level


class _State(threading.local):
    def __init__(self) -> None:
        self.levels: list[Level] = []  # Running `vmap`s and `func.grad`s, the innermost last.
        self.rank = AMBIENT_RANK  # That of the innermost.
        self.paused_below = 0  # The grad mode: tapes below this rank do not record.
        self.base_level: BaseLevel | None = None
        self.capture: Capture | None = None  # Set while the base level is `compile`'s trace.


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


@contextmanager
def on_base_level(level: BaseLevel | None, capture: Capture | None = None) -> Iterator[None]:
    """Hand primitives to `level` in place of the device. With None, they run at once again."""
    previous = state.base_level, state.capture
    try:
        state.base_level, state.capture = level, capture
        yield
    finally:
        # If Ctrl-C skips a block's exit, this runs only when the traceback is dropped. By then the
        # level around the block has ended.
        if previous[0] is None or previous[0].alive:
            state.base_level, state.capture = previous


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


def grad_mode(enabled: bool) -> AbstractContextManager[None]:
    return tapes_paused_below(rank_to_pause_below(enabled))


@contextmanager
def tapes_paused_below(rank: int) -> Iterator[None]:
    previous = state.paused_below
    try:
        state.paused_below = rank
        yield
    except GeneratorExit:  # The exit was skipped, as above, so the mode may since have moved on.
        previous = min(previous, rank) if state.paused_below == rank else state.paused_below
        raise
    finally:
        state.paused_below = previous
