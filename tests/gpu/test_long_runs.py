"""Memory and caches level off. Run with `-s` to see the figures."""

import gc
import os
import random
from pathlib import Path

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import OPTIMIZED, in_new_process, linux_only
from wgtensor.gpu import device, pipelines, stream

pytestmark = [linux_only, pytest.mark.slow]

MIB = 2**20

# Waking lavapipe's threads takes longer than these kernels do.
without_threads = in_new_process(WGTENSOR_POISON=None, LP_NUM_THREADS="0", **OPTIMIZED)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def levels():
    wt.synchronize()
    gc.collect()
    stats = wt.memory.stats()
    return {
        "device bytes": stats.active_bytes + stats.cached_bytes,
        "pipelines": wt.counters().pipelines,
        "bind groups": len(device.get().pipelines._bind_groups),
        "Python objects": len(gc.get_objects()),
        "resident bytes": resident_bytes(),
    }


@without_threads
def test_5000_steps_with_changing_shapes():
    pipelines.MAX_BIND_GROUPS = 1024  # So that the cache is full by the middle of the run.
    rng, weight = random.Random(0), wt.nn.Parameter(wt.randn(8, 4))
    optimizer, features = wt.optim.SGD([weight], lr=1e-3, momentum=0.9), wt.randn(600, 8)

    def step(x, src, dst):
        optimizer.zero_grad()
        wt.segment_sum((x @ weight)[src], dst, len(x)).tanh().mean().backward()
        optimizer.step()

    compiled, history = wt.compile(step), []
    for number in range(1, 5001):
        nodes, edges = rng.randrange(100, 256), rng.randrange(200, 1000)
        ids = wt.tensor(np.random.default_rng(number).integers(0, nodes, (2, edges)))
        (step if number % 25 else compiled)(features[:nodes], *ids)
        if number % 1000 == 0:
            history.append(levels())
            print(number, history[-1])
    assert np.isfinite(weight.numpy()).all()
    middle, end = history[2], history[4]
    assert end["pipelines"] == middle["pipelines"]
    assert end["device bytes"] < 1.1 * middle["device bytes"]
    assert end["bind groups"] <= pipelines.MAX_BIND_GROUPS
    assert end["Python objects"] < 1.05 * middle["Python objects"]
    assert end["resident bytes"] < middle["resident bytes"] + 8 * MIB


@without_threads
def test_100000_queued_ops_and_2_gib_of_uploads():
    x, resident = wt.zeros(4096, dtype=wt.int32), []
    for number in range(100_000):
        x = x + 1
        if number % 1000 == 0:
            resident.append(resident_bytes())
    growth = max(resident) - resident[10]
    print(f"ops: {growth:,} more resident bytes; {wt.memory.stats()}")
    assert wt.counters().readbacks == 0 and wt.memory.stats().peak_bytes == 2 * 4 * 4096
    assert growth < 8 * MIB

    # With no cache, each upload is a new buffer that the driver keeps until its work has run.
    wt.memory.set_limits(cached_bytes=0)
    ones = np.ones(MIB, np.float32)
    for _ in range(512):
        x = x + wt.tensor(ones)[:4096].int()
        resident.append(resident_bytes())
    growth = max(resident) - resident[10]
    print(f"uploads: {growth:,} more resident bytes")
    assert growth < 3 * stream.MIN_BYTES_IN_FLIGHT
    assert (x.numpy() == 100_512).all()
