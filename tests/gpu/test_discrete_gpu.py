"""Training on the mock GPU, which gets the hardware variants and a GPU's memory limits."""

import re

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu import mock
from tests.gpu.support import OPTIMIZED, counted, needs_mock_gpu, on_mock_gpu, python
from wgtensor.gpu import stream, waits
from wgtensor.kernels import tuning

pytestmark = pytest.mark.slow

MIB = 2**20


@needs_mock_gpu
def test_the_demo_trains(tmp_path):
    demo = "demos/node_classification.py", "--plot", str(tmp_path / "curves.png")
    done = python(*demo, "--epochs", "60", **mock.variables(), **OPTIMIZED)
    assert done.returncode == 0, done.stderr
    assert "Mock GPU, Vulkan, discrete" in done.stdout
    assert float(re.search(r"test accuracy ([\d.]+)%", done.stdout)[1]) >= 90


@on_mock_gpu(WGTENSOR_POISON=None, **OPTIMIZED)
def test_a_steady_step_with_a_2_gib_peak_allocates_nothing_and_drains_once():
    assert tuning.current() == tuning.TABLE["hardware"]
    gpu, x, scale = mock.state(), wt.ones(16 * MIB), wt.nn.Parameter(wt.ones(()))
    optimizer = wt.optim.SGD([scale], lr=0.25)

    def step(layers):
        hidden = x * scale
        for _ in range(layers):  # The backward pass needs each of these 64 MiB results.
            hidden = hidden.relu()
        loss = hidden.mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    gpu.busy = True
    assert (step(1), step(1)) == (1, 0.75)
    gpu.skips_kernels = True  # Memory and waits do not depend on the values.
    step(30)
    drains, allocated_bytes = gpu.drains, gpu.allocated_bytes
    with counted() as cost:
        step(30)
    assert cost.peak_bytes >= 2048 * MIB
    found = cost.misses, gpu.drains - drains, gpu.allocated_bytes - allocated_bytes
    assert found == (0, 1, 0), found


@on_mock_gpu(WGTENSOR_POISON=None, WGTENSOR_BATCH_WORK=str(2**26))
def test_the_host_feeds_an_idle_gpu_early_and_never_drains_a_busy_one():
    gpu, small, large = mock.state(), wt.zeros(4), wt.zeros(2**18)
    gpu.busy, waits.LONGEST_PAUSE = True, 0  # The mock counts polls, and not time.
    for x, count in ((large, 1), (small, stream.EARLY_DISPATCHES)):
        wt.synchronize()
        with counted() as idle:
            for _ in range(count):
                x + x
        with counted() as busy:
            for _ in range(count):
                x + x
        assert (idle.submits, busy.submits) == (1, 0)

    drains, allocated_bytes = gpu.drains, gpu.allocated_bytes
    for _ in range(20 * stream.BATCH_DISPATCHES):
        small = small + 1
    data, most_bytes = np.ones(4 * MIB, np.float32), 0
    for _ in range(32):  # Their staging buffers come to 512 MiB.
        small = small + wt.tensor(data)[:4]
        most_bytes = max(most_bytes, gpu.allocated_bytes)
    assert gpu.drains == drains
    assert most_bytes - allocated_bytes <= 2 * stream.MIN_BYTES_IN_FLIGHT
    assert small.tolist() == [20 * stream.BATCH_DISPATCHES + 32] * 4
