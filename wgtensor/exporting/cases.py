"""Traces a function once for each *case*: each way that its own conditions on sizes can go."""

from __future__ import annotations

import builtins
import inspect
import traceback
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

from wgtensor.core.export import Unexportable, is_exporting
from wgtensor.dtypes import INT_MAX, INT_MIN
from wgtensor.errors import error
from wgtensor.exporting import formulas
from wgtensor.exporting.arguments import Arguments
from wgtensor.exporting.calls import Calls
from wgtensor.exporting.domains import Domain, Test
from wgtensor.exporting.exploring import Explorer, Failure, Path, TooManyWays, events_in
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.matching import Matched
from wgtensor.exporting.samples import Samples
from wgtensor.exporting.sizes import Pinned, Scope, Size
from wgtensor.exporting.tracing import users_line

MOST_CASES = 256


class Case(NamedTuple):
    calls: Matched
    samples: Samples


class SizeRead(NamedTuple):
    """Here the page reads a size from the device."""

    number: int
    samples: Samples  # Without it.


class Cases(Explorer):
    """`path` has the cases, and the conditions and reads that lead to them."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, guest: Guest) -> None:
        samples = Samples.of_no_sizes()
        for example in arguments.sizes.values():
            samples = samples.with_size(0, INT_MAX, example)
        super().__init__(samples, dict(enumerate(arguments.sizes)))
        self._function, self._guest = function, guest
        self._calls = Calls(function, arguments, guest)
        self.settled = Scope(self.domain, self.names)  # Of the traces, once they have ended.
        self.keys: dict[Hashable, int] = {}  # Of values, by the ops and tensors that make them.
        self.known: dict[int, int] = {}  # By those, the sizes that come from fixed data.
        self.gaps: dict[Any, None] = {}  # Whether these are 0 decides what a write reaches.
        self.path: Path = ()

    @property
    def all(self) -> list[Case]:
        return [event for event in events_in(self.path) if type(event) is Case]

    def trace(self) -> None:
        """A trace may find gaps that it should have asked about at its start."""
        while True:
            self.asked = list(self.gaps)
            self._trace_all()
            if len(self.gaps) == len(self.asked):
                return

    def _trace_all(self) -> None:
        calls = self._calls
        self._lines: dict[Test, str | None] = {}
        self._errors: list[Exception] = []
        self.refusals: dict[Failure, str] = {}  # Each with some sizes that lead to it.
        try:
            with ExitStack() as stack:
                if self.names:
                    stack.enter_context(mock.patch.object(builtins, "len", self._length(len)))
                self.path = self.explored(lambda: self._trace_case(calls), MOST_CASES)
                if len(self.all) > 1:
                    calls.start_over()
        except TooManyWays:
            reason = "its conditions on sizes go too many ways"
            raise self.refusal(reason, [*self._lines.values()][-1]) from None
        except (Unexportable, Pinned) as problem:
            line = users_line(reversed(list(traceback.walk_tb(problem.__traceback__))))
            problem.__traceback__ = None  # Its frames' variables and closures are not the user's.
            raise self.refusal(reason_for(problem), line, calls.has_left_tensors()) from None
        if not self.all:
            raise self._errors[0]
        for number, name in self.names.items():
            self._require_free(number, name)

    def _trace_case(self, calls: Calls) -> None:
        start, scopes = self.samples, list[_Call]()

        def new_scope() -> _Call:
            scopes.append(_Call(self, _Follower(start, self) if scopes else self))
            return scopes[-1]

        try:
            self.note(Case(calls.matched(new_scope), self.samples))
        except Exception as problem:
            if self.samples.has_example and self.samples.count == len(self.names):
                raise
            self._errors.append(problem)
            self.note(failure := Failure(f"{type(problem).__name__}: {problem}"))
            names = [self.names.get(n, "a size from data") for n in range(self.samples.count)]
            sizes = ", ".join(f"{x} = {n:.0f}" for x, n in zip(names, self.samples.points[:, 0]))
            self.refusals.setdefault(failure, f"{sizes}: {failure.message}")

    def _length(self, of_others: Callable[[Any], int]) -> Callable[[Any], int]:
        """Python's `len` gives only a real int."""
        kinds: Any = self._guest.kinds
        return lambda x: x.shape[0] if isinstance(x, kinds) and x.shape else of_others(x)

    def on_fork(self, test: Test) -> None:
        if test not in self._lines:
            self._lines[test] = users_line(traceback.walk_stack(None))

    def _require_free(self, number: int, name: str) -> None:
        size = formulas.size(number)
        bounds = [
            case.samples.domain.bounds(case.samples.domain.simplified(size)) for case in self.all
        ]
        values = {bound for pair in bounds for bound in pair}
        if all(low == high for low, high in bounds) and len(values - {0, 1}) < 2:
            case = self.all[[low for low, _ in bounds].index(max(values))]
            domain = Domain()
            for test, outcome in case.samples.domain.conditions:
                if (domain := domain.where(test, outcome)).simplified(size) == max(values):
                    break
            raise self.refusal(
                f"it fixes the size {name!r} at {max(values)}", self._lines.get(test)
            )

    def refusal(self, reason: str, line: str | None = None, has_left: bool = False) -> Exception:
        line = line or _first_line(self._function)
        problem = f"the function cannot run in a page, since {reason}; see {line}"
        return error(
            RuntimeError, problem + ". Some variables still hold tensors that it made" * has_left
        )


def reason_for(problem: BaseException) -> str:
    if type(problem) is Unexportable:
        return str(problem)
    return (
        f"it fixes {problem}, by making a plain number of it, as int(), range(), math and NumPy "
        "do. Use the size as it is, and item() for one that a tensor holds"
    )


def _first_line(function: Any) -> str:
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else "an unknown line"


class _Follower(Explorer):
    """Takes a later call the way that the first went, so that its formulas come out the same."""

    def __init__(self, start: Samples, leader: Explorer) -> None:
        super().__init__(start, leader.names)
        self._end = leader.samples

    def answer(self, test: Test) -> bool:
        if max(test.core.sizes) >= self._end.count or all(
            self._end.where(test, outcome) for outcome in (True, False)
        ):
            raise Unexportable("a later call has other conditions on sizes than the first")
        outcome = self._end.typical_outcome(test)
        self.samples = self.samples.where(test, outcome) or self.samples
        return outcome


class _Call:
    """The scope of one call's sizes. Another call may have other values, so must not use them."""

    def __init__(self, cases: Cases, explorer: Explorer) -> None:
        self.settled, self.keys, self.known = cases.settled, cases.keys, cases.known
        self._explorer = explorer
        self.last: Samples | None = None  # Once the call has ended.
        self.reads: dict[int, int] = {}  # The numbers of the sizes from data, by their keys.
        self.gaps, self._asked = cases.gaps, cases.asked
        self._ask()

    def _ask(self) -> None:
        for gap in [x for x in self._asked if max(x.sizes) < self._explorer.samples.count]:
            self._explorer.compare(self._explorer.domain.simplified(gap), 0, True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._explorer, name)

    def end(self) -> None:
        self.last = self._explorer.samples

    def enter(self, x: Size) -> Any:
        if self.last is None:
            return self._explorer.enter(x)
        if is_exporting():
            raise Unexportable("it keeps a size, or a tensor of that size, for the next call")
        return self.last.typical(x.formula)  # A variable that holds one now has the example's.

    def number(self, x: Any) -> Any:
        return Size(self, x) if type(x) is formulas.Formula else x  # type: ignore[arg-type]

    def read(self, key: int, bounds: tuple[Any, Any]) -> None:
        """Add a size from data."""
        samples = self._explorer.samples
        self.reads[key] = samples.count
        low, high = (self.enter(x) if type(x) is Size else x for x in bounds)
        self._explorer.note(SizeRead(samples.count, samples))
        example = samples.typical(high) if high != INT_MAX else 2
        self._explorer.samples = samples.with_size(low, high, example)
        self.settled.domain = self.settled.domain.between(samples.count, INT_MIN, INT_MAX)
        self._ask()
