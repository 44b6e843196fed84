"""Times wgtensor beside another commit of itself, to show what a change costs.

Each version has a process of its own, and the two take their samples in turns. A shared machine's
speed drifts by far more than most changes, but little within one pair of samples.
"""

import io
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir
from pathlib import Path
from unittest import mock

from benchmarks import harness, libraries, llama_cpp, onnx_runtime
from benchmarks.cases import CASES, browser

ROOT = Path(__file__).parents[1]
PEERS = (
    *(libraries.TINYGRAD, libraries.TORCH_CPU, libraries.TORCH_CUDA, onnx_runtime.ONNX_RUNTIME),
    *(llama_cpp.LLAMA_CPP, "plain kernel", "raw wgpu", "importing wgpu", *browser.PROVIDERS),
)

_ready = {}  # In a worker: the present contender, and the seconds that a call takes.


def _prepare(case, name):
    """Gives its peak memory."""
    _ready.clear()
    whole = CASES[case]()
    whole.contenders = {name: whole.contenders[name]}
    result, ready = harness.warmed_up(whole)
    if result.wrong:
        raise RuntimeError(f"WRONG: {case}, {name}: {result.wrong[name]}")
    _ready["entry"] = harness.reach_steady_state(*ready[name])
    return result.peak_bytes[name]


def _sample():
    return harness.timed_sample(*_ready["entry"])


def _worker(folder):
    """A process that finds both packages in the folder, as do the processes that it starts."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with (
        chdir(folder),
        mock.patch.object(sys, "path", [str(folder), *sys.path]),
        mock.patch.dict(os.environ, PYTHONPATH=str(folder)),
    ):
        found = pool.submit(_package_folder).result()
    assert found == Path(folder).resolve(), f"{found} hides {folder}"
    return pool


def _package_folder():
    return Path(harness.wt.__file__).resolve().parents[1]


def table(commit, cases, rounds):
    """A header and rows: the time of each of wgtensor's contenders now, over that at the commit."""
    command = ["git", "archive", commit, "wgtensor", "shaders"]
    archive = io.BytesIO(subprocess.check_output(command, cwd=ROOT))
    rows = []
    with ExitStack() as stack:
        earlier = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(tarfile.open(fileobj=archive)).extractall(earlier)
        for folder in ("benchmarks", "demos"):
            shutil.copytree(ROOT / folder, Path(earlier, folder))
        old, new = (stack.enter_context(_worker(folder)) for folder in (earlier, ROOT))
        for case in cases:
            for name in [name for name in CASES[case]().contenders if not _is_peer(name)]:
                rows.append([case, name, *_compared(old, new, case, name, rounds)])
                print(*rows[-1], file=sys.stderr, flush=True)
    return ["case", "contender", f"time / {commit}", "middle half", "peak memory"], rows


def _is_peer(name):
    return name in PEERS or name.endswith(", CPU")


def _compared(old, new, case, name, rounds):
    peak = new.submit(_prepare, case, name).result()
    try:
        peaks = [old.submit(_prepare, case, name).result(), peak]
    except Exception as problem:  # The case may use what that commit lacks.
        return f"fails there: {type(problem).__name__}", "", ""
    ratios = []
    for turn in range(max(2, rounds)):
        order = (old, new) if turn % 2 else (new, old)
        seconds = {worker: worker.submit(_sample).result() for worker in order}
        ratios.append(seconds[new] / seconds[old])
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    memory = f"{peaks[1] / peaks[0]:.2f}" if peaks[0] > 0 else ""
    return f"{middle:.2f}", f"{low:.2f} to {high:.2f}", memory
