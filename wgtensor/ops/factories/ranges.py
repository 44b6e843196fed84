"""Making evenly spaced numbers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, INT_MIN, INTEGER, DType, Scalar, float32, int64, to_bits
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

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _number(x: object, name: str) -> Scalar:
    number = x.item() if isinstance(x, TensorBase._tensor_class) else as_scalar(x)
    if number is None:
        raise error(TypeError, f"{name} must be a number, not {type(x).__name__}")
    if not isinstance(number, int) and not math.isfinite(number):
        raise error(ValueError, f"{name} must be finite, not {number}")
    return number  # type: ignore[no-any-return]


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
    if not step or (end - start) * step < 0:
        raise error(ValueError, f"a step of {step} does not lead from {start} to {end}")
    if dtype is int64 and int(step):  # For this dtype alone, PyTorch cuts the numbers first.
        start, end, step = map(math.trunc, (start, end, step))
    if isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        (count,), dtype = shape_of(-((start - end) // step)), chosen(dtype, int64)
        ends = (start, start + (count - 1) * step) if count else ()
        for extreme in ends if dtype.kind == INTEGER else ():
            to_bits(extreme, dtype)
        if all(INT_MIN <= extreme <= INT_MAX for extreme in ends):
            counted = positions(Layout((count,), (step,), start if count else 0))
            return leaf(ew.cast(counted, dtype), device, requires_grad)
        if dtype is int64:
            return leaf(_long_ramp(start, step, count), device, requires_grad)
    (count,), dtype = shape_of(math.ceil((end - start) / step)), chosen(dtype, float32)
    if dtype.kind == INTEGER:  # As in PyTorch, the count comes first, and then the numbers are cut.
        if not int(step):
            raise error(ValueError, f"a step of {step} is 0 as an {dtype.name}")
        start, step = int(start), int(step)
        end = start + count * step
        return arange(start, end, step, dtype=dtype, device=device, requires_grad=requires_grad)
    return leaf(_ramp(start, step, count, dtype), device, requires_grad)


@fused
def _long_ramp(start: int, step: int, count: int) -> Value:
    wrapped = (step + 2**63) % 2**64 - 2**63
    return ew.add(ew.mul(ew.cast(iota((count,), 0), int64), wrapped), start)


@fused
def _ramp(start: float, step: float, count: int, dtype: DType) -> Value:
    return ew.cast(_stepped(start, step, iota((count,), 0)), dtype)


def _stepped(start: float, step: float, steps: Value) -> Value:
    """From a huge start, the way to a number can be longer than the largest float."""
    unit = 2 if abs(start) > 1 else 1
    return ew.mul(ew.add(ew.mul(ew.cast(steps, float32), step / unit), start / unit), unit)


@op()
def linspace(
    start: Scalar,
    end: Scalar,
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
    (count,) = shape_of(int_of(steps, "steps", low=0))
    start, end = _number(start, "start"), _number(end, "end")
    dtype = chosen(dtype, float32)
    if dtype.kind == INTEGER:
        start, end = int(start), int(end)
        for extreme in (start, end):
            to_bits(extreme, dtype)
        value = _spaced_ints(start, end, count)
    else:
        value = _spaced(start, end, count)
    return leaf(ew.cast(value, dtype), device, requires_grad)


@fused
def _spaced(start: float, end: float, count: int) -> Value:
    """Each half counts from its own end, so that both ends are exact."""
    step, at = (end - start) / max(1, count - 1), iota((count,), 0)
    rising = _ramp(start, step, count, float32)
    falling = _stepped(end, -step, ew.sub(count - 1, at))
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
