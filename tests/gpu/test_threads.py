"""Threads share the device and may share tensors, but not errors, seeds or grad modes."""

import threading

import pytest

import wgtensor as wt
from tests.gpu.support import HANG_SECONDS, bits, in_threads, random_ids
from wgtensor.cells import base

STEPS, NODES, FAULTY = 12, 40, 3


def train(number, shared_edges):
    """Train a model of this thread's own. Gives its weights' bits and the errors that it saw."""
    wt.manual_seed(number)
    table, linear = wt.nn.Embedding(NODES, 8), wt.nn.Linear(8, 4)
    parameters = [*table.parameters(), *linear.parameters()]
    optimizer, labels = wt.optim.Adam(parameters, lr=0.01), wt.randint(0, 4, (NODES,))

    def step(src, dst):
        optimizer.zero_grad()
        hidden = wt.nn.functional.dropout(wt.segment_sum(table(src), dst, NODES), 0.25)
        loss = wt.nn.functional.cross_entropy(linear(hidden), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    run, errors = wt.compile(step) if number >= 6 else step, []
    for _ in range(STEPS):
        src = wt.randint(0, NODES, (200,))
        if number == FAULTY:
            src[7] = NODES + 5
        loss = run(src, shared_edges)
        try:
            loss.item()
        except IndexError as problem:
            errors.append(str(problem))
    return [bits(each) for each in parameters], errors


def test_eight_threads_end_on_their_serial_bits_and_keep_their_errors():
    ids = random_ids(NODES, 200)
    serial = [train(number, wt.tensor(ids)) for number in range(8)]
    shared_edges = wt.tensor(ids)
    together = in_threads(lambda number: train(number, shared_edges), 8)
    assert together == serial
    assert len({weights[0] for weights, _ in together}) == 8
    assert [len(errors) for _, errors in together] == [STEPS * (n == FAULTY) for n in range(8)]
    assert all(f"embedding: index {NODES + 5} " in error for error in together[FAULTY][1])


def test_error_of_a_finished_thread_reaches_no_later_one():
    x = wt.ones(3)
    for _ in range(3):
        in_threads(lambda _: x[wt.tensor([3]) + 1], 1)
        assert in_threads(lambda _: x[wt.tensor([0]) + 1].tolist(), 1) == [[1]]


def test_grad_mode_and_transforms_belong_to_one_thread():
    x, meeting = wt.ones(2, requires_grad=True), threading.Barrier(4)

    def doubled(x):
        meeting.wait(HANG_SECONDS)
        result = x * 2
        meeting.wait(HANG_SECONDS)
        return result

    ways = [doubled, wt.no_grad()(doubled), wt.vmap(doubled), wt.compile(doubled)]
    results = in_threads(lambda number: ways[number](x), 4)
    assert [each.tolist() for each in results] == [[2, 2]] * 4
    assert [each.requires_grad for each in results] == [True, False, True, True]


@pytest.mark.parametrize("tracked", [False, True])
def test_rows_written_by_four_threads_all_arrive(tracked):
    out, row = wt.zeros(2000, 3), wt.tensor([1.0, 2.0, 3.0], requires_grad=tracked)

    def fill(number):
        for i in range(500 * number, 500 * (number + 1)):
            out[i] = row

    in_threads(fill, 4)
    assert out.tolist() == [[1, 2, 3]] * 2000
    if tracked:
        out.sum().backward()
        assert row.grad.tolist() == [2000] * 3


@pytest.mark.parametrize("compiled", [False, True])
def test_every_backward_pass_reaches_a_shared_grad(compiled):
    for _ in range(5):  # The first passes race to replace a `.grad` of None.
        w = wt.ones(3, requires_grad=True)

        def accumulate(w=w):
            (w * 2).sum().backward()

        step = wt.compile(accumulate) if compiled else accumulate
        in_threads(lambda _, step=step: [step() for _ in range(10)], 4)
        assert w.grad.tolist() == [80] * 3


def test_every_update_reaches_a_shared_store():
    key, store = wt.zeros(2), wt.GradientStore()
    in_threads(lambda _: [store.accumulate(key, wt.ones(2)) for _ in range(100)], 4)
    assert store[key].tolist() == [400, 400]


def test_a_view_does_not_keep_the_history_from_before_another_threads_write(monkeypatch):
    first, second = wt.ones(1, requires_grad=True), wt.ones(1, requires_grad=True)
    x = wt.zeros(2)
    view = x[:]
    x[:1] = first

    def claim_then_write(history):
        monkeypatch.undo()
        in_threads(lambda _: x[1:].copy_(second), 1)
        return base.claim(history)

    monkeypatch.setattr(base, "claim", claim_then_write)
    assert view.requires_grad
    view.sum().backward()
    assert (first.grad.item(), second.grad.item()) == (1, 1)
