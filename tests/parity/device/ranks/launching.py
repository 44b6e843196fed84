"""Start a job of two ranks on this machine, which meet on the loopback interface."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LOOPBACK = {"linux": "lo", "darwin": "lo0"}.get(sys.platform)


def torchrun(module, folder):
    """The launcher's exit status, and all the errors."""
    if not LOOPBACK:
        pytest.skip("gloo needs the loopback interface's name")
    options = "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    command = f"-m torch.distributed.run {options} --local-addr=127.0.0.1 -m {module}"
    paths = [str(Path(__file__).parents[4]), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {
        "GLOO_SOCKET_IFNAME": LOOPBACK,
        "PYTHONPATH": os.pathsep.join(paths),
        "WGTENSOR_TORCH_FALLBACK": "0",
    }
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=folder,
        env=os.environ | variables,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        try:
            errors = launcher.communicate(timeout=600)[1]
        finally:
            launcher.terminate()  # Unlike a kill, this lets it end its ranks.
    return launcher.returncode, errors
