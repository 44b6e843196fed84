"""Ctrl-C at any line of a step, a load or a clip leaves all of it done, or none."""

import contextlib
import itertools
import linecache
import signal
import sys
from pathlib import Path

import pytest

import wgtensor as wt
from wgtensor import nn, optim
from wgtensor.cells.cell import write_lock

FOLDERS = tuple(str(Path(package.__file__).parent) for package in (nn, optim))


class Halving:
    factor = 2.0

    def __call__(self, epoch):
        self.factor /= 2
        return self.factor


class Run:
    def __init__(self, steps=1):
        self.model = nn.ParameterList([wt.ones(1), wt.ones(1)])
        self.optimizer = optim.Adam([{"params": p} for p in self.model], lr=0.5)
        self.schedule = optim.lr_scheduler.LambdaLR(self.optimizer, Halving())
        self.store = wt.GradientStore()
        for parameter in self.model:
            parameter.grad = wt.tensor([3.0])
            self.store.accumulate(parameter, parameter.grad)
        for _ in range(steps):
            self.optimizer.step()
            self.schedule.step()

    def everything(self):
        states = [part.state_dict() for part in (self.model, self.optimizer, self.schedule)]
        return plain([states, [p.grad for p in self.model], self.store.items()])


def plain(value):
    if isinstance(value, dict | list | tuple):
        return [plain(item) for item in (value.items() if isinstance(value, dict) else value)]
    return value.tolist() if isinstance(value, wt.Tensor) else value


def interrupt(action, line):
    """Send Ctrl-C at the action's nth distinct line in nn/ or optim/, or a line's second run.

    Returns whether the action got that far.
    """
    runs, count = {}, itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(FOLDERS):
            return None
        place = frame.f_code, frame.f_lineno
        # A trace function also runs just before a lock's `__exit__`, where no signal handler can.
        text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        if event == "line" and text.strip() != "with write_lock:":
            runs[place] = runs.get(place, 0) + 1
            if runs[place] <= 2 and next(count) == line:
                signal.raise_signal(signal.SIGINT)
        return trace

    outer = sys.gettrace()
    with contextlib.suppress(KeyboardInterrupt):
        try:
            sys.settrace(trace)
            action()
        finally:
            sys.settrace(outer)
        assert next(count) <= line, "the interrupt was swallowed"
        return False
    return True


ACTIONS = {
    "step": lambda run, later: run.optimizer.step(grads=run.store),
    "schedule": lambda run, later: run.schedule.step(),
    "zero_grad": lambda run, later: run.optimizer.zero_grad(set_to_none=False),
    "clip norm": lambda run, later: nn.utils.clip_grad_norm_(run.model, 1.0, grads=run.store),
    "clip value": lambda run, later: nn.utils.clip_grad_value_(run.model, 1.0),
    "load model": lambda run, later: run.model.load_state_dict(later[0]),
    "assign model": lambda run, later: run.model.load_state_dict(later[0], assign=True),
    "load optimizer": lambda run, later: run.optimizer.load_state_dict(later[1]),
    "load schedule": lambda run, later: run.schedule.load_state_dict(later[2]),
}


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_all_or_nothing(action):
    donor, run = Run(steps=2), Run()
    later = [part.state_dict() for part in (donor.model, donor.optimizer, donor.schedule)]
    before = run.everything()
    action(run, later)
    after, run, finished = run.everything(), Run(), set()
    for line in itertools.count():
        if not interrupt(lambda run=run: action(run, later), line):
            break
        state = run.everything()
        assert state in (before, after), f"interrupted at line {line}"
        assert wt.is_grad_enabled() and not write_lock._is_owned()
        finished.add(state == after)
        if state == after:
            run = Run()
    assert finished == {False, True}
