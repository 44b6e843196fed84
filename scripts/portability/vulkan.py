"""Strict Vulkan drivers: the SPIR-V that wgpu writes must pass `spirv-val`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from scripts import apt, drivers
from scripts.portability.common import HERE, Run, Verdicts, compile_in_workers


def install() -> None:
    apt.install_missing(["spirv-tools", "libvulkan1"], "spirv-val is missing.")
    drivers.mesa26()


def check(run: Run, shaders: Sequence[Path]) -> Verdicts:
    environment = drivers.mesa26().environment(PYTHONPATH=str(drivers.ROOT))
    command = [sys.executable, "-P", HERE / "worker.py", "spirv"]
    return compile_in_workers(run, command, environment, shaders)
