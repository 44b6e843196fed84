"""What a replay sees, what makes a new capture, and what stays frozen."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import active_bytes, assert_equal, random_ids, summed_rows, whole_numbers


def test_new_values_and_layouts_need_no_capture():
    data, f = whole_numbers(12, 4), wt.compile(lambda x: (x * 2).sum(0))
    x = wt.tensor(data)
    for part in [*np.s_[:4, 1:5, 2:6, 3:7, 4:8, 8:, ::3, ::-3], np.s_[:4]]:
        assert_equal(f(x[part]), 2 * data[part].sum(0))
    assert_equal(f(x[:4].T), 2 * data[:4].sum(1))
    assert_equal(f(x[0].expand(4, 4)), 8 * data[0])
    assert f.captures == 1


def test_new_shape_dtype_or_grad_mode_is_captured_once():
    f, leaf = wt.compile(lambda x: x + x), wt.ones(2, requires_grad=True)
    for _ in range(2):
        for x in (wt.ones(2), wt.ones(3), wt.ones(2, dtype=wt.int32), leaf):
            y = f(x)
            assert (y.shape, y.dtype, y.requires_grad) == (x.shape, x.dtype, x.requires_grad)
        with wt.no_grad():
            assert not f(leaf).requires_grad
    assert f.captures == 5


def test_python_arguments_that_compare_equal_are_told_apart():
    f, x = wt.compile(lambda x, factor: x * factor), wt.tensor([True])
    factors = [1, 1.0, True, 2, 0.0, -0.0, float("nan")]
    for factor in factors * 2:
        assert repr(f(x, factor=factor)) == repr(x * factor)
    assert f.captures == len(factors)


def test_containers_in_and_out():
    f = wt.compile(lambda batch: {"picked": [batch["x"][batch["at"]]], "note": "done"})
    x, at = wt.tensor([1, 2, 3]), [0, 1]
    assert f({"x": x, "at": at})["picked"][0].tolist() == [1, 2]
    at[0] = 2
    result = f({"x": x, "at": at})
    assert (result["picked"][0].tolist(), result["note"]) == ([3, 2], "done")


def test_cache_keeps_the_most_recently_used():
    f, captures = wt.compile(wt.neg, cache_size=2), []
    for size in (1, 2, 1, 3, 1, 2):
        assert f(wt.ones(size)).tolist() == [-1] * size
        captures.append(f.captures)
    assert captures == [1, 2, 2, 3, 3, 4]


def test_evicted_captures_free_their_buffers():
    x, before = wt.ones(8, 8), active_bytes()
    f, held = wt.compile(lambda x, n: (x @ x) @ x + n, cache_size=2), []
    for n in range(6):
        f(x, n)
        held.append(wt.memory.stats().active_bytes)
    assert before < held[0] < held[1] == held[-1]
    del f
    assert active_bytes() == before


@pytest.mark.parametrize("given_as", ["argument", "outside tensor", "computed"])
def test_new_index_values_are_seen(given_as):
    data, outside = whole_numbers(100, 4), wt.zeros(100, dtype=wt.int32)
    ways = {"argument": lambda ids: ids, "outside tensor": lambda _: outside, "computed": wt.abs}
    f = wt.compile(lambda x, ids: wt.segment_sum(x, ways[given_as](ids), 9))
    for seed in range(3):
        ids = random_ids(9, 100, seed=seed)
        outside[:50], outside[50:] = wt.tensor(ids[:50]), wt.tensor(ids[50:])
        assert_equal(f(wt.tensor(data), wt.tensor(ids)), summed_rows(data, ids, 9))
    assert f.captures == 1


def test_reassigned_parameters_are_seen():
    model = wt.nn.Linear(1, 1, bias=False)
    f, x = wt.compile(lambda x: model(x)), wt.ones(1)
    f(x)
    wt.nn.init.constant_(model.weight, 2)
    assert f(x).item() == 2
    model.load_state_dict({"weight": wt.tensor([[3.0]])})
    assert f(x).item() == 3
    model.weight.data = wt.tensor([[4.0]])
    assert (f(x).item(), f.captures) == (4, 1)
    model.weight = wt.nn.Parameter(wt.tensor([[5.0], [6.0]]))
    assert f(x).tolist() == [5, 6]


def test_rebound_variable_is_seen():
    scale = wt.tensor(2.0)
    f = wt.compile(lambda: scale * 1)
    assert f().item() == 2
    scale = wt.tensor(3.0)
    assert f().item() == 3


def test_train_and_eval_are_seen():
    model = wt.compile(wt.nn.Dropout(0.5))
    for _ in range(2):
        model.train()
        assert set(model(wt.ones(100)).tolist()) == {0, 2}
        model.eval()
        assert set(model(wt.ones(100)).tolist()) == {1}


def test_other_python_state_is_frozen_unless_guarded():
    settings, runs = {"frozen": 1, "guarded": 10}, []

    @wt.compile
    def f(x):
        runs.append(1)
        return x + settings["frozen"] + wt.compiler.guard(lambda: settings["guarded"])

    assert f(wt.zeros(())).item() == 11
    settings["frozen"] = 2
    with pytest.warns(RuntimeWarning, match=r"runs|settings\['frozen'\]") as caught:
        assert (f(wt.zeros(())).item(), len(runs)) == (11, 1)
    assert len(caught) == 2
    settings["guarded"] = 20
    assert (f(wt.zeros(())).item(), len(runs)) == (22, 2)


def test_function_that_keeps_a_new_tensor_stays_right_and_warns():
    log = []
    f = wt.compile(lambda x: log.append(x * 2))
    with pytest.warns(RuntimeWarning, match="captured again on every call"):
        for n in range(4):
            f(wt.tensor(n))
    assert [x.item() for x in log] == [0, 2, 4, 6]


READS = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: x if x.sum() > 0 else -x,
    "asarray": lambda x: np.asarray(x + 1),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: wt.unique(x),
    "num_segments": lambda x: wt.segment_sum(x, x.int()),
}


@pytest.mark.parametrize("name", READS)
def test_host_read_names_the_line(name):
    line = READS[name].__code__.co_firstlineno
    with pytest.raises(RuntimeError, match=f'compiled.*test_recapture.py, line {line}: "{name}"'):
        wt.compile(READS[name])(wt.ones(2))
    assert wt.ones(2).sum().item() == 2


def test_bad_arguments():
    with pytest.raises(TypeError, match="compile: needs a function"):
        wt.compile(3)
    with pytest.raises(ValueError, match="compile: cache_size"):
        wt.compile(wt.neg, cache_size=0)
