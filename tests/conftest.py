"""Settings for the whole suite: poisoned buffers, seeded examples, errors kept to their test."""

import gc
import os
import re
import signal

import pytest
from hypothesis import HealthCheck, settings

import wgtensor as wt
from wgtensor.gpu import device
from wgtensor.kernels.plans import forget_plans

# Read when the device opens. A kernel that skips an output element then shows a NaN.
os.environ.setdefault("WGTENSOR_POISON", "1")
# Most shaders run once on a few elements, so lavapipe's optimizer and its threads cost more than
# they save. The matrix turns both on again, and so do the self-check and tests of long kernels.
# Vectors of half the usual width compile sooner too. `make portability` keeps the usual one.
if "GALLIVM_PERF" not in os.environ:
    os.environ.setdefault("LP_NATIVE_VECTOR_WIDTH", "128")
if os.environ.setdefault("GALLIVM_PERF", "nopt") == "nopt":
    os.environ.setdefault("LP_NUM_THREADS", "0")
# The workers inherit this. They fill the cores, and OpenBLAS's idle threads would spin beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A shell's background job starts with SIGINT ignored, and the tests of Ctrl-C need it.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# A first call compiles a pipeline, so no deadline means anything.
settings.register_profile(
    "wgtensor",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("wgtensor")

pytest.register_assert_rewrite("tests.ops.compare")


# `make portability` collects shaders from the tests marked `kernel`, and from all but these: tests
# of processes, files and costs, and the op table's further checks of the same ops.
WITHOUT_NEW_SHADERS = re.compile(
    r"tests/(gpu/|ops/|scripts/|selfcheck/|demos/|fuzz/|test_|.*_(counts|interrupted|threads))"
)
# These build the longest shaders, which take FXC minutes. Only an exhaustive run collects them.
WITH_LONG_SHADERS = re.compile(
    r"tests/(kernels/test_spectra|ops/test_(special|samplers|complex_functions|solver|decomp|fft))"
)
HALF_RUN = 32  # `WGTENSOR_TEST_HALF`, 0 or 1, takes every other run of this many tests.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    is_exhaustive = os.environ.get("WGTENSOR_TEST_EXHAUSTIVE") == "1"
    for item in items:
        if is_exhaustive and WITH_LONG_SHADERS.match(item.nodeid):
            item.add_marker("shaders")
        if not WITHOUT_NEW_SHADERS.match(item.nodeid) and not item.get_closest_marker("slow"):
            item.add_marker("shaders")
    if half := os.environ.get(
        "WGTENSOR_TEST_HALF"
    ):  # Neighbours share shaders, so they go together.
        items[:] = [item for n, item in enumerate(items) if n // HALF_RUN % 2 == int(half)]
    items.sort(key=lambda item: not item.get_closest_marker("first"))


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection walks through all of pytest's items.


def pytest_runtest_logfinish():
    """The same for the reports, plans and pipelines that pile up during a run."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolated(request):
    """Seed each test, and raise a late index error in the test that caused it."""
    wt.manual_seed(0)
    is_patched = "monkeypatch" in request.fixturenames  # A plan would skip a patched launcher.
    if is_patched:
        forget_plans()
    yield
    if is_patched:
        forget_plans()
    if device.is_open():
        wt.synchronize()
