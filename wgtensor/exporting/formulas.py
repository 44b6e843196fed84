"""Formulas of sizes, which a page works out in each call.

A formula of whole numbers is a polynomial whose factors are sizes and calls of a few functions.
Each is made only once, so two ways to the same polynomial give the very same object.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = "Formula | int | float"
Terms: TypeAlias = "dict[Formula | None, int]"  # The coefficients. None stands for 1.

SIZE, SUM, PRODUCT = "size", "sum", "product"
MOST_DIVISIONS = 16  # Each lowers the degree, which for a count of elements is at most the rank.


def _word(dtype: type, place: int) -> Callable[[Any], Any]:
    return lambda x: np.asarray(x, dtype)[..., None].view(np.uint32)[..., place]


# The page has the same table, in page/formulas.js. Both work in doubles.
_WHOLE: dict[str, Callable[..., Any]] = {
    "//": lambda a, b: np.where(b == 0, 0, np.floor_divide(a, b)),  # Only for an empty tensor.
    "%": lambda a, b: np.where(b == 0, a, np.mod(a, b)),
    "|": lambda a, b: np.int64(a) | np.int64(b),
    "max": np.maximum,
    "exp2": np.exp2,
    "bit_length": lambda x: np.frexp(x)[1],
    "floor": np.floor,
    "float32": _word(np.float32, 0),
    "float64_low": _word(np.float64, 0),
    "float64_high": _word(np.float64, 1),
}
_REAL: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}


class Formula:
    """`args` is a size's number, a sum's terms and coefficients in turn, or a function's."""

    __slots__ = ("__weakref__", "args", "is_real", "kind", "sizes", "text")

    def __init__(self, kind: str, args: tuple[Any, ...], text: str) -> None:
        self.kind, self.args, self.text, self.is_real = kind, args, text, kind in _REAL
        own = [x.sizes for x in args if type(x) is Formula]
        self.sizes: frozenset[int] = frozenset(args if kind == SIZE else ()).union(*own)

    def __repr__(self) -> str:
        return self.text


_made: weakref.WeakValueDictionary[str, Formula] = weakref.WeakValueDictionary()


def _formula(kind: str, *args: Any) -> Formula:
    text = f"{kind}{args}"
    return _made.get(text) or _made.setdefault(text, Formula(kind, args, text))


def size(number: int) -> Formula:
    return _formula(SIZE, number)


def is_real(x: Number) -> bool:
    return x.is_real if type(x) is Formula else type(x) is float


def call(function: str, *args: Number) -> Number:
    if any(type(x) is Formula for x in args):
        return _formula(function, *args)
    result = _applied(function, [float(x) for x in args])  # type: ignore[arg-type]
    return float(result) if function in _REAL else int(result)


def _applied(function: str, args: list[Any]) -> Any:
    with np.errstate(all="ignore"):
        return np.asarray((_WHOLE.get(function) or _REAL[function])(*args), float)


def terms_of(x: Any) -> Terms:
    if type(x) is not Formula:
        return {None: x}
    return dict(zip(x.args[::2], x.args[1::2])) if x.kind == SUM else {x: 1}


def total(terms: Iterable[tuple[Formula | None, int]]) -> Any:
    merged: Terms = {}
    for term, coefficient in terms:
        merged[term] = merged.get(term, 0) + coefficient
    ordered = sorted([pair for pair in merged.items() if pair[1]], key=lambda pair: repr(pair[0]))
    if not any(term for term, _ in ordered):
        return merged.get(None, 0)
    if len(ordered) == 1 and ordered[0][1] == 1:
        return ordered[0][0]
    return _formula(SUM, *[part for pair in ordered for part in pair])


def factors_of(term: Formula | None) -> tuple[Formula, ...]:
    return () if term is None else term.args if term.kind == PRODUCT else (term,)


def _product(factors: Iterable[Formula]) -> Formula | None:
    ordered = sorted(factors, key=repr)
    return _formula(PRODUCT, *ordered) if len(ordered) > 1 else next(iter(ordered), None)


@functools.lru_cache(2**14)
def add(a: Any, b: Any, times: int = 1) -> Any:
    """`a + times * b`."""
    return total([*terms_of(a).items(), *[(x, times * n) for x, n in terms_of(b).items()]])


@functools.lru_cache(2**14)
def multiply(a: Any, b: Any) -> Any:
    return total(
        (_product(factors_of(x) + factors_of(y)), m * n)
        for x, m in terms_of(a).items()
        for y, n in terms_of(b).items()
    )


@functools.lru_cache(2**14)
def divided(a: Any, b: Any) -> tuple[Any, Any]:
    """A quotient and a rest that make `a`. The quotient has the terms that `b` goes into."""
    first, coefficient = max(terms_of(b).items(), key=lambda pair: len(factors_of(pair[0])))
    parts = []
    for term, own in terms_of(a).items():
        left = list(factors_of(term))
        if all(left.count(x) >= factors_of(first).count(x) for x in factors_of(first)):
            for factor in factors_of(first):
                left.remove(factor)
            if term is None or not own % coefficient:
                parts.append((_product(left), own // coefficient))
    quotient = total(parts)
    return quotient, add(a, multiply(quotient, b), -1)


@functools.lru_cache(2**14)
def exact_quotient(a: Any, b: Any) -> Any:
    """By long division, which a divisor of several terms needs. None if that leaves a rest."""
    quotient = 0
    for _ in range(MOST_DIVISIONS if len(terms_of(b)) > 1 else 0):
        part, a = divided(a, b)
        quotient = add(quotient, part)
        if a == 0 or part == 0:
            return quotient if a == 0 else None
    return None


@functools.lru_cache(2**14)
def reduced(x: Formula) -> tuple[int, Formula, int]:
    """A scale, a core and a constant. Formulas that are linear in each other share the core."""
    terms = terms_of(x)
    constant = terms.pop(None, 0)
    scale = math.gcd(*terms.values()) * (1 if next(iter(terms.values())) > 0 else -1)
    return scale, total((term, own // scale) for term, own in terms.items()), constant


@functools.lru_cache(2**14)
def never_falls(x: Number) -> bool:
    """Whether it is certain to stay or rise with each size."""
    if type(x) is not Formula or x.kind == SIZE:
        return True
    if x.kind == SUM:
        return all(n > 0 and never_falls(term) for term, n in terms_of(x).items() if term)
    rises = x.kind in (PRODUCT, "max") or (x.kind == "//" and type(x.args[1]) is int)
    return rises and all(map(never_falls, x.args))


def values_of(x: Number, columns: Any, known: dict[Formula, Any]) -> Any:
    """Its value at many points. `columns` has a row for each size."""
    if type(x) is not Formula:
        return float(x)  # type: ignore[arg-type]
    if x not in known:
        if x.kind == SIZE:
            known[x] = columns[x.args[0]]
        elif x.kind == SUM:
            terms = terms_of(x).items()
            known[x] = sum([float(n) * values_of(term or 1, columns, known) for term, n in terms])
        else:
            args = [values_of(arg, columns, known) for arg in x.args]
            known[x] = math.prod(args) if x.kind == PRODUCT else _applied(x.kind, args)
    return known[x]


def written(x: Number, names: Mapping[int, str]) -> str:
    """For a message."""
    if type(x) is not Formula:
        return str(x)
    if x.kind == SIZE:
        return names.get(x.args[0], "a size from data")
    if x.kind == SUM:
        parts = [
            str(n) if term is None else written(term, names) + f" * {n}" * (n != 1)
            for term, n in reversed(terms_of(x).items())
        ]
        return " + ".join(parts).replace("+ -", "- ")
    args = [written(arg, names) for arg in x.args]
    if x.kind == PRODUCT:
        return " * ".join(args)
    if x.kind[0].isalpha():
        return f"{x.kind}({', '.join(args)})"
    return f" {x.kind} ".join(f"({arg})" if " " in arg else arg for arg in args).join("()")
