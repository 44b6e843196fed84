"""The pytest plugin, as a user's project sees it: in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import wgtensor as wt

LEAKY_PROJECT = """
import pytest
import wgtensor as wt

pytestmark = pytest.mark.usefixtures("wgtensor_leak_check")
kept = []

@pytest.fixture(scope="module")
def table():
    return wt.rand(50, 4)

@pytest.fixture
def model():
    return wt.nn.Linear(4, 2)

def test_first_use():
    cycle = [wt.rand(100)[wt.arange(3)].sum()]
    cycle.append(cycle)

def test_fixtures(model, table):
    model(table).sum().backward()

def test_leak():
    kept.append(wt.rand(1000))

def test_pending():
    wt.rand(3)[wt.arange(5)]

def test_after_pending():
    assert wt.ones(3).sum().item() == 3

def test_failure():
    x = wt.rand(1000)
    assert x is None
"""

DEVICE_FREE_PROJECT = """
from wgtensor.gpu import device

def test_with_the_fixture(wgtensor_leak_check):
    pass

def test_no_device_is_open():
    assert not device.is_open()
"""


@pytest.fixture
def run_project(tmp_path):
    def run(source, *options, **environment):
        (tmp_path / "test_project.py").write_text(source)
        (tmp_path / "pytest.ini").touch()
        environment = os.environ | environment
        environment["PYTHONPATH"] = str(Path(wt.__file__).parents[1])
        environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        environment["COLUMNS"] = "200"
        command = [sys.executable, "-m", "pytest", "-p", "wgtensor.testing.plugin", *options]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    return run


def test_fixture_reports_leaks_and_pending_errors_and_nothing_else(run_project):
    output = run_project(LEAKY_PROJECT).stdout
    problems = [line for line in output.splitlines() if line.startswith(("ERROR", "FAILED"))]
    assert len(problems) == 3, output
    assert "FAILED test_project.py::test_failure" in problems[0]
    assert "test_leak" in problems[1]
    assert "bytes of device memory" in problems[1]
    assert "test_pending - IndexError" in problems[2]


def test_plugin_opens_no_device_until_used(run_project):
    finished = run_project(DEVICE_FREE_PROJECT)
    assert "2 passed" in finished.stdout, finished.stdout


def test_required_adapter_is_shown_when_it_matches(run_project):
    adapter = wt.adapter_info()
    finished = run_project("def test(): pass", f"--require-adapter={adapter.name.upper()}")
    assert finished.returncode == pytest.ExitCode.OK
    assert str(adapter) in finished.stdout


def test_every_requirement_must_match(run_project):
    adapter = wt.adapter_info()
    options = f"--require-adapter={adapter.backend}", "-o", "require_adapter=abacus"
    finished = run_project("def test(): pass", *options)
    assert finished.returncode == pytest.ExitCode.USAGE_ERROR
    assert "abacus" in finished.stderr
    assert adapter.name in finished.stderr


def test_requirement_fails_without_an_adapter(run_project):
    finished = run_project("def test(): pass", "--require-adapter=a", WGTENSOR_ADAPTER="abacus")
    assert finished.returncode == pytest.ExitCode.USAGE_ERROR
    assert "abacus" in finished.stderr
