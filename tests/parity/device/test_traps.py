"""What can crash, or changes the whole process, runs in a process of its own."""

import multiprocessing
import sys

import pytest

from tests.parity.device.traps import TRAPS

# Children are forked from a server that has done the slow imports, and has no device open.
PROCESSES = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
PROCESSES.set_forkserver_preload(["tests.parity.device.traps", "torch._dynamo", "torch_geometric"])

LINUX_ONLY = ("ctrl_c_", "loaders_", "a_worker_", "a_child_")  # They fork, or send a signal.


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap.__name__)
def test_trap(trap):
    if sys.platform != "linux" and trap.__name__.startswith(LINUX_ONLY):
        pytest.skip("needs Linux")
    process = PROCESSES.Process(target=trap)
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0
