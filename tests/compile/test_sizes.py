"""A plan with formulas serves new sizes, and gives the bits that a fresh plan would."""

import random
import signal

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import QUICK, in_new_process, posix_only, random_floats, random_ids
from wgtensor.kernels import matmul, plans, tuning
from wgtensor.nn import functional as F
from wgtensor.primitives.reductions import Reduce

# Empty and lone axes, vectors of 4, a tree's blocks, a team's steps, and the kinds of sort.
THRESHOLDS = 1, 4, 16, tuning.SEGMENT_FANOUT, tuning.RANK_SORT_LENGTH, 256, 1024, 2048
WIDTH = 8


def messages(x, y, ids):
    return wt.segment_sum(x[ids] * 2, ids.flip(0), len(x)) + y


def norms(x, y, ids):
    return F.layer_norm(x, [WIDTH]) * y.softmax(0) / (len(x) + 0.5) - x.sum(0) + y.cumsum(0)


def products(x, y, ids):
    return (x @ (x.T @ y)).tanh() + 1


def writes(x, y, ids):
    table = x * 1
    table.index_add_(0, ids, y[ids])
    table[len(x) // 2 :] += y[: len(x) - len(x) // 2]
    return wt.cat([table, y[1:]])


def ordering(x, y, ids):
    return x.sort(0).values + y[ids].sum()


PROGRAMS = [messages, norms, products, writes, ordering]


def results_of(program, rows, edges, way):
    """The result and the gradients, as bytes. The arguments may be one tensor, or share one."""
    x = wt.tensor(random_floats(rows + 1, WIDTH), requires_grad=True)
    y = wt.tensor(random_floats(rows, WIDTH, seed=1), requires_grad=True)
    ids = wt.tensor(random_ids(max(rows, 1), edges if rows else 0), wt.long)
    result = program(
        *{"apart": (x[1:], y), "same": (y, y), "overlapping": (x[1:], x[:-1])}[way], ids
    )
    grads = wt.autograd.grad((result * result).sum(), [x, y], allow_unused=True)
    return [each.detach().numpy().tobytes() for each in (result, *grads) if each is not None]


def check_reuse(program, seed, count, thresholds=THRESHOLDS):
    rng, calls = random.Random(seed), []
    for _ in range(count):  # Steps of 4 keep a size's remainder, so its plan is likely to serve.
        rows, edges = (rng.choice(thresholds) + rng.choice([-1, 0, 1]) for _ in range(2))
        way = rng.choice(["apart", "apart", "same", "overlapping"])
        calls += [(max(0, rows + step), max(0, edges + step), way) for step in (8, 4, 0, -4)]
    for transform in (lambda f: f, wt.compile):
        function = transform(program)
        for call, found in {call: results_of(function, *call) for call in calls}.items():
            plans.forget_plans()
            assert results_of(transform(program), *call) == found, call


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_reused_plan_gives_a_fresh_ones_bits(program):
    check_reuse(program, PROGRAMS.index(program), 8)


@pytest.mark.slow
@in_new_process(WGTENSOR_TUNING="hardware", **QUICK)
def test_likewise_with_the_hardware_tuning():
    for seed, program in enumerate(PROGRAMS):
        check_reuse(program, 10 + seed, 3)


@pytest.mark.slow
@in_new_process(WGTENSOR_MAX_BINDING="2048", **QUICK)
def test_likewise_where_the_work_is_split():
    for seed, program in enumerate(PROGRAMS):
        check_reuse(program, 20 + seed, 2, thresholds=(2048 // (4 * WIDTH), 128))


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("transform", [lambda f: f, wt.compile], ids=["eager", "compiled"])
def test_new_sizes_need_no_new_plan(program, transform, monkeypatch):
    function, record, traced = transform(program), plans._recorded, []
    for rows in range(132, 180, 4):
        results_of(function, rows, rows + 8, "apart")
    monkeypatch.setattr(plans, "_recorded", lambda key: traced.append(key) or record(key))
    for rows in (180, 184, 188):
        results_of(function, rows, rows + 8, "apart")
    assert all(type(key[1]) is Reduce for key in traced)  # Its chunks may have a new remainder.


def test_a_means_gradient_gets_formulas(monkeypatch):
    """Its rule tells the kinds of total apart by their identity."""
    for rows in range(132, 192, 4):
        x = wt.tensor(random_floats(rows, 4), requires_grad=True)
        loss = x.mean(1).sum() + x.var(1).sum()
        if rows == 188:
            monkeypatch.setattr(plans, "_recorded", lambda key: pytest.fail(f"traced {key}"))
        loss.backward()
    data = x.detach().numpy()
    expected = 1 / 4 + (data - data.mean(1, keepdims=True)) * 2 / 3
    np.testing.assert_allclose(x.grad.numpy(), expected, atol=1e-5)


def test_no_plan_outlives_a_change_of_setting():
    function = wt.compile(lambda x: x + 1)
    for count in range(1, 8):
        plans.forget_plans()
        function(wt.tensor([1.0, 2.0]))
        assert function.captures == count


def test_a_planned_op_runs_no_launcher(monkeypatch):
    x = wt.tensor(random_floats(4, 4), requires_grad=True)
    expected = wt.autograd.grad((x @ x).sum(), [x])[0].tolist()
    monkeypatch.setattr(matmul, "matmul", None)
    assert wt.autograd.grad((x @ x).sum(), [x])[0].tolist() == expected


def test_a_planned_op_still_raises_at_once_for_an_index_that_the_host_knows():
    for rows in range(10, 30):
        x = wt.ones(rows, 2) * wt.tensor(1.0)
        with pytest.raises(IndexError, match=f"index {rows} .* of size {rows}"):
            x.index_select(0, wt.tensor([0, rows]))


def test_the_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(plans, "MAX_CACHED_STEPS", 10)
    monkeypatch.setattr(plans, "EAGER", cache := plans.PlanCache(5))
    x = wt.tensor(np.ones((2,) * 6, np.float32))
    for number in range(1, 60):
        x[tuple(0 if number >> bit & 1 else slice(None) for bit in range(6))] + 1
    for kept in (cache._calls, cache._families):
        assert 5 <= len(kept.new) + len(kept._old) <= 10


@posix_only
def test_a_signals_handler_may_use_tensors_while_a_plan_is_made(monkeypatch):
    x, seen, launcher = wt.tensor(random_floats(4, 4)), [], matmul.matmul

    def signalling(*args, **options):
        if not seen:
            signal.raise_signal(signal.SIGUSR1)
        return launcher(*args, **options)

    monkeypatch.setattr(matmul, "matmul", signalling)
    previous = signal.signal(signal.SIGUSR1, lambda *_: seen.append((x + 1).numpy()))
    try:
        product = (x @ x).numpy()
    finally:
        signal.signal(signal.SIGUSR1, previous)
    np.testing.assert_array_equal(seen, [x.numpy() + 1])
    np.testing.assert_allclose(product, x.numpy() @ x.numpy(), atol=1e-5)
