"""A full heap on the mock GPU is `OutOfMemoryError`. No tensor is lost, and work goes on."""

import gc
from contextlib import contextmanager, suppress

import pytest

import wgtensor as wt
from tests.gpu import mock
from tests.gpu.support import QUICK, assert_equal, limits, on_mock_gpu, whole_numbers
from tests.gpu.training import Training
from wgtensor.gpu import device

MIB = 2**20


@contextmanager
def full_heap():
    """Take every byte, including those that wgpu has from the driver and has not handed out."""
    gpu, ballast = mock.state(), []
    gpu.heap_bytes = gpu.allocated_bytes
    for nbytes in (16 * MIB, MIB, 2**16, 2**12, 2**8):
        with suppress(wt.OutOfMemoryError):
            while True:
                ballast.append(device.get().allocate(nbytes))
    refusals = gpu.refusals
    yield
    assert gpu.refusals > refusals, "nothing in the block met the full heap"
    ballast.clear()


def refused(op):
    return pytest.raises(wt.OutOfMemoryError, match=f"^{op}: the device has no room for")


def check_op_upload_and_read(x, data):
    with full_heap():
        with refused("add"):
            x + 1
        with refused("tensor"):
            wt.tensor(data)
        with refused("numpy"):
            x.T.numpy()  # It is packed on the device first.
        with refused("mul_"):
            x.mul_(2)
        assert_equal(x, data)
        assert x[7, 9].item() == data[7, 9]
    assert_equal((wt.tensor(data) + x).T, 2 * data.T)


def check_upload_with_room_for_the_tensor_but_not_for_staging(x, data):
    room = wt.tensor(data)
    with full_heap():
        del room
        with refused("tensor"):
            wt.tensor(data)
        assert_equal(x + 1, data + 1)
    assert_equal(wt.tensor(data), data)


def check_submits_that_need_uniforms():
    data, order = whole_numbers(*[3] * 8), (1, 3, 5, 7, 0, 2, 4, 6)
    x = wt.tensor(data)
    room = [x + 1, x + 1]
    with full_heap():
        room.clear()
        total = x
        for _ in range(300):  # Several batches, with too many parameters for immediates.
            total = total.permute(*range(7, -1, -1)) + x.permute(*order)
        assert_equal(total, data + 150 * (data.transpose(order) + data.transpose(order).T))


def check_compiled_calls(x, data):
    ids = wt.tensor([2, 0]) + 1
    step = wt.compile(lambda x, ids: x.add_(x[ids].sum(0)) + 1)  # The result needs a new buffer.
    expected = data
    for _ in range(2):  # The first refusal is of a new plan, and the second of a cached one.
        with full_heap():
            with pytest.raises(wt.OutOfMemoryError, match="no room"):
                step(x, ids)
            assert_equal(x, expected)
        step(x, ids)
        expected = expected + expected[[3, 1]].sum(0)
        assert_equal(x, expected)


def check_pending_index_error(x):
    # An int64 index would need room of its own, to be narrowed.
    bad, room = wt.tensor([10**6], wt.int32) + 1, x[:1] + 1
    with full_heap():
        del room
        kept = x[bad]
        with pytest.raises(IndexError, match="1000001"):
            wt.synchronize()
        with pytest.raises(IndexError, match="1000001"):
            kept.numpy()


def check_profile(x):
    room = x + 1
    with full_heap():
        del room
        with pytest.raises(wt.OutOfMemoryError, match="no room"), wt.profile():
            for _ in range(40):
                room = None
                room = x + 1  # It fits, but then the timestamps do not.
        assert_equal(room, x.numpy() + 1)
    with wt.profile() as profile:
        x + 1
    assert len(profile.events) == 1


@pytest.mark.slow
@on_mock_gpu(WGTENSOR_BASELINE=None)
def test_every_use_of_memory_survives_a_full_heap():
    data = whole_numbers(700, 500)
    x = wt.tensor(data)
    check_op_upload_and_read(x, data)
    check_upload_with_room_for_the_tensor_but_not_for_staging(x, data)
    check_submits_that_need_uniforms()
    check_pending_index_error(x)
    check_profile(x)
    check_compiled_calls(x, data)


@on_mock_gpu(WGTENSOR_POISON=None, WGTENSOR_BASELINE=None)
def test_memory_is_reclaimed_from_the_cache_queued_work_and_cycles():
    gpu, small = mock.state(), wt.ones(4)
    gpu.busy, gpu.heap_bytes = True, gpu.allocated_bytes + 400 * MIB
    gc.disable()

    def take(mebibytes):  # Each is too large to share an allocation, and no two fit together.
        return device.get().allocate(mebibytes * MIB)

    opened = device.get()
    with limits(total_bytes=400 * MIB):  # A budget also holds for memory that queued work keeps.
        opened.stream.write(take(260).block, 0, memoryview(bytes(16)))
        take(330)
    assert not gpu.refusals
    wt.memory.empty_cache()

    opened.stream.write(take(260).block, 0, memoryview(bytes(16)))  # Cached, and in a queued copy.
    cycle = [take(330)]
    assert gpu.refusals and wt.memory.stats().cached_bytes == 0
    cycle.append(cycle)
    del cycle
    kept = take(260)
    with pytest.raises(wt.OutOfMemoryError):
        take(260)
    del kept
    assert wt.memory.stats().active_bytes == 256, "an error's traceback holds a buffer"
    assert small.tolist() == [1] * 4


@pytest.mark.parametrize("is_compiled", [False, True])
@on_mock_gpu(**QUICK, WGTENSOR_POISON=None, WGTENSOR_BASELINE=None)
def test_a_heap_that_fills_at_any_point_of_a_training_step(is_compiled):
    clean, training = Training(is_compiled), Training(is_compiled)
    expected, before = (clean.step().item(), clean.weights()), training.weights()
    training.optimizer.zero_grad()
    room = [device.get().allocate(256) for _ in range(64)]
    with full_heap():
        while True:
            try:
                found = training.step().item()
                break
            except wt.OutOfMemoryError:
                assert training.weights() == before
                room.pop()
    assert len(room) < 60 and (found, training.weights()) == expected
