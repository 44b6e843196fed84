"""Learning rate schedules against their closed forms."""

import math

import pytest

import wgtensor as wt
from wgtensor.optim import lr_scheduler as schedules

CASES = {
    "step": (lambda o: schedules.StepLR(o, 3, 0.5), lambda lr, t: lr * 0.5 ** (t // 3)),
    "multi-step": (
        lambda o: schedules.MultiStepLR(o, [2, 7, 7], 0.5),
        lambda lr, t: lr * 0.5 ** ((t >= 2) + 2 * (t >= 7)),
    ),
    "exponential": (lambda o: schedules.ExponentialLR(o, 0.9), lambda lr, t: lr * 0.9**t),
    "cosine": (
        lambda o: schedules.CosineAnnealingLR(o, 5, 0.01),
        lambda lr, t: 0.01 + (lr - 0.01) * (1 + math.cos(math.pi * t / 5)) / 2,
    ),
    "lambda": (lambda o: schedules.LambdaLR(o, lambda t: 1 / (t + 2)), lambda lr, t: lr / (t + 2)),
}


def new_optimizer():
    return wt.optim.SGD([{"params": [wt.zeros(1)]}, {"params": [wt.zeros(1)], "lr": 0.2}], lr=1.0)


def rates(optimizer):
    return [group["lr"] for group in optimizer.param_groups]


@pytest.mark.parametrize(("make", "closed_form"), CASES.values(), ids=CASES)
def test_follows_its_closed_form_through_a_resume(make, closed_form):
    schedule = make(optimizer := new_optimizer())
    for epoch in range(18):
        if epoch == 4:
            state = schedule.state_dict()
            schedule = make(optimizer := new_optimizer())
            schedule.load_state_dict(state)
        assert rates(optimizer) == schedule.get_last_lr()
        assert rates(optimizer) == pytest.approx([closed_form(lr, epoch) for lr in (1.0, 0.2)])
        schedule.step()


def test_schedules_combine_with_each_other_and_with_manual_changes():
    optimizer = new_optimizer()
    both = schedules.StepLR(optimizer, 1, 0.5), schedules.ExponentialLR(optimizer, 0.25)
    optimizer.param_groups[1]["lr"] = 8.0
    for schedule in both:
        schedule.step()
    assert rates(optimizer) == [0.125, 1.0]


def test_bad_input():
    with pytest.raises(ValueError, match="StepLR: step_size must be positive, not 0"):
        schedules.StepLR(new_optimizer(), 0)
    with pytest.raises(ValueError, match="load the optimizer's state first"):
        schedules.StepLR(new_optimizer(), 1, last_epoch=3)
    cosine = schedules.CosineAnnealingLR(new_optimizer(), 5)
    with pytest.raises(ValueError, match=r"lacks CosineAnnealingLR's \['T_max', 'eta_min'\]"):
        cosine.load_state_dict(schedules.StepLR(new_optimizer(), 1).state_dict())
