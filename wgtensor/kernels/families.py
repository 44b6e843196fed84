"""Keys that differ only in their numbers, and the plans that serve all of them.

A key is nested tuples and dataclasses. Its *form* is what is left without the numbers. 0, 1 and
negative ints stay in the form, since nearly every launcher treats them apart.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wgtensor.gpu.plan import Unplannable
from wgtensor.symbols import Formulas, field_names, parts_of

MOST_VARIANTS = 32
MOST_ITEMS = 2**13
_LONG = 8

Numbers = list[Any]
Variant = Callable[[Numbers], Any]  # Gives a plan, or None where its conditions fail.

_split_items: dict[Any, tuple[Any, Numbers]] = {}


def number_key(x: Any) -> tuple[Any, Any]:
    """For a key, where 1, 1.0 and True would be equal, as would both zeros, but no two NaNs."""
    return (repr, repr(x)) if type(x) is float and (x == 0 or x != x) else (type(x), x)


def from_number_key(key: tuple[Any, Any]) -> Any:
    return float(key[1]) if key[0] is repr else key[1]


def split(key: tuple[Any, ...]) -> tuple[tuple[Any, ...], Numbers]:
    form: list[Any] = []
    numbers: Numbers = []
    _split(key, form, numbers)
    return tuple(form), numbers


def _split(items: Sequence[Any], form: list[Any], numbers: Numbers) -> None:
    is_long = len(items) > _LONG
    for x in items:
        kind: Any = type(x)
        if (kind is int and x > 1) or (kind is float and x != 0 and x != 1):
            numbers.append(x)
            form.append(kind)
        elif is_long and (kind is tuple or field_names(kind)):
            own_form, own_numbers = _split_items.get(x) or _split_item(x)
            form.append(own_form)
            numbers += own_numbers
        elif isinstance(x, tuple):
            form += kind, len(x)
            _split(x, form, numbers)
        elif kind is not int and (names := field_names(kind)):
            form.append(kind)
            _split([getattr(x, name) for name in names], form, numbers)
        else:
            form.append(x)


def _split_item(x: Any) -> tuple[Any, Numbers]:
    """Most items of a long key, such as a model's weights, are the same as in the last one."""
    form, numbers = split((x,))
    found = frozenset([form]), numbers  # A set keeps its hash.
    if len(form) + len(numbers) <= _LONG**2:
        if len(_split_items) >= MOST_ITEMS:
            _split_items.clear()
        _split_items[x] = found
    return found


def _joined(x: Any, numbers: Iterator[Any]) -> Any:
    """The key with other numbers. A part that has none stays itself, since code may ask `is`."""
    kind: Any = type(x)
    if (kind is int and x > 1) or (kind is float and x != 0 and x != 1):
        return next(numbers)
    parts = parts_of(x) or ()
    items = [_joined(part, numbers) for part in parts]
    if all(map(operator.is_, items, parts)):
        return x
    if isinstance(x, tuple):
        return kind._make(items) if hasattr(kind, "_fields") else tuple(items)
    return kind(*items)


class Family:
    """Numbers that have never changed stay constants, and those that have always been equal share
    one variable. So a plan has few formulas, and no condition on what is the same in any case."""

    def __init__(self, numbers: Numbers) -> None:
        self._first = numbers
        self._has_changed = [False] * len(numbers)
        self._leaders = [0] * len(numbers)  # For each, the first place that has always matched it.
        self._variants: list[Variant] = []  # The most recently used first.
        self._unused: set[Variant] = set()
        self._misses = 0
        self.has_plans = False
        self.is_refused = False  # Whether its code needs what no plan has, such as data.

    def find(self, numbers: Numbers) -> Any:
        variants = self._variants
        for variant in variants:
            try:
                plan = variant(numbers)
            except Exception:  # A trace for these very numbers will raise it in its place.
                continue
            if plan is not None:
                if variant is not variants[0]:
                    variants.insert(0, variants.pop(variants.index(variant)))
                self._unused.discard(variant)
                return plan
        return None

    def is_due(self, numbers: Numbers, patience: int) -> bool:
        """Note a miss. Gives whether it is time for formulas, which cost several plain traces.

        Each variant that has never served again adds to the wait, so pinned sizes waste little.
        """
        firsts: dict[Any, int] = {}
        pairs = zip(self._leaders, numbers, map(type, numbers))
        self._leaders = [firsts.setdefault(pair, place) for place, pair in enumerate(pairs)]
        self._has_changed = [
            x or a != b for x, a, b in zip(self._has_changed, self._first, numbers)
        ]
        self._misses += 1
        return self._misses > patience + len(self._unused) // 2 and any(self._has_changed)

    def generalise(self, key: Any, numbers: Numbers, trace: Callable[[Any], Any]) -> Any:
        """Trace the key with symbols. Gives its plan, or None if the code cannot take them."""
        self._misses = 0
        formulas = Formulas(len(numbers))
        given, fixed, followers = list(numbers), [], []
        for place, (leader, changes) in enumerate(zip(self._leaders, self._has_changed)):
            if not changes:
                fixed.append(place)
            elif leader == place:
                given[place] = formulas.variable(place, numbers[place])
            else:
                given[place] = given[leader]
                followers.append(place)
        for places in (fixed, followers):
            formulas.require_equal(places, [given[place] for place in places])
        try:
            variant = formulas.traced(lambda: trace(_joined(key, iter(given))))
            plan = variant(numbers)
        except (Exception, Unplannable):  # A plain trace comes next, and raises any real error.
            self._misses = -MOST_VARIANTS
            return None
        self._unused.add(variant)
        self._variants.insert(0, variant)
        if len(self._variants) > MOST_VARIANTS:
            self._unused.discard(self._variants.pop())
        return plan
