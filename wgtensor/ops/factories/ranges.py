"""Making evenly spaced numbers."""

from __future__ import annotations

import cmath
import math
from typing import TYPE_CHECKING, Any

from wgtensor.cells.base import TensorBase
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import (
    INT_MAX,
    INT_MIN,
    INTEGER,
    DType,
    Number,
    Scalar,
    complex64,
    complex128,
    float32,
    float64,
    int64,
    overflow_error,
    to_bits,
)
from wgtensor.errors import error
from wgtensor.kernels.layout import Layout
from wgtensor.ops.arguments import (
    as_scalar,
    int_of,
    shape_of,
)
from wgtensor.ops.conversion import Device
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.creation import chosen, leaf
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import iota, positions
from wgtensor.symbols import shortcuts

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _number(x: object, name: str) -> Any:
    number = x.item() if isinstance(x, TensorBase._tensor_class) else as_scalar(x)
    if number is None:
        raise error(TypeError, f"{name} must be a number, not {type(x).__name__}")
    if not isinstance(number, int) and not cmath.isfinite(number):
        raise error(ValueError, f"{name} must be finite, not {number}")
    return number


@op()
def arange(
    start: Scalar = 0,
    end: Scalar | None = None,
    step: Scalar = 1,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The numbers from `start` up to, but without, `end`.

    >>> wt.arange(1, 8, 3)
    tensor([1, 4, 7])
    """
    if end is None:
        start, end = 0, start
    start, end, step = _number(start, "start"), _number(end, "end"), _number(step, "step")
    if isinstance(start + end + step, complex) or chosen(dtype, float32).is_complex:
        raise error(TypeError, "needs real numbers, since complex ones have no order")
    if not step or (end - start) * step < 0:
        raise error(ValueError, f"a step of {step} does not lead from {start} to {end}")
    if dtype is int64 and int(step):  # For this dtype alone, PyTorch cuts the numbers first.
        start, end, step = map(math.trunc, (start, end, step))
    if isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        (count,), dtype = shape_of(-((start - end) // step)), chosen(dtype, int64)
        ends = _ends(start, step, count)
        for extreme in ends if dtype.category == INTEGER else ():
            if not dtype.lowest <= extreme <= dtype.highest:
                raise overflow_error(extreme, dtype)
        if all(INT_MIN <= extreme <= INT_MAX for extreme in ends):
            counted = positions(Layout((count,), (step,), start if ends else 0))
            return leaf(ew.cast(counted, dtype), device, requires_grad)
        if dtype is int64:
            return leaf(_long_ramp(start, step, count), device, requires_grad)
    (count,), dtype = shape_of(math.ceil((end - start) / step)), chosen(dtype, float32)
    if (
        dtype.category == INTEGER
    ):  # As in PyTorch, the count comes first, and then the numbers are cut.
        if not int(step):
            raise error(ValueError, f"a step of {step} is 0 as an {dtype.name}")
        start, step = int(start), int(step)
        end = start + count * step
        return arange(start, end, step, dtype=dtype, device=device, requires_grad=requires_grad)
    return leaf(_ramp(start, step, count, dtype), device, requires_grad)


@shortcuts
def _ends(start: int, step: int, count: int) -> tuple[int, ...]:
    return (start, start + (count - 1) * step) if count else ()


@fused
def _long_ramp(start: int, step: int, count: int) -> Value:
    wrapped = (step + 2**63) % 2**64 - 2**63
    return ew.add(ew.mul(ew.cast(iota((count,), 0), int64), wrapped), start)


@fused
def _ramp(start: float, step: float, count: int, dtype: DType) -> Value:
    return ew.cast(_stepped(start, step, iota((count,), 0), dtype), dtype)


def _stepped(start: float, step: float, steps: Value, dtype: DType) -> Value:
    """From a huge start, the way to a number can be longer than the largest float."""
    unit = 2 if abs(start) > 1 else 1
    steps = ew.cast(steps, float64 if dtype is float64 else float32)
    return ew.mul(ew.add(ew.mul(steps, step / unit), start / unit), unit)


@op()
def linspace(
    start: Number,
    end: Number,
    steps: int,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers, both ends included.

    >>> wt.linspace(0, 1, 3)
    tensor([0. , 0.5, 1. ])
    """
    first, last, count, dtype = _spacing(start, end, steps, dtype)
    if dtype.category == INTEGER:
        for extreme in (first, last):
            to_bits(int(extreme), dtype)
        value = _spaced_ints(int(first), int(last), count)
    else:
        value = _spaced_as(first, last, count, dtype)
    return leaf(ew.cast(value, dtype), device, requires_grad)


@op()
def logspace(
    start: Number,
    end: Number,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the powers that `linspace` gives.

    >>> wt.logspace(0, 3, 4, base=2)
    tensor([1., 2., 4., 8.])
    """
    first, last, count, dtype = _spacing(start, end, steps, dtype)
    if dtype.category == INTEGER:  # As in PyTorch, which cuts the ends first.
        first, last = int(first), int(last)
    # A power magnifies its exponent's rounding, and an integer could then lose a whole unit.
    powers = _spaced_as(first, last, count, complex128 if dtype.is_complex else float64)
    return leaf(
        ew.cast(ew.apply("pow", _number(base, "base"), powers), dtype), device, requires_grad
    )


def _spacing(
    start: object, end: object, steps: int, dtype: DType | None
) -> tuple[Any, Any, int, DType]:
    (count,) = shape_of(int_of(steps, "steps", low=0))
    first, last = _number(start, "start"), _number(end, "end")
    is_complex = isinstance(first, complex) or isinstance(last, complex)
    dtype = chosen(dtype, complex64 if is_complex else float32)
    if is_complex and not dtype.is_complex:
        raise error(
            TypeError, f"the complex numbers from {first} to {last} do not fit {dtype.name}"
        )
    return first, last, count, dtype


def _spaced_as(start: Any, end: Any, count: int, dtype: DType) -> Value:
    real = float64 if dtype.real is float64 else float32
    if not dtype.is_complex:
        return _spaced(start, end, count, real)
    parts = (start.real, end.real), (start.imag, end.imag)
    return ew.make_complex(*[_spaced(*ends, count, real) for ends in parts])


@fused
def _spaced(start: float, end: float, count: int, dtype: DType) -> Value:
    """Each half counts from its own end, so that both ends are exact."""
    step, at = (end - start) / max(1, count - 1), iota((count,), 0)
    rising = _ramp(start, step, count, dtype)
    falling = _stepped(end, -step, ew.sub(count - 1, at), dtype)
    return ew.where(ew.lt(at, max(1, count // 2)), rising, falling)


@fused
def _spaced_ints(start: int, end: int, count: int) -> Value:
    """`start + at * (end - start) / gaps`, rounded towards 0, as int64."""
    gaps = max(1, count - 1)
    whole, part = divmod(end - start, gaps)
    parts = _long_ramp(0, part, count)
    floor = ew.add(_long_ramp(start, whole, count), ew.apply("floor_divide", parts, gaps))
    rounds_up = ew.logical_and(ew.lt(floor, 0), ew.ne(ew.apply("fmod", parts, gaps), 0))
    return ew.add(floor, ew.cast(rounds_up, int64))
