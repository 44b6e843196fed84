"""Run random programs against a NumPy reference, in poison mode with a tiny pool.

Each seed also gives a program for threads that share tensors, to compare with its serial run, and
one that changes Python state around compiled functions, to compare with its eager run.
"""

import argparse
import gc
import os
import sys
import time

import wgtensor as wt
from tests.fuzz import python_state, runner, threads

KINDS = {"ops": runner, "threads": threads, "state": python_state}


def first_failure(seed, kinds):
    return next(filter(None, (KINDS[kind].report(seed) for kind in kinds)), None)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="0 runs one program (default 1)")
    parser.add_argument("--seed", type=int, default=0, help="of the first program; it counts up")
    parser.add_argument("--failures", type=int, default=5, help="stop after so many (default 5)")
    parser.add_argument("--kind", action="append", choices=KINDS, help="only these (default all)")
    options = parser.parse_args()
    os.environ["WGTENSOR_POISON"] = "1"
    print(f"Adapter: {wt.adapter_info()}", flush=True)
    gc.freeze()  # The leak check collects twice per program.
    deadline, count, failures = time.monotonic() + 60 * options.minutes, 0, 0
    while not count or (time.monotonic() < deadline and failures < options.failures):
        if text := first_failure(options.seed + count, options.kind or KINDS):
            failures += 1
            print(text, end="\n\n", flush=True)
        count += 1
        if count % 100 == 0:
            print(f"{count} programs so far", flush=True)
    print(
        f"{count} programs, seeds {options.seed} to {options.seed + count - 1}: {failures} failed"
    )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
