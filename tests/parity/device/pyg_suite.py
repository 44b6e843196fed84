"""Of PyG's own tests that pass on the CPU, count those that pass on the device.

`python -m tests.parity.device.pyg_suite FOLDER [pytest's options]`, where FOLDER holds `test/`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[3]


def _passing(folder, *options):
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.xml")
        command = [sys.executable, "-m", "pytest", "test", "--import-mode=importlib", *options]
        command += ["-p", "no:cacheprovider", f"--junitxml={report}"]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        cases = list(ElementTree.parse(report).iter("testcase"))
    names = [f"{case.get('classname')}::{case.get('name')}" for case in cases]
    return set(names) - {name for name, case in zip(names, cases) if len(case)}


def compare(folder, *options):
    """The names of the tests that pass on both, and of those that pass only on the CPU."""
    on_cpu = _passing(folder, *options)
    on_device = _passing(folder, *options, "-p", "tests.parity.device.pyg_plugin")
    return on_cpu & on_device, on_cpu - on_device


if __name__ == "__main__":
    passed, failed = compare(*sys.argv[1:])
    total = len(passed) + len(failed)
    print(*sorted(failed), f"{len(passed)} of {total} pass, {len(passed) / total:.1%}", sep="\n")
