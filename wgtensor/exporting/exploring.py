"""Runs some code once for each way that its conditions on sizes can go, and makes a tree of that.

The code notes its *events*, such as dispatches. A run follows a script of answers, and at each
further question that may go either way, it goes as the example would. The other way is left to a
later run.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from wgtensor import symbols
from wgtensor.exporting import formulas
from wgtensor.exporting.domains import Domain, Test
from wgtensor.exporting.formulas import add
from wgtensor.exporting.samples import Samples
from wgtensor.exporting.sizes import Pinned, Scope

MOST_VALUES = 40  # Of a number that the code needs as such. The code runs for each.
MOST_FORKS = 128  # On one way. A loop that counts up to a size would have no end of them.
TOO_LARGE = "a tensor would pass WebGPU's limits"
UNPLANNED = "the export has no plan for them, which is a fault of wgtensor's"
_GENERAL = symbols.SHORTCUT, symbols.PREFERENCE

Path = tuple[Any, ...]  # Events.


class Fork(NamedTuple):
    test: Test
    if_true: Path
    if_false: Path


class Requirement(NamedTuple):
    """The page raises unless the test has this outcome."""

    test: Test
    outcome: bool
    message: str


class Failure(NamedTuple):
    message: str


class TooManyWays(BaseException):
    pass


class _Turn(NamedTuple):
    test: Test
    outcome: bool


class _Run:
    def __init__(self, script: Sequence[bool]) -> None:
        self.script = script
        self.answers: list[bool] = []
        self.events: list[Any] = []  # Those after the script's end.


class Explorer(Scope):
    def __init__(self, samples: Samples, names: Mapping[int, str]) -> None:
        self.samples, self.names = samples, names
        self._run = _Run(())

    @property
    def domain(self) -> Domain:  # type: ignore[override]
        return self.samples.domain

    @property
    def has_forked(self) -> bool:
        return bool(self._run.answers)

    @property
    def is_repeating(self) -> bool:
        """Whether an earlier run has already noted what happens here."""
        return len(self._run.answers) < len(self._run.script)

    def note(self, *events: Any) -> None:
        if not self.is_repeating:
            self._run.events += events

    def explored(self, code: Callable[[], object], most: int) -> Path:
        """Its events, from at most so many runs."""
        start, outer, runs = self.samples, self._run, iter(range(most))

        def follow(script: Sequence[bool]) -> Path:
            if next(runs, None) is None:
                raise TooManyWays
            self.samples, self._run = start, (run := _Run(script))
            code()
            path: list[Any] = []
            for event in reversed(run.events):
                if type(event) is _Turn:
                    run.answers.pop()
                    own, other = tuple(reversed(path)), follow([*run.answers, not event.outcome])
                    event = Fork(event.test, *((own, other) if event.outcome else (other, own)))
                    path = []
                path.append(event)
            return tuple(reversed(path))

        try:
            return follow(())
        finally:
            self.samples, self._run = start, outer

    def compare(self, a: Any, b: Any, is_equality: bool) -> bool:
        ask = self.domain.is_zero if is_equality else self.domain.at_least_zero
        if isinstance(found := ask(add(a, b, -1)), bool):
            return found
        (test, outcome), role = found, _role_of_caller()
        if role in _GENERAL:
            if (general := not is_equality and self.domain.in_general(a, b)) is not None:
                return general
            if role is symbols.PREFERENCE:
                return self.samples.typical_outcome(test) == outcome
        if role is symbols.LIMIT and (within := self.samples.where(test, outcome)):
            self.note(Requirement(test, outcome, TOO_LARGE))  # It asks whether `limit >= size`.
            self.samples = within
            return True
        return self.answer(test) == outcome

    def answer(self, test: Test) -> bool:
        run, outcome = self._run, self.samples.typical_outcome(test)
        if self.samples.where(test, not outcome) is None:
            self.note(Requirement(test, outcome, UNPLANNED))
        else:
            outcome = run.script[len(run.answers)] if self.is_repeating else outcome
            self.note(_Turn(test, outcome))
            run.answers.append(outcome)
            self.on_fork(test)
            if len(run.answers) > MOST_FORKS:
                raise TooManyWays
        self.samples = self.samples.where(test, outcome) or self.samples
        return outcome

    def on_fork(self, test: Test) -> None:
        pass

    def takes_shortcuts(self) -> bool:
        return _role_of_caller() in _GENERAL

    def value_of(self, x: Any) -> Any:
        if formulas.is_real(x) or len(self.samples.distinct(x)) > MOST_VALUES:
            raise Pinned(formulas.written(x, self.names))
        while True:
            x = self.domain.simplified(x)
            least = int(self.samples.distinct(x)[0])
            gaps = add(least, x, -1), add(x, -least)
            if all(self._holds(self.domain.simplified(gap)) for gap in gaps):
                return least

    def _holds(self, gap: Any) -> bool:
        found = self.domain.at_least_zero(gap)
        return found if isinstance(found, bool) else self.answer(found[0]) == found[1]

    def hash_of(self, x: Any) -> int:
        return hash(self.value_of(x) if type(x) is formulas.Formula else x)


def _role_of_caller() -> str | None:
    """That of the function whose own comparison it is: see `symbols.shortcuts`."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (
        frame.f_code.co_name in ("__eq__", "<listcomp>", "<genexpr>", "<lambda>")
        or frame.f_globals.get("__name__") in (__name__, Scope.__module__)
    ):
        frame = frame.f_back
    return symbols.ROLES.get(frame.f_code) if frame else None


def events_in(path: Path) -> Iterator[Any]:
    """Those on all of its ways."""
    for event in path:
        if type(event) is Fork:
            yield from events_in(event.if_true + event.if_false)
        else:
            yield event
