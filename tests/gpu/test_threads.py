"""Threads share the device, and nothing else: not bits, errors, generators or grad modes."""

import threading

import pytest

import wgtensor as wt
from tests.gpu.support import HANG_SECONDS, bits, in_threads, random_ids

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


def test_pending_error_waits_for_its_own_thread():
    x = wt.ones(3)
    picked = x[wt.tensor([3]) + 1]
    assert in_threads(lambda _: picked.tolist(), 2) == [[0], [0]]
    with pytest.raises(IndexError):
        wt.synchronize()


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
