"""Run the kernel tests on each software driver and in each mode. Other options go to pytest."""

import argparse
import subprocess
import sys
import time

from scripts.apt import InstallError
from scripts.drivers import DRIVERS, EXHAUSTIVE, ROOT

SPLIT_TABLE = {"WGTENSOR_TEST_SPLIT_TABLE": "1"}  # Slow, so it runs once for each tuning.
RUNS = {name: (driver, {}) for name, driver in DRIVERS.items()} | {
    # This run is for naga's GLSL. The optimizer behind it is lavapipe's, which the others test.
    "opengl": (DRIVERS["opengl"], {"GALLIVM_PERF": "nopt"}),
    "baseline": (DRIVERS["lavapipe"], {"WGTENSOR_BASELINE": "1"} | SPLIT_TABLE),
    "hardware-tuning": (DRIVERS["lavapipe"], {"WGTENSOR_TUNING": "hardware"} | SPLIT_TABLE),
}

# Unless all combinations are wanted, these two drivers each take a half of the tests.
HALVES = {"opengl": "0", "swiftshader": "1"}


def run_tests(driver, variables, pytest_options):
    """Whether the kernel tests pass, having got the adapter that was asked for."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "kernel"]
    command += ["--ignore=tests/parity", "--ignore=tests/browser"]
    command += [f"--require-adapter={mark}" for mark in driver.marks]
    environment = driver.environment(**{"GALLIVM_PERF": "", **EXHAUSTIVE, **variables})
    return subprocess.run(command + pytest_options, env=environment, cwd=ROOT).returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="make matrix", description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", action="append", choices=RUNS, help="may be repeated")
    parser.add_argument("--strict", action="store_true", help="fail if a driver is unavailable")
    options, pytest_options = parser.parse_known_args()

    summary, results = [], []
    for name in options.only or RUNS:
        print(f"\n=== {name}", flush=True)
        install, variables = RUNS[name]
        if name in HALVES and "1" not in EXHAUSTIVE.values():
            variables = variables | {"WGTENSOR_TEST_HALF": HALVES[name]}
        try:
            driver = install()
        except InstallError as problem:
            summary.append(f"{name:16} NOT RUN, cannot be installed: {problem}")
            if options.strict:
                results.append(False)
            continue
        started = time.monotonic()
        results.append(run_tests(driver, variables, pytest_options))
        outcome = "passed" if results[-1] else "FAILED"
        seconds = time.monotonic() - started
        summary.append(f"{name:16} {outcome} in {seconds:.0f} s on {', '.join(driver.marks)}")

    print("\n=== summary", *summary, sep="\n")
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
