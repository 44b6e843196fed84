"""Put off Ctrl-C, and other signals, while work that must not be left half done is under way."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import functools
import sys
from _signal import SIGINT, getsignal, signal
from collections.abc import Callable
from contextlib import suppress
from threading import main_thread
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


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


# Programs handle these to stop, to time out or to save a checkpoint. SIGINT is held last and
# released first, so its handler tells whether all are held.
_NAMES = "SIGHUP", "SIGUSR2", "SIGUSR1", "SIGALRM", "SIGTERM", "SIGINT"
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]
_received: dict[int, Any] = {}  # For each signal that has been held back, the frame that it met.


def _hold_back(number: int, frame: Any) -> None:
    _received[number] = frame


def is_signal_held_back() -> bool:
    return bool(_received)


def _release(held: list[tuple[int, Any]], replaced: list[tuple[int, Any]]) -> None:
    """Put back the handlers that are still `replaced`, then call those whose signals came.

    A handler that is back may raise at any point of this, so the rest is done on the way out.
    """
    try:
        for number, handler in replaced[::-1]:
            signal(number, handler)
            del replaced[-1]
        for number, handler in held[::-1] if _received else ():
            if number in _received:
                handler(number, _received.pop(number))
    except BaseException:
        _release(held, replaced)
        raise


class uninterrupted:
    """Hold back signals until the block or the decorated function ends, then handle each once.

    Blocks nest, and only the outermost does anything. The public `signal` module makes an enum of
    each handler, which takes ten times as long.
    """

    _held: list[tuple[int, Any]] | None = None  # Signals, with their handlers.

    def __enter__(self) -> None:
        # Python sets and runs handlers in the main thread alone.
        if getsignal(SIGINT) is _hold_back or _thread.get_ident() != main_thread().ident:
            return
        held = self._held = []
        try:
            for number in _SIGNALS:
                if callable(handler := getsignal(number)) and handler is not _hold_back:
                    held.append((number, handler))
                    signal(number, _hold_back)
        except BaseException:
            _release(held, held[:])
            raise

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        if held := self._held:
            _release(held, held[:])

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            with uninterrupted():
                return function(*args, **kwargs)

        return guarded
