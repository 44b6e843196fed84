"""Ctrl-C is put off to the end of the outermost uninterrupted block."""

import signal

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
