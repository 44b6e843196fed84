"""A compiled function gives eager's answer as Python state changes, between calls or in one."""

import dataclasses
import types
from collections import defaultdict, deque

import numpy as np

import wgtensor as wt
from tests.compile.scenarios import Scenarios, number
from wgtensor import nn

scenario = Scenarios()


@dataclasses.dataclass
class Batch:
    x: wt.Tensor
    scale: float = 1.0


class Sim:
    def __init__(self):
        self.x = number(0)


@scenario([3, 1])
def a_container_argument_is_changed(compile):
    state = {"h": number(0), "log": []}

    @compile
    def step(state):
        state["h"] = state["h"] + 1
        state["log"][:] = [1]
        return state

    assert all(step(state) is state for _ in range(3))
    return [state["h"].item(), len(state["log"])]


@scenario([2, 6, 4])
def a_dataclass_and_a_deque_are_changed(compile):
    batch, window = Batch(number(0)), deque([number(0), number(0)], maxlen=2)

    @compile
    def step(batch, window):
        batch.x = batch.x + 1
        window.append(batch.x * 2 + 2)

    step(batch, window), step(batch, window)
    return [batch.x.item(), window[1].item(), window[0].item()]


@scenario(6)
def an_attribute_is_rebound_outside(compile):
    class Stepping(Sim):
        @compile
        def step(self):
            return self.x + 1

    sim = Stepping()
    for _ in range(6):
        sim.x = sim.step()
    return sim.x.item()


@scenario([6, 2])
def a_tuple_of_tensors_is_rebound_inside_for_two_objects(compile):
    class Stepping:
        def __init__(self):
            self.state = number(0), number(1)

        @compile
        def step(self):
            total, one = self.state
            self.state = total + one, one

    first, second = Stepping(), Stepping()
    for sim in (first, second, first, second, first, first, first, first):
        sim.step()
    return [first.state[0].item(), second.state[0].item()]


OFFSET = None


def shifted(x):
    return x + OFFSET


@scenario([1, 2, 3, 4])
def a_global_of_a_called_function_is_rebound(compile):
    global OFFSET
    f, results = compile(lambda x: shifted(x)), []
    for value in (1, 2, 3, 4):
        OFFSET = number(value)
        results.append(f(number(0)).item())
    return results


@scenario([1, 11, 21])
def a_tensor_is_added_to_a_list_and_replaced_in_a_long_one(compile):
    parts, long = [number(1)], [None] * 5000 + [number(0)]
    f = compile(lambda: sum(parts) + long[-1])
    results = [f().item()]
    parts.append(number(10))
    results.append(f().item())
    long[-1] = number(10)
    return [*results, f().item()]


@scenario([1, 5])
def an_attribute_is_reached_by_a_computed_name(compile):
    sim, name = types.SimpleNamespace(x1=number(1)), "x"
    f = compile(lambda: getattr(sim, name + str(1)) * 1)
    first = f().item()
    sim.x1 = number(5)
    return [first, f().item()]


@scenario([3, 30, 60])
def a_dataclass_argument_gets_other_fields(compile):
    batch, f = Batch(wt.tensor([1.0, 2.0])), compile(lambda batch: batch.x.sum() * batch.scale)
    results = [f(batch).item()]
    batch.x = wt.tensor([10.0, 20.0])
    return [*results, f(batch).item(), f(Batch(batch.x, 2.0)).item()]


@scenario([2, 4, 6])
def a_new_dataclass_goes_in_and_out_of_each_call(compile):
    f = compile(lambda batch: Batch(batch.x * 2))
    return [each.x.item() for each in [f(Batch(number(n))) for n in (1, 2, 3)]]


@scenario([[1], 0])
def a_defaultdict_keeps_its_factory(compile):
    groups = defaultdict(list)
    compile(lambda groups: groups["a"].append(wt.ones(())))(groups)
    return [[x.item() for x in groups["a"]], len(groups["b"])]


def steps_with_new_stores(compile, passed):
    w = nn.Parameter(number(0))
    optimizer = wt.optim.SGD([w], lr=1.0)
    by_argument = compile(lambda store: optimizer.step(grads=store))
    by_name = compile(lambda: optimizer.step(grads=store))
    for slope in (1, 10, 100, 1000):
        store = wt.autograd.gradients(w * slope)
        by_argument(store) if passed else by_name()
        assert len(store) == 0
    return w.item()


@scenario(-1111)
def a_new_store_is_passed(compile):
    return steps_with_new_stores(compile, passed=True)


@scenario(-1111)
def a_store_is_rebound(compile):
    return steps_with_new_stores(compile, passed=False)


@scenario([2, 4])
def a_store_is_returned(compile):
    w = nn.Parameter(number(0))
    f = compile(lambda x: wt.autograd.gradients(w * x))
    return [store[w].item() for store in [f(number(2)), f(number(4))]]


@scenario([1, 10, 1])
def a_hook_is_added_to_a_leaf_and_removed(compile):
    w = nn.Parameter(number(0))
    f = compile(lambda: wt.autograd.grad(w * 1, w)[0])
    results = [f().item()]
    handle = w.register_hook(lambda g: g * 10)
    results.append(f().item())
    handle.remove()
    return [*results, f().item()]


@scenario([2, 4, 6])
def a_hook_keeps_an_activation_with_its_history(compile):
    layer, kept = nn.Identity(), {}
    layer.register_forward_hook(lambda _, args, out: kept.update(out=out))
    f, w, slopes = compile(lambda x: layer(x * x) * 0), nn.Parameter(number(0)), []
    for value in (1, 2, 3):
        f(w + value)
        slopes.append(wt.autograd.grad(kept["out"], w)[0].item())
    return slopes


@scenario([-2.25, 1])
def the_step_sets_the_rate(compile):
    w = nn.Parameter(number(0))
    optimizer = wt.optim.SGD([w], lr=1.0)

    @compile
    def step(rate):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step(grads=wt.autograd.gradients(w * 1))

    for rate in (1.0, 0.25, 1.0):
        step(rate)
    return [w.item(), optimizer.param_groups[0]["lr"]]


@scenario(-33)
def two_steps_have_their_own_rates(compile):
    w = nn.Parameter(number(0))
    optimizer = wt.optim.SGD([w], lr=1.0)

    @compile
    def steps():
        for rate in (10.0, 1.0):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step(grads=wt.autograd.gradients(w * 1))

    steps(), steps(), steps()
    return w.item()


@scenario([0.5, 0.25, 0.125])
def the_rate_is_read_after_a_schedules_step(compile):
    schedule = wt.optim.lr_scheduler.ExponentialLR(wt.optim.SGD([number(0)], lr=1.0), 0.5)
    f = compile(lambda: (schedule.step(), wt.ones(()) * schedule.get_last_lr()[0])[1])
    return [f().item() for _ in range(3)]


@scenario(-1.875)
def a_schedule_outside_changes_a_rate_that_the_step_does_not_name(compile):
    w = nn.Parameter(number(0))
    optimizer = wt.optim.SGD([w], lr=1.0)
    schedule = wt.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    @compile
    def step():
        store = wt.autograd.gradients(w * 5)
        nn.utils.clip_grad_value_(optimizer.param_groups[0]["params"], 1.0, grads=store)
        optimizer.step(grads=store)

    for _ in range(4):
        step(), schedule.step()
    return w.item()


@scenario([-1, -2, -3])
def an_optimizer_is_made_inside(compile):
    w = nn.Parameter(number(0))
    f = compile(lambda: wt.optim.SGD([w], 1.0, 0.5).step(grads=wt.autograd.gradients(w * 1)))
    return [(f(), w.item())[1] for _ in range(3)]


@scenario([0, 0, True, True])
def seeds_are_set_inside(compile):
    @compile
    def draws():
        wt.manual_seed(0)
        first = wt.rand(2)
        wt.manual_seed(0)
        own = wt.rand(2, generator=wt.Generator().manual_seed(5))
        return (first - wt.rand(2)).abs().sum(), own, wt.rand(8, generator=wt.Generator())

    a, b = draws(), draws()
    return [a[0].item(), b[0].item(), wt.equal(a[1], b[1]), not wt.equal(a[2], b[2])]


@scenario([7, 1, 1])
def data_is_saved_replaced_and_restored(compile):
    def swapped(p):
        saved = p.data
        p.data = number(7)
        inside = p * 1
        p.data = saved
        return inside

    closed, given = nn.Parameter(number(1)), nn.Parameter(number(1))
    f, g = compile(lambda: swapped(closed)), compile(swapped)
    assert [each.item() for each in (f(), f(), g(given), g(given))] == [7] * 4
    return [7, closed.item(), given.item()]


@scenario([4, 1])
def new_data_does_not_reach_an_older_alias(compile):
    p = nn.Parameter(number(1))
    snapshot = p.detach()

    @compile
    def double():
        p.data = p.data * 2

    double(), double()
    return [p.item(), snapshot.item()]


@scenario([0, 4])
def a_write_to_a_contiguous_copy_does_not_reach_the_argument(compile):
    f = compile(lambda x: x.contiguous().add_(1).sum())
    transposed, whole = wt.zeros(2, 2), wt.zeros(2, 2)
    f(whole), f(transposed.T), f(transposed.T)
    return [transposed.sum().item(), whole.sum().item()]


@scenario([[9, 0], [0, 9], [1, 9], True])
def results_are_views_where_eager_ones_are(compile):
    outer = wt.zeros(2)

    @compile
    def views(x):
        made = x + 1
        return x[0], outer[1:].detach(), made, made[1], x

    for _ in range(2):
        x = wt.zeros(2)
        of_argument, of_outer, made, of_made, same = views(x)
        for view in (of_argument, of_outer, of_made):
            view.fill_(9)
    return [x.tolist(), outer.tolist(), made.tolist(), same is x]


@scenario([2, 2])
def as_strided_sees_the_base_of_an_argument(compile):
    f = compile(lambda x: x.as_strided((), (), 2) * 1)
    return [f(wt.arange(5)[1:]).item() for _ in range(2)]


@scenario([1, 2, 3])
def batches_come_from_an_iterator(compile):
    batches = iter([number(1), number(2), number(3)])
    f = compile(lambda: next(batches) * 1)
    return [f().item() for _ in range(3)]


@scenario([3, 12])
def a_dataclasss_array_is_changed_in_place(compile):
    batch, f = Batch(np.float32([1, 2])), compile(lambda batch: wt.tensor(batch.x).sum())
    first = f(batch).item()
    batch.x[0] = 10
    return [first, f(batch).item()]


@scenario([6, 6])
def an_argument_is_made_a_leaf(compile):
    f = compile(lambda x: (x.requires_grad_() * x).backward())
    leaves = [number(3), number(3)]
    for x in leaves:
        f(x)
    assert all(x.requires_grad for x in leaves)
    return [x.grad.item() for x in leaves]


@scenario([3, 3])
def a_result_retains_its_gradient(compile):
    def inner(x):
        h = x * 2
        h.retain_grad()
        return h, h * 3

    f = compile(inner)
    pairs = [f(nn.Parameter(number(1))) for _ in range(2)]
    return [(out.backward(), h.grad.item())[1] for h, out in pairs]


@scenario([1, 2, 3])
def an_abandoned_call_has_written_to_an_array(compile):
    total, batches = np.zeros(1), iter([number(0)] * 3)

    def take():
        return next(batches)

    @compile
    def f():
        total[0] += 1
        return take() + float(total[0])

    return [f().item() for _ in range(3)]


@scenario(True)
def a_numpy_generator_is_made_inside(compile):
    make = np.random.default_rng
    f = compile(lambda x: x * make().uniform(1, 2))
    return all(1 <= f(number(1)).item() <= 2 for _ in range(2))


test_it_follows_eager = scenario.as_test()
