"""Of PyG's own tests that pass on the CPU, count those that pass on the device."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PARTS = [f"test/{name}" for name in ("nn", "utils", "transforms", "loader", "explain")]
LEAST_SHARE = 0.97
_OPTIONS = (
    *("--ignore=test/transforms/test_pad.py", "-m", "not rag and not dataset"),
    *("--import-mode=importlib", "-p", "no:cacheprovider", "-p", "tests.parity.device.pyg_plugin"),
    *("-o", "addopts=", "--tb=short", "-q", "--no-summary"),
)


def _passed(results):
    lines = results.read_text().splitlines() if results.exists() else []
    outcomes = {name: outcome for name, outcome, _ in map(json.loads, lines)}
    return {name for name, outcome in outcomes.items() if outcome == "passed"}


def _run(folder, results, options):
    """The name of the results' file says where the tests run."""
    command = [sys.executable, "-m", "pytest", *_OPTIONS, *options]
    command += [f"--place={results.stem}", f"--results={results}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "WGTENSOR_TORCH_FALLBACK": "0"}
    subprocess.run(command, cwd=folder, env=environment)


def compare(folder, kept, place, options):
    """The tests that pass in both places, and those that pass only without wgtensor.

    Results stay in the folder `kept`, and a later call runs only the tests that have yet to pass.
    """
    baseline, results, only = (kept / name for name in ("cpu.jsonl", f"{place}.jsonl", "only.json"))
    if not baseline.exists():
        _run(folder, baseline, options)
    expected = _passed(baseline)
    only.write_text(json.dumps(sorted(expected - _passed(results))))
    _run(folder, results, [*options, f"--only={only}"])
    passed = _passed(results)
    return expected & passed, expected - passed


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    parser.add_argument("folder", type=Path, help="it holds PyG's test/")
    parser.add_argument("--keep", type=Path, help="a folder for results; only failures run again")
    parser.add_argument("--place", choices=["webgpu", "imported"], default="webgpu")
    args, options = parser.parse_known_args()
    if not (args.folder / "test" / "nn").is_dir():
        parser.error(f"{args.folder} does not hold PyG's test/")
    with tempfile.TemporaryDirectory() as scratch:
        kept = (args.keep or Path(scratch)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        passed, failed = compare(args.folder, kept, args.place, [*PARTS, *options])
    total = len(passed) + len(failed)
    share = len(passed) / max(total, 1)
    print(*sorted(failed), f"{len(passed)} of {total} pass, {share:.1%}", sep="\n")
    sys.exit(share < (LEAST_SHARE if args.place == "webgpu" else 1))


if __name__ == "__main__":
    main()
