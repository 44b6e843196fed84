"""Learning rate schedules against their closed forms."""

import dataclasses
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


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0)])
@pytest.mark.parametrize("built_late", [False, True])
def test_loading_keeps_the_rates_of_combined_schedules_and_manual_changes(order, built_late):
    def build(optimizer):
        return optimizer, schedules.StepLR(optimizer, 1, 0.5), schedules.ExponentialLR(optimizer, 3)

    parts = build(new_optimizer())
    parts[1].step(), parts[2].step()
    parts[0].param_groups[1]["lr"] = 8.0
    states, optimizer = [part.state_dict() for part in parts], new_optimizer()
    if built_late:
        optimizer.load_state_dict(states[0])
    parts = build(optimizer)
    for position in order:
        if position or not built_late:
            parts[position].load_state_dict(states[position])
    assert rates(optimizer) == [1.5, 8.0]


@pytest.mark.parametrize(("make", "closed_form"), CASES.values(), ids=CASES)
def test_a_schedule_built_after_the_optimizer_loaded_resumes(make, closed_form):
    schedule = make(first := new_optimizer())
    for _ in range(4):
        schedule.step()
    (optimizer := new_optimizer()).load_state_dict(first.state_dict())
    make(optimizer).load_state_dict(schedule.state_dict())
    assert rates(optimizer) == pytest.approx([closed_form(lr, 4) for lr in (1.0, 0.2)])


@pytest.mark.parametrize("slots", [False, True])
def test_a_callable_objects_data_is_restored(slots, tmp_path):
    @dataclasses.dataclass(slots=slots)
    class Shrinking:
        history: list = dataclasses.field(default_factory=list)
        count: object = len

        def __call__(self, epoch):
            self.history.append(epoch)
            return 1 / self.count(self.history)

    first, second = (schedules.LambdaLR(new_optimizer(), [Shrinking(), abs]) for _ in range(2))
    first.step(), first.step()
    state = first.state_dict()
    first.step()
    wt.save(state, tmp_path / "state")
    second.load_state_dict(wt.load(tmp_path / "state"))
    second.step()
    assert second.get_last_lr() == first.get_last_lr() == [0.25, 0.2 * 3]
    with pytest.warns(UserWarning, match=r"\['history'\] have no callable object"):
        schedules.LambdaLR(new_optimizer(), lambda epoch: 1).load_state_dict(state)


def test_an_attribute_that_a_subclass_sets_late_is_restored():
    class Plateau(schedules.LRScheduler):
        def get_lr(self):
            if self.last_epoch == 2:
                self.factor = 0.5
            return [lr * getattr(self, "factor", 1) for lr in self.base_lrs]

    first, second = Plateau(new_optimizer()), Plateau(new_optimizer())
    first.step(), first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    assert second.get_last_lr() == [0.5, 0.1]


@pytest.mark.parametrize(
    ("case", "damage", "message"),
    [
        ("step", {"step_size": 0}, "step_size must be positive"),
        ("cosine", {"T_max": -1}, "T_max must be positive"),
        ("exponential", {"_last_lr": [1.0]}, "1 rates for 2 parameter groups"),
        ("exponential", {"_last_lr": [1.0, "2"]}, "must be numbers"),
        ("lambda", {"lr_lambdas": [None]}, "1 functions, but the schedule has 2"),
    ],
)
def test_a_refused_state_changes_nothing(case, damage, message):
    donor, schedule = (CASES[case][0](new_optimizer()) for _ in range(2))
    for _ in range(4):
        donor.step()
    before = schedule.state_dict(), rates(schedule.optimizer)
    with pytest.raises((TypeError, ValueError), match=message):
        schedule.load_state_dict({**donor.state_dict(), **damage})
    assert (schedule.state_dict(), rates(schedule.optimizer)) == before


def test_a_step_that_raises_stays_at_its_epoch():
    schedule = schedules.LambdaLR(optimizer := new_optimizer(), lambda epoch: 1 / (1 - epoch))
    with pytest.raises(ZeroDivisionError):
        schedule.step()
    assert (schedule.last_epoch, rates(optimizer)) == (0, [1.0, 0.2])


def test_bad_input():
    with pytest.raises(ValueError, match="StepLR: step_size must be positive, not 0"):
        schedules.StepLR(new_optimizer(), 0)
    with pytest.raises(ValueError, match="load the optimizer's state first"):
        schedules.StepLR(new_optimizer(), 1, last_epoch=3)
    cosine = schedules.CosineAnnealingLR(new_optimizer(), 5)
    with pytest.raises(ValueError, match=r"lacks CosineAnnealingLR's \['T_max', 'eta_min'\]"):
        cosine.load_state_dict(schedules.StepLR(new_optimizer(), 1).state_dict())
