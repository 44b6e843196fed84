"""Runs PyTorch's OpInfo samples and updates the table in docs/parity.md."""

import argparse
import sys

from . import table
from .catalog import OPS
from .runner import run


def main():
    parser = argparse.ArgumentParser(prog=table.COMMAND, description=__doc__)
    parser.add_argument("ops", nargs="*", help="the rows to update (default: all); new ops join in")
    chosen = parser.parse_args().ops
    if unknown := set(chosen) - set(OPS):
        parser.error(f"not in the table: {', '.join(sorted(unknown))}")

    rows = table.published_rows()
    failed = []
    for name, op in OPS.items():
        if not chosen or name in chosen or name not in rows:
            tally = run(op)
            if tally.failures:
                failed.append(name)
                print(f"{name} fails:", *tally.failures[:5], sep="\n  ", flush=True)
            else:
                rows[name] = table.row(op, tally)
                print(rows[name], flush=True)
    table.publish([rows[name] for name in OPS if name in rows])
    if failed:
        sys.exit(f"These ops fail, so their rows were not updated: {' '.join(failed)}")


if __name__ == "__main__":
    main()
