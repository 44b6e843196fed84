"""Ctrl-C on entering a block's `__exit__`, which Python allows, must not leave a mode behind."""

import itertools
import signal
import sys

import pytest

import wgtensor as wt
from wgtensor import nn, optim
from wgtensor.core.state import state


class Twice(wt.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x


@wt.no_grad()
def halves(x):
    yield x / 2


ACTIONS = {
    "decorator": wt.no_grad()(wt.neg),
    "generator": lambda w: list(halves(w)),
    "backward": lambda w: (w * w).sum().backward(),
    "gradients": lambda w: wt.autograd.gradients((w * w).sum()),
    "Function": Twice.apply,
    "step": lambda w: optim.SGD([w]).step(lambda: None),
    "clip": lambda w: nn.utils.clip_grad_value_(w, 1.0),
    "fused": lambda w: w.detach().var(),
    "compiled": lambda w: wt.compile(lambda w: (w * w).sum().backward())(w),
    "compiled before": wt.compile(lambda w: (w * w).sum().backward()),
    "init": nn.init.ones_,
    "max_norm": lambda w: nn.functional.embedding(wt.tensor([0]), w, max_norm=1.0),
}


def interrupting_exit(number):
    """A trace function that sends Ctrl-C on entering that `__exit__`, counted from 0."""
    count = itertools.count()

    def trace(frame, event, argument):
        if frame.f_code.co_name == "__exit__" and next(count) == number:
            signal.raise_signal(signal.SIGINT)

    return trace


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_the_modes_are_restored(action):
    outer = sys.gettrace()
    for number in itertools.count():
        w = wt.ones(1, 2, requires_grad=True)
        w.grad = wt.ones(1, 2)
        with wt.enable_grad():
            try:
                sys.settrace(interrupting_exit(number))
                action(w)
                break
            except KeyboardInterrupt:
                # Checked while the traceback is alive, as it stays in a notebook.
                assert wt.is_grad_enabled() and state.base_level is None
            finally:
                sys.settrace(outer)
