"""An error that the device finds reaches whoever reads what it affected, and nobody else."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import wgtensor as wt
from tests.gpu.support import QUICK, counted, in_new_process, in_threads
from tests.ops.compare import salvaged
from wgtensor.gpu import device
from wgtensor.nn import functional as F

both_ways = pytest.mark.parametrize("wrap", [lambda f: f, wt.compile], ids=["eager", "compiled"])


def unseen(*ids):
    """Ids that the host does not know, and so cannot check itself."""
    return wt.tensor(ids) + 0


def raises(value=4):
    return pytest.raises(IndexError, match=f"index {value} is out of range")


def elsewhere(function):
    return in_threads(lambda _: function(), 1)[0]


@pytest.fixture
def table():
    return wt.arange(8.0).reshape(4, 2).clone().requires_grad_()


@both_ways
@pytest.mark.parametrize("worker_reads_first", [False, True])
def test_the_reader_gets_a_workers_error_and_the_worker_goes_on(table, wrap, worker_reads_first):
    embed = wrap(lambda *ids: F.embedding(unseen(*ids), table))
    with ThreadPoolExecutor(1) as worker:
        bad, good = worker.submit(embed, 4).result(), worker.submit(embed, 1).result()
        if worker_reads_first:
            assert worker.submit(lambda: embed(2).tolist()).result() == [[4, 5]]
        assert good.tolist() == [[2, 3]]
        with raises():
            bad.tolist()
        assert worker.submit(lambda: embed(3).tolist()).result() == [[6, 7]]
        worker.submit(wt.synchronize).result()


USES = {
    "itself": lambda y: y,
    "a view": lambda y: y.T[1:],
    "a sum": lambda y: (y * 2).sum(),
    "a compiled call": wt.compile(lambda y: y.exp() + 1),
    "vmap": wt.vmap(wt.sin),
    "an index": lambda y: wt.ones(9)[y.long()],
    "a mask": lambda y: y[y > 0],
    "a sort": lambda y: y.flatten().sort().indices,
}


@pytest.mark.parametrize("use", USES)
def test_all_that_follows_from_a_failed_result_raises_every_time(table, use):
    failed = table.detach()[unseen(0, 4)]
    for read in (elsewhere, lambda function: function()) * 2:
        with raises():
            read(lambda: USES[use](failed).tolist())
    assert table.sum().item() == 28


def test_each_result_has_its_own_error(table):
    first, good, second = table[unseen(4)], table[unseen(1)], table[unseen(9)]
    with raises(9):
        second.tolist()
    assert good.tolist() == [[2, 3]]
    with raises(4):
        first.tolist()
    wt.synchronize()


def test_the_bad_index_and_what_is_cached_on_it_stay_usable():
    ids, ones = unseen(0, 4, 4), wt.ones(3)
    failed = (
        wt.zeros(3, 3).index_put((unseen(0, 1, 7), ids - 2), ones),
        wt.segment_sum(ones, ids, 2),
    )
    assert ids.tolist() == [0, 4, 4]
    assert wt.segment_sum(ones, ids, 5).tolist() == [1, 0, 0, 0, 2]
    for each in failed:
        with pytest.raises(IndexError):
            each.tolist()


def test_an_error_that_no_tensor_carries_reaches_the_thread_that_caused_it(table):
    table[unseen(4)]
    assert elsewhere(lambda: table.sum().item()) == 28
    with raises():
        table.tolist()
    assert table.sum().item() == 28


def test_synchronize_reports_the_threads_error_once(table):
    failed = table[unseen(4)], table[unseen(5)]
    elsewhere(wt.synchronize)
    with raises():
        wt.synchronize()
    wt.synchronize()
    with raises(5):
        failed[1].tolist()


@both_ways
@pytest.mark.parametrize("way", ["backward", "grad", "from outside"])
def test_gradients_are_affected_though_not_computed_from_the_result(table, wrap, way):
    def loss(weights):
        return weights[unseen(0, 4)].sum()

    if way == "grad":
        gradient = wrap(wt.func.grad(loss))(table.detach())
    elif way == "backward":
        total = loss(table)
        wrap(lambda: (total * 2).backward())()
        gradient = table.grad
    else:
        (gradient,) = wt.autograd.grad(wrap(loss)(table), table)
    with raises():
        elsewhere(gradient.tolist)


@both_ways
@pytest.mark.parametrize("upstream", ["constant", "given"])
def test_a_sparse_gradient_is_affected_though_its_rows_are_only_passed_on(table, wrap, upstream):
    ids, given = unseen(1, 4), wt.tensor([[1.0, 2.0], [3.0, 4.0]])

    def step():
        rows = F.embedding(ids, table, sparse=True)
        rows.backward(given) if upstream == "given" else rows.sum().backward()

    wrap(step)()
    with raises():
        elsewhere(table.grad.tolist)


@both_ways
def test_an_index_into_an_empty_table_gives_no_zeros(table, wrap):
    picked = wrap(lambda ids: table.detach()[:0][ids] + 1)(unseen(4))
    with raises():
        elsewhere(picked.tolist)


def test_an_empty_read_gets_only_an_error_that_nothing_carries(table):
    failed = table[unseen(4)]
    assert table[:0].tolist() == []
    with raises():
        failed.tolist()
    with raises(9):
        table[:, :0][unseen(9)].tolist()


def test_a_condition_on_values_affects_the_result():
    draws = wt.bernoulli(wt.ones(3) * 2)
    with pytest.raises(ValueError, match="between 0 and 1"):
        elsewhere(draws.tolist)


@both_ways
def test_training_goes_on_and_can_be_saved_after_a_bad_batch(wrap, tmp_path):
    model = wt.nn.Sequential(wt.nn.Embedding(4, 2), wt.nn.Linear(2, 1))
    optimizer = wt.optim.Adam(model.parameters())

    @wrap
    def step(ids):
        optimizer.zero_grad()
        loss = model(ids).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    failed = step(unseen(1, 4))
    with raises():
        failed.item()
    wt.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "saved")
    assert step(unseen(1, 2)).item() > 0
    assert elsewhere(lambda: step(unseen(1, 2)).item()) > 0
    with raises():
        failed.item()


@both_ways
def test_weights_survive_a_step_that_reads_its_own_loss(table, wrap):
    optimizer = wt.optim.SGD([table], lr=1)

    @wrap
    def step(ids):
        loss = table[ids].sum()
        loss.backward()
        optimizer.step()
        return loss.item()

    with raises():
        step(unseen(0, 4))
    assert table[0].tolist() == [-1, 0]


@both_ways
def test_a_tensor_written_in_place_reads_again_once_its_error_has_been_raised(wrap):
    x, other = wt.ones(4), wt.ones(4)
    wrap(lambda: x.index_add_(0, unseen(1, 4), wt.ones(2)))()
    other[unseen(9)] = 0
    doubled = x * 2
    with raises():
        elsewhere(x.tolist)
    assert x.tolist() == [1, 2, 1, 1]
    with raises():
        doubled.tolist()
    with raises(9):
        other.tolist()


@both_ways
def test_an_activation_written_in_place_hides_no_error(table, wrap):
    model = wrap(lambda ids: table.detach()[ids].relu_().sum())
    results = {n: model(unseen(n)) for n in (1, 7, 2, 9)}
    assert (results[1].item(), results[2].item()) == (5, 9)
    for n in (7, 9, 7):
        with raises(n):
            results[n].item()


@both_ways
def test_weights_that_are_assigned_to_data_survive_a_bad_batch(table, wrap):
    @wrap
    def step(ids):
        loss = table[ids].sum()
        table.data = table.data - wt.autograd.grad(loss, table)[0]
        return loss.detach()

    with raises():
        step(unseen(0, 4)).item()
    assert step(unseen(0)).item() == -1 and table[0].tolist() == [-2, -1]


def test_a_copy_in_place_salvages_a_failed_result_and_leaves_it_failed(table):
    failed, early = table.detach()[unseen(1, 4)], wt.zeros(2, 2)
    early.copy_(failed)
    with raises():
        wt.synchronize()
    assert early.tolist() == salvaged(failed).tolist() == [[2, 3], [0, 0]]
    with raises() as raised:
        failed.tolist()
    assert "zeros_like(x).copy_(x)" in raised.value.__notes__[0]


def test_a_running_total_keeps_few_of_its_failures(table):
    total = wt.zeros(())
    for _ in range(20):
        total = total + table.detach()[unseen(4)].sum()
        with raises():
            total.item()
    assert len(total._value().buffer.doubt.failures) <= 2


def test_a_compiled_call_that_catches_its_error_goes_on(table):
    @wt.compile
    def careful(ids):
        try:
            return table[ids].sum().item()
        except IndexError:
            return table[ids.clamp(max=3)] + 1

    assert careful(unseen(4)).tolist() == [[7, 8]]


def test_a_failed_result_is_not_copied_to_a_renderer(table):
    buffer = wt.wgpu_device().create_buffer(size=8, usage="COPY_SRC|COPY_DST")
    wt.copy_to_wgpu(table[unseen(1)], buffer)
    with raises():
        wt.copy_to_wgpu(table[unseen(4)], buffer)
    assert wt.from_wgpu(buffer, (2,)).tolist() == [2, 3]


def test_more_checks_than_the_record_has_slots(table, monkeypatch):
    wt.synchronize()
    monkeypatch.setattr(device.get(), "max_checks", 8)
    with counted() as cost:
        results = [table[unseen(4 if n % 7 == 0 else 1)] for n in range(30)]
    assert cost.readbacks == 0
    for n, result in enumerate(results):
        if n % 7:
            assert result.tolist() == [[2, 3]]
        else:
            with raises():
                result.tolist()


@in_new_process(**QUICK)
def test_nothing_is_tracked_once_the_checks_have_passed_or_their_results_are_gone():
    x, found = wt.ones(4), device.get().faults
    kept = x[unseen(1)]
    assert found.is_active
    assert kept.tolist() == [1] and not found.is_active
    with raises():
        x[unseen(4)].tolist()
    for _ in range(2):
        gc.collect()
        x.tolist()
    assert not found.is_active
