"""Threads that share parameters lose no step, epoch or gradient."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import wgtensor as wt
from wgtensor import nn, optim

THREADS, ROUNDS = 4, 40


def in_threads(work):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda _: [work() for _ in range(ROUNDS)], range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_every_step_counts():
    weight = nn.Parameter(wt.zeros(3))
    optimizer = optim.SGD([weight], lr=1.0)
    in_threads(lambda: optimizer.step(grads=wt.autograd.gradients(weight.sum())))
    assert weight.tolist() == [-THREADS * ROUNDS] * 3
    assert optimizer.state[weight]["step"] == THREADS * ROUNDS


def test_every_epoch_counts():
    class Slow(optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            return [self.optimizer.param_groups[0]["lr"] + wt.ones(()).sum().item()]

    schedule = Slow(optim.SGD([wt.zeros(1)], lr=0.0))
    in_threads(schedule.step)
    assert schedule.get_last_lr() == [1 + THREADS * ROUNDS]


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clipping_drops_no_gradient(clip):
    weight = nn.Parameter(wt.zeros(3))
    in_threads(lambda: (weight.sum().backward(), clip(weight, 1e9)))
    assert weight.grad.tolist() == [THREADS * ROUNDS] * 3
