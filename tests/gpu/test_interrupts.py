"""Ctrl-C raises `KeyboardInterrupt`, tears no tensor, and leaves the device usable."""

import faulthandler
import gc
import itertools
import os
import signal
import sys
import threading

import numpy as np
import pytest
import wgpu

import wgtensor as wt
from tests.gpu.support import QUICK, in_new_process, on_mock_gpu, posix_only
from wgtensor.gpu import device, stream, waits

pytestmark = posix_only


def interrupted_at(point, work):
    """Run `work`, with SIGINT at the `point`th place where Python would handle a signal.

    Those are the start of a Python function and the return from a built-in one. Gives whether
    `work` had that many.
    """
    places = itertools.count()

    def hook(frame, event, _):
        if event in ("call", "c_return") and next(places) == point:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(hook)
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return next(places) > point  # Python drops an exception that is raised inside a finalizer.


def interrupt_everywhere(make, stride=1):
    """`make()` gives some work, and a check that must hold wherever that work is interrupted."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.unraisablehook = lambda _: None
    gc.disable()  # It would move the places from one run to the next.
    make()[0]()
    finished = 0
    for point in itertools.count(0, stride):
        faulthandler.dump_traceback_later(60, exit=True)  # Shows where a hang is.
        work, check = make()
        finished += not interrupted_at(point, work)
        try:
            check()
            assert wt.is_grad_enabled() and not wt.compiler.is_compiling()
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        except BaseException as failure:
            failure.add_note(f"after an interrupt at place {point}")
            raise
        if finished == 30:  # The number of places varies a little with the pool's state.
            break
    assert point > 100
    print(f"{point // stride} interrupts")
    other_thread = threading.Thread(target=lambda: wt.ones(1).add_(1).item(), daemon=True)
    other_thread.start()
    other_thread.join(60)
    assert not other_thread.is_alive(), "a lock is still held"


@in_new_process(**QUICK)
def test_anywhere_in_a_read():
    def make():
        x = wt.tensor([1, 2, 3])
        x[:2].add_(10)  # In place on the device, so a batch that ran twice would show.

        def check():
            assert x.tolist() == [11, 12, 3]

        return x.tolist, check

    interrupt_everywhere(make)


@in_new_process(**QUICK)
def test_anywhere_in_an_upload_a_sort_and_a_write():
    ids = np.arange(100) % 3

    def make():
        x, ones = wt.zeros(4), wt.ones(100)
        index, earlier = wt.tensor(ids), ones * 2

        def check():
            assert x.tolist() in ([0, 0, 0, 0], [34, 33, 33, 0])
            assert wt.segment_sum(earlier, index, 4).tolist() == [68, 66, 66, 0]

        return lambda: x.index_add_(0, index, wt.tensor(np.ones(100, np.float32))), check

    interrupt_everywhere(make, stride=5)


@in_new_process(**QUICK)
def test_anywhere_in_a_backward_pass_under_transforms():
    def loss(w):
        return wt.vmap(lambda row: (row * row).sum())(w).sum()

    def make():
        w = wt.tensor([[1.0], [2.0]], requires_grad=True)

        def check():
            assert w.grad is None or w.grad.tolist() == [[2], [4]]
            assert wt.autograd.grad(loss(w), w)[0].tolist() == [[2], [4]]

        return lambda: loss(w).backward(), check

    interrupt_everywhere(make, stride=5)


@in_new_process(**QUICK)
def test_anywhere_in_a_tracked_write_that_reuses_its_buffer():
    def make():
        w = wt.tensor([1.0, 2.0], requires_grad=True)
        y = w * 2

        def check():
            slopes = wt.autograd.grad(y.sum(), w)[0]
            assert (y.tolist(), slopes.tolist()) in [([2, 4], [2, 2]), ([9, 4], [0, 2])]

        return lambda: y.__setitem__(0, 9.0), check

    interrupt_everywhere(make, stride=3)


@pytest.mark.parametrize("planned", [False, True])
@in_new_process(**QUICK)
def test_anywhere_in_a_compiled_call(planned):
    def make():
        x, y = wt.zeros(2), wt.zeros(3)
        step = wt.compile(lambda: (x.add_(1), y.add_(1)))
        if planned:
            step()

        def check():
            before = wt.cat([x, y]) - int(planned)
            assert before.tolist() in ([0] * 5, [1] * 5)
            step()
            assert wt.equal(wt.cat([x, y]), before + int(planned) + 1)

        return step, check

    interrupt_everywhere(make, stride=1 if planned else 19)


def press_ctrl_c_in_a_wait():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, waiting = wt.eye(256), waits.Waits.until_finished.__code__
    main = threading.get_ident()

    def press_ctrl_c():
        while True:
            frame = sys._current_frames()[main]
            while frame is not None and frame.f_code is not waiting:
                frame = frame.f_back
            if frame is not None:
                return os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        while True:
            for _ in range(20):
                x = x @ x
            x.numpy()
    assert np.array_equal(x.numpy(), np.eye(256)) and device.get().failure is None


@in_new_process()
def test_while_a_read_waits_for_the_device():
    press_ctrl_c_in_a_wait()


@on_mock_gpu()
def test_while_a_read_polls_a_gpu():
    press_ctrl_c_in_a_wait()


@pytest.mark.parametrize("reads", [False, True])
def test_a_handler_may_use_the_device_while_a_read_waits(reads, monkeypatch):
    """As one does that saves a checkpoint when a cluster's scheduler warns of the job's end."""
    x, ids, kept = wt.tensor([1.0, 2.0, 3.0]), wt.tensor([7], wt.int32) + 0, []
    wait = waits.Waits.until_finished

    def handler(*_):
        if reads:
            assert (x + 1).tolist() == [2, 3, 4]
        kept.append(x[ids])

    def signalled(self, submit):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGUSR1)
        wait(self, submit)

    before = signal.signal(signal.SIGUSR1, handler)
    try:
        monkeypatch.setattr(waits.Waits, "until_finished", signalled)
        assert (x + x).tolist() == [2, 4, 6]
    finally:
        signal.signal(signal.SIGUSR1, before)
    with pytest.raises(IndexError, match="7"):
        kept[0].tolist()


@in_new_process(**QUICK)
def test_a_handler_may_read_anywhere_in_an_op_or_a_read():
    x, found = wt.tensor([1.0, 2.0, 3.0]), []
    signal.signal(signal.SIGINT, lambda *_: found.append((x + x).tolist()))

    def work():
        assert (wt.tensor([float(point)] * 3) + x).tolist() == [point + 1, point + 2, point + 3]

    point = 0
    work()
    while point == len(found):
        interrupted_at(point, work)
        point += 1
    assert point > 100 and found == [[2, 4, 6]] * len(found)


@in_new_process()
def test_no_finalizer_of_a_submit_or_a_compile_can_swallow_it():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x, ended = wt.ones(3), []
    x.tolist()
    finalize = wgpu.GPUObjectBase.__del__

    def watched(self):
        exposed = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        ended.append((type(self).__name__, exposed))
        finalize(self)

    wgpu.GPUObjectBase.__del__ = watched
    for _ in range(2 * stream.BATCH_DISPATCHES):
        x = x + wt.tensor([1.0, 2.0, 3.0])
    x.tolist()
    assert {"GPUBuffer", "GPUShaderModule"} <= {name for name, _ in ended}
    assert not [name for name, exposed in ended if exposed]
