"""Run the PyTorch device's traps, a training step among them, on other versions of PyTorch.

`python -m scripts.torch_versions FOLDER [pytest's options]` keeps an environment for each in the
folder. They hold conda-forge's CPU builds, since PyPI's bring gigabytes of CUDA.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, STDOUT

from scripts.drivers import ROOT, conda_create

# PyPI's torchvision has no ops that work beside a CPU build, so the fallback meets them here.
VERSIONS = {"2.12.1": ["torchvision=0.27.1=cpu_*"], "2.14.1": []}
TESTS = ("traps", "accelerator", "generators", "fallback", "exports")
SETTINGS = {
    "MAMBA_PYC": "false",  # Most modules are never imported.
    "GALLIVM_PERF": "nopt",
    "LP_NUM_THREADS": "0",
    "OMP_NUM_THREADS": "1",
}


def installed(version, prefix):
    """The environment's Python. Installing the package must keep the torch that is there."""
    python = prefix / "bin/python"
    if not python.exists():
        conda_create(prefix, f"pytorch={version}=cpu_*", also=["pip", *VERSIONS[version]])
    install = ["-m", "pip", "install", "--quiet", "--no-compile", "-e", ".[torch]", "pytest"]
    is_kept = f"import importlib.metadata as m; assert m.version('torch').startswith('{version}')"
    for step in (install, ["-c", is_kept]):
        subprocess.run([python, *step], cwd=ROOT, check=True)
    return python


def tested(python, options):
    # The suite's conftest.py files, and the tests that use PyG, need more packages.
    chosen = "not edge_keys and not pyg_layer"
    command = [python, "-m", "pytest", "-q", "--noconftest", "-k", chosen, *options]
    command += [f"tests/parity/device/test_{name}.py" for name in TESTS]
    return subprocess.run(command, cwd=ROOT, stdout=PIPE, stderr=STDOUT, text=True)


def main(folder, *options):
    os.environ.update(SETTINGS)
    with ThreadPoolExecutor() as pool:  # The installs take turns, and the tests run side by side.
        runs = {
            x: pool.submit(tested, installed(x, Path(folder, f"torch-{x}").resolve()), options)
            for x in VERSIONS
        }
    for version, run in runs.items():
        print(f"=== torch {version}\n{run.result().stdout}", flush=True)
    if failed := [version for version, run in runs.items() if run.result().returncode]:
        sys.exit(f"The device fails on torch {' and '.join(failed)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
