"""Time wgtensor beside its peers on one adapter.

Every result is checked against NumPy first. The exit status is 1 if one is wrong; a missed target
is only reported, because timings depend on the machine.
"""

import argparse
import fnmatch
import importlib.metadata
import os
import sys
import tempfile

import wgtensor as wt
from benchmarks import against, libraries, onnx_runtime, report
from benchmarks.cases import CASES
from benchmarks.harness import measure


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, epilog=f"Cases: {', '.join(CASES)}."
    )
    add = parser.add_argument
    add("--only", action="append", metavar="NAME", help="a case, or a pattern; may be repeated")
    add("--skip", action="append", default=[], metavar="WHO", help="a contender, e.g. tinygrad")
    add("--rounds", type=int, default=7, help="samples per contender; 0 only checks (default 7)")
    add("--against", metavar="COMMIT", help="time wgtensor beside that commit, and not its peers")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    options = parser.parse_args()

    patterns = options.only or ["*"]
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(CASES, pattern)]:
        parser.error(f"no case is named {unknown[0]}; choose from {', '.join(CASES)}")
    options.cases = [name for name in CASES if any(fnmatch.fnmatch(name, p) for p in patterns)]
    return options


def describe_setup():
    peers = {"tinygrad": libraries.tinygrad(), "torch": libraries.torches()}
    peers["onnxruntime-webgpu"] = onnx_runtime.is_available()
    versions = [
        f"{name} {importlib.metadata.version(name)}" if found else f"{name} is not available"
        for name, found in peers.items()
    ]
    return f"Adapter: {wt.adapter_info()}. {os.cpu_count()} cores. Peers: {', '.join(versions)}."


def main():
    options = parse_options()
    # Without it, Mesa prints an error each time that a peer looks for an adapter.
    os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
    print(f"\n{describe_setup()}", flush=True)
    if options.against:
        table = against.table(options.against, options.cases, options.rounds)
        print(f"\n{report.render(*table, options.markdown)}")
        return

    results = {}
    for name in options.cases:
        print(f"{name} ...", file=sys.stderr, flush=True)
        case = CASES[name]()
        for contender in options.skip:
            case.contenders.pop(contender, None)
        results[name] = case, measure(case, options.rounds)
        case.contenders.clear()  # they hold the case's data
        wt.memory.empty_cache()

    if options.rounds:
        for table in (report.figure_table, report.ratio_table):
            print(f"\n{report.render(*table(results), options.markdown)}")
    wrong = [
        f"WRONG: {name}, {contender}: {problem}"
        for name, (_, result) in results.items()
        for contender, problem in result.wrong.items()
    ]
    print("", *wrong or ["Every result agrees with NumPy."], sep="\n")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
