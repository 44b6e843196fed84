"""Run the PyTorch device's traps, a training step among them, on other versions of PyTorch.

`python -m scripts.torch_versions FOLDER [pytest's options]` keeps an environment for each in the
folder. They hold conda-forge's CPU builds, since PyPI's bring gigabytes of CUDA.
"""

import os
import subprocess
import sys
from pathlib import Path

from scripts.drivers import ROOT, conda_create

# PyPI's torchvision has no ops that work beside a CPU build, so the fallback meets them here.
VERSIONS = {"2.12.1": ["torchvision=0.27.1=cpu_*"], "2.14.1": []}
TESTS = ("traps", "accelerator", "generators", "fallback")
SETTINGS = {
    "MAMBA_PYC": "false",  # Most modules are never imported.
    "GALLIVM_PERF": "nopt",
    "LP_NUM_THREADS": "0",
    "OMP_NUM_THREADS": "1",
}


def passes(version, prefix, options):
    python = prefix / "bin/python"
    if not python.exists():
        conda_create(prefix, f"pytorch={version}=cpu_*", also=["pip", *VERSIONS[version]])
    install = [
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        "--editable",
        ".[torch]",
        "pytest",
    ]
    is_kept = f"import importlib.metadata as m; assert m.version('torch').startswith('{version}')"
    # The suite's conftest.py files, and the one trap that uses PyG, need more packages.
    tests = ["-m", "pytest", "-q", "--noconftest", "-k", "not edge_keys", *options]
    tests += [f"tests/parity/device/test_{name}.py" for name in TESTS]
    print(f"=== torch {version}", flush=True)
    steps = install, ["-c", is_kept], tests
    return all(subprocess.run([python, *step], cwd=ROOT).returncode == 0 for step in steps)


def main(folder, *options):
    os.environ.update(SETTINGS)
    failed = [x for x in VERSIONS if not passes(x, Path(folder, f"torch-{x}").resolve(), options)]
    if failed:
        sys.exit(f"The device fails on torch {' and '.join(failed)}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
