"""Runs Python in new processes, alone or under mpiexec."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_python(*arguments, cwd, ranks=None, check=True, optimized=False):
    command = [sys.executable, *map(str, arguments)]
    if ranks:
        launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
        command = [launcher, "-n", str(ranks), *command]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    if optimized:  # For a long run, which the settings of tests/conftest.py would slow down.
        environment |= {"GALLIVM_PERF": "", "WGTENSOR_POISON": "0"}
        environment.pop("LP_NATIVE_VECTOR_WIDTH", None)
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", timeout=500
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
