"""Ctrl-C and other signals are put off to the end of the outermost uninterrupted block."""

import itertools
import signal
import sys

import pytest

from wgtensor.interrupts import uninterrupted


def test_nested_blocks_raise_once_after_the_outermost():
    handler, reached = signal.getsignal(signal.SIGINT), []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            reached.append("inner")
        signal.raise_signal(signal.SIGINT)
        reached.append("outer")
    assert reached == ["inner", "outer"]
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_handler_that_has_a_block_of_its_own_is_called_once():
    calls = []

    @uninterrupted()
    def handler(number, _):
        calls.append(number)

    before = signal.signal(signal.SIGINT, handler)
    try:
        with uninterrupted():
            signal.raise_signal(signal.SIGINT)
            assert not calls
        handler(0, None)
    finally:
        signal.signal(signal.SIGINT, before)
    assert calls == [signal.SIGINT, 0]


@pytest.mark.parametrize("on_ctrl_c", [signal.default_int_handler, signal.SIG_IGN])
def test_a_request_to_terminate_waits_too(on_ctrl_c):
    """Its `SystemExit` would be dropped inside one of wgpu's callbacks, and the wait would hang."""

    def leave(*_):
        reached.append("handler")
        raise SystemExit

    handlers, reached = {signal.SIGINT: on_ctrl_c, signal.SIGTERM: leave}, []
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        with pytest.raises(SystemExit), uninterrupted():
            with uninterrupted():
                signal.raise_signal(signal.SIGTERM)
                signal.raise_signal(signal.SIGINT)
            reached.append("outer")
        assert reached == ["outer", "handler"]
        assert {number: signal.getsignal(number) for number in handlers} == handlers
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def test_a_handler_that_raises_anywhere_in_a_block_leaves_ctrl_c_working():
    """As a timeout's does. Python handles a signal as a function starts or a built-in returns."""

    def time_out(*_):
        raise ValueError("too late")

    def hook(frame, event, _):
        if event in ("call", "c_return") and next(places) == point:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGTERM)

    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: time_out}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        for point in itertools.count():
            places, has_raised = itertools.count(), False
            try:
                sys.setprofile(hook)
                with uninterrupted():
                    pass
                sys.setprofile(None)
            except ValueError:
                has_raised = True
            assert {number: signal.getsignal(number) for number in handlers} == handlers
            assert has_raised == (next(places) > point)
            if not has_raised:
                break
        assert point > 8
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
