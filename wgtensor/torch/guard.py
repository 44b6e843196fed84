"""The device guard, which C++ calls from places where any exception ends the process.

It only ever asks for the device's type. Python could raise there for two reasons.

The backward pass unwinds through the guard. When a hook has raised, Python's error is still set at
that point, and any call into Python would fail. So the guard takes the error away, and the pass
raises it again at its end.

Ctrl-C is handled wherever Python runs, and also between C++ looking up `type_` and calling it. So
the guard wraps the handler of SIGINT, and a signal that falls in that span is sent again.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import functools
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from wgtensor.torch import private

# ctypes raises whichever error is set once a function of Python's own API has returned.
_raise_pending_error = ctypes.pythonapi["PyErr_Occurred"]
taken_errors: dict[int, BaseException] = {}  # By thread.
_answers: list[Any] = []  # One for each lookup that has not yet been called.
_answer = functools.partial(_answers.pop)  # It runs no Python. pybind11 refuses a bare built-in.


class _OutsideGuard:
    """A signal handler that never runs inside the guard."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self._handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _answers or (frame is not None and frame.f_code is _look_up_type.__code__):
            # From another thread, or it would arrive before this handler has returned.
            _thread.start_new_thread(_thread.interrupt_main, ())
        else:
            self._handler(number, frame)


def _look_up_type(guard: object) -> Callable[[], Any]:
    try:
        _raise_pending_error()
    except BaseException as problem:
        taken_errors.setdefault(threading.get_ident(), problem)
    _answers.append(private.DEVICE_TYPE)
    # Notebooks set the handler anew for each cell. The public `getsignal` is 30 times as slow.
    handler = _signal.getsignal(_signal.SIGINT)
    if type(handler) is not _OutsideGuard and callable(handler):  # noqa: SIM102
        if threading.current_thread() is threading.main_thread():
            _signal.signal(_signal.SIGINT, _OutsideGuard(handler))
    return _answer


class Guard(private.DeviceGuard):  # type: ignore[misc]
    type_ = property(_look_up_type)
