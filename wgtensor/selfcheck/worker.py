"""Runs the families that its arguments name, and prints what happens as lines of JSON.

Each line is an event and a text. `case` comes before a case runs, so that a crash can be blamed
on it. `problem` and `note` are lines for the report, `done` ends a family, and `stopped` ends both
the family and the worker.
"""

from __future__ import annotations

import json
import sys

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck import speed
from wgtensor.selfcheck.families import FAMILIES, SPEED

PREFIX = "wgtensor-check "  # Drivers print lines of their own.


def _send(event: str, text: str = "") -> None:
    print(f"\n{PREFIX}{json.dumps([event, text])}", flush=True)


def _described(failure: Exception) -> str:
    return f"raised {type(failure).__name__}: {failure}"


def _run_cases(family: str) -> bool:
    """Return whether the device still works."""
    for case in FAMILIES[family]():
        _send("case", case.name)
        try:
            problem = case.problem()
        except wt.DeviceLostError as failure:
            _send("problem", f"{case.name}: {_described(failure)}")
            return False
        except Exception as failure:
            problem = _described(failure)
        if problem:
            _send("problem", f"{case.name}: {problem}")
    return True


def _measure_speed() -> bool:
    for line in speed.measure():
        _send("note", line)
    return True


def run(families: list[str]) -> None:
    """Stop early if the device may be lost. The remaining families then get a new worker."""
    for family in families:
        try:
            with np.errstate(all="ignore"):  # The references meet NaN on purpose.
                goes_on = _measure_speed() if family == SPEED else _run_cases(family)
        except Exception as failure:
            _send("problem", _described(failure))
            goes_on = False
        _send("done" if goes_on else "stopped")
        if not goes_on:
            return


if __name__ == "__main__":
    run(sys.argv[1:])
