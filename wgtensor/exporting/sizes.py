"""A number that only the page will know, as Python's code sees it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wgtensor.dtypes import WORD_MASK, DType, bool_, float32, float64, int64, overflow_error
from wgtensor.exporting import formulas
from wgtensor.exporting.domains import Domain
from wgtensor.exporting.formulas import Formula, add, is_real, multiply
from wgtensor.kernels.array import Array
from wgtensor.symbols import Symbolic, parts_of


class Pinned(BaseException):
    """The code needs a size's very value. The message is the size."""


class Scope:
    """What some sizes mean: it knows their domain, and answers the questions that this leaves.

    This one serves code that only describes a graph. Sizes are equal there if their formulas are.
    """

    def __init__(self, domain: Domain, names: Mapping[int, str]) -> None:
        self.domain, self.names = domain, names

    def enter(self, x: Size) -> Any:
        """Its formula, on its way into some arithmetic."""
        return self.domain.simplified(x.formula)

    def number(self, x: Any) -> Any:
        return Size(self, x) if type(x) is Formula else x

    def compare(self, a: Any, b: Any, is_equality: bool) -> bool:
        """Whether they are equal, or else whether `a >= b`."""
        if is_equality:
            return bool(add(a, b, -1) == 0)
        if isinstance(certain := self.domain.at_least_zero(add(a, b, -1)), bool):
            return certain
        if (found := self.domain.in_general(a, b)) is None:
            raise Pinned(formulas.written(a if type(a) is Formula else b, self.names))
        return found

    def takes_shortcuts(self) -> bool:
        """Whether the code that asks is right in its usual way for sizes of 0 and 1 too."""
        return True

    def value_of(self, x: Any) -> Any:
        raise Pinned(formulas.written(x, self.names))

    def hash_of(self, x: Any) -> int:
        return hash(x)

    def text_of(self, x: Any, spec: str) -> str:
        return formulas.written(x, self.names)


class _Certain(Scope):
    def compare(self, a: Any, b: Any, is_equality: bool) -> bool:
        ask = self.domain.is_zero if is_equality else self.domain.at_least_zero
        if not isinstance(found := ask(add(a, b, -1)), bool):
            raise Pinned(formulas.written(add(a, b, -1), self.names))
        return found


def _binary(function: Callable[[Scope, Any, Any], Any]) -> Any:
    def method(self: Size, other: Any, is_reflected: bool = False) -> Any:
        if type(other) is Size:
            other = other.scope.enter(other)
        elif isinstance(other, np.generic | bool):
            other = other.item() if isinstance(other, np.generic) else int(other)
        if type(other) not in (Formula, int, float):
            return NotImplemented
        scope, own = self.scope, self.scope.enter(self)
        return scope.number(function(scope, *((other, own) if is_reflected else (own, other))))

    return method, lambda self, other: method(self, other, True)


def _arithmetic(sign: str, whole: Callable[[Any, Any], Any]) -> Any:
    return _binary(
        lambda _, a, b: formulas.call(sign, a, b) if is_real(a) or is_real(b) else whole(a, b)
    )


def _at_least(scope: Scope, a: Any, b: Any) -> bool:
    if not (is_real(a) or is_real(b)):
        return scope.compare(a, b, False)
    if not all(type(x) is Formula or math.isfinite(x) for x in (a, b)):
        return bool((0 if type(a) is Formula else a) >= (0 if type(b) is Formula else b))
    if not is_real(a) and type(b) is float:
        return _at_least(scope, a, math.ceil(b))
    if not is_real(b) and type(a) is float:
        return _at_least(scope, math.floor(a), b)
    return scope.compare(formulas.call("floor", formulas.call("-", a, b)), 0, False)


def _above(scope: Scope, a: Any, b: Any) -> bool:
    return a == a and b == b and not _at_least(scope, b, a)  # NaN has no order.


def _equal(scope: Scope, a: Any, b: Any) -> bool:
    if is_real(a) or is_real(b):
        return a is b or (_at_least(scope, a, b) and _at_least(scope, b, a))
    return a is b or scope.compare(a, b, True)


def _require_divisor(scope: Scope, x: Any) -> None:
    if _equal(scope, x, 0):
        raise ZeroDivisionError("division by zero")


def _divide(scope: Scope, a: Any, b: Any) -> Any:
    _require_divisor(scope, b)
    return formulas.call("/", a, b)


def _division(sign: str) -> Callable[[Scope, Any, Any], Any]:
    def function(scope: Scope, a: Any, b: Any) -> Any:
        if is_real(a) or is_real(b):  # Python's rounding there has rules of its own.
            plain = operator.floordiv if sign == "//" else operator.mod
            return plain(*[Size(scope, x).pinned() for x in (a, b)])
        _require_divisor(scope, b)
        is_general = type(b) is Formula and scope.takes_shortcuts()
        found = is_general and scope.domain.large.plainly_divided(a, b)
        return found[sign == "%"] if found else scope.domain.call(sign, a, b)

    return function


def _power(scope: Scope, a: Any, b: Any) -> Any:
    if not (is_real(a) or is_real(b)) and _at_least(scope, b, 0):
        if a == 2:
            return scope.domain.call("exp2", b)
        return math.prod([scope.number(a)] * Size(scope, b).pinned())
    if not _at_least(scope, b, 0):
        _require_divisor(scope, a)
    return formulas.call("**", a, b)


def _and(scope: Scope, a: Any, b: Any) -> Any:
    a, mask = (b, a) if type(a) is int else (a, Size(scope, b).pinned())
    if mask >= 0 and not mask & (mask + 1):
        return scope.domain.call("%", a, mask + 1)
    if mask < 0 and not ~mask & -mask:
        return multiply(scope.domain.call("//", a, -mask), -mask)
    return Size(scope, a).pinned() & mask


def _pinning(function: Callable[..., Any]) -> Any:
    return lambda self, *args: function(self.pinned(), *args)


class Size(Symbolic):
    """An int or a float, by a formula. Each comparison is a question to its scope."""

    __slots__ = ("formula", "scope")
    __array_priority__ = 1000  # NumPy's scalars then leave their arithmetic to this class.

    def __init__(self, scope: Scope, formula: Any) -> None:
        self.scope, self.formula = scope, formula

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float if is_real(self.formula) else int

    def _call(self, function: str) -> Any:
        return self.scope.number(self.scope.domain.call(function, self.scope.enter(self)))

    def pinned(self) -> Any:
        x = self.scope.enter(self)
        return self.scope.value_of(x) if type(x) is Formula else x

    def typical(self) -> Any:
        """Its value in the example, or as near to that as the conditions so far allow."""
        return self.scope.samples.typical(self.scope.enter(self))  # type: ignore[attr-defined]

    def without_questions(self) -> Any:
        """The same size, whose comparisons raise `Pinned` unless their answer is certain."""
        return _Certain(self.scope.domain, self.scope.names).number(self.scope.enter(self))

    def bits(self, dtype: DType, of_number: Callable[[Any, DType], int]) -> Any:
        if dtype is bool_:
            return int(bool(self))
        if dtype.real is float32:
            return self._call("float32")
        if dtype.real is float64:
            return (self._call("float64_high") << 32) + self._call("float64_low")
        if dtype.is_half:
            return of_number(self.pinned(), dtype)
        if not dtype.lowest <= (whole := math.trunc(self)) <= dtype.highest:
            raise overflow_error(self, dtype)
        return whole + 2**64 * (whole < 0) if dtype is int64 else whole & WORD_MASK

    def bit_length(self) -> Any:
        size = abs(self)
        return size._call("bit_length") if type(size) is Size else size.bit_length()

    __add__, __radd__ = _arithmetic("+", add)
    __sub__, __rsub__ = _arithmetic("-", lambda a, b: add(a, b, -1))
    __mul__, __rmul__ = _arithmetic("*", multiply)
    __truediv__, __rtruediv__ = _binary(_divide)
    __floordiv__, __rfloordiv__ = _binary(_division("//"))
    __mod__, __rmod__ = _binary(_division("%"))
    __pow__, __rpow__ = _binary(_power)
    __lshift__, __rlshift__ = _binary(lambda s, a, b: multiply(a, s.domain.call("exp2", b)))
    __rshift__, __rrshift__ = _binary(
        lambda s, a, b: s.domain.call("//", a, s.domain.call("exp2", b))
    )
    __and__, __rand__ = _binary(_and)
    __or__, __ror__ = _binary(lambda scope, a, b: scope.domain.call("|", a, b))
    at_least, _ = _binary(lambda scope, a, b: scope.domain.call("max", a, b))

    __ge__, __le__ = _binary(_at_least)
    __gt__, __lt__ = _binary(_above)
    __eq__, _ = _binary(_equal)
    __ne__, _ = _binary(lambda scope, a, b: not _equal(scope, a, b))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Size:
        return self

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __floor__(self) -> Any:
        return self._call("floor") if is_real(self.formula) else self

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __trunc__(self) -> Any:
        return math.ceil(self) if is_real(self.formula) and self < 0 else math.floor(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.pinned(), digits) if is_real(self.formula) or digits else self

    __index__, __int__, __float__ = _pinning(operator.index), _pinning(int), _pinning(float)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(self.pinned(), *args, **kwargs)

    def __hash__(self) -> int:
        return self.scope.hash_of(self.scope.enter(self))

    def __format__(self, spec: str) -> str:
        x = self.scope.enter(self)
        return self.scope.text_of(x, spec) if type(x) is Formula else format(x, spec)

    def __repr__(self) -> str:
        return format(self)


def with_sizes(x: Any, change: Callable[[Size], Any]) -> Any:
    """Tuples, lists, dataclasses or an array, with each size changed. Parts without any stay."""
    kind: Any = type(x)
    if kind is Size:
        return change(x)
    parts = [x.layout, x.bits] if kind is Array else parts_of(x) or ()
    items: list[Any] = [part if type(part) is int else with_sizes(part, change) for part in parts]
    if all(map(operator.is_, items, parts)):
        return x
    if kind is Array:
        return Array(x.buffer, x.dtype, *items)
    if isinstance(x, tuple | list):
        return kind._make(items) if hasattr(kind, "_fields") else kind(items)
    return kind(*items)


def moved_to(scope: Scope, x: Any) -> Any:
    return with_sizes(x, lambda size: scope.number(scope.domain.simplified(size.formula)))


def has_sizes(x: Any) -> bool:
    return with_sizes(x, lambda _: 0) is not x
