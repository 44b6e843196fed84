"""`python -m wgtensor`: print the adapter and its limits, and check that it computes correctly.

By itself it checks four results in a moment. With `--check` it runs every kernel family.
"""

import argparse
import sys
from collections.abc import Sequence

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck import report
from wgtensor.selfcheck.families import FAMILIES, SPEED


def failed_checks() -> list[str]:
    """Sizes pass the point at which lavapipe cuts loops short."""
    rng = np.random.default_rng(0)
    data, ids = rng.integers(-9, 9, (100_003, 4)).astype(np.float32), rng.integers(0, 7, 100_003)
    totals = np.zeros((7, 4), np.float32)
    np.add.at(totals, ids, data)
    x = wt.tensor(data, requires_grad=True)
    sums = wt.segment_sum(x, ids, 7)
    sums.backward(wt.tensor(totals))
    checks = {
        "sum": (x.sum(), data.sum()),
        "matmul": (x.T @ x, data.T @ data),
        "segment_sum": (sums, totals),
        "gradient": (x.grad, totals[ids]),
    }
    return [name for name, (found, right) in checks.items() if not np.array_equal(found, right)]  # type: ignore[arg-type]


def _families_to_check(arguments: Sequence[str]) -> list[str] | None:
    """None without `--check`, and an empty list for all of them."""
    parser = argparse.ArgumentParser("python -m wgtensor", description="Describe the adapter.")
    names = [*FAMILIES, SPEED]
    parser.add_argument(
        "--check",
        nargs="*",
        choices=names,
        metavar="FAMILY",
        help="compare every kernel family with NumPy and print a report for a bug, in about a "
        f"minute; or only some of: {', '.join(names)}",
    )
    families: list[str] | None = parser.parse_args(arguments).check
    return families


def main(arguments: Sequence[str] = ()) -> int:
    families = _families_to_check(arguments)
    try:
        facts = report.adapter_facts()
    except wt.NoAdapterError as problem:
        print(f"wgtensor: {problem}", file=sys.stderr)
        return 1
    report.print_facts(facts)
    if families is not None:
        return report.run_and_print(families)
    return report.print_verdict(failed_checks())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
