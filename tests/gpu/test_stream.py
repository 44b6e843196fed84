"""Program order, which wgpu's queue does not keep by itself, and commands that it would refuse."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, bits, counted, limits
from tests.ops.compare import salvaged
from wgtensor.gpu import device, pipelines, staging, stream

pytestmark = pytest.mark.kernel


def test_upload_into_a_recycled_buffer_waits_for_its_pending_reader():
    wt.memory.empty_cache()
    doubled = [wt.tensor(np.full(100, n)) * 2 for n in range(20)]
    assert [x[99].item() for x in doubled] == list(range(0, 40, 2))


def test_upload_is_not_overwritten_by_a_pending_writer():
    wt.memory.empty_cache()
    wt.ones(100)
    assert_equal(wt.tensor(np.arange(100)), np.arange(100))


@pytest.mark.parametrize("step", [-1, 0, 1, stream.BATCH_DISPATCHES + 1])
def test_each_dispatch_of_a_batch_keeps_its_own_parameters(step):
    count, x = stream.BATCH_DISPATCHES + step, wt.zeros(3, dtype=wt.int32)
    for n in range(count):
        x = x + n
    assert x.tolist() == [sum(range(count))] * 3


def test_parameters_too_many_for_immediates():
    data = np.arange(3**8).reshape((3,) * 8)
    x = total = wt.tensor(data)
    for _ in range(300):
        total = total.permute(*range(7, -1, -1)) + x.permute(1, 3, 5, 7, 0, 2, 4, 6)
    step = data.transpose(1, 3, 5, 7, 0, 2, 4, 6)
    assert_equal(total, data + 150 * (step + step.T))


def test_dispatches_share_a_submit_and_a_read_sees_them():
    x = wt.zeros(3)
    wt.synchronize()
    with counted() as cost:
        for _ in range(50):
            x = x + 1
        assert x.tolist() == [50] * 3
    assert (cost.dispatches, cost.submits, cost.readbacks, cost.uploads) == (50, 1, 1, 0)


def test_transfers_around_the_size_of_the_staging_buffer():
    for step in (-1, 0, 1):
        data = np.arange(staging.STAGING_BYTES // 4 + step, dtype=np.int32)
        x = wt.tensor(data)
        assert_equal(x, data)
    assert_equal(x[1:], data[1:])


def test_empty_tensors_are_never_bound_and_never_read_as_everything():
    full = wt.tensor([1.0, 2.0])
    for nothing in (wt.tensor([]), full[1:1], wt.zeros(0)):
        assert (nothing + 1).tolist() == nothing.cumsum(0).tolist() == nothing.tolist() == []
        assert wt.cat([nothing, full]).tolist() == [1, 2]
        assert full.index_add(0, [], nothing).tolist() == [1, 2]
        assert (nothing @ nothing).item() == nothing.sum().item() == 0


def test_buffer_freed_while_queued_work_uses_it():
    with limits(cached_bytes=0):
        result = (wt.ones(1000) + 1).sum()
        wt.memory.empty_cache()
        assert result.item() == 2000


def test_one_buffer_as_both_source_and_target():
    x, earlier = wt.arange(1000, dtype=wt.int32), wt.ones(3) * 2
    x[:500] = x[500:]
    x[500:] += x[:500]
    x.index_add_(0, x[:1], x[1:2])
    assert x[[0, 499, 500, 999]].tolist() == [500, 999, 1501, 1998]
    assert earlier.tolist() == [2] * 3  # wgpu would have dropped the whole batch.


def test_write_out_of_range_does_not_land_on_the_last_element():
    x, index = wt.zeros(64), wt.tensor([63, 10**6]) + 1
    results = [x.index_fill(0, index, 1.0), x.index_add(0, index, wt.ones(2))]
    results.append(x.int().index_add(0, index, wt.ones(2, dtype=wt.int32)))
    with pytest.raises(IndexError):
        wt.synchronize()
    assert not any(salvaged(result).numpy().any() for result in results)


def test_denormals_and_nan_payloads_move_as_bits():
    words = np.array([1, 0x807FFFFF, 0x7FC00123, 0xFF800000, 0x80000000], np.uint32)
    x, order = wt.tensor(words.view(np.float32)), [4, 3, 2, 1, 0]
    moved = [x.flip(0), x[order], wt.zeros(5).index_copy(0, order, x)]
    moved += [wt.where(wt.ones(5) > 0, x.flip(0), 1.0), wt.cat([x[2:].flip(0), x[:2].flip(0)])]
    assert [bits(each) for each in moved] == [words[::-1].tobytes()] * 5


def test_arithmetic_that_drivers_get_wrong():
    nan, zero = wt.tensor([np.nan]), wt.zeros(1)
    assert (nan != nan).item() and (nan != 0).item()
    results = [wt.maximum(nan, zero), wt.minimum(zero, nan), nan.clamp(0, 1), nan * 0.0]
    assert np.isnan(wt.cat(results).numpy()).all()
    assert wt.tensor([89.0, 1e-6]).tanh().tolist() == pytest.approx([1, 1e-6], rel=1e-6)
    assert (zero.log().item(), (zero**zero).item(), ((zero - 2) ** 3).item()) == (-np.inf, 1, -8)
    assert (wt.tensor([-7, 7], wt.int32) % np.int32([5, -5])).tolist() == [3, -3]
    assert (wt.tensor([7, -(2**31)], wt.int32) // np.int32([-1, -1])).tolist() == [-7, -(2**31)]


def test_evicting_bind_groups_that_queued_work_uses(monkeypatch):
    monkeypatch.setattr(pipelines, "MAX_BIND_GROUPS", 1)
    wt.memory.empty_cache()
    results = [wt.full((3,), n) + 1 for n in range(30)]
    assert wt.stack(results)[:, 2].tolist() == list(range(1, 31))


@pytest.mark.parametrize("idle_blocks", [0, 30])
def test_a_compiled_step_finds_its_bind_groups_though_each_result_is_kept(idle_blocks):
    wt.memory.empty_cache()
    idle = [wt.tensor([1.0]) for _ in range(idle_blocks)]
    idle.clear()

    @wt.compile
    def step(x):
        totals = [x := x.cumsum(0) * 0.1 for _ in range(20)]
        return wt.stack(totals[::-1]).sum()

    x, groups = wt.arange(8.0) + 1, device.get().pipelines._bind_groups
    losses = [step(x) for _ in range(3)]
    before = set(groups)
    losses += [step(x) for _ in range(10)]
    assert len(set(groups) - before) <= 10 * 6  # Each step has over 40 dispatches.
    assert len({loss.item() for loss in losses}) == 1
