"""`dynamic=True`: the Python runs in every call, and the ops are still fused."""

from functools import partial

import pytest

import wgtensor as wt
from tests.compile.test_fusion import EDGES, WIDTH, eager_cost, graph, propagate, with_backward
from tests.compile.test_recapture import READS
from tests.gpu.support import active_bytes, assert_close, counted, random_floats, random_ids
from wgtensor.compiler import dynamic as dynamic_module
from wgtensor.compiler import fusion

dynamic = partial(wt.compile, dynamic=True)


@pytest.mark.parametrize("name", READS)
def test_host_reads_and_shapes_that_depend_on_data_work(name):
    f = dynamic(lambda x: wt.tensor(READS[name](x * 2 - 1)) + 1)
    for values in ([1.0, 2.0, 2.0], [0.5, 3.0]):
        x = wt.tensor(values)
        assert wt.equal(f(x), wt.tensor(READS[name](x * 2 - 1)) + 1)
    assert f.captures == 0


def test_new_sizes_and_numbers_build_no_pipeline_and_reuse_the_plan():
    f = dynamic(lambda x: (x * len(x) + 1).tanh().abs() / len(x))
    f(wt.tensor(random_floats(5)))
    planned = fusion._decide.cache_info().misses
    for size in range(6, 20):
        x = wt.tensor(random_floats(size))
        with counted() as cost:
            result = f(x)
        assert (cost.dispatches, cost.pipelines, cost.readbacks) == (1, 0, 0)
    assert fusion._decide.cache_info().misses == planned
    assert_close(result, f.__wrapped__(x).numpy())


def test_dead_work_is_dropped_and_all_other_work_is_queued_by_the_end():
    kept, x = [], wt.tensor(random_floats(4, 4))
    f = dynamic(lambda x: ((x @ x).sort(), kept.append(x * 2 + 1))[1])
    with counted() as cost:
        f(x)
    with counted() as reading:
        kept[0].numpy()
    assert (cost.dispatches, reading.dispatches) == (1, 0)


def test_a_host_read_computes_only_what_it_needs():
    def f(x, ids):
        rows = x[ids] * 2
        return rows.sum(0) * (x.sum().item() > 0)

    x, ids = wt.tensor(abs(random_floats(10, 64))), wt.tensor(random_ids(10, 4000))
    with counted() as cost:
        result = dynamic(f)(x, ids)
    assert cost.peak_bytes < 4000 * 64
    assert_close(result, f(x, ids).numpy())


@pytest.mark.kernel
def test_message_passing_never_stores_edges_times_features():
    eager, fused, plain = with_backward(propagate), graph(), graph()
    with counted() as cost:
        out = dynamic(eager)(*fused)
    assert cost.peak_bytes < 4 * EDGES * WIDTH / 2
    assert_close(out, eager(*plain).numpy(), 1e-4)
    for a, b in zip(fused[:2], plain):
        assert_close(a.grad, b.grad.numpy(), 1e-4)
    assert eager_cost(dynamic(eager), *fused).dispatches < eager_cost(eager, *plain).dispatches


def test_values_are_freed_as_the_graph_runs():
    def chain(x):
        for _ in range(30):
            x = x @ x
        return x

    x, before = wt.eye(32) + 0, active_bytes()
    with counted() as cost:
        assert wt.equal(dynamic(chain)(x), x)
    assert cost.peak_bytes <= 4 * 4 * 32 * 32
    assert active_bytes() == before


def test_a_long_loop_is_run_in_parts(monkeypatch):
    monkeypatch.setattr(dynamic_module, "MAX_RECORDED", 16)

    def total(x):
        for _ in range(200):
            x = x + wt.tensor([1.0] * 256)
        return x

    with counted() as cost:
        assert dynamic(total)(wt.zeros(256))[0].item() == 200
    assert cost.peak_bytes < 40 * 1024


def test_small_writes_reuse_a_large_buffer_unless_it_is_shared():
    @dynamic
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
    first = dynamic(lambda x: x[:2].clone())(wt.tensor([1.0] * 100_000))
    assert active_bytes() - before < 4000 and first.tolist() == [1, 1]


def test_backward_after_the_call_goes_to_any_order_and_runs_hooks_then():
    seen = []

    @dynamic
    def cube(x):
        square = x * x
        square.register_hook(lambda g: seen.append(g.item()))
        return square * x

    x = wt.tensor(2.0, requires_grad=True)
    y = cube(x)
    assert not seen
    (slope,) = wt.autograd.grad(y, x, create_graph=True)
    assert (slope.item(), seen) == (12, [2])
    assert wt.autograd.grad(slope, x)[0].item() == 12


def test_errors_come_when_they_do_in_eager_and_earlier_writes_stay():
    count = wt.zeros(())

    @dynamic
    def pick(x, position):
        count.add_(1)
        return x[position]

    with pytest.raises(IndexError, match="index: index 5"):
        pick(wt.ones(2), wt.tensor([5]))
    assert count.item() == 1 and wt.compile(lambda: count + 1)().item() == 2
    dynamic(lambda x, position: (x[position + 5], None)[1])(wt.ones(2), wt.tensor([0]))
    with pytest.raises(IndexError, match="index: index 5"):
        wt.synchronize()


def test_bad_arguments():
    with pytest.raises(TypeError, match="compile: dynamic must be True or False"):
        wt.compile(wt.neg, dynamic="yes")
