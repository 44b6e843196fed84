"""Comparisons, and logical and bitwise ops."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.host import to_host
from wgtensor.core.fused import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, float32, int32
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, promoted, value_as
from wgtensor.ops.elementwise.arithmetic import Binary, reflected
from wgtensor.ops.inplace import inplace, with_example
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _comparison(name: str, function: str, symbol: str, example: str) -> Binary:
    def op(input: TensorLike, other: TensorLike) -> Tensor:
        operands = promoted(input, other) if name == function else promoted(other, input)
        return wrap(ew.apply(function, *operands, dtype=bool_))

    return with_example(op, name, f"`input {symbol} other`, element by element.", example)


def _logical(name: str, function: str, example: str) -> Binary:
    def op(input: TensorLike, other: TensorLike) -> Tensor:
        return wrap(ew.apply(function, value_as(input, bool_), value_as(other, bool_)))

    return with_example(op, name, "Element by element, where anything but 0 is true.", example)


def _bitwise(name: str, for_ints: str, for_bools: str | None, example: str) -> Binary:
    def op(input: TensorLike, other: TensorLike) -> Tensor:
        a, b = promoted(input, other, at_least=bool_ if for_bools else int32)
        if a.dtype is float32:
            raise error(TypeError, "needs int32 or bool, not float32")
        return wrap(ew.apply(for_bools if for_bools and a.dtype is bool_ else for_ints, a, b))

    return with_example(op, name, "On the bits of each pair of elements.", example)


eq = _comparison("eq", "eq", "==", "[1, 2, 3], 2 -> tensor([False,  True, False])")
ne = _comparison("ne", "ne", "!=", "[1, 2, 3], 2 -> tensor([ True, False,  True])")
lt = _comparison("lt", "lt", "<", "[1, 2, 3], 2 -> tensor([ True, False, False])")
le = _comparison("le", "le", "<=", "[1, 2, 3], 2 -> tensor([ True,  True, False])")
gt = _comparison("gt", "lt", ">", "[1, 2, 3], 2 -> tensor([False, False,  True])")
ge = _comparison("ge", "le", ">=", "[1, 2, 3], 2 -> tensor([False,  True,  True])")
logical_and = _logical("logical_and", "logical_and", "[0, 2], [1, 1] -> tensor([False,  True])")
logical_or = _logical("logical_or", "logical_or", "[0, 2], [0, 0] -> tensor([False,  True])")
logical_xor = _logical("logical_xor", "ne", "[0, 2], [1, 1] -> tensor([ True, False])")
bitwise_and = _bitwise("bitwise_and", "bitwise_and", "logical_and", "6, 3 -> tensor(2)")
bitwise_or = _bitwise("bitwise_or", "bitwise_or", "logical_or", "6, 3 -> tensor(7)")
bitwise_xor = _bitwise("bitwise_xor", "bitwise_xor", "ne", "6, 3 -> tensor(5)")
bitwise_left_shift = _bitwise("bitwise_left_shift", "shift_left", None, "6, 1 -> tensor(12)")
bitwise_right_shift = _bitwise("bitwise_right_shift", "shift_right", None, "-6, 1 -> tensor(-3)")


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
    gap = ew.apply("abs", ew.sub(ew.cast(a, float32), ew.cast(b, float32)))
    if a.dtype is int32:  # A float cannot tell large neighbours apart.
        gap = ew.maximum(gap, ew.cast(ew.ne(a, b), float32))
    allowed = ew.add(ew.mul(ew.apply("abs", ew.cast(b, float32)), rtol), atol)
    near = ew.logical_and(ew.le(gap, allowed), ew.lt(gap, float("inf")))
    return ew.logical_or(near, (ew.same if equal_nan else ew.eq)(a, b))


def _all_true(mask: Value) -> bool:
    return bool(to_host(reduce("minimum", mask, tuple(range(len(mask.shape))))))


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

    isclose = isclose
    allclose = allclose
    equal = equal
    eq = eq
    eq_ = inplace(eq)
    ne = ne
    ne_ = inplace(ne)
    lt = lt
    lt_ = inplace(lt)
    le = le
    le_ = inplace(le)
    gt = gt
    gt_ = inplace(gt)
    ge = ge
    ge_ = inplace(ge)
    logical_and = logical_and
    logical_and_ = inplace(logical_and)
    logical_or = logical_or
    logical_or_ = inplace(logical_or)
    logical_xor = logical_xor
    logical_xor_ = inplace(logical_xor)
    bitwise_and = bitwise_and
    bitwise_and_ = inplace(bitwise_and)
    bitwise_or = bitwise_or
    bitwise_or_ = inplace(bitwise_or)
    bitwise_xor = bitwise_xor
    bitwise_xor_ = inplace(bitwise_xor)
    bitwise_left_shift = bitwise_left_shift
    bitwise_left_shift_ = inplace(bitwise_left_shift)
    bitwise_right_shift = bitwise_right_shift
    bitwise_right_shift_ = inplace(bitwise_right_shift)

    __lt__ = lt
    __le__ = le
    __gt__ = gt
    __ge__ = ge
    __and__ = bitwise_and
    __rand__ = reflected(bitwise_and)
    __iand__ = bitwise_and_
    __or__ = bitwise_or
    __ror__ = reflected(bitwise_or)
    __ior__ = bitwise_or_
    __xor__ = bitwise_xor
    __rxor__ = reflected(bitwise_xor)
    __ixor__ = bitwise_xor_
    __lshift__ = bitwise_left_shift
    __rlshift__ = reflected(bitwise_left_shift)
    __ilshift__ = bitwise_left_shift_
    __rshift__ = bitwise_right_shift
    __rrshift__ = reflected(bitwise_right_shift)
    __irshift__ = bitwise_right_shift_

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return eq(self, other) if _is_comparable(other) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return ne(self, other) if _is_comparable(other) else NotImplemented


def _is_comparable(other: object) -> bool:
    return isinstance(other, (int, float, list, tuple)) or hasattr(other, "__array__")
