"""Browsers: Chromium's WGSL compiler, which also checks that every barrier is uniform."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts import apt, drivers
from scripts.portability.common import HERE, Run, Verdicts, compile_in_workers


def install() -> None:
    if importlib.util.find_spec("pydawn") is None:
        raise apt.InstallError("dawn-python is missing; it is in the `portability` extra")
    drivers.system_lavapipe()


def check(run: Run, shaders: Sequence[Path]) -> Verdicts:
    environment = drivers.system_lavapipe().environment(PYTHONPATH=str(drivers.ROOT))
    command = [sys.executable, "-P", HERE / "worker.py", "tint"]
    return compile_in_workers(run, command, environment, shaders)
