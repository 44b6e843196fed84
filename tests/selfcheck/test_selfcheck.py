"""`python -m wgtensor --check` passes here, runs every template, and reports planted faults."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jinja2
import jinja2.meta
import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import HANG_SECONDS, OPTIMIZED, ROOT, python
from wgtensor.__main__ import main
from wgtensor.selfcheck import processes, report
from wgtensor.selfcheck.case import Case
from wgtensor.selfcheck.families import FAMILIES


def outcomes(output):
    """The family and the outcome on each of the report's lines of results."""
    return re.findall(r"^  (\w+) +(ok|FAILED)", output, re.MULTILINE)


def with_imports(names):
    """These templates' files, and those of the templates that they import."""
    files = {ROOT / "shaders" / name for name in names}
    trees = [jinja2.Environment().parse(file.read_text(encoding="utf-8")) for file in files]
    imported = {name for tree in trees for name in jinja2.meta.find_referenced_templates(tree)}
    return files if imported <= set(names) else with_imports({*names, *imported})


@pytest.mark.first
@pytest.mark.slow
@pytest.mark.kernel
def test_it_passes_and_runs_every_template(tmp_path):
    # It then runs the hardware variants as well, so every template has its turn.
    variables = {"WGTENSOR_SHADER_DUMP": str(tmp_path), "WGTENSOR_TUNING": "software"}
    done = python("-m", "wgtensor", "--check", **variables, **OPTIMIZED)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.split()[-2:] == ["self-check:", "passed"]
    assert set(outcomes(done.stdout)) == {(name, "ok") for name in [*FAMILIES, "speed"]}
    for fact in (
        wt.__version__,
        np.__version__,
        wt.adapter_info().name.split(",")[0],
        "tuning:",
        "limit:",
    ):
        assert fact in done.stdout
    assert re.search(r"segment_sum +[\d.]+ GB/s", done.stdout)
    assert str(tmp_path) not in done.stdout and str(ROOT) not in done.stdout

    built = {file.stem.rpartition("-")[0] + ".wgsl" for file in tmp_path.glob("*.wgsl")}
    never_run = set(ROOT.glob("shaders/*.wgsl")) - with_imports(built)
    assert not never_run, "add a case to wgtensor/selfcheck/families/"


@pytest.mark.slow
def test_faults_planted_in_shaders_are_named_and_the_rest_still_runs(tmp_path):
    for folder in ("wgtensor", "shaders"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    faults = {
        "lib/random.wgsl": ("0x1BD11BDAu", "0x1BD11BDBu"),  # Gives other numbers.
        "counting_sort.wgsl": ("fn run(", "fn run(("),  # Does not compile.
    }
    for name, (right, wrong) in faults.items():
        file = tmp_path / "shaders" / name
        text = file.read_text(encoding="utf-8")
        assert right in text
        file.write_text(text.replace(right, wrong), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "wgtensor", "--check", "gradients", "random", "kernel"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "WGTENSOR_SHADER_DUMP": ""},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == 1
    assert outcomes(done.stdout) == [
        ("random", "FAILED"),
        ("gradients", "FAILED"),
        ("kernel", "ok"),
    ]
    assert re.search(r"rand: [\d,]+ of 100,003 values differ; at \[0\] got", done.stdout)
    assert "a graph layer: raised ShaderError" in done.stdout
    assert done.stdout.splitlines()[-1].endswith("FAILED: random, gradients")


# A worker whose `copies` family ends badly in its first case, and whose `math` family is sound.
FAULTY_WORKER = """
import os, sys
import wgtensor as wt
from wgtensor.selfcheck import case, worker

def fault():
    {fault}

worker.FAMILIES["copies"] = lambda: [case.Case("first", fault, [], 0)]
worker.FAMILIES["math"] = lambda: [case.Case("one", lambda: wt.tensor(1), [], 1)]
worker.run(sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.write(2, b'panic'); os._exit(3)", "first: the process ended with status 3: panic"),
        ("raise wt.DeviceLostError('gone')", "first: raised DeviceLostError: gone"),
        ("open(os.path.expanduser('~/no/such.file'))", "directory: '.../such.file'"),
    ],
    ids=["abort", "lost device", "exception"],
)
def test_a_family_that_ends_badly_does_not_stop_the_next(fault, message, monkeypatch, capsys):
    worker = (sys.executable, "-c", FAULTY_WORKER.format(fault=fault))
    monkeypatch.setattr(processes, "WORKER", worker)
    monkeypatch.chdir(ROOT)
    assert main(["--check", "copies", "math"]) == 1
    output = capsys.readouterr().out
    assert outcomes(output) == [("copies", "FAILED"), ("math", "ok")]
    assert message in output
    assert str(Path.home() / "no") not in output


def test_a_worker_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(processes, "WORKER", (sys.executable, "-c", "import time; time.sleep(600)"))
    monkeypatch.setattr(processes, "HANG_SECONDS", 0.1)
    found = [result.problems for result in processes.results(["copies", "math"], {})]
    assert found == [["no answer for 0.1 s"]] * 2


@pytest.mark.parametrize(
    ("found", "expected", "agrees"),
    [
        (1.000001, 1, True),
        (1.001, 1, False),
        (np.nan, np.nan, True),
        (np.nan, 1, False),
        (0.0, np.nan, False),
        (3e38, np.inf, False),
        (-np.inf, np.inf, False),
        ([1.0], 1, False),
    ],
)
def test_what_counts_as_a_mismatch(found, expected, agrees):
    problem = Case("", lambda x: x, [np.array(found)], expected, rtol=1e-5).problem()
    assert (problem is None) == agrees


def test_results_within_tolerance_must_still_repeat():
    values = itertools.cycle([1.0, 1.000001])
    case = Case("", lambda: wt.tensor(next(values)), [], 1, rtol=1e-5)
    assert case.problem() == "a second run gave other bits"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("panicked at /home/ada/.cargo/lib.rs:7", "panicked at .../lib.rs:7"),
        (r"no 'C:\\Users\\Ada Lovelace\\a.wgsl' here", "no '.../a.wgsl' here"),
        (r"C:\Users\Ada Lovelace\a.wgsl", ".../a.wgsl"),
        ("a / b, in GB/s", "a / b, in GB/s"),
    ],
)
def test_folders_are_left_out_of_messages(message, shown):
    assert report.without_folders(message) == shown


def test_an_unknown_family_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--check", "conv"])
    assert "invalid choice: 'conv'" in capsys.readouterr().err
