"""What the checks share: their results, their tools' folder, and ways to run many at once."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from scripts.drivers import drivers_folder

HERE = Path(__file__).resolve().parent
HANG_SECONDS = 1800  # Only a hang takes this long.

Item = TypeVar("Item")
Result = TypeVar("Result")


class ToolError(Exception):
    """A check could not give its verdicts, which says nothing about the shaders."""


@dataclass
class Verdicts:
    """`errors` has each shader that was checked, with "" if it passed."""

    errors: dict[Path, str] = field(default_factory=dict)
    # Shaders that the platform never gets, by the optional feature that it lacks.
    skipped: dict[Path, str] = field(default_factory=dict)
    note: str = ""
    seconds: dict[Path, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """One run's scratch folder, and how many processes may work at once."""

    scratch: Path
    workers: int

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(self.workers) as threads:
            return list(threads.map(function, items))

    def shares(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """The items, dealt out to the workers."""
        return [items[n :: self.workers] for n in range(min(self.workers, len(items)))]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


def tools_folder() -> Path:
    return drivers_folder() / "portability"


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def failure_of(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> str:
    """Run a command. Return what it said if it failed, and "" if it did not."""
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=HANG_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"{command[0]} did not finish in {HANG_SECONDS} s"
    return f"{done.stdout.strip()}\n(exit status {done.returncode})" if done.returncode else ""


def compile_in_workers(
    run: Run,
    command: Sequence[str | Path],
    environment: dict[str, str] | None,
    shaders: Sequence[Path],
) -> Verdicts:
    """Hand the shaders to processes that run `command JOB RESULTS`.

    JOB is a JSON list of paths. A worker adds lines of JSON to RESULTS: `{}` once it is ready, then
    for each shader in turn `{"error": text}`, perhaps with its `seconds`, or `{"lacks": feature}`.
    A compiler may crash on a shader. That shader then fails, and a new worker takes the rest.
    One also takes over from a worker that runs out of time, though it has made progress.
    """
    verdicts = Verdicts()

    def work(pending: Sequence[Path]) -> None:
        while pending:
            folder = run.new_folder()
            job, results = folder / "job.json", folder / "results.jsonl"
            job.write_text(json.dumps([str(path) for path in pending]))
            results.touch()
            failure = failure_of([*command, job, results], environment)
            lines = [json.loads(line) for line in read(results).splitlines()]
            if not lines:
                raise ToolError(f"its compiler did not start: {failure}")
            for path, line in zip(pending, lines[1:]):
                if "lacks" in line:
                    verdicts.skipped[path] = line["lacks"]
                else:
                    verdicts.errors[path] = line["error"]
                    verdicts.seconds[path] = line.get("seconds", 0)
            pending = pending[len(lines) - 1 :]
            was_cut_short = "did not finish" in failure and len(lines) > 1
            if pending and not was_cut_short:
                verdicts.errors[pending[0]] = f"the compiler crashed: {failure[-2000:]}"
                pending = pending[1:]

    run.map(work, run.shares(shaders))
    return verdicts
