"""The report: what the machine is, and each family's result. It holds no name, host or path."""

from __future__ import annotations

import os
import platform
import re
import time
from collections.abc import Collection, Mapping
from importlib import metadata

import numpy as np

import wgtensor as wt
from wgtensor.gpu import device as devices
from wgtensor.kernels import tuning
from wgtensor.selfcheck.families import SETTINGS
from wgtensor.selfcheck.processes import Result, results

# These change what runs, and hold no path.
_VARIABLES = (
    "WGPU_BACKEND_TYPE",
    "WGTENSOR_ADAPTER",
    "WGTENSOR_BASELINE",
    "WGTENSOR_BATCH_WORK",
    "WGTENSOR_MAX_BINDING",
    "WGTENSOR_POISON",
    "WGTENSOR_TUNING",
)
# The folders of an absolute path, on POSIX or Windows. Their names may have spaces.
_FOLDERS = re.compile(r"""(?<![\w/\\)])(?:[A-Za-z]:)?[/\\]+(?:[^\s/\\"':][^/\\"':\n]*[/\\]+)+""")
_LONGEST_PROBLEM = 400  # Characters. A shader compiler's message can run to pages.


def adapter_facts() -> dict[str, object]:
    device = devices.get()
    others = [str(each) for each in wt.adapters() if each != device.info]
    return {
        "wgtensor": wt.__version__,
        "adapter": device.info,
        "other adapters": "; ".join(others) or "none",
        "features": ", ".join(sorted(device.features)) or "none",
        "largest buffer": f"{device.max_buffer:,} bytes",
        "binding limit": f"{device.max_binding:,} bytes",
        "buffers per kernel": device.max_bindings,
    }


def _setup_facts() -> dict[str, object]:
    variables = [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]
    return {
        "tuning": ", ".join(f"{name}={x}" for name, x in tuning.current()._asdict().items()),
        "environment": " ".join(variables) or "default",
        "system": f"{platform.system()} {platform.release()}, {platform.machine()}",
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "wgpu": metadata.version("wgpu"),
        "numpy": np.__version__,
    }


def print_facts(facts: Mapping[str, object]) -> None:
    for name, fact in facts.items():
        print(f"{name + ':':<20}{fact}", flush=True)


def print_verdict(failed: Collection[str]) -> int:
    """Print the last line, and return the exit status."""
    print_facts({"self-check": f"FAILED: {', '.join(failed)}" if failed else "passed"})
    return int(bool(failed))


def without_folders(message: str) -> str:
    """An error's message may mention files, whose folders often have the user's name."""
    return _FOLDERS.sub(".../", message)


def _print_result(result: Result) -> None:
    outcome = "FAILED" if result.problems else "ok"
    cases = f"{len(result.cases)} cases" if result.cases else ""
    print(f"  {result.family:<16}{outcome:<8}{cases}".rstrip(), flush=True)
    problems = [" ".join(without_folders(each).split()) for each in result.problems]
    for line in result.notes + [problem[:_LONGEST_PROBLEM] for problem in problems]:
        print(f"    {line}", flush=True)


def run_and_print(only: Collection[str] = ()) -> int:
    """Check the named families, or all of them, and return the exit status."""
    start = time.perf_counter()
    print_facts(_setup_facts())
    failed: list[str] = []
    for title, variables, families in SETTINGS:
        chosen = [name for name in families if name in only or not only]
        if chosen:
            print(f"\n{title}:", flush=True)
        for result in results(chosen, variables):
            _print_result(result)
            if result.problems and result.family not in failed:
                failed.append(result.family)
    print(f"\nThis took {time.perf_counter() - start:.0f} s. Paste all of it into a bug report.")
    return print_verdict(failed)
