"""A GPU that drops work or dies gives an exception: never an old number, never a hang."""

import itertools
import os
import traceback

import pytest

import wgtensor as wt
from tests.gpu import mock
from tests.gpu.support import QUICK, in_threads, needs_mock_gpu, on_mock_gpu, python
from tests.gpu.training import Training
from wgtensor.gpu import device, receipts, stream
from wgtensor.gpu.waits import timeout_seconds


def dropped():
    return pytest.raises(wt.DeviceLostError, match="dropped")


@on_mock_gpu(**QUICK, WGTENSOR_POISON=None)
def test_a_dropped_submit_loses_only_what_it_may_have_written():
    gpu, earlier, ids = mock.state(), wt.ones(1000), wt.tensor([1, 0, 1])
    assert (earlier * 7).sum().item() == 7000
    gpu.drops_in = 1
    total, grouped = (earlier * 3).sum(), wt.segment_sum(wt.ones(3), ids, 2)
    uploaded = wt.tensor([5.0])
    for lost in (total, total, grouped, uploaded, total + 1, wt.ones(1).copy_(uploaded)):
        with dropped():
            in_threads(lambda _, lost=lost: lost.tolist(), 1)
    assert (earlier * 3).sum().item() == 3000
    assert wt.segment_sum(wt.ones(3), ids, 2).tolist() == [1, 2]  # Its grouping was lost too.

    gpu.drops_in = 1  # Only the read is dropped, and its buffer still has the last result.
    with dropped():
        earlier[:2].tolist()
    assert earlier[:2].tolist() == [1, 1]

    gpu.drops_in = 1
    earlier[3] = 9
    with dropped():
        wt.synchronize()
    with dropped():
        earlier.tolist()
    assert earlier.copy_(wt.ones(1000)).sum().item() == 1000

    buffer = wt.wgpu_device().create_buffer(size=4, usage="COPY_SRC|COPY_DST")
    gpu.drops_in = 1
    with dropped():
        wt.from_wgpu(buffer, (1,)).item()

    gpu.drops_in, halves = 1, earlier.view(wt.int16)
    with dropped():
        halves.tolist()
    assert halves[:2].tolist() == [0, 0x3F80]


@on_mock_gpu(**QUICK, WGTENSOR_POISON=None)
def test_no_old_receipt_passes_for_a_new_one():
    receipts.TOKENS, stream.MAX_RECEIPTS, stream.BATCH_DISPATCHES = 4, 8, 1
    gpu, x = mock.state(), wt.zeros(1)

    def chain(count):
        y = x
        for _ in range(count):
            y = y + 1
        return y.item()

    for short_reads, count in itertools.product(range(4), (6, 30)):
        assert chain(count) == count
        assert [chain(1) for _ in range(short_reads)] == [1] * short_reads
        gpu.drops_in = 4
        with dropped():
            chain(count)

    buffer = wt.wgpu_device().create_buffer(size=4, usage="COPY_DST")
    gpu.drops_in = 1
    with dropped():  # A renderer's loop never reads.
        for _ in range(20):
            wt.copy_to_wgpu(x + 1, buffer)


@pytest.mark.parametrize("is_compiled", [False, True])
@on_mock_gpu(**QUICK, WGTENSOR_POISON=None)
def test_a_submit_dropped_at_any_point_of_a_training_step(is_compiled):
    gpu, clean = mock.state(), Training(is_compiled)
    expected = clean.step().item(), clean.weights()
    for point in itertools.count(1):
        training = Training(is_compiled)
        gpu.drops_in = point
        loss = training.step()
        try:
            found = loss.item()
        except wt.DeviceLostError:
            assert not gpu.drops_in
            for lost in (loss, *training.model.parameters()):
                with dropped():
                    lost.tolist()
        else:
            assert gpu.drops_in
            break
    gpu.drops_in = 0
    assert point > 4 and (found, training.weights()) == expected


def in_child(body):
    """A lost device ends a process's use, so each point needs a process. None has a device yet."""
    if not (child := os.fork()):
        status = 2
        try:
            status = body()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.slow
@pytest.mark.parametrize("death", ["hang", "reset"])
@on_mock_gpu(**QUICK, WGTENSOR_POISON=None)
def test_a_device_that_dies_during_a_training_step(death):
    def dying_at(point):
        training, gpu, opened = Training(point % 2), mock.state(), device.get()
        if death == "hang":
            opened.stream.waits.timeout = 0.05
        dispatch, last = opened.dispatch, opened.dispatches + point

        def dying(*arguments):
            if opened.dispatches >= last:
                gpu.hangs = death == "hang"
                gpu.lost_in = (death == "reset") * (mock.LOST_IN["wait"] + mock.LOST_IN["submit"])
            dispatch(*arguments)

        opened.dispatch = dying
        for use in (lambda: [training.step() for _ in range(5)][-1].item(), training.weights):
            with pytest.raises(wt.DeviceLostError, match="restart"):
                use()
        return 0

    assert [in_child(lambda n=n: dying_at(n)) for n in (0, 7, 16)] == [0] * 3


WAITS = {
    "a read": "x.tolist()",
    "synchronize": "wt.synchronize()",
    "a full queue": "[(x + 1).shape for _ in range(10_000)]",
}


@pytest.mark.parametrize("wait", WAITS)
@needs_mock_gpu
def test_a_wait_on_a_dead_device_ends_and_the_process_exits(wait):
    script = (
        "import pytest, wgtensor as wt; from tests.gpu import mock\n"
        "mock.state().hangs = True\n"
        "x = wt.ones(3)\n"
        "with pytest.raises(wt.DeviceLostError, match='has not answered.*WGTENSOR_TIMEOUT'):\n"
        f"    {WAITS[wait]}\n"
        "del x"
    )
    done = python("-c", script, **mock.variables(), WGTENSOR_TIMEOUT="0.2")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("given", ["soon", "0", "-1", "nan"])
def test_a_bad_timeout_is_refused(given, monkeypatch):
    monkeypatch.setenv("WGTENSOR_TIMEOUT", given)
    with pytest.raises(ValueError, match=f"WGTENSOR_TIMEOUT={given} must"):
        timeout_seconds()
