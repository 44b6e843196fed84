"""Runs families in worker processes, because a faulty driver may abort or hang."""

from __future__ import annotations

import json
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

from wgtensor.selfcheck.worker import PREFIX

HANG_SECONDS = 120.0  # For one case, of which the slowest takes a few seconds.
WORKER = (sys.executable, "-m", "wgtensor.selfcheck.worker")


@dataclass
class Result:
    family: str
    cases: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def results(families: Sequence[str], variables: Mapping[str, str]) -> Iterator[Result]:
    """One result for each family, as it finishes. A worker that ends early is replaced."""
    waiting = deque(families)
    while waiting:
        for result in _one_workers_results(list(waiting), variables):
            waiting.popleft()
            yield result


def _one_workers_results(families: list[str], variables: Mapping[str, str]) -> Iterator[Result]:
    """The results of at least the first family."""
    process = subprocess.Popen(
        [*WORKER, *families],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    threading.Thread(target=_forward, args=(process.stdout, lines), daemon=True).start()
    try:
        for family in families:
            result = Result(family)
            goes_on = _follow(process, lines, result)
            yield result
            if not goes_on:
                return
    finally:
        process.kill()
        process.wait()


def _forward(output: IO[str], lines: queue.SimpleQueue[str | None]) -> None:
    """A queue can be read with a timeout on every platform, and a pipe cannot."""
    with output:
        for line in output:
            lines.put(line.strip())
    lines.put(None)


def _follow(
    process: subprocess.Popen[str], lines: queue.SimpleQueue[str | None], result: Result
) -> bool:
    """Fill in one family's result, and return whether the worker goes on to the next."""
    lists = {"case": result.cases, "problem": result.problems, "note": result.notes}
    last_words: deque[str] = deque(maxlen=3)
    try:
        while (line := lines.get(timeout=HANG_SECONDS)) is not None:
            if line.startswith(PREFIX):
                event, text = json.loads(line.removeprefix(PREFIX))
                if event in ("done", "stopped"):
                    return bool(event == "done")
                lists[event].append(text)
                last_words.clear()
            elif line:
                last_words.append(line)
        fate = f"the process ended with status {process.wait(HANG_SECONDS)}"
    except (queue.Empty, subprocess.TimeoutExpired):
        fate = f"no answer for {HANG_SECONDS:g} s"
    result.problems.append(": ".join([*result.cases[-1:], fate, *last_words]))
    return False
