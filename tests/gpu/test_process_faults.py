"""A fork, a lost device, no memory or an exit gives a clear error, wherever wgpu allows one."""

import os
import signal
import sys
import threading

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu import mock
from tests.gpu.support import (
    active_bytes,
    bits,
    in_new_process,
    limits,
    linux_only,
    needs_mock_gpu,
    on_mock_gpu,
    posix_only,
    python,
    random_floats,
    random_ids,
)
from wgtensor.gpu import device


def uses_of(x, compiled):
    return [x.tolist, lambda: x + 1, lambda: wt.tensor([1]), lambda: compiled(x), wt.synchronize]


def status_of_child(body):
    """Run `body` in a forked child, which then exits through Python's ordinary clean-up."""
    if child := os.fork():
        return os.waitpid(child, 0)[1]
    signal.alarm(60)
    body()
    sys.exit(0)


@posix_only
@in_new_process()
def test_fork_is_allowed_before_the_first_use_and_refused_after_it():
    def computes():
        assert wt.ones(3).sum().item() == 3

    def is_refused():
        for use in [*uses_of(x, compiled), wt.adapters]:
            with pytest.raises(RuntimeError, match="forked.*spawn"):
                use()
        doomed.clear()

    assert status_of_child(computes) == 0
    x, compiled, doomed = wt.ones(3), wt.compile(wt.neg), [wt.ones(1000)]
    compiled(x).tolist()
    pending = x + 1
    holding, done = threading.Event(), threading.Event()

    def hold_the_lock():
        with device.get().lock:
            holding.set()
            done.wait()

    threading.Thread(target=hold_the_lock, daemon=True).start()
    holding.wait()
    status = status_of_child(is_refused)
    done.set()
    assert status == 0
    assert pending.tolist() == [2, 2, 2]


FIRST_USES = {
    "read": ("encoder", lambda x: x.tolist()),
    "synchronize": ("encoder", lambda x: wt.synchronize()),
    "full batch": ("encoder", lambda x: [(x + 1).shape for _ in range(1000)]),
    "poll before a submit": ("wait", lambda x: x.tolist()),
    "upload": ("buffer", lambda x: wt.tensor([1.0])),
    "allocation": ("buffer", lambda x: wt.ones(100_000)),
}


@pytest.mark.parametrize("noticed_by", FIRST_USES)
@on_mock_gpu(WGTENSOR_POISON=None)
def test_lost_device(noticed_by):
    x, compiled = wt.ones(3), wt.compile(wt.neg)
    compiled(x + 1).tolist()
    pending = x + 1
    call, first_use = FIRST_USES[noticed_by]
    mock.state().lost_in = sum(mock.LOST_IN[each] for each in {call, "submit", "wait"})
    opened = device.get()
    for use in [lambda: first_use(pending), *uses_of(x, compiled)]:
        with pytest.raises(wt.DeviceLostError, match="lost.*restart"):
            use()
    with pytest.raises(wt.DeviceLostError):  # As a thread would that was in an op meanwhile.
        opened.pipeline("poison", {"workgroup": 64})


@pytest.mark.parametrize("wait", ["tolist", "synchronize"])
@on_mock_gpu()
def test_a_device_that_is_lost_during_a_wait(wait):
    x, gpu = wt.ones(3), mock.state()
    gpu.hangs = True
    threading.Timer(0.2, setattr, (gpu, "lost_in", mock.LOST_IN["wait"])).start()
    with pytest.raises(wt.DeviceLostError) as raised:
        x.tolist() if wait == "tolist" else wt.synchronize()
    assert "has not answered" not in str(raised.value)


@needs_mock_gpu
def test_wgpu_aborts_if_a_submit_is_the_first_to_hear_of_a_loss():
    """The docs say so. If this fails, wgpu has stopped aborting, and they can promise more."""
    script = (
        "import resource, wgtensor as wt; from tests.gpu import mock\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "x = wt.ones(3)\n"
        "mock.state().lost_in = mock.LOST_IN['submit']\n"
        "x.tolist()"
    )
    done = python("-c", script, **mock.variables(), RUST_BACKTRACE="0")
    assert done.returncode == -signal.SIGABRT and "Parent device is lost" in done.stderr


def test_budget_that_runs_out_at_any_point_of_a_write_changes_nothing():
    base, ids = random_floats(300, 4), wt.tensor(random_ids(300, 200))
    source, expected = wt.tensor(random_floats(200, 4)), wt.tensor(base)
    expected.index_reduce_(0, ids.flip(0).flip(0) + 0, source, "mean")
    x, refusals = wt.tensor(base), 0
    while True:
        in_use = wt.memory.stats().active_bytes
        wt.memory.empty_cache()
        try:
            with limits(total_bytes=in_use + 256 * refusals):
                x.index_reduce_(0, ids, source, "mean")
            break
        except wt.OutOfMemoryError:
            refusals += 1
            assert bits(x) == base.tobytes()
    assert refusals > 5 and bits(x) == bits(expected)


@pytest.mark.parametrize("wrap", [lambda step: step, wt.compile], ids=["eager", "compiled"])
def test_training_goes_on_after_the_budget_ran_out(wrap):
    weight = wt.ones(64, 64, requires_grad=True)
    step = wrap(lambda x: (x @ weight).relu().sum().backward())
    small, large = wt.ones(2, 64), wt.ones(4096, 64)
    before = active_bytes()
    with limits(total_bytes=before + 2**19):
        with pytest.raises(wt.OutOfMemoryError, match="budget"):
            step(large)
        assert weight.grad is None and active_bytes() == before
        step(small)
    assert (weight.grad.numpy() == 2).all()


@linux_only
@pytest.mark.slow
@in_new_process(
    WGTENSOR_POISON=None, MALLOC_ARENA_MAX="2", OPENBLAS_NUM_THREADS="1", LP_NUM_THREADS="2"
)
def test_default_budget_stops_short_of_the_address_space_limit():
    import resource

    if wt.adapters()[0].kind == "software":
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
    else:  # A GPU has memory of its own, and no default budget.
        wt.memory.set_limits(total_bytes=2**30)
    tensors = []
    with pytest.raises(wt.OutOfMemoryError, match="would pass the budget"):
        for n in range(128):
            tensors.append(wt.tensor(np.full(2**22, n, np.float32)))
    assert len(tensors) > 4 and [x[-1].item() for x in tensors] == list(range(len(tensors)))


EXITS = {
    "queued": ("y = x @ x", 0),
    "submitted": ("for _ in range(600): y = x @ x", 0),
    "exception": ("for _ in range(600): y = x @ x\nraise SystemExit(3)", 3),
    "unread index error": ("y = x[wt.tensor([1]) + 999]", 0),
    "daemon thread": (
        "import threading\n"
        "def spin():\n"
        "    while True: (x @ x).tolist(); started.set()\n"
        "started = threading.Event()\n"
        "threading.excepthook = lambda failure: None\n"
        "threading.Thread(target=spin, daemon=True).start()\n"
        "started.wait()",
        0,
    ),
}


@pytest.mark.parametrize("name", EXITS)
def test_exit_with_work_in_flight(name):
    ending, status = EXITS[name]
    done = python("-c", f"import wgtensor as wt\nx = wt.ones(64, 64)\n{ending}")
    assert (done.returncode, done.stderr) == (status, "")
