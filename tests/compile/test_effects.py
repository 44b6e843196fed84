"""Each call has its effects exactly once."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import bits, in_threads


def test_writes_to_arguments_and_outside_tensors():
    count, grid = wt.zeros(()), wt.zeros(3, 2)
    column = grid[:, 1]

    @wt.compile
    def step(row):
        count.add_(1)
        row += count

    for _ in range(3):
        step(grid[1])
    assert (count.item(), column.tolist(), step.captures) == (3, [0, 6, 0], 1)


def test_gradients_accumulate():
    w = wt.ones(2, requires_grad=True)
    step = wt.compile(lambda x: (w * x).sum().backward())
    for calls in range(1, 5):
        step(wt.tensor([1.0, 10.0]))
        assert w.grad.tolist() == [calls, 10 * calls]


def test_whole_step_with_clipping_follows_eager():
    def losses(wrap):
        wt.manual_seed(1)
        model, x = wt.nn.Linear(4, 1), wt.randn(8, 4)
        optimizer = wt.optim.Adam(model.parameters(), lr=0.1)

        @wrap
        def step():
            optimizer.zero_grad()
            loss = (model(x) - 3).square().mean()
            loss.backward()
            wt.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            return loss

        return [loss.item() for loss in [step() for _ in range(6)]]

    assert losses(wt.compile) == pytest.approx(losses(lambda step: step), rel=1e-5)


def test_later_call_never_overwrites_an_earlier_result():
    state, w = wt.zeros(2), wt.ones(2, requires_grad=True)

    @wt.compile
    def step(x):
        w.grad = None
        (w * x).sum().backward()
        return x.cumsum(0), state.add_(x).clone()

    kept = [(*step(wt.full((2,), float(n))), w.grad) for n in range(4)]
    assert [[x[1].item() for x in each] for each in kept] == [
        [0, 0, 0],
        [2, 1, 1],
        [4, 3, 2],
        [6, 6, 3],
    ]


def test_write_to_a_result_reaches_no_other_result_and_no_later_call():
    f = wt.compile(lambda x: (x + 1, x + 1, wt.tensor([5.0, 6.0])))
    for _ in range(3):
        first, second, constant = f(wt.zeros(2))
        first[0] = 9
        assert (second.tolist(), constant.tolist()) == ([1, 1], [5, 6])
        constant[0] = 9


def test_random_numbers_are_new_and_those_of_eager():
    def draws(wrap):
        wt.manual_seed(5)
        own = wt.Generator().manual_seed(6)
        f = wrap(lambda: wt.stack([wt.rand(4), wt.rand(4), wt.rand(4, generator=own)]))
        results = [f(), f(), wt.rand(3, 4), f()]
        wt.manual_seed(5)
        return wt.cat([*results, f()[:1]]).numpy()

    found = draws(wt.compile)
    assert np.array_equal(found, draws(lambda f: f))
    assert len(np.unique(found[:-1], axis=0)) == 12 and np.array_equal(found[-1], found[0])


def test_an_index_that_the_host_knows_is_refused_at_its_op_and_earlier_writes_stay():
    count = wt.zeros(())

    @wt.compile
    def pick(x, position):
        count.add_(1)
        return x[position]

    with pytest.raises(IndexError, match="index: index 5"):
        pick(wt.ones(2), wt.tensor([5]))
    assert count.item() == 1


def test_a_computed_index_is_checked_in_every_call_though_its_result_is_unused():
    f = wt.compile(lambda x, position: (x[position + 1], x + 1)[1])
    for position in (5, 0, 7, 7, 0):
        result = f(wt.zeros(2), wt.tensor([position]))
        if position:
            with pytest.raises(IndexError, match=f"index: index {position + 1} .*size 2"):
                result.tolist()
        else:
            assert result.tolist() == [1, 1]
    assert f.captures == 1


@pytest.mark.parametrize("wait", [wt.synchronize, lambda: wt.tensor(1).item()])
def test_any_wait_inside_the_function_reports_an_earlier_bad_index(wait):
    @wt.compile
    def f(x, position):
        x[position + 5]
        with pytest.raises(IndexError, match="index: index 5"):
            wait()

    f(wt.ones(2), wt.tensor([0]))


def test_one_tensor_as_two_arguments():
    f = wt.compile(lambda a, b: a.add_(1) * b)
    x, y = wt.tensor([1.0]), wt.tensor([5.0])
    assert [f(x, y).item(), f(x, x).item(), f(x, y).item()] == [10, 9, 20]


@pytest.mark.parametrize("alias", ["view", "detach", "outside tensor"])
def test_write_shows_through_an_alias_among_the_inputs(alias):
    outside = wt.zeros(2)
    f = wt.compile(lambda a, b: a.add_(1) + 10 * b + 100 * outside)
    x = outside if alias == "outside tensor" else wt.zeros(2)
    other = {"view": x[:], "detach": x.detach(), "outside tensor": wt.zeros(2)}[alias]
    assert f(wt.zeros(2), wt.zeros(2)).tolist() == [1, 1]
    assert f(x, other)[0].item() == (101 if x is outside else 11)
    assert x.tolist() == [1, 1]


def test_gradient_of_an_argument_is_seen_through_its_outside_name():
    model = wt.nn.Linear(1, 1, bias=False)

    @wt.compile
    def step(weight):
        (weight * 3).sum().backward()
        return model.weight.grad * 2

    assert [step(model.weight).item() for _ in range(2)] == [6, 12]


def test_threads_share_a_compiled_function():
    f = wt.compile(lambda x, ids: wt.segment_sum((x @ x.T).softmax(1) + wt.rand(()), ids, 3))

    def work(number):
        wt.manual_seed(number)
        x, ids = wt.rand(6 + number % 2, 4), wt.randint(0, 3, (6 + number % 2,))
        return [bits(result) for result in [f(x + n, ids) for n in range(20)]]

    together = in_threads(work, 4)
    assert together == [work(number) for number in range(4)]


def test_only_the_calling_thread_sees_an_index_error():
    x, pick = wt.ones(4), wt.compile(lambda x, index: x[index + 0])

    def errors(number):
        count = 0
        for _ in range(10):
            try:
                pick(x, wt.tensor([4 if number == 1 else 3])).tolist()
            except IndexError:
                count += 1
        return count

    assert in_threads(errors, 3) == [0, 10, 0]
