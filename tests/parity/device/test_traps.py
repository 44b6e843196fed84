"""What can crash, or changes the whole process, runs in a process of its own."""

import multiprocessing
import subprocess
import sys

import pytest

from tests.parity.device.traps import TRAPS

# Children are forked from a server that has done the slow imports, and has no device open.
PROCESSES = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
PROCESSES.set_forkserver_preload(["tests.parity.device.traps", "torch_geometric"])

ON_THE_CPU = """
import torch
{line}
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
optimizer = torch.optim.Adam(layer.parameters())
for (x,) in torch.utils.data.DataLoader([(x,) for x in torch.randn(4, 3, 8)], 2, shuffle=True):
    torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False).square().sum().backward()
    optimizer.step()
with torch.no_grad(), torch.random.fork_rng():
    print(layer.eval()(x).tolist(), x.double(), torch.rand(2), torch.get_default_device())
"""


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap.__name__)
def test_trap(trap):
    process = PROCESSES.Process(target=trap)
    process.start()
    process.join(300)
    process.kill()
    assert process.exitcode == 0


def test_the_import_changes_no_result_on_the_cpu_and_opens_no_device():
    code = ON_THE_CPU.format(line="import wgtensor.torch")
    code += "assert not wgtensor.gpu.device.is_open()"
    assert python(code) == python(ON_THE_CPU.format(line=""))


def test_only_the_device_imports_torch_and_it_checks_the_version():
    code = """
import sys, wgtensor
assert "torch" not in sys.modules
import torch
found, torch.__version__ = torch.__version__, "2.99.0"
try:
    import wgtensor.torch
except ImportError as problem:
    print(problem)
torch.__version__ = found
import wgtensor.torch
x = torch.ones(3, device="webgpu", requires_grad=True)
(x * x).sum().backward()  # The process must also end well, with work queued.
"""
    assert "tested with torch 2.13, but this is torch 2.99.0" in python(code)
