"""Bytes per second for the main kernels: the bytes of operands and result, over the time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

import numpy as np

import wgtensor as wt

_LEAST_SECONDS = 0.1  # Calls are repeated for this long, so that the wait at the end counts little.
_WIDTH = 256


def _seconds_per_call(call: Callable[[], object]) -> float:
    call()  # Compiles the shaders, and groups the indices.
    wt.synchronize()
    calls = 1
    while True:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wt.synchronize()
        elapsed = time.perf_counter() - start
        if elapsed >= _LEAST_SECONDS:
            return elapsed / calls
        calls *= 4


def measure() -> Iterator[str]:
    """Lines for the report."""
    is_software = wt.adapter_info().kind == "software"
    rows, side = (2**13, 512) if is_software else (2**16, 2048)
    host = np.ones((rows, _WIDTH), np.float32)
    x, y, square = wt.randn(rows, _WIDTH), wt.randn(rows, _WIDTH), wt.randn(side, side)
    ids, keys = wt.randint(rows, (rows,)), wt.randn(rows * _WIDTH // 16)
    size = host.nbytes
    kernels: dict[str, tuple[Callable[[], object], int]] = {
        "upload": (lambda: wt.tensor(host), size),
        "read": (x.numpy, size),
        "add": (lambda: x + y, 3 * size),
        "exp": (x.exp, 2 * size),
        "sum": (x.sum, size),
        "cumsum": (lambda: x.cumsum(1), 2 * size),
        "softmax": (lambda: x.softmax(1), 2 * size),
        "gather": (lambda: x[ids], 2 * size),
        "segment_sum": (lambda: wt.segment_sum(x, ids, rows), 2 * size),
        "argsort": (keys.argsort, 2 * 4 * keys.numel()),
    }
    for name, (call, nbytes) in kernels.items():
        rate = nbytes / _seconds_per_call(call)
        yield f"{name:<12}{rate / 1e9:>9.3f} GB/s over {nbytes / 2**20:g} MiB"
    seconds = _seconds_per_call(lambda: square @ square)
    nbytes = 3 * 4 * side**2
    yield (
        f"{'matmul':<12}{nbytes / seconds / 1e9:>9.3f} GB/s over {nbytes / 2**20:g} MiB, "
        f"{2 * side**3 / seconds / 1e9:.1f} GFLOP/s"
    )
