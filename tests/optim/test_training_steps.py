"""Whole training steps: what they cost, and that compiled ones follow eager ones."""

import copy

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn, optim

OPTIMIZERS = {
    "sgd": lambda params: optim.SGD(params, lr=0.1, momentum=0.9, dampening=0.5),
    "adamw": lambda params: optim.AdamW(params, lr=0.05),
}


class Run:
    def __init__(self, optimizer="adamw", compiled=False, store=False, schedule_inside=True):
        wt.manual_seed(0)
        self.model = nn.Sequential(nn.Embedding(12, 8), nn.Dropout(0.2), nn.Tanh(), nn.Linear(8, 4))
        self.optimizer = OPTIMIZERS[optimizer](self.model.parameters())
        self.schedule = optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 12)
        self.store, self.schedule_inside = store, schedule_inside
        self.step = wt.compile(self._step) if compiled else self._step

    def _step(self):
        tokens = wt.randint(0, 12, (16,))
        loss = F.cross_entropy(self.model(tokens), tokens % 4)
        self.optimizer.zero_grad()
        grads = wt.autograd.gradients(loss) if self.store else loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5, grads=grads)
        self.optimizer.step(grads=grads)
        if self.schedule_inside:
            self.schedule.step()
        return loss.detach()

    def losses(self, count):
        results = []
        for _ in range(count):
            results.append(self.step())
            if not self.schedule_inside:
                self.schedule.step()
        return [loss.item() for loss in results]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_warm_step_reads_compiles_and_allocates_nothing(optimizer, store, compiled):
    run = Run(optimizer, compiled, store)
    for _ in range(4):
        run.step()
    wt.synchronize()
    for _ in range(3):
        before, misses = wt.counters(), wt.memory.stats().misses
        run.step()
        after = wt.counters()
        assert after.dispatches > before.dispatches
        assert (after.readbacks, after.pipelines) == (before.readbacks, before.pipelines)
        assert wt.memory.stats().misses == misses
        wt.synchronize()
        assert wt.counters().submits - before.submits <= 4


@pytest.mark.parametrize("schedule_inside", [False, True])
@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_one_plan_follows_the_schedule_and_the_step_count(optimizer, store, schedule_inside):
    expected = Run(optimizer, False, store, schedule_inside).losses(8)
    run = Run(optimizer, True, store, schedule_inside)
    np.testing.assert_allclose(run.losses(8), expected, rtol=1e-5)
    assert [state["step"] for state in run.optimizer.state.values()] == [8, 8, 8]
    assert (run.schedule.last_epoch, run.step.captures) == (8, 1)


def rewind(run):
    saved = copy.deepcopy([run.model.state_dict(), run.optimizer.state_dict()])
    run.losses(2)
    run.model.load_state_dict(saved[0])
    run.optimizer.load_state_dict(saved[1])


def replace_a_moment(run):
    run.optimizer.state[run.model[0].weight]["exp_avg"] = wt.ones(12, 8)


def replace_the_head(run):
    run.model[3] = nn.Linear(8, 4)
    run.optimizer.param_groups[0]["params"][1:] = run.model[3].parameters()


CHANGES = {
    "rewind": rewind,
    "replace a moment": replace_a_moment,
    "replace the head": replace_the_head,
    "clear the state": lambda run: run.optimizer.state.clear(),
    "betas": lambda run: run.optimizer.param_groups[0].update(betas=(0.1, 0.5)),
    "maximize": lambda run: run.optimizer.param_groups[0].update(maximize=True),
    "amsgrad": lambda run: run.optimizer.param_groups[0].update(amsgrad=True, betas=(0.9, 0.1)),
    "freeze": lambda run: run.model[0].requires_grad_(False),
    "eval": lambda run: run.model.eval(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_compiled_step_sees(change):
    def losses(compiled):
        run = Run(compiled=compiled)
        run.losses(3)
        change(run)
        return run.losses(4)

    np.testing.assert_allclose(losses(compiled=True), losses(compiled=False), rtol=1e-5)


def test_a_step_count_is_a_tensor_that_costs_no_dispatch_and_may_be_set():
    weight = nn.Parameter(wt.ones(2))
    optimizer = optim.SGD([weight], lr=1.0, momentum=0.5, dampening=0.5)
    weight.grad = wt.ones(2)
    optimizer.step()
    before = wt.counters()
    optimizer.step()
    assert wt.counters().dispatches - before.dispatches == 1
    assert wt.counters().readbacks == before.readbacks
    state = optimizer.state[weight]
    assert state["step"].item() == optimizer.state_dict()["state"][0]["step"] == 2
    for reset in (lambda: state["step"].zero_(), lambda: state.update(step=0)):
        reset()
        state["momentum_buffer"].zero_()
        optimizer.step()
        assert (state["step"].item(), state["momentum_buffer"].tolist()) == (1, [1, 1])


def test_a_compiled_step_that_clears_the_moments_starts_afresh_each_time():
    weight = wt.ones(1, requires_grad=True)
    optimizer = wt.optim.Adam([weight], 0.25)

    @wt.compile
    def step(x):
        optimizer.state.clear()
        optimizer.step(grads=wt.autograd.gradients((weight * x).sum()))

    for slope in (1.0, -2.0, 3.0, -4.0):
        step(wt.tensor([slope]))
    assert weight.item() == pytest.approx(1.0)
