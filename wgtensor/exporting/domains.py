"""The sizes that meet some conditions, and what follows from those for a formula.

Whatever a domain states is proved, by interval arithmetic. That a condition may go either way is
shown by points instead: see `samples.py`.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from wgtensor.exporting import formulas
from wgtensor.exporting.formulas import (
    PRODUCT,
    SIZE,
    SUM,
    Formula,
    add,
    multiply,
    never_falls,
    reduced,
)

Bounds = tuple[Any, Any]  # Whole numbers or infinities.
_ANY = -math.inf, math.inf


class Test(NamedTuple):
    """`core >= value`, or else `core == value`."""

    core: Formula
    value: int
    is_equality: bool = False


Condition = tuple[Test, bool]


class Domain:
    def __init__(self, conditions: tuple[Condition, ...] = ()) -> None:
        self.conditions = conditions
        self.solved: dict[int, Any] = {}  # The sizes that follow from others, or have one value.
        self._facts: dict[Formula, Bounds] = {}  # Of cores.
        self._unequal: set[Test] = set()
        self._bounds: dict[Formula, Bounds] = {}
        self._simple: dict[Formula, Any] = {}
        self._narrower: dict[Condition, Domain] = {}

    def where(self, test: Test, outcome: bool) -> Domain:
        if (found := self._narrower.get((test, outcome))) is None:
            found = self._narrower[test, outcome] = Domain((*self.conditions, (test, outcome)))
            found.solved, found._facts = dict(self.solved), dict(self._facts)
            found._unequal = set(self._unequal)
            found._learn(test, outcome)
            while (solution := found._solution()) is not None:
                found._substitute(*solution)
        return found

    def between(self, number: int, low: Any, high: Any) -> Domain:
        """With a further size."""
        domain = self
        for gap in (add(formulas.size(number), low, -1), add(high, formulas.size(number), -1)):
            domain = domain._meeting(gap)
        if type(high) is Formula and math.isfinite(most := self.bounds(high)[1]):
            domain = domain._meeting(add(most, formulas.size(number), -1))
        return domain

    def _meeting(self, gap: Any) -> Domain:
        found = self.at_least_zero(self.simplified(gap))
        return self if isinstance(found, bool) else self.where(*found)

    @functools.cached_property
    def large(self) -> Domain:
        """Each size within its own bounds alone, and at least 2 if it may be."""
        domain = Domain()
        for size in [formulas.size(n) for core in self._facts for n in core.sizes]:
            low, high = self.bounds(size)
            domain._facts[size] = max(low, min(2, high)), high
        return domain

    def in_general(self, a: Any, b: Any) -> bool | None:
        """Whether `a >= b`, if that is in doubt only where some size is 0 or 1."""
        if 1 in (a, b):  # The usual way takes a size to be more than that.
            return bool(b == 1)
        found = self.large.at_least_zero(add(a, b, -1))
        return found if isinstance(found, bool) and all(map(never_falls, (a, b))) else None

    def _learn(self, test: Test, outcome: bool) -> None:
        core, value, is_equality = test
        if is_equality and not outcome:
            self._unequal.add(test)
        low, high = self.bounds(core)
        if outcome:
            low, high = max(low, value), min(high, value) if is_equality else high
        elif not is_equality:
            high = min(high, value - 1)
        while Test(core, low, True) in self._unequal:
            low += 1
        while Test(core, high, True) in self._unequal:
            high -= 1
        self._facts[core] = low, high
        self._bounds.clear()
        if core.kind == PRODUCT and low > 0 and all(self.bounds(x)[0] >= 0 for x in core.args):
            for factor in core.args:
                least, most = self.bounds(factor)
                self._facts[factor] = max(least, 1), min(most, high)
            self._bounds.clear()

    def _solution(self) -> tuple[int, Any] | None:
        """A size that an equality gives by the others: the latest, which may come from data."""
        for core, (low, high) in self._facts.items():
            terms = formulas.terms_of(core) if low == high else {}
            for number in sorted(core.sizes if terms else (), reverse=True):
                own = terms.get(size := formulas.size(number), 0)
                rest = add(core, size, -own)
                if abs(own) == 1 and (type(rest) is not Formula or number not in rest.sizes):
                    return number, multiply(add(low, rest, -1), own)
        return None

    def _substitute(self, number: int, value: Any) -> None:
        self.solved[number] = value
        self._facts, self._unequal, self._bounds, self._simple = {}, set(), {}, {}
        for (core, limit, is_equality), outcome in self.conditions:
            gap = add(self.simplified(core), -limit)
            found = self.is_zero(gap) if is_equality else self.at_least_zero(gap)
            if not isinstance(found, bool):
                self._learn(found[0], found[1] == outcome)

    def simplified(self, x: Any) -> Any:
        """Without the solved sizes."""
        if type(x) is not Formula or x.sizes.isdisjoint(self.solved):
            return x
        if x not in self._simple:
            if x.kind == SIZE:
                found = self.simplified(self.solved[x.args[0]])
            elif x.kind == SUM:
                found = 0
                for term, coefficient in formulas.terms_of(x).items():
                    found = add(found, self.simplified(term or 1), coefficient)
            elif x.kind == PRODUCT:
                found = functools.reduce(multiply, map(self.simplified, x.args))
            else:
                found = self.call(x.kind, *map(self.simplified, x.args))
            self._simple[x] = found
        return self._simple[x]

    def call(self, function: str, *args: Any) -> Any:
        """The simplest formula for it."""
        if function in ("//", "%"):
            if args[1] == 0:  # An earlier condition has led elsewhere for such sizes.
                return 0
            return self._divided(*args)[function == "%"]
        if function == "|" and (0 in args or args[0] is args[1]):
            return args[0] or args[1]
        if function == "max":
            low, high = self.bounds(add(args[0], args[1], -1))
            if low >= 0 or high <= 0:
                return args[low < 0]
        return self._narrowest(formulas.call(function, *args))

    def _narrowest(self, x: Any) -> Any:
        low, high = _ANY if formulas.is_real(x) else self.bounds(x)
        return low if low == high else x

    def plainly_divided(self, a: Any, b: Any) -> tuple[Any, Any] | None:
        """The quotient and the remainder, if both are polynomials of the same factors."""
        if (quotient := formulas.exact_quotient(a, b)) is not None:
            return quotient, 0
        quotient, rest = formulas.divided(a, b)
        for whole in (0, -1):
            left = add(rest, b, -whole)
            if self.bounds(left)[0] >= 0 and (left == 0 or self.bounds(add(b, left, -1))[0] > 0):
                return add(quotient, whole), left
        return None

    def _divided(self, a: Any, b: Any) -> tuple[Any, Any]:
        if found := self.plainly_divided(a, b):
            return found
        quotient, rest = formulas.divided(a, b)
        common = math.gcd(*formulas.terms_of(rest).values(), *formulas.terms_of(b).values())
        rest, b = (formulas.divided(x, common)[0] for x in (rest, b))
        if type(rest) is Formula and rest.kind == "|" and type(b) is int and b.bit_count() == 1:
            left = self.call("|", *[self.call("%", x, b) for x in rest.args])
        else:
            left = self._narrowest(formulas.call("%", rest, b))
        return add(quotient, self._narrowest(formulas.call("//", rest, b))), multiply(left, common)

    def bounds(self, x: Any) -> Bounds:
        if type(x) is not Formula:
            return x, x
        if (found := self._bounds.get(x)) is None:
            scale, core, constant = reduced(x)
            if core is x:
                (low, high), known = self._bounds_by_parts(x), self._facts.get(x, _ANY)
                found = max(low, known[0]), min(high, known[1])
            else:
                low, high = _times(self.bounds(core), (scale, scale))
                found = low + constant, high + constant
            self._bounds[x] = found
        return found

    def _bounds_by_parts(self, x: Formula) -> Bounds:
        if x.kind == SUM:
            terms = formulas.terms_of(x).items()
            lows, highs = zip(*[_times(self.bounds(term), (n, n)) for term, n in terms])
            return sum(lows), sum(highs)
        if x.kind.startswith("float"):
            return 0, 2**32 - 1
        if x.kind in (SIZE, "floor"):
            return _ANY
        args = [self.bounds(arg) for arg in x.args]
        return functools.reduce(_times, args) if x.kind == PRODUCT else _of_call(x.kind, *args)

    def at_least_zero(self, x: Any) -> bool | Condition:
        """The answer if it is certain, and else the condition under which it is True."""
        low, high = self.bounds(x)
        if low >= 0 or high < 0:
            return bool(low >= 0)
        scale, core, constant = reduced(x)
        least = -(constant // scale) if scale > 0 else constant // -scale + 1
        if (inner := self._undone(core, least)) is None:
            return Test(core, least), scale > 0
        found = self.at_least_zero(inner)
        return found == (scale > 0) if isinstance(found, bool) else _turned(found, scale > 0)

    def _undone(self, core: Formula, least: int) -> Any:
        """`core >= least` as a gap in its argument, whose bounds then serve other formulas too."""
        if core.kind == "//" and self.bounds(core.args[1])[0] > 0:
            return add(core.args[0], core.args[1], -least)
        if core.kind == "bit_length" and self.bounds(core.args[0])[0] >= 0:
            return add(core.args[0], -(2 ** (least - 1)))
        return add(core.args[0], -(least - 1).bit_length()) if core.kind == "exp2" else None

    def is_zero(self, x: Any) -> bool | Condition:
        low, high = self.bounds(x)
        if low == high or low > 0 or high < 0:
            return bool(low == high == 0)
        if low == 0 or high == 0:
            return self.at_least_zero(x if high == 0 else multiply(x, -1))
        scale, core, constant = reduced(x)
        test = Test(core, -constant // scale, True)
        return False if constant % scale or test in self._unequal else (test, True)


def _turned(condition: Condition, keeps: bool) -> Condition:
    return condition[0], condition[1] == keeps


def _times(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _of_call(function: str, a: Bounds, b: Bounds = (0, 0)) -> Bounds:
    if function == "max":
        return max(a[0], b[0]), max(a[1], b[1])
    if function == "%" and b[0] > 0:
        return 0, min(b[1] - 1, a[1]) if a[0] >= 0 else b[1] - 1
    if not all(map(math.isfinite, (*a, *b))):
        return _ANY
    if function == "//" and b[0] > 0:
        corners = [x // y for x in a for y in b]
        return min(corners), max(corners)
    if min(a[0], b[0]) < 0:
        return _ANY
    if function == "|":
        return max(a[0], b[0]), 2 ** max(a[1], b[1]).bit_length() - 1
    if function == "bit_length":
        return a[0].bit_length(), a[1].bit_length()
    return (2 ** a[0], 2 ** a[1] if a[1] < 64 else math.inf) if function == "exp2" else _ANY
