"""Gathers shaders by running the tests and the demos with `WGTENSOR_SHADER_DUMP` set.

`python -m scripts.portability.collect DEMO` runs one demo, cut short.
"""

import itertools
import runpy
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

from scripts import drivers
from scripts.portability.common import Run, read

# The worker excuses only a shader from the folder `hardware` for needing an optional feature.
TUNINGS = {
    "hardware": {"WGTENSOR_TUNING": "hardware", "WGTENSOR_TEST_SPLIT_TABLE": "1"},
    "baseline": {"WGTENSOR_BASELINE": "1"},
}
# See `pytest_collection_modifyitems` in tests/conftest.py.
SELECTION = ["--ignore=tests/parity", "-m", "kernel or shaders", "--durations=25"]
# Most shaders run once on a few elements, so optimizing them would take longer than it saves.
QUICK = {"GALLIVM_PERF": "nopt"}
DEMO_STEPS = 3  # A first step differs from the later ones, which are all alike.


def collect(folder: Path, run: Run) -> list[str]:
    """Fill a subfolder for each tuning. Return the runs that failed, and so may have left gaps."""
    lavapipe = drivers.system_lavapipe()
    demos = [path for path in sorted(drivers.ROOT.glob("demos/*.py")) if "__main__" in read(path)]
    failed = []
    for tuning, variables in TUNINGS.items():
        (folder / tuning).mkdir(parents=True)
        environment = lavapipe.environment(
            **QUICK,
            **variables,
            WGTENSOR_SHADER_DUMP=str(folder / tuning),
            PYTHONPATH=str(drivers.ROOT),
        )
        print(f"The tests and the demos, with {tuning} tuning", flush=True)
        tests = [sys.executable, "-m", "pytest", "-qq", f"-n{run.workers}", "tests", *SELECTION]
        if subprocess.run(tests, env=environment, cwd=drivers.ROOT).returncode:
            failed.append(f"the tests ({tuning})")
        passed = run.map(lambda demo, env=environment: _demo_passes(demo, env, run), demos)
        failed += [f"{demo.name} ({tuning})" for demo, ok in zip(demos, passed) if not ok]
    return failed


def _demo_passes(demo: Path, environment: dict[str, str], run: Run) -> bool:
    command = [sys.executable, "-m", __name__, str(demo)]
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
