"""Put off Ctrl-C, and other signals, while work that must not be left half done is under way."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import functools
import sys
from _signal import SIGINT, getsignal, signal
from collections.abc import Callable
from contextlib import suppress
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


# Programs handle these to stop, to time out or to save a checkpoint.
_NAMES = "SIGINT", "SIGTERM", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGHUP"
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]
_received: dict[int, Any] = {}  # For each signal that has been held back, the frame that it met.


def _hold_back(number: int, frame: Any) -> None:
    _received[number] = frame


def is_signal_held_back() -> bool:
    return bool(_received)


def _restore(number: int, handler: Any, inner: Any) -> None:
    """Put back each handler of a chain, and call it if its signal came. Any of them may raise."""
    try:
        signal(number, handler)
    finally:
        with_frame = [_received.pop(number)] if number in _received else ()
        try:
            if inner:
                _restore(*inner)
        finally:
            if with_frame:
                handler(number, *with_frame)


class uninterrupted:
    """Hold back signals until the block or the decorated function ends, then handle each once.

    Blocks nest, and only the outermost does anything. The public `signal` module makes an enum of
    each handler, which takes ten times as long.
    """

    _held: Any = None  # A signal, its handler, and the same for the one before.

    def __enter__(self) -> None:
        if getsignal(SIGINT) is _hold_back:
            return
        try:
            for number in _SIGNALS:
                if callable(handler := getsignal(number)) and handler is not _hold_back:
                    self._held = number, handler, self._held
                    signal(number, _hold_back)
        except ValueError:  # Python sets and runs handlers in the main thread alone.
            self._held = None
        except BaseException:
            self.__exit__(None, None, None)
            raise

    def __exit__(self, kind: object, value: object, traceback: object) -> None:
        if self._held:
            _restore(*self._held)

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            with uninterrupted():
                return function(*args, **kwargs)

        return guarded
