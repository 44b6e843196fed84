"""Put off Ctrl-C while work that must not be left half done is under way."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _GuardedLock(_thread.RLock):  # type: ignore[misc]
    """From 3.14, Python handles signals between a built-in `__enter__` and its block.

    Ctrl-C there would leave the lock held for ever. It handles none after an `__enter__` that is
    written in Python. A thread that holds the lock never waits for it, so if this one holds it when
    the exception comes, the call has taken it.
    """

    def __enter__(self) -> bool:  # type: ignore[override]
        try:
            return self.acquire()
        except BaseException:
            with suppress(RuntimeError):
                self.release()
            raise


Lock = _GuardedLock if sys.version_info >= (3, 14) else _thread.RLock  # Both are reentrant.


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back SIGINT until the block ends, and then call its handler once.

    Blocks nest: an inner one hands the signal to the one around it, so only the outermost raises.
    Python runs handlers in the main thread alone, so in any other there is nothing to do.
    The public `signal` module makes an enum of each handler, which takes ten times as long.
    """
    in_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT) if in_main_thread else None
    if not callable(handler):
        yield
        return
    received: list[Any] = []
    try:
        signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])
