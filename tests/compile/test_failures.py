"""A compiled call that fails leaves every tensor readable, with its old value or its new one."""

import itertools
import sys

import pytest

import wgtensor as wt
from tests.gpu.support import active_bytes, bits, limits, random_floats
from wgtensor import nn
from wgtensor.gpu import device

ROWS = 512  # A product of so many rows takes 1 MiB.


def room_for(nbytes):
    return limits(total_bytes=active_bytes() + nbytes)


def attend(x):
    """It needs two such products at once."""
    return (x @ x.T).softmax(1)[0, :4]


def test_a_result_that_can_never_fit_is_refused_at_its_op():
    w, x = wt.zeros(4), wt.ones(100_000, 1)

    @wt.compile
    def step(x):
        w.add_(1)
        try:
            w.add_(attend(x))
        except wt.OutOfMemoryError:
            w.add_(10)

    step(x)
    assert w.tolist() == [11] * 4


WRITES = {
    "in place": lambda w, new: w.add_(new),
    "twice": lambda w, new: w.add_(1).add_(new),
    "through a view": lambda w, new: w[1:3].copy_(new[:2]),
    "by an index": lambda w, new: w.index_add_(0, wt.tensor([0, 0, 1, 1]), new),
    "to .data": lambda w, new: setattr(w, "data", w + new),
    "before a read": lambda w, new: w.add_(new).sum().item(),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_runs_out_of_memory_is_undone(name):
    w, x = wt.tensor([1.0, 2.0, 3.0, 4.0]), wt.ones(ROWS, 1)
    step, before = wt.compile(lambda x: WRITES[name](w, attend(x))), active_bytes()
    with room_for(3 * 2**19), pytest.raises(wt.OutOfMemoryError):
        step(x)
    assert w.tolist() == [1, 2, 3, 4] and active_bytes() == before
    step(x)
    assert w.tolist() != [1, 2, 3, 4]


def test_what_a_read_has_already_written_stays():
    w, x = wt.zeros(4), wt.ones(ROWS, 1)

    @wt.compile
    def step():
        w.add_(1).sum().item()
        w.add_(attend(x))

    with room_for(3 * 2**19), pytest.raises(wt.OutOfMemoryError):
        step()
    assert w.tolist() == [1] * 4


def test_a_new_tensor_can_be_read_once_there_is_room():
    kept, x = [], wt.ones(ROWS, 1)
    with room_for(3 * 2**19), pytest.raises(wt.OutOfMemoryError):
        wt.compile(lambda: kept.append(attend(x)))()
    assert kept[0].tolist() == [1 / ROWS] * 4


def test_the_locals_of_a_function_that_raises_are_not_computed():
    w, ids = wt.zeros(64), wt.zeros(2**16, dtype=wt.int32)

    @wt.compile
    def step():
        rows = w.expand(2, 64)[ids] + 1
        w.add_(rows.mean(0))
        raise KeyError("mine")

    with room_for(2**20), pytest.raises(KeyError, match="mine"):
        step()
    assert w.tolist() == [1] * 64


def training(accumulates):
    wt.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    optimizer, store = wt.optim.Adam(model.parameters(), lr=0.1), wt.GradientStore()

    @wt.compile
    def step(x):
        if not accumulates:
            optimizer.zero_grad()
        for _ in range(2):
            h = model(x)
            ((h @ h.T).softmax(1) @ h).square().mean().backward()
            store.accumulate(model[0].bias, model[0].bias.grad)
            optimizer.step()

    def snapshot():
        moments = [x for state in optimizer.state.values() for x in state.values()]
        grads = [p.grad for p in model.parameters() if accumulates]
        tensors = (*model.state_dict().values(), *moments, *grads, store[model[0].bias])
        return [bits(x) for x in tensors]

    return step, snapshot


@pytest.mark.parametrize("accumulates", [False, True])
def test_training_goes_on_as_if_the_failed_step_had_not_been(accumulates):
    small, large = (wt.tensor(random_floats(rows, 4)) for rows in (8, ROWS))
    (step, snapshot), (unbroken, expected) = training(accumulates), training(accumulates)
    step(small), unbroken(small)
    with room_for(3 * 2**19), pytest.raises(wt.OutOfMemoryError):
        step(large)
    assert snapshot() == expected()
    step(small), unbroken(small)
    assert snapshot() == expected()


def test_a_failure_at_any_allocation_changes_nothing_though_the_plan_writes_in_place(monkeypatch):
    table, total, ids = wt.ones(64, 8), wt.zeros(8), wt.tensor([3, 5])

    @wt.compile
    def step():
        table.index_add_(0, ids, table[ids] * 2)
        total.add_((table.T @ table).softmax(1).sum(0))

    allocate = device.get().allocate
    for allowed in itertools.count():
        requests = itertools.count()

        def failing(*arguments, allowed=allowed, requests=requests):
            if next(requests) == allowed:
                raise wt.OutOfMemoryError("planted")
            return allocate(*arguments)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(device.get(), "allocate", failing)
                step()
            break
        except wt.OutOfMemoryError:
            assert (table.sum().item(), total.sum().item()) == (512, 0)
    assert allowed > 2 and (table.sum().item(), total.sum().item()) == (544, pytest.approx(8))


@pytest.mark.parametrize("cut", ["a read", "the limit on pending ops"])
def test_a_step_is_never_taken_by_only_some_parameters(cut, monkeypatch):
    weights = [nn.Parameter(wt.ones(2, dtype=wt.bfloat16)) for _ in range(6)]
    optimizer = wt.optim.SGD(weights, lr=0.5)
    wt.stack(weights).sum().backward()
    if cut != "a read":
        monkeypatch.setattr("wgtensor.compiler.level.MAX_PENDING_OPS", 12)

    @wt.compile
    def step():
        optimizer.step()
        total = weights[0].sum()
        if cut == "a read":
            total.item()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        step()
    assert wt.stack(weights).tolist() == [[0.5, 0.5]] * 6
    assert [int(optimizer.state[each]["step"]) for each in weights] == [1] * 6


def test_an_exit_keeps_the_writes_so_far():
    x = wt.zeros(1)
    with pytest.raises(SystemExit):
        wt.compile(lambda: (x.add_(1), sys.exit()))()
    assert x.item() == 1
