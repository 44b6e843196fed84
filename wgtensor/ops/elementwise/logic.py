"""Comparisons, and logical and bitwise ops."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.host import to_host
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INTEGER, NUMBERS, bool_, float32, int32
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, promoted, value_as
from wgtensor.ops.declaration import op
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _bitwise(for_ints: str, for_bools: str | None, input: TensorLike, other: TensorLike) -> Tensor:
    a, b = promoted(input, other, at_least=bool_ if for_bools else int32, wide=True)
    if a.dtype.is_inexact:
        raise error(TypeError, f"needs integers or bool, not {a.dtype.name}")
    return wrap(ew.apply(for_bools if for_bools and a.dtype is bool_ else for_ints, a, b))


@op(method=True, in_place=True)
def eq(input: TensorLike, other: TensorLike) -> Tensor:
    """`input == other`, element by element.

    >>> wt.eq([1, 2, 3], 2)
    tensor([False,  True, False])
    """
    return wrap(ew.apply("eq", *promoted(input, other), dtype=bool_))


@op(method=True, in_place=True)
def ne(input: TensorLike, other: TensorLike) -> Tensor:
    """`input != other`, element by element.

    >>> wt.ne([1, 2, 3], 2)
    tensor([ True, False,  True])
    """
    return wrap(ew.apply("ne", *promoted(input, other), dtype=bool_))


@op(method=True, in_place=True, operator="lt")
def lt(input: TensorLike, other: TensorLike) -> Tensor:
    """`input < other`, element by element.

    >>> wt.lt([1, 2, 3], 2)
    tensor([ True, False, False])
    """
    return wrap(ew.apply("lt", *promoted(input, other), dtype=bool_))


@op(method=True, in_place=True, operator="le")
def le(input: TensorLike, other: TensorLike) -> Tensor:
    """`input <= other`, element by element.

    >>> wt.le([1, 2, 3], 2)
    tensor([ True,  True, False])
    """
    return wrap(ew.apply("le", *promoted(input, other), dtype=bool_))


@op(method=True, in_place=True, operator="gt")
def gt(input: TensorLike, other: TensorLike) -> Tensor:
    """`input > other`, element by element.

    >>> wt.gt([1, 2, 3], 2)
    tensor([False, False,  True])
    """
    return wrap(ew.apply("lt", *promoted(other, input), dtype=bool_))


@op(method=True, in_place=True, operator="ge")
def ge(input: TensorLike, other: TensorLike) -> Tensor:
    """`input >= other`, element by element.

    >>> wt.ge([1, 2, 3], 2)
    tensor([False,  True,  True])
    """
    return wrap(ew.apply("le", *promoted(other, input), dtype=bool_))


@op(method=True, in_place=True)
def logical_and(input: TensorLike, other: TensorLike) -> Tensor:
    """Element by element, where anything but 0 is true.

    >>> wt.logical_and([0, 2], [1, 1])
    tensor([False,  True])
    """
    return wrap(ew.apply("logical_and", value_as(input, bool_), value_as(other, bool_)))


@op(method=True, in_place=True)
def logical_or(input: TensorLike, other: TensorLike) -> Tensor:
    """Element by element, where anything but 0 is true.

    >>> wt.logical_or([0, 2], [0, 0])
    tensor([False,  True])
    """
    return wrap(ew.apply("logical_or", value_as(input, bool_), value_as(other, bool_)))


@op(method=True, in_place=True)
def logical_xor(input: TensorLike, other: TensorLike) -> Tensor:
    """Element by element, where anything but 0 is true.

    >>> wt.logical_xor([0, 2], [1, 1])
    tensor([ True, False])
    """
    return wrap(ew.apply("ne", value_as(input, bool_), value_as(other, bool_)))


@op(method=True, in_place=True, operator="and")
def bitwise_and(input: TensorLike, other: TensorLike) -> Tensor:
    """On the bits of each pair of elements.

    >>> wt.bitwise_and(6, 3)
    tensor(2)
    """
    return _bitwise("bitwise_and", "logical_and", input, other)


@op(method=True, in_place=True, operator="or")
def bitwise_or(input: TensorLike, other: TensorLike) -> Tensor:
    """On the bits of each pair of elements.

    >>> wt.bitwise_or(6, 3)
    tensor(7)
    """
    return _bitwise("bitwise_or", "logical_or", input, other)


@op(method=True, in_place=True, operator="xor")
def bitwise_xor(input: TensorLike, other: TensorLike) -> Tensor:
    """On the bits of each pair of elements.

    >>> wt.bitwise_xor(6, 3)
    tensor(5)
    """
    return _bitwise("bitwise_xor", "ne", input, other)


@op(method=True, in_place=True, operator="lshift")
def bitwise_left_shift(input: TensorLike, other: TensorLike) -> Tensor:
    """On the bits of each pair of elements.

    >>> wt.bitwise_left_shift(6, 1)
    tensor(12)
    """
    return _bitwise("shift_left", None, input, other)


@op(method=True, in_place=True, operator="rshift")
def bitwise_right_shift(input: TensorLike, other: TensorLike) -> Tensor:
    """On the bits of each pair of elements.

    >>> wt.bitwise_right_shift(-6, 1)
    tensor(-3)
    """
    return _bitwise("shift_right", None, input, other)


@op(method=True)
def isclose(
    input: TensorLike,
    other: TensorLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Whether `|input - other| <= atol + rtol * |other|`.

    >>> wt.isclose([1.0, 1.0], [1.000001, 1.1]).tolist()
    [True, False]
    """
    if rtol < 0 or atol < 0:
        raise error(ValueError, f"tolerances must not be negative, but are {rtol} and {atol}")
    a, b = promoted(input, other)
    return wrap(_close(a, b, rtol, atol, equal_nan))


@fused
def _close(a: Value, b: Value, rtol: float, atol: float, equal_nan: bool) -> Value:
    dtype = a.dtype if a.dtype.is_wide else float32
    gap = ew.absolute(ew.sub(ew.cast(a, dtype), ew.cast(b, dtype)))
    if a.dtype.category == INTEGER and a.dtype.itemsize >= 4:
        # A float cannot tell large neighbours apart. With equal signs, integers cannot overflow.
        exact = ew.apply("abs", ew.cast(ew.sub(a, b), float32))
        gap = ew.where(ew.lt(ew.apply("bitwise_xor", a, b), 0), gap, exact)
    allowed = ew.add(ew.mul(ew.absolute(ew.cast(b, dtype)), rtol), atol)
    near = ew.logical_and(ew.le(gap, allowed), ew.lt(gap, float("inf")))
    return ew.logical_or(near, (ew.same if equal_nan else ew.eq)(a, b))


def _all_true(mask: Value) -> bool:
    return bool(to_host(reduce("minimum", mask, tuple(range(len(mask.shape))))))


@op(method=True)
def allclose(
    input: TensorLike,
    other: TensorLike,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere. The host waits for the answer.

    >>> wt.allclose([1.0, 2.0], [1.000001, 2.0])
    True
    """
    return _all_true(isclose(input, other, rtol, atol, equal_nan)._value())


@op(method=True)
def equal(input: TensorLike, other: TensorLike) -> bool:
    """Whether the shapes and all the elements are equal.

    >>> wt.equal([1, 2], [[1, 2]])
    False
    """
    a, b = promoted(input, other)
    return a.shape == b.shape and _all_true(ew.eq(a, b))


class LogicMethods(TensorBase):
    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return eq(cast("Tensor", self), other) if _is_comparable(other) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return ne(cast("Tensor", self), other) if _is_comparable(other) else NotImplemented


def _is_comparable(other: object) -> bool:
    return isinstance(other, (*NUMBERS, list, tuple)) or hasattr(other, "__array__")
