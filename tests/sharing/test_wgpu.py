"""Copies between tensors and the caller's wgpu buffers, and work on the caller's device."""

import numpy as np
import pytest
import wgpu

import wgtensor as wt
from tests.gpu.support import in_new_process

USAGE = "COPY_SRC|COPY_DST"


def new_buffer(size=64, usage=USAGE, **options):
    return wt.wgpu_device().create_buffer(size=size, usage=usage, **options)


@pytest.mark.parametrize("dtype", [wt.float32, wt.bfloat16, wt.int16, wt.uint8, wt.bool], ids=str)
def test_views_go_there_and_back_with_no_read(dtype):
    buffer, x = new_buffer(), (wt.arange(12).view(3, 4) % 5).to(dtype)
    for view in (x, x.T, x[1:], x[:1].expand(2, 4), x[:0], wt.ones(4, dtype=dtype)):
        reads = wt.counters().readbacks
        wt.copy_to_wgpu(view, buffer, offset=8)
        back = wt.from_wgpu(buffer, view.shape, dtype, offset=8)
        assert wt.counters().readbacks == reads
        assert wt.equal(back, view)


@pytest.mark.parametrize("dtype", ["float64", "complex64", "complex128"])
def test_wide_elements_lie_in_a_buffer_as_in_numpy(dtype):
    array = (np.arange(1, 4) / (3 - 7j if "complex" in dtype else 3)).astype(dtype)
    wt.copy_to_wgpu(wt.tensor(array), buffer := new_buffer(), offset=4)
    assert wt.wgpu_device().queue.read_buffer(buffer, 4, array.nbytes) == array.tobytes()
    assert wt.from_wgpu(buffer, (3,), array.dtype, offset=4).tolist() == array.tolist()


def test_copies_keep_their_place_among_the_callers_commands():
    buffer, queue = new_buffer(8), wt.wgpu_device().queue
    queue.write_buffer(buffer, 0, np.float32([1, 2]))
    first = wt.from_wgpu(buffer, (2,))
    queue.write_buffer(buffer, 0, np.float32([7, 7]))
    wt.copy_to_wgpu(first[1:] * 10, buffer)
    assert np.frombuffer(queue.read_buffer(buffer), np.float32).tolist() == [20, 7]
    assert first.tolist() == [1, 2]


def test_any_nonzero_byte_is_true():
    buffer = wt.wgpu_device().create_buffer_with_data(data=bytes([0, 2, 255, 1]), usage=USAGE)
    assert wt.from_wgpu(buffer, (3,), wt.bool).sum().item() == 2


@in_new_process()
def test_bad_buffers_are_refused_and_nothing_is_lost():
    other = wgpu.gpu.request_adapter_sync().request_device_sync()
    destroyed = new_buffer()
    destroyed.destroy()
    for buffer, offset, kind, message in [
        (bytearray(8), 0, TypeError, "expected a wgpu.GPUBuffer"),
        (other.create_buffer(size=8, usage=USAGE), 0, ValueError, "another device"),
        (new_buffer(usage="VERTEX"), 0, ValueError, "needs the usage"),
        (new_buffer(mapped_at_creation=True), 0, ValueError, "unmap it"),
        (new_buffer(), 2, ValueError, "multiples of 4"),
        (new_buffer(), 60, ValueError, "pass the buffer's size"),
        (new_buffer(), -4, ValueError, "offset"),
        (destroyed, 0, ValueError, "destroyed"),
    ]:
        queued = wt.arange(2.0) + 1
        with pytest.raises(kind, match=message):
            wt.copy_to_wgpu(queued, buffer, offset)
        with pytest.raises(kind, match=message):
            wt.from_wgpu(buffer, (2,), offset=offset)
        assert queued.tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="before any op"):
        wt.use_wgpu_device(other)


@in_new_process()
def test_the_callers_device_with_default_limits():
    limits = {"max-storage-buffers-per-shader-stage": 8, "max-storage-buffer-binding-size": 2**27}
    device = wgpu.gpu.request_adapter_sync().request_device_sync(required_limits=limits)
    wt.use_wgpu_device(device)
    wt.use_wgpu_device(device)
    assert wt.wgpu_device() is device
    assert wt.segment_sum(wt.arange(4.0), wt.tensor([1, 0, 1, 1]), 2).tolist() == [1, 5]


@in_new_process(RENDERCANVAS_BACKEND="offscreen", PYTHONPATH="demos")
def test_pygfx_draws_a_tensor_with_no_read():
    from live_view import LiveView

    view = LiveView(100)
    for x, columns in [(-0.5, (199, 200)), (0.5, (599, 600))]:
        view.show(wt.full((100,), x), wt.linspace(-0.5, 0.5, 100))
        lit = np.asarray(view.canvas.draw())[..., 0] > 0
        assert tuple(np.flatnonzero(lit.any(0))) == columns
    assert wt.counters().readbacks == 0
