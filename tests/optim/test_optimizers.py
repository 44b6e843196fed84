"""The optimizers against their textbook rules in float64, and their state."""

import copy
import itertools

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import tensor32
from wgtensor import nn, optim
from wgtensor.gpu import device

START = np.array([1.0, -2.0, 0.5, 3.0])
GRADIENTS = np.random.default_rng(0).standard_normal((6, 4)) * [[3], [1], [0.1], [0.1], [2], [1]]


def sgd(lr, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False):
    w, velocity = START, None
    for g in -GRADIENTS if maximize else GRADIENTS:
        g = g + weight_decay * w
        velocity = g if velocity is None else momentum * velocity + (1 - dampening) * g
        w = w - lr * (g + momentum * velocity if nesterov else velocity)
    return w


def adam(lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False, maximize=False, shrink=0):
    w, mean, square, peak = START, 0, 0, 0
    for step, g in enumerate(-GRADIENTS if maximize else GRADIENTS, 1):
        g = g + weight_decay * w
        mean = betas[0] * mean + (1 - betas[0]) * g
        square = betas[1] * square + (1 - betas[1]) * g**2
        peak = np.maximum(peak, square) if amsgrad else square
        scale = np.sqrt(peak / (1 - betas[1] ** step)) + eps
        w = w * (1 - lr * shrink) - lr * mean / (1 - betas[0] ** step) / scale
    return w


def adamw(weight_decay=0.01, **options):
    return adam(shrink=weight_decay, **options)


RULES = {optim.SGD: sgd, optim.Adam: adam, optim.AdamW: adamw}
SETTINGS = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.8, "nesterov": True, "maximize": True}),
    (optim.Adam, {}),
    (optim.Adam, {"betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.2, "amsgrad": True}),
    (optim.AdamW, {"weight_decay": 0.3, "maximize": True}),
]
each_setting = pytest.mark.parametrize(("kind", "options"), SETTINGS)


def start(kind, options):
    weight = nn.Parameter(tensor32(START))
    return weight, kind([weight], lr=0.1, **options)


def follow(optimizer, weight, gradients):
    for gradient in gradients:
        optimizer.zero_grad()
        (weight * tensor32(gradient)).sum().backward()
        optimizer.step()
    return weight.tolist()


@each_setting
def test_follows_the_rule_with_the_same_bits_in_both_styles(kind, options):
    weight, optimizer = start(kind, options)
    result = follow(optimizer, weight, GRADIENTS)
    np.testing.assert_allclose(result, RULES[kind](lr=0.1, **options), rtol=1e-5)

    weight, optimizer = start(kind, options)
    for gradient in GRADIENTS:
        optimizer.step(grads=wt.autograd.gradients((weight * tensor32(gradient)).sum()))
    assert weight.tolist() == result
    assert weight.grad is None and weight.is_leaf


@each_setting
def test_an_update_is_one_dispatch_with_no_transfer(kind, options):
    weight, optimizer = start(kind, options)
    follow(optimizer, weight, GRADIENTS[:1])
    before = wt.counters()
    optimizer.step()
    after = wt.counters()
    # AMSGrad reads five buffers and writes four, which is one more than WebGPU has to allow.
    fits = not options.get("amsgrad") or device.get().max_bindings >= 9
    assert after.dispatches - before.dispatches == (1 if fits else 2)
    assert (after.readbacks, after.uploads) == (before.readbacks, before.uploads)


@each_setting
def test_resuming_from_a_state_dict_gives_the_same_bits(kind, options):
    weight, optimizer = start(kind, options)
    follow(optimizer, weight, GRADIENTS[:3])
    twin = nn.Parameter(weight.detach().clone())
    resumed = kind([twin], lr=9.0)
    resumed.load_state_dict(optimizer.state_dict())
    assert follow(optimizer, weight, GRADIENTS[3:]) == follow(resumed, twin, GRADIENTS[3:])


def test_a_deep_copy_trains_on_its_own():
    weight, optimizer = start(optim.Adam, {})
    follow(optimizer, weight, GRADIENTS[:3])
    twin, twin_optimizer = copy.deepcopy((weight, optimizer))
    assert follow(optimizer, weight, GRADIENTS[3:]) == follow(twin_optimizer, twin, GRADIENTS[3:])


def test_two_optimizers_drain_one_store():
    a, b, other = (nn.Parameter(wt.ones(1)) for _ in range(3))
    store = wt.autograd.gradients((a + 2 * b + 3 * other).sum())
    optim.SGD([a], lr=0.5).step(grads=store)
    assert (a in store, len(store), b.item()) == (False, 2, 1)
    optim.SGD([b], lr=0.5).step(grads=store)
    assert (a.item(), b.item(), len(store), store[other].item()) == (0.5, 0, 1, 3)


def test_an_empty_store_does_not_fall_back_to_grad():
    weight, optimizer = start(optim.SGD, {})
    weight.grad = wt.ones(4)
    optimizer.step(grads=wt.GradientStore())
    assert weight.tolist() == START.tolist()


def test_each_parameter_counts_its_own_steps():
    early, late = nn.Parameter(wt.zeros(1)), nn.Parameter(wt.zeros(1))
    optimizer = optim.Adam([early], lr=0.1)
    optimizer.add_param_group({"params": late, "lr": 0.5})
    for loss in (early, early, early + late):
        optimizer.step(grads=wt.autograd.gradients(loss.sum()))
    assert [optimizer.state[p]["step"] for p in (early, late)] == [3, 1]
    assert [early.item(), late.item()] == pytest.approx([-0.3, -0.5])


def test_a_closure_runs_with_gradients_on():
    weight, optimizer = start(optim.SGD, {})

    def closure():
        (loss := weight.sum()).backward()
        return loss

    with wt.no_grad():
        assert optimizer.step(closure).item() == START.sum()
    np.testing.assert_allclose(weight.detach(), START - 0.1, rtol=1e-6)


def test_an_inner_loop_of_steps_runs_under_vmap():
    def adapt(target):
        weight = wt.zeros(4)
        optimizer = optim.Adam([weight], lr=0.1)
        for _ in range(3):
            store = wt.GradientStore()
            store.accumulate(weight, weight - target)
            nn.utils.clip_grad_norm_(weight, 1.0, grads=store)
            optimizer.step(grads=store)
        return weight

    targets = tensor32(GRADIENTS)
    np.testing.assert_allclose(wt.vmap(adapt)(targets), [adapt(t) for t in targets], atol=1e-6)


def test_a_step_that_runs_out_of_memory_changes_nothing():
    weights = [nn.Parameter(wt.rand(1 << 16)) for _ in range(3)]
    optimizer = optim.Adam(weights)
    optimizer.step(grads=wt.autograd.gradients(sum(w.sum() for w in weights)))
    store = wt.autograd.gradients(sum((w * w).sum() for w in weights))
    tensors = [*weights, *(state["exp_avg"] for state in optimizer.state.values())]
    before = [tensor.detach().numpy() for tensor in tensors]

    kept = [weight.detach().clone() for weight in weights[1:]]
    for weight, value in zip(weights[1:], kept):
        weight.data = value.clone()  # A buffer that two tensors hold cannot be updated in place.

    room_for_one_update = wt.memory.stats().active_bytes + (4 << 16)
    limits = wt.memory.set_limits(total_bytes=room_for_one_update)
    try:
        with pytest.raises(wt.OutOfMemoryError):
            optimizer.step(grads=store)
    finally:
        wt.memory.set_limits(**limits._asdict())
    np.testing.assert_array_equal([tensor.detach().numpy() for tensor in tensors], before)
    assert ([state["step"] for state in optimizer.state.values()], len(store)) == ([1, 1, 1], 3)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: optim.Adam([wt.zeros(4), wt.zeros(4)]), r"groups of \[2\] .* groups of \[1\]"),
        (lambda: optim.Adam([wt.zeros(5)]), r"exp_avg of parameter 0 has shape \(5,\), not \(4,\)"),
        (lambda: optim.SGD([wt.zeros(4)]), "the state lacks Adam's"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(other, message):
    donor = other()
    for parameter in itertools.chain(*(group["params"] for group in donor.param_groups)):
        parameter.grad = wt.ones(parameter.shape)
    donor.step()
    weight, optimizer = start(optim.Adam, {})
    follow(optimizer, weight, GRADIENTS[:3])
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(donor.state_dict())
    np.testing.assert_allclose(follow(optimizer, weight, GRADIENTS[3:]), adam(0.1), rtol=1e-5)


def begun(kind, options=None):
    weight, optimizer = start(kind, options or {})
    follow(optimizer, weight, GRADIENTS[:2])
    return optimizer


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s["state"][0].pop("exp_avg_sq"), r"parameter 0 lacks \['exp_avg_sq'\]"),
        (lambda s: s["state"][0].update(step=-1), "parameter 0 has the step count -1"),
        (lambda s: s["state"][0].update(exp_avg="text"), "'exp_avg' must be a tensor, not str"),
        (lambda s: s.update(state={"0": s["state"][0]}), "entry '0' is for none of its param"),
        (lambda s: s["param_groups"][0].update(lr=-1), "lr must not be negative"),
    ],
)
def test_a_damaged_state_changes_nothing(spoil, message):
    optimizer, state = begun(optim.Adam), begun(optim.Adam, {"eps": 0.5}).state_dict()
    before = repr(optimizer.state_dict())
    spoil(state)
    with pytest.raises((TypeError, ValueError), match=message):
        optimizer.load_state_dict(state)
    assert repr(optimizer.state_dict()) == before


@pytest.mark.parametrize("absent", [(), ("decoupled_weight_decay", "maximize")])
def test_adamw_stays_decoupled_whatever_it_loads(absent):
    state = start(optim.Adam, {"weight_decay": 0.3})[1].state_dict()
    for name in absent:
        del state["param_groups"][0][name]
    weight, optimizer = start(optim.AdamW, {})
    optimizer.load_state_dict(state)
    np.testing.assert_allclose(follow(optimizer, weight, GRADIENTS), adamw(0.3, lr=0.1), rtol=1e-5)


def test_loading_keeps_what_the_state_does_not_mention():
    state = begun(optim.AdamW).state_dict()
    del state["param_groups"][0]["decoupled_weight_decay"]
    optimizer = optim.Adam([{"params": wt.zeros(4), "name": "head"}], decoupled_weight_decay=True)
    optimizer.load_state_dict(state)
    [group] = optimizer.param_groups
    assert (group["name"], group["decoupled_weight_decay"], group["lr"]) == ("head", True, 0.1)


def test_state_that_belongs_to_no_parameter_is_kept():
    first, second = begun(optim.SGD), begun(optim.SGD)
    first.state["restarts"] = 3
    first.step()
    second.load_state_dict(first.state_dict())
    assert second.state["restarts"] == 3


@pytest.mark.parametrize("wrap", [lambda step: step, wt.compile], ids=["eager", "compiled"])
def test_momentum_switched_on_late_takes_its_first_gradient_whole(wrap):
    weight = nn.Parameter(wt.zeros(()))
    optimizer = optim.SGD([weight], lr=1.0, dampening=0.5)
    step = wrap(lambda: optimizer.step(grads=wt.autograd.gradients(weight * 1)))
    step()
    optimizer.param_groups[0]["momentum"] = 0.25
    step(), step()
    assert weight.item() == -(1 + 1 + 0.75)


def test_a_step_whose_last_write_fails_changes_nothing():
    weights = [wt.zeros(2), wt.zeros(1).expand(2)]
    for weight in weights:
        weight.grad = wt.ones(2)
    with pytest.raises(RuntimeError, match="expand"):
        (optimizer := optim.Adam(weights)).step()
    assert (weights[0].tolist(), optimizer.state) == ([0, 0], {})


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (lambda w: {"params": iter([])}, "the iterator of parameters is empty"),
        (lambda w: {"params": w, "weight_deacy": 0}, "did you mean 'weight_decay'"),
        (lambda w: {"params": w, "learning_rate": 1}, "did you mean 'lr'"),
    ],
)
def test_a_group_that_would_do_nothing_warns(group, message, recwarn):
    optimizer = optim.Adam([{"params": wt.zeros(1), "name": "a", "lr_scale": 2, "initial_lr": 1}])
    assert not recwarn
    with pytest.warns(UserWarning, match=message):
        optimizer.add_param_group(group(wt.zeros(1)))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda w: optim.SGD([]), ValueError, "SGD: there are no parameters"),
        (lambda w: optim.SGD(w), TypeError, "not a tensor"),
        (lambda w: optim.SGD({w}), TypeError, "fixed order"),
        (lambda w: optim.SGD([w, w]), ValueError, "more than once"),
        (lambda w: optim.SGD([w * 2]), ValueError, "leaf"),
        (lambda w: optim.SGD([w], lr=-1), ValueError, "lr must not be negative, got -1"),
        (lambda w: optim.SGD([{"params": w, "lr": "1"}]), TypeError, "lr must be a Python number"),
        (lambda w: optim.SGD([w], nesterov=True), ValueError, "nesterov needs momentum"),
        (lambda w: optim.AdamW([w], betas=(0.9, 1.0)), ValueError, "AdamW: betas must be"),
        (lambda w: optim.Adam([w]).step(wt.GradientStore()), TypeError, "as grads="),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call(nn.Parameter(wt.zeros(2)))


def test_a_subclass_gets_its_tensor_count_back_as_a_tensor():
    w = wt.ones(1)
    saved, loaded = (optim.Optimizer([w], {}) for _ in range(2))
    saved.state[w]["step"] = wt.tensor(2.5)
    loaded.load_state_dict(saved.state_dict())
    assert loaded.state[w]["step"].item() == 2.5


def test_parameters_that_share_data_all_take_their_step():
    data = wt.tensor([8.0])
    parameters = [data.detach().requires_grad_() for _ in range(3)]
    for size, parameter in enumerate(parameters, 1):
        parameter.grad = wt.tensor([float(size)])
    optim.SGD(parameters, lr=1).step()
    assert data.item() == 2
