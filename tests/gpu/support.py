"""Fresh processes and counts, for the tests of the device, the kernels and compile."""

import functools
import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu import mock

ROOT = Path(__file__).parents[2]
HANG_SECONDS = 300  # Only a hang takes this long.
# Whether tests that cross many cases run them all, and not a fixed share.
EXHAUSTIVE = os.environ.get("WGTENSOR_TEST_EXHAUSTIVE") == "1"

# A new process has lavapipe's threads, and its optimizer only if the suite has: see conftest.py.
OPTIMIZED = {"GALLIVM_PERF": None, "LP_NATIVE_VECTOR_WIDTH": None}  # For long kernels.
QUICK = {"GALLIVM_PERF": "nopt", "LP_NUM_THREADS": "0"}  # For thousands of tiny dispatches.

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's drivers or /proc")
needs_mock_gpu = pytest.mark.skipif(sys.platform != "linux", reason="wraps Linux's lavapipe")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork or POSIX signals")


def python(*arguments, **environment):
    """Run Python in the checkout. A variable given as None is unset."""
    environment = {"LP_NUM_THREADS": None, **environment}
    merged = {name: x for name, x in (os.environ | environment).items() if x is not None}
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=ROOT, env=merged, capture_output=True, text=True, timeout=HANG_SECONDS
    )


def in_new_process(**environment):
    """Run a test's body in a process of its own, with these variables, and pass on its output."""

    def decorate(test):
        module = ".".join(Path(test.__code__.co_filename).relative_to(ROOT).with_suffix("").parts)

        @functools.wraps(test)
        def launcher(**parameters):
            call = f"import {module} as m; m.{test.__name__}.__wrapped__(**{parameters!r})"
            done = python("-c", call, **environment)
            print(done.stdout, end="")
            assert done.returncode == 0, f"exit status {done.returncode}\n{done.stderr}"

        return launcher

    return decorate


def on_mock_gpu(**environment):
    """Like `in_new_process`, on the mock GPU. The body steers it through `mock.state()`."""
    environment = {"WGTENSOR_BATCH_WORK": str(2**35), **environment}  # Or counts would follow time.

    def decorate(test):
        @needs_mock_gpu
        @functools.wraps(test)
        def launcher(**parameters):
            in_new_process(**mock.variables() | environment)(test)(**parameters)

        return launcher

    return decorate


@contextmanager
def counted():
    """What the block adds to each of `wt.counters()`, to `misses`, and to the bytes in use."""
    cost = SimpleNamespace()
    gc.collect(1)
    wt.memory.reset_peak()
    counters, stats = wt.counters(), wt.memory.stats()
    yield cost
    for name, before, after in zip(counters._fields, counters, wt.counters()):
        setattr(cost, name, after - before)
    cost.peak_bytes = wt.memory.stats().peak_bytes - stats.active_bytes
    cost.misses = wt.memory.stats().misses - stats.misses
    cost.hits = wt.memory.stats().hits - stats.hits


@contextmanager
def limits(**changes):
    before = wt.memory.set_limits(**changes)
    try:
        yield
    finally:
        wt.memory.set_limits(**before._asdict())


def active_bytes():
    gc.collect()
    return wt.memory.stats().active_bytes


def in_threads(function, count):
    """`function(n)` for each n, in threads that start together and switch often."""
    start, interval = threading.Barrier(count), sys.getswitchinterval()

    def work(number):
        start.wait(HANG_SECONDS)
        return function(number)

    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(work, range(count), timeout=HANG_SECONDS))
    finally:
        sys.setswitchinterval(interval)


def whole_numbers(*shape, seed=0):
    """Small nonzero floats whose sums are exact in any order, so a lost element always shows."""
    rng = np.random.default_rng([seed, *shape])
    return rng.choice(np.array([-3, -2, -1, 1, 2, 3], np.float32), shape)


def random_floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def random_ids(limit, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, limit, shape, np.int32)


def summed_rows(data, ids, count):
    totals = np.zeros((count, *data.shape[1:]))
    np.add.at(totals, ids, data.astype(float))
    return totals


def bits(tensor):
    return tensor.numpy().tobytes()


def assert_equal(tensor, expected, note=""):
    found = tensor.numpy()
    assert found.shape == np.shape(expected), note
    if not np.array_equal(found, expected):  # Far quicker than the call that explains.
        np.testing.assert_array_equal(found, expected, err_msg=str(note))


def assert_close(tensor, expected, tolerance=1e-5):
    found, expected = tensor.numpy(), np.asarray(expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=False)
