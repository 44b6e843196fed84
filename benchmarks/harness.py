"""Checks and times the contenders of one case."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import wgtensor as wt

# TinyJit replays from its third call, so the third result is the one that is checked.
WARM_UP_CALLS = 3
# A sample is as many calls as fill this time, queued back to back, then one wait for the device.
SAMPLE_SECONDS = 0.05
MOST_CALLS_PER_SAMPLE = 200
# A contender that takes seconds a call sits out some rounds, but gives at least three samples.
CONTENDER_SECONDS = 3.0
FEWEST_SAMPLES = 3
# PyTorch's idle threads spin for a while, on the cores that a software driver needs next.
SETTLE_SECONDS = 0.01
# Relative to the largest expected magnitude.
TOLERANCE = 1e-4


@dataclass
class Contender:
    """One way to compute a case, with its inputs already on its device."""

    run: Callable[[], Any]
    wait: Callable[[], None]
    read: Callable[[Any], Sequence[np.ndarray]]
    """Turns what `run` returned into the arrays that are compared with `expected`."""
    expected: Sequence[np.ndarray]
    prepare: Callable[[int], None] = lambda calls: None
    """Untimed work before so many calls, such as uploading an unseen index for each."""
    own_seconds: Callable[[Any], float] | None = None
    """For a call that times a part of itself, and says how long that took in what it returns."""


@dataclass(frozen=True)
class Ratio:
    """A figure to report: `subject`'s time, peak memory or dispatches over that of `against`.

    With `of="pipelines"` it is a count: those that the subject built after its warm-up. With
    `of="size"` both names are those of the case's `sizes`.
    """

    subject: str
    against: str | None
    at_most: float | None = None
    of: str = "time"


@dataclass
class Case:
    title: str
    contenders: dict[str, Callable[[], Contender]]
    ratios: list[Ratio]
    bytes_moved: int | None = None
    """The least that one call must read and write."""
    ops_per_call: dict[str, int] = field(default_factory=dict)
    """For the contenders whose call is a chain of ops, and whose time is reported per op."""
    sizes: dict[str, int] = field(default_factory=dict)
    """Bytes, by name, with which a ratio may compare a peak or one another."""


@dataclass
class Result:
    seconds: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)
    pipelines: dict[str, int] = field(default_factory=dict)
    dispatches: dict[str, int] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)


def measure(case, rounds):
    """Each contender's median time and peak memory. One with a wrong result is not timed."""
    result, ready = warmed_up(case)
    if rounds:
        ready = {name: reach_steady_state(*entry) for name, entry in ready.items()}
        for name, samples in _interleave(ready, rounds, result.pipelines).items():
            result.seconds[name] = statistics.median(samples) / case.ops_per_call.get(name, 1)
    return result


def warmed_up(case):
    """A result without times, and each right contender with the seconds that a call takes."""
    result, ready = Result(), {}
    for name, build in case.contenders.items():
        gc.collect()
        wt.synchronize()
        wt.memory.reset_peak()
        held_by_others = wt.memory.stats().active_bytes
        contender = build()
        before = wt.counters().dispatches
        output, seconds = _warm_up(contender)
        result.dispatches[name] = (wt.counters().dispatches - before) // WARM_UP_CALLS
        result.peak_bytes[name] = wt.memory.stats().peak_bytes - held_by_others
        if problem := disagreement(contender.read(output), contender.expected):
            result.wrong[name] = problem
        else:
            ready[name] = contender, seconds
        del output, contender
    return result, ready


def disagreement(actual, expected):
    """How the arrays differ, or None if they agree."""
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if np.shape(got) != np.shape(wanted):
            return f"output {position} has shape {np.shape(got)}, not {np.shape(wanted)}"
        worst, scale = np.abs(got - wanted).max(), np.abs(wanted).max()
        if not worst <= TOLERANCE * scale:
            return f"output {position} is off by {worst:.3g}, on values up to {scale:.3g}"
    return None


def _warm_up(contender):
    for _ in range(WARM_UP_CALLS - 1):
        _sample(contender, 1)
    return _sample(contender, 1)


def reach_steady_state(contender, seconds):
    """Untimed calls, since PyTorch's first dozen results each land on new pages of memory."""
    if calls := min(20, int(0.4 / seconds)):
        _sample(contender, calls)
        _, seconds = _sample(contender, 1)
    return contender, seconds


def _sample(contender, calls):
    """The last call's output, and the seconds per call."""
    contender.prepare(calls)
    contender.wait()
    time.sleep(SETTLE_SECONDS)
    run = contender.run
    started = time.perf_counter()
    for _ in range(calls - 1):
        run()
    output = run()
    contender.wait()
    return output, (time.perf_counter() - started) / calls


def timed_sample(contender, seconds):
    """The seconds per call, for a contender whose call should take about `seconds`."""
    calls = min(MOST_CALLS_PER_SAMPLE, math.ceil(SAMPLE_SECONDS / seconds))
    output, seconds = _sample(contender, calls)
    return contender.own_seconds(output) if contender.own_seconds else seconds


def _interleave(ready, rounds, pipelines):
    """Samples taken in turns, so that a slow spell of the machine falls on every contender."""
    samples = {name: [] for name in ready}
    order = list(ready)
    for turn in range(rounds):
        for name in order:
            contender, seconds = ready[name]
            wanted = min(rounds, max(FEWEST_SAMPLES, int(CONTENDER_SECONDS / seconds)))
            if len(samples[name]) * rounds <= turn * wanted:
                built = wt.counters().pipelines
                samples[name].append(timed_sample(contender, seconds))
                pipelines[name] = pipelines.get(name, 0) + wt.counters().pipelines - built
        order.reverse()  # so that nobody always follows the same contender
    return samples
