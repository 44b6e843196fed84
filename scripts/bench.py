"""Run the benchmarks on the machine's GPU or, if it has none, on its lavapipe and on Mesa 26.

Other options go to `python -m benchmarks`.
"""

import argparse
import subprocess
import sys

from scripts.apt import InstallError
from scripts.drivers import DRIVERS, ROOT, adapters


def run_benchmarks(arguments, environment=None):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    return subprocess.run(command, env=environment, cwd=ROOT).returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--driver", action="append", choices=DRIVERS, help="may be repeated")
    options, arguments = parser.parse_known_args()

    if options.driver:
        results = [run_on(name, arguments) for name in options.driver]
    else:
        results = [run_benchmarks(arguments)]
        if sys.platform == "linux" and not any(kind.endswith("GPU") for _, kind in adapters()):
            results.append(run_on("mesa26", arguments, if_missing=True))
    sys.exit(0 if all(results) else 1)


def run_on(name, arguments, if_missing=False):
    try:
        driver = DRIVERS[name]()
    except InstallError as problem:
        print(f"\n{name}: NOT RUN, cannot be installed: {problem}")
        return if_missing
    return run_benchmarks(arguments, driver.environment())


if __name__ == "__main__":
    main()
