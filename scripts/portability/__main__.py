"""Collect every shader, and put each through the compilers of the platforms that users have."""

import argparse
import re
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from scripts.apt import InstallError
from scripts.drivers import EXHAUSTIVE, ROOT
from scripts.portability import collect, direct3d, fast_math, metal, tint, vulkan
from scripts.portability.common import HERE, Run, ToolError, Verdicts, read
from wgtensor.gpu import library

# Each module has `install()` and `check(run, shaders)`, and bad shaders in planted/NAME/.
CHECKS = {
    "spirv-val": vulkan,
    "tint": tint,
    "metal": metal,
    "fast-math": fast_math,
    "direct3d": direct3d,
}
SLOW_CHECKS = "fast-math", "direct3d"
# FXC's time grows with the square of the code. Emulated float64 of this size takes it seconds.
LONGEST_IN_SHARE = 15_000
COLLECTED = ROOT / "build/shaders"
ERRORS_SHOWN = 10
LINES_SHOWN = 40


def planted_for(name: str) -> list[Path]:
    return sorted((HERE / "planted" / name).glob("*.wgsl"))


def problems_in(verdicts: Verdicts, shaders: Sequence[Path], planted: Sequence[Path]) -> list[str]:
    """Real shaders must pass. A planted one must fail, in the way that its first line says."""
    problems = [] if planted else ["no bad shader is planted for this check"]
    for path in planted:
        expected = read(path).splitlines()[0].removeprefix("// Must fail with: ")
        if not re.search(expected, error := verdicts.errors.get(path, "")):
            outcome = f"it gave: {error}" if error else "it passed"
            problems.append(f"the planted {path.name} must fail with {expected!r}, but {outcome}")
    failed = defaultdict(list)
    for path in shaders:
        error = verdicts.errors.get(path, "it was not checked")
        if error and path not in verdicts.skipped:
            failed[error].append(path)
    for error, paths in failed.items():
        others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        problems.append("\n".join([f"{paths[0]}{others}:", *error.splitlines()[:LINES_SHOWN]]))
    return problems


def run_check(name: str, run: Run, shaders: Sequence[Path]) -> tuple[bool, str]:
    """Whether the check passed, and its line of the summary."""
    planted = planted_for(name)
    try:
        verdicts = CHECKS[name].check(run, [*planted, *shaders])
    except ToolError as problem:
        return False, f"NOT RUN: {problem}"
    problems = problems_in(verdicts, shaders, planted)
    for problem in problems[:ERRORS_SHOWN]:
        print(problem, end="\n\n")
    if len(problems) > ERRORS_SHOWN:
        print(f"... and {len(problems) - ERRORS_SHOWN} other errors")
    passed = sum(verdicts.errors.get(path) == "" for path in shaders)
    parts = [f"{passed} of {len(shaders) - len(verdicts.skipped)} shaders pass"]
    parts += [f"{n} need {name}" for name, n in Counter(verdicts.skipped.values()).items()]
    parts += [verdicts.note] if verdicts.note else []
    parts += [
        f"{sum(bool(verdicts.errors.get(p)) for p in planted)} of {len(planted)} planted fail"
    ]
    return not problems, f"{'FAILED' if problems else 'passed'}: {'; '.join(parts)}"


def gather(run: Run) -> tuple[bool, str]:
    shutil.rmtree(COLLECTED, ignore_errors=True)
    try:
        failed = collect.collect(COLLECTED, run)
    except InstallError as problem:
        return False, f"NOT RUN, cannot be installed: {problem}"
    counts = [
        f"{len(list(path.glob('*.wgsl')))} {path.name}" for path in sorted(COLLECTED.iterdir())
    ]
    if failed:
        return False, f"FAILED, so shaders may be missing: {', '.join(failed)}"
    return True, f"passed: {', '.join(counts)}"


def distinct_shaders(folder: Path) -> list[Path]:
    """A file's name holds a hash of its text, so one shader of each name is enough."""
    found = sorted(folder.resolve().rglob("*.wgsl"), reverse=True)
    return sorted({path.name: path for path in found}.values())


def is_short(shader: Path) -> bool:
    code = read(shader)
    inlined_size = library.size_counter(library.functions_in(code).get)
    return "_f64(" not in code or inlined_size("main") <= LONGEST_IN_SHARE


def fixed_share(shaders: Sequence[Path]) -> list[Path]:
    """Every third shader of each template, from its first."""
    families = defaultdict(list)
    for path in sorted(shaders, key=lambda path: path.name):
        families[path.name.rpartition("-")[0]].append(path)
    return [path for family in families.values() for path in family[::3]]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="make portability", description=__doc__)
    parser.add_argument("--only", action="append", choices=CHECKS, help="may be repeated")
    parser.add_argument(
        "--shaders",
        type=Path,
        metavar="DIR",
        help="collect nothing, and check a folder that WGTENSOR_SHADER_DUMP filled",
    )
    parser.add_argument("-n", "--workers", type=int, default=2, help="processes (default: 2)")
    options = parser.parse_args(argv)
    if options.workers < 1:
        parser.error(f"--workers must be at least 1, not {options.workers}")
    if options.shaders and not distinct_shaders(options.shaders):
        parser.error(f"there is no .wgsl file in {options.shaders}")

    summary: dict[str, tuple[bool, str]] = {}
    installed = []
    for name in dict.fromkeys(options.only or CHECKS):
        try:
            CHECKS[name].install()
            installed.append(name)
        except InstallError as problem:
            summary[name] = False, f"NOT RUN, cannot be installed: {problem}"
            print(f"{name}: {summary[name][1]}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch), options.workers)
        for name in installed if options.shaders or not installed else ["collect", *installed]:
            print(f"\n=== {name}", flush=True)
            started = time.monotonic()
            if name == "collect":
                passed, line = gather(run)
            else:
                shaders = distinct_shaders(options.shaders or COLLECTED)
                if name in SLOW_CHECKS and "1" not in EXHAUSTIVE.values():
                    shaders = fixed_share(list(filter(is_short, shaders)))
                passed, line = run_check(name, run, shaders)
            summary[name] = passed, f"{line} ({time.monotonic() - started:.0f} s)"
            print(summary[name][1], flush=True)

    print("\n=== summary", *[f"{name:10} {line}" for name, (_, line) in summary.items()], sep="\n")
    return 0 if all(passed for passed, _ in summary.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
