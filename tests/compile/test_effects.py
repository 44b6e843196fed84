"""Each call, the capturing one included, has its effects exactly once."""

import itertools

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


def test_scalars_are_read_once_per_call_and_in_order():
    ticks = itertools.count()

    def tick():
        return wt.compiler.scalars(lambda: [next(ticks)], 1)[0]

    f = wt.compile(lambda: (tick(), tick() * 10, tick())[:2])
    assert [[x.item() for x in f()] for _ in range(3)] == [[0, 10], [3, 40], [6, 70]]


def test_call_that_raises_has_no_effect():
    count = wt.zeros(())

    @wt.compile
    def step(x):
        count.add_(1)
        return x + wt.ones(2)

    with pytest.raises(ValueError, match="add"):
        step(wt.ones(3))
    assert count.item() == 0
    assert step(wt.ones(2)).tolist() == [2, 2] and count.item() == 1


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


@pytest.mark.parametrize("form", [wt.tensor, np.array])
def test_indices_are_checked_on_the_device_in_every_call(form):
    x, pick = wt.tensor([1.0, 2.0]), wt.compile(wt.index_select)
    for position in (5, 1, 7, 7, 0):
        picked = pick(x, 0, form([position]))
        if position > 1:
            with pytest.raises(IndexError, match=f"index_select: index {position} .*size 2"):
                wt.synchronize()
        assert picked.tolist() == [position + 1 if position < 2 else 0]
    assert pick.captures == 1


def test_index_is_checked_though_it_is_constant_or_its_result_is_unused():
    f = wt.compile(lambda x: (x[[0, 9]], x + 1)[1])
    for _ in range(2):
        result = f(wt.zeros(2))
        with pytest.raises(IndexError, match="index 9"):
            wt.synchronize()
        assert result.tolist() == [1, 1]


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
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        assert f(x, other)[0].item() == (101 if x is outside else 11)
    assert x.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:compile. the function runs eagerly")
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


def test_only_the_calling_thread_sees_a_replays_index_error():
    x, pick = wt.ones(4), wt.compile(lambda x, index: x[index])

    def errors(number):
        count = 0
        for _ in range(10):
            try:
                pick(x, wt.tensor([4 if number == 1 else 3])).tolist()
            except IndexError:
                count += 1
        return count

    assert in_threads(errors, 3) == [0, 10, 0]


def test_host_effects_run_once_in_each_call_and_in_order_with_scalars():
    count = [0]

    def advance():
        count[0] += 1

    def now():
        return wt.compiler.scalars(lambda: count, 1)[0]

    def step():
        before = now()
        wt.compiler.effect(advance)
        return before, now()

    compiled = wt.compile(step)
    results = [[x.item() for x in f()] for f in (step, compiled, compiled)]
    assert (results, compiled.captures) == ([[0, 1], [1, 2], [2, 3]], 1)
    with pytest.raises(TypeError, match="effect: needs a function"):
        wt.compiler.effect(3)
