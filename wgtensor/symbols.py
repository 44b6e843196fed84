"""Numbers that remember how they were worked out, so that one run of a launcher serves all sizes.

A `Symbol` acts as the int or float that it has in this run. Arithmetic on it writes a formula, and
each comparison writes the condition that it comes out the same way. Where the conditions hold for
other numbers, the same code would take the same path, and the formulas give what it would compute.

Whatever cannot be followed, such as `range(size)` or a hash, *pins* the symbol: its value becomes a
condition. That costs reuse but is never wrong. A symbol is no subclass of int, since C code would
then read its value without asking.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_NUMBERS = (int, float, bool)
_open: set[object] = set()  # One for each trace with symbols, in any thread.

SHORTCUT, PREFERENCE, LIMIT = "shortcut", "preference", "limit"
ROLES: dict[CodeType, str] = {}


def _marking(role: str) -> Callable[[FunctionT], FunctionT]:
    def mark(function: FunctionT) -> FunctionT:
        ROLES[function.__code__] = role
        return function

    return mark


# An export follows both ways of each condition on a size, so their number must stay small. These
# marks tell it where one way will do. They cover a function's own comparisons, and cost it nothing.
# It only saves work where a size is 0 or 1, or two are equal, and its usual way is right there too:
shortcuts = _marking(SHORTCUT)
# Besides, it is right whichever way any of its other comparisons goes:
preferences = _marking(PREFERENCE)
# It raises `if size > limit`, and has no other condition:
limits = _marking(LIMIT)


class Symbolic:
    """A number that stands for many: a `Symbol`, or a size that an export leaves to the page."""

    __slots__ = ()

    def pinned(self) -> Any:
        """Its plain value."""
        raise NotImplementedError

    def bits(self, dtype: Any, of_number: Callable[[Any, Any], int]) -> Any:
        """Its bits as that dtype, which the function gives for a plain number."""
        return applied(of_number, self, dtype)


def is_left_to_page(x: object) -> bool:
    """Whether it is a size of an export's, whose value no code can know."""
    return isinstance(x, Symbolic) and type(x) is not Symbol


def larger(a: Any, b: Any) -> Any:
    """`max`, which for a page's sizes is a formula and no condition."""
    a, b = (a, b) if is_left_to_page(a) else (b, a)
    return a.at_least(b) if is_left_to_page(a) else max(a, b)


def smaller(a: Any, b: Any) -> Any:
    return -larger(-a, -b)


@contextmanager
def symbols_in_use() -> Iterator[None]:
    try:
        _open.add(token := object())
        yield
    finally:
        _open.discard(token)


class _Line(NamedTuple):
    result: Symbol | None  # None for a condition.
    text: str
    operands: Sequence[Any]


class Formulas:
    """A straight-line program from a list of numbers. Its symbols serve one trace."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._lines: dict[str, _Line] = {}  # By their text, so that equal formulas are one symbol.
        self._constants: dict[int, tuple[str, Any]] = {}  # By identity.
        self._symbols: list[Symbol] = []
        self._kept: list[Symbol] = []

    def traced(self, run: Callable[[], Any]) -> Callable[[Sequence[float]], Any]:
        """A function that gives `run()` for other numbers, or None if a condition fails."""
        try:
            _open.add(self)
            return self._compiled(run())
        finally:
            _open.discard(self)
            for symbol in self._symbols:  # One that a cache has kept is now a plain number.
                symbol.formulas = None

    def variable(self, place: int, value: float) -> Symbol:
        self._symbols.append(symbol := Symbol(self, f"n{place}", value))
        return symbol

    def formula(self, form: str, value: Any, *operands: Any) -> Symbol:
        text = form.format(*map(self._text_of, operands))
        if (line := self._lines.get(text)) is None:
            self._symbols.append(result := Symbol(self, f"v{len(self._lines)}", value))
            line = self._lines[text] = _Line(result, text, operands)
        return cast(Symbol, line.result)

    def call(self, function: Callable[..., Any], args: Sequence[Any]) -> Symbol:
        """It is evaluated even if nothing uses its result, since it may raise."""
        value = function(*[x.value if type(x) is Symbol else x for x in args])
        self._kept.append(
            result := self.formula(f"{{}}({'{}, ' * len(args)})", value, function, *args)
        )
        return result

    def require(self, form: str, outcome: bool, *operands: Any) -> None:
        test = form.format(*map(self._text_of, operands))
        text = f"if {'not ' * outcome}({test}): return None"
        if text not in self._lines:
            self._lines[text] = _Line(None, text, operands)

    def require_equal(self, places: Sequence[int], others: Sequence[Any]) -> None:
        """The numbers at these places are those constants or variables."""
        if places:
            own = "".join(f"n{place}, " for place in places)
            constant = not any(type(x) is Symbol for x in others)
            given = self._text_of(tuple(others)) if constant else self._source(tuple(others), [])
            self.require(f"({own}) == {given}", True)

    def _compiled(self, template: Any) -> Callable[[Sequence[float]], Any]:
        used = list(self._kept)
        result = self._source(template, used) or self._text_of(template)
        needed, body = {symbol.name for symbol in used}, []
        for symbol, text, operands in reversed(self._lines.values()):
            if symbol is None or symbol.name in needed:
                body.append(text if symbol is None else f"{symbol.name} = {text}")
                needed.update([x.name for x in operands if type(x) is Symbol])
        start = f"[{', '.join(f'n{place}' for place in range(self._count))}] = numbers"
        code = "\n ".join(["def evaluate(numbers):", start, *reversed(body), f"return {result}"])
        names = {"new": tuple.__new__, **dict(self._constants.values())}
        exec(code, names)  # It has only operators, numerals and names that this class made.
        return cast(Callable[[Sequence[float]], Any], names.pop("evaluate"))

    def _text_of(self, x: Any) -> str:
        if type(x) is Symbol:
            if x.formulas is self:
                return x.name
            x = x.pinned()
        if type(x) is int:
            return f"({x})" if x < 0 else str(x)
        return self._constants.setdefault(id(x), (f"c{len(self._constants)}", x))[0]

    def _source(self, x: Any, used: list[Symbol]) -> str | None:
        """None for a part without symbols, which can be shared as it is."""
        kind = type(x)
        if kind is Symbol:
            used.append(x)
            return self._text_of(x)
        if (parts := parts_of(x)) is None:
            return None
        sources = [self._source(part, used) for part in parts]
        if not any(sources):
            return None
        items = "".join([f"{own or self._text_of(x)}, " for own, x in zip(sources, parts)])
        if kind is list:
            return f"[{items}]"
        if hasattr(kind, "_fields"):
            return f"new({self._text_of(kind)}, ({items}))"
        return f"({items})" if isinstance(x, tuple) else f"{self._text_of(kind)}({items})"


def parts_of(x: Any) -> Sequence[Any] | None:
    """The items of a tuple, a list or a dataclass."""
    if isinstance(x, (tuple, list)):
        return x
    kind: Any = type(x)
    names = field_names(kind)
    return None if names is None else [getattr(x, name) for name in names]


@functools.cache
def field_names(kind: Any) -> tuple[str, ...] | None:
    is_dataclass = dataclasses.is_dataclass(kind)
    return tuple([field.name for field in dataclasses.fields(kind)]) if is_dataclass else None


def _live(x: Any) -> Any:
    return x.value if type(x) is Symbol and x.formulas is None else x


def _arithmetic(sign: str, function: Callable[[Any, Any], Any], unit: int | None = None) -> Any:
    """A method and its reflected form. With `unit` on the right, an int stays as it is."""
    form, commutes = f"{{}} {sign} {{}}", sign in "+*|^"

    def method(a: Any, b: Any) -> Any:
        a, b = _live(a), _live(b)
        if type(a) is not Symbol and type(b) is Symbol and commutes:
            a, b = b, a
        if type(a) is Symbol and type(b) is Symbol:
            return a.formulas.formula(form, function(a.value, b.value), a, b)  # type: ignore[union-attr]
        symbol, other = (a, b) if type(a) is Symbol else (b, a)
        if type(symbol) is not Symbol:
            return function(a, b)
        if type(other) not in _NUMBERS:
            return NotImplemented
        is_whole = symbol is a and type(b) is int and type(a.value) is int
        if is_whole and (b == unit or (sign == "*" and not b)):
            return a if b == unit else 0
        value = function(a.value, b) if symbol is a else function(a, b.value)
        return symbol.formulas.formula(form, value, a, b)  # type: ignore[union-attr]

    return method, lambda a, b: method(b, a)


def _comparison(sign: str, function: Callable[[Any, Any], bool]) -> Any:
    form = f"{{}} {sign} {{}}"

    def method(a: Any, b: Any) -> Any:
        if type(b) is not Symbol and type(b) not in _NUMBERS:
            # NumPy's scalars and tensors have their own ways to compare with a number.
            return function(a.pinned(), b) if hasattr(b, "__float__") else NotImplemented
        outcome = function(a.value, b.value if type(b) is Symbol else b)
        formulas = a.formulas or (type(b) is Symbol and b.formulas)
        if formulas and not (a is b and type(a.value) is int):
            formulas.require(form, outcome, a, b)
        return outcome

    return method


def _applying(function: Callable[..., Any]) -> Any:
    return lambda *args: applied(function, *args)


def _pinning(function: Callable[..., Any]) -> Any:
    return lambda self, *args: function(self.pinned(), *args)


class Symbol(Symbolic):
    __slots__ = ("formulas", "name", "value")

    def __init__(self, formulas: Formulas, name: str, value: Any) -> None:
        self.formulas: Formulas | None = formulas  # None once it is pinned.
        self.name, self.value = name, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` goes by this, so code that tells numbers from tensors needs no change."""
        return type(self.value)

    def pinned(self) -> Any:
        if self.formulas is not None:
            if type(self.value) is float:  # The text tells -0.0 from 0.0.
                self.formulas.require("repr({}) == {}", True, self, repr(self.value))
            else:
                self.formulas.require("{} == {}", True, self, self.value)
            self.formulas = None
        return self.value

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self.formulas.formula("-{}", -self.value, self) if self.formulas else -self.value

    def __pos__(self) -> Symbol:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __add__, __radd__ = _arithmetic("+", operator.add, 0)
    __sub__, __rsub__ = _arithmetic("-", operator.sub, 0)
    __mul__, __rmul__ = _arithmetic("*", operator.mul, 1)
    __floordiv__, __rfloordiv__ = _arithmetic("//", operator.floordiv, 1)
    __truediv__, __rtruediv__ = _arithmetic("/", operator.truediv)
    __mod__, __rmod__ = _arithmetic("%", operator.mod)
    __pow__, __rpow__ = _arithmetic("**", operator.pow, 1)
    __lshift__, __rlshift__ = _arithmetic("<<", operator.lshift, 0)
    __rshift__, __rrshift__ = _arithmetic(">>", operator.rshift, 0)
    __and__, __rand__ = _arithmetic("&", operator.and_)
    __or__, __ror__ = _arithmetic("|", operator.or_, 0)
    __xor__, __rxor__ = _arithmetic("^", operator.xor, 0)

    __eq__, __ne__ = _comparison("==", operator.eq), _comparison("!=", operator.ne)
    __lt__, __le__ = _comparison("<", operator.lt), _comparison("<=", operator.le)
    __gt__, __ge__ = _comparison(">", operator.gt), _comparison(">=", operator.ge)

    __abs__, __invert__ = _applying(abs), _applying(operator.invert)
    __round__, __trunc__ = _applying(round), _applying(math.trunc)
    __ceil__, __floor__ = _applying(math.ceil), _applying(math.floor)
    bit_length = _applying(int.bit_length)

    __index__, __int__, __float__ = _pinning(operator.index), _pinning(int), _pinning(float)
    __hash__, __repr__, __format__ = _pinning(hash), _pinning(repr), _pinning(format)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(self.pinned(), *args, **kwargs)


def applied(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, as one formula. It must depend on nothing else, and keep one type."""
    for each in args:
        if type(each) is Symbol and each.formulas is not None:
            return each.formulas.call(function, args)
    return function(*map(_live, args))


def cached_by_sizes(most: int) -> Callable[[FunctionT], FunctionT]:
    """`lru_cache`, for a function that may be given symbols, which a lookup would pin."""

    def decorate(function: FunctionT) -> FunctionT:
        cached = functools.lru_cache(most)(function)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return function(*args) if _open else cached(*args)

        return cast(FunctionT, call)

    return decorate
