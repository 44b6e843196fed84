"""When a call finds its plan, when it makes one, and what it leaves pending meanwhile."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    active_bytes,
    assert_close,
    assert_equal,
    counted,
    random_floats,
    random_ids,
    summed_rows,
    whole_numbers,
)
from wgtensor.compiler import fusion, level
from wgtensor.kernels import plans

pytestmark = pytest.mark.filterwarnings("error")


def test_new_values_and_numbers_need_no_new_plan():
    settings = {"scale": 0}
    f = wt.compile(lambda x, shift: (x * settings["scale"] + shift).sum(0))
    for n in (0, 1, 2, -3, 2**40):
        data, settings["scale"] = np.arange(6).reshape(3, 2) + n, n % 7
        assert f(wt.tensor(data), n).tolist() == (data * (n % 7) + n).sum(0).tolist()
    assert f.captures == 1


def test_numbers_that_compare_equal_are_told_apart():
    f, x = wt.compile(lambda x, factor: x * factor), wt.tensor([True])
    for factor in [1, 1.0, True, 2, 0.0, -0.0, float("nan")] * 2:
        assert repr(f(x, factor=factor)) == repr(x * factor)
    assert f.captures == 3  # One for each dtype.


@pytest.mark.parametrize("dtype", [wt.int32, wt.int64])
def test_a_changing_number_may_become_an_index_or_a_result(dtype):
    x = wt.tensor([10.0, 20.0, 30.0])
    f = wt.compile(lambda n: (x[wt.full((2,), n, dtype=dtype)], wt.full((2,), n).flip(0)))
    for n in (0, 2, 1):
        assert [each.tolist() for each in f(n)] == [[10 * n + 10] * 2, [n] * 2]
    with pytest.raises(IndexError, match="index 3"):
        f(3)[0].tolist()
    assert f.captures == 1


def test_layouts_and_aliases_among_the_arguments_are_told_apart():
    data, f = whole_numbers(12, 4), wt.compile(lambda x, y: (x * 2 - y).sum(0))
    x = wt.tensor(data)
    for part in [*np.s_[:4, 1:5, 8:, ::3, ::-3], np.s_[:4]]:
        assert_equal(f(x[part], x[:4]), (2 * data[part] - data[:4]).sum(0))
        assert_equal(f(x[part], x[:4] * 3), (2 * data[part] - 3 * data[:4]).sum(0))
    assert_equal(f(x[:4].T, x[0].expand(4, 4)), 2 * data[:4].sum(1) - 4 * data[0])


@pytest.mark.parametrize("given_as", ["argument", "outside tensor", "computed"])
@pytest.mark.parametrize("dtype", [wt.int32, wt.int64])
def test_new_index_values_are_seen(given_as, dtype):
    data, outside = whole_numbers(100, 4), wt.zeros(100, dtype=dtype)
    ways = {"argument": lambda ids: ids, "outside tensor": lambda _: outside, "computed": wt.abs}
    f = wt.compile(lambda x, ids: wt.segment_sum(x, ways[given_as](ids), 9))
    for seed in range(3):
        ids = random_ids(9, 100, seed=seed)
        outside[:50], outside[50:] = wt.tensor(ids[:50]), wt.tensor(ids[50:])
        assert_equal(f(wt.tensor(data), wt.tensor(ids, dtype)), summed_rows(data, ids, 9))
    assert f.captures == 1


def test_the_cache_keeps_the_most_recently_used():
    f, captures = wt.compile(wt.neg, cache_size=2), []
    for rank in (1, 2, 1, 3, 1, 4, 1, 5, 1, 2):
        assert f(wt.ones([1] * rank)).item() == -1
        captures.append(f.captures)
    assert captures == [1, 2, 2, 3, 3, 4, 4, 5, 5, 6]


def test_the_cache_has_room_for_all_the_plans_of_a_call():
    f = wt.compile(lambda x: [x.expand([2] * n).sum().item() for n in range(1, 6)], cache_size=1)
    x = wt.ones(2)
    for _ in range(2):
        assert f(x) == [2, 4, 8, 16, 32]
    made = f.captures
    assert f(x) == [2, 4, 8, 16, 32] and f.captures == made


def test_the_cache_is_bounded_in_steps(monkeypatch):
    monkeypatch.setattr(plans, "MAX_CACHED_STEPS", 1)
    f = wt.compile(lambda x: x.neg().abs(), cache_size=100)
    for rank in (1, 2, 3, 1):
        f(wt.ones([1] * rank))
    assert f.captures == 4


def test_plans_hold_no_device_memory():
    x, before = wt.ones(8, 8), active_bytes()
    f = wt.compile(lambda x, ids: wt.segment_sum((x @ x) @ x, ids, 2))
    f(x + 1, wt.tensor([0, 1] * 4))
    assert active_bytes() == before


def test_new_sizes_build_no_pipeline_and_reuse_the_fusion():
    f = wt.compile(lambda x: (x * len(x) + 1).tanh().abs() / len(x))
    f(wt.tensor(random_floats(5)))
    decided = fusion._decide.cache_info().misses
    for size in range(6, 20):
        x = wt.tensor(random_floats(size))
        with counted() as cost:
            result = f(x)
        assert (cost.dispatches, cost.pipelines, cost.readbacks) == (1, 0, 0)
    assert fusion._decide.cache_info().misses == decided
    assert_close(result, f.__wrapped__(x).numpy())


READS = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: x if x.sum() > 0 else -x,
    "asarray": lambda x: np.asarray(x + 1),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: wt.unique(x),
    "num_segments": lambda x: wt.segment_sum(x, x.int()),
}


@pytest.mark.parametrize("name", READS)
def test_host_reads_and_shapes_that_depend_on_data_work(name):
    f = wt.compile(lambda x: wt.tensor(READS[name](x * 2 - 1)) + 1)
    for values in ([1.0, 2.0, 2.0], [0.5, 3.0]):
        x = wt.tensor(values)
        assert wt.equal(f(x), wt.tensor(READS[name](x * 2 - 1)) + 1)


def test_a_host_read_computes_only_what_it_needs():
    def f(x, ids):
        rows = x[ids] * 2
        return rows.sum(0) * (rows.sum().item() > 0)

    x, ids = wt.tensor(abs(random_floats(10, 64))), wt.tensor(random_ids(10, 4000))
    with counted() as cost:
        result = wt.compile(f)(x, ids)
    assert cost.peak_bytes < 4000 * 64
    assert_close(result, f(x, ids).numpy())


def test_a_loop_that_reads_in_each_turn_does_not_repeat_its_earlier_turns():
    @wt.compile
    def count_up(x, limit):
        while x.sum() < 4 * limit:
            x = x + 1
        return x

    x = wt.zeros(4)
    assert count_up(x, 60).tolist() == [60] * 4
    made = count_up.captures
    assert count_up(x, 200).tolist() == [200] * 4
    assert count_up.captures <= made + 1  # Ever longer graphs would each need a plan.


def test_all_work_is_queued_by_the_end():
    kept, x = [], wt.tensor(random_floats(4, 4))
    with counted() as cost:
        wt.compile(lambda x: kept.append(x * 2 + 1))(x)
    with counted() as reading:
        kept[0].numpy()
    assert (cost.dispatches, reading.dispatches) == (1, 0)


def test_a_long_graph_is_run_in_parts(monkeypatch):
    monkeypatch.setattr(level, "MAX_PENDING_OPS", 16)

    def total(x):
        for _ in range(200):
            x = x + wt.tensor([1.0] * 256)
        return x

    with counted() as cost:
        assert wt.compile(total)(wt.zeros(256))[0].item() == 200
    assert cost.peak_bytes < 40 * 1024


def computed_for_a_read(chunk):
    ones = wt.arange(len(chunk)).float().cumsum(0).clamp(1, 1).cumprod(0)
    ones[0].item()
    return ones


CHUNKS = {"tensors": wt.tensor, "arrays": np.asarray, "results of reads": computed_for_a_read}


@pytest.mark.parametrize("kind", CHUNKS)
def test_what_is_pending_is_bounded_in_bytes(kind):
    chunk = np.ones(2**18, np.float32)

    def total():
        x = wt.zeros(len(chunk))
        for _ in range(30):
            x += CHUNKS[kind](chunk)
        return x

    with counted() as eager:
        total()
    with counted() as cost:
        assert wt.compile(total)()[-1].item() == 30
    assert cost.peak_bytes <= eager.peak_bytes + 4 * chunk.nbytes


def test_an_uploaded_index_is_no_reason_to_store_the_rows_that_it_gathers():
    ids, x = random_ids(8, 400_000), wt.ones(8, 16)
    f = wt.compile(lambda x: (x[ids] * 2).sum(0))
    with counted() as cost:
        assert f(x).tolist() == [800_000] * 16
    assert cost.peak_bytes < 4 * 400_000 * 16 / 4


def test_small_writes_reuse_a_large_buffer_unless_it_is_shared():
    @wt.compile
    def write(table, ids):
        before = table[ids].sum()
        table.index_add_(0, ids, table[ids] * 2)
        table[0] = before

    table, ids = wt.tensor([1.0] * 100_000), wt.tensor([5, 6])
    with counted() as cost:
        write(table, ids)
    assert cost.peak_bytes < 40_000
    snapshot = table.clone()
    write(table, ids)
    assert (snapshot[[0, 5]].tolist(), table[[0, 5]].tolist()) == ([2, 3], [6, 9])


def test_a_clone_of_a_slice_does_not_keep_its_base():
    before = active_bytes()
    first = wt.compile(lambda x: x[:2].clone())(wt.tensor([1.0] * 100_000))
    assert active_bytes() - before < 4000 and first.tolist() == [1, 1]


def test_arguments_and_results_are_the_very_objects():
    batch = {"x": wt.ones(1), "array": np.ones(1)}
    assert all(x is y for x, y in zip(wt.compile(lambda b: b.values())(batch), batch.values()))


def test_options():
    for dynamic in (True, False, None):
        assert wt.compile(dynamic=dynamic)(wt.neg)(wt.ones(())).item() == -1
    with pytest.raises(TypeError, match="compile: dynamic must be True, False or None"):
        wt.compile(wt.neg, dynamic="yes")
    with pytest.raises(TypeError, match="compile: needs a function"):
        wt.compile(3)
    with pytest.raises(ValueError, match="compile: cache_size"):
        wt.compile(wt.neg, cache_size=0)
