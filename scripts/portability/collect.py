"""Gathers shaders by running the tests and the demos with `WGTENSOR_SHADER_DUMP` set.

`python -m scripts.portability.collect DEMO` runs one demo, cut short.
"""

import itertools
import runpy
import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import MagicMock

from scripts import drivers
from scripts.portability.common import Run, read

DEMO_STEPS = 3  # A first step differs from the later ones, which are all alike.
# Most shaders run once on a few elements, so optimizing them would take longer than it saves.
QUICK = {"GALLIVM_PERF": "nopt"}
# tests/conftest.py gives the mark `shaders`. The self-check's test keeps its shaders to itself.
TESTS = [
    "-m",
    "kernel or shaders",
    *[f"--ignore=tests/{x}" for x in ("parity", "browser", "selfcheck")],
]
# These need PyTorch, and the last serves a page for good.
SKIPPED_DEMOS = ("lora_finetune.py", "pyg_gcn.py", "web_demo.py")
HARDWARE, NO_FEATURES = {"WGTENSOR_TUNING": "hardware"}, {"WGTENSOR_BASELINE": "1"}


class Collection(NamedTuple):
    variables: dict[str, str]
    tests: list[str]
    runs_programs: bool  # The demos and the self-check.


# The two long runs both have no optional feature. Most of their shaders are then the same, and are
# compiled and checked once. The last adds immediates, float atomics and more bindings. The worker
# excuses only a shader from its folder for needing such a feature.
COLLECTIONS = {
    "core-hardware": Collection(
        HARDWARE | NO_FEATURES | {"WGTENSOR_TEST_SPLIT_TABLE": "1"}, ["tests"], False
    ),
    "baseline": Collection(NO_FEATURES, ["tests"], True),
    "hardware": Collection(
        HARDWARE, ["tests/compile/test_fusion.py", "tests/kernels/test_determinism.py"], True
    ),
}


def collect(folder: Path, run: Run) -> list[str]:
    """Fill a subfolder for each collection. Return the runs that failed, and may have left gaps."""
    demos = [path for path in sorted(drivers.ROOT.glob("demos/*.py")) if "__main__" in read(path)]
    programs = {"the self-check": ["wgtensor", "--check"]}
    programs |= {x.name: [__name__, str(x)] for x in demos if x.name not in SKIPPED_DEMOS}
    failed = []
    for name, (variables, tests, runs_programs) in COLLECTIONS.items():
        (folder / name).mkdir(parents=True)
        environment = drivers.system_lavapipe().environment(
            **QUICK,
            **drivers.EXHAUSTIVE,
            **variables,
            WGTENSOR_SHADER_DUMP=str(folder / name),
            PYTHONPATH=str(drivers.ROOT),
        )
        print(f"Collecting {name}", flush=True)
        command = [sys.executable, "-m", "pytest", "-q", f"-n{run.workers}", "--dist=worksteal"]
        command += [*tests, *TESTS]
        if subprocess.run(command, env=environment, cwd=drivers.ROOT).returncode:
            failed.append(f"the tests ({name})")
        if runs_programs:
            passed = run.map(partial(_passes, environment, run), programs.values())
            failed += [f"{label} ({name})" for label, ok in zip(programs, passed) if not ok]
    return failed


def _passes(environment: dict[str, str], run: Run, module: list[str]) -> bool:
    command = [sys.executable, "-m", *module]
    done = subprocess.run(
        command, env=environment, cwd=run.new_folder(), capture_output=True, text=True
    )
    if done.returncode:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def run_briefly(demo: Path) -> None:
    """Run a demo at its default sizes, which decide its kernels, but end each long loop early."""
    sys.path.insert(0, str(demo.parent))
    import common

    progress = common.progress

    def first_steps(steps: Iterable[Any], **options: Any) -> Any:
        return progress(itertools.islice(steps, DEMO_STEPS), **options)

    common.progress = first_steps
    # Curves that were cut short would not fit their axes.
    common.new_figure = lambda panels, **_: (MagicMock(), [MagicMock() for _ in range(panels)])
    sys.argv = [str(demo)]
    runpy.run_path(str(demo), run_name="__main__")


if __name__ == "__main__":
    run_briefly(Path(sys.argv[1]))
