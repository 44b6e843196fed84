"""Windows. A periodic one, which suits `stft`, is a symmetric one without its last point."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float32
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.ops.arguments import int_of, shape_of
from wgtensor.ops.conversion import Device
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.creation import chosen, filled, leaf
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import iota

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _window(
    shape: Callable[..., Value], length: int, periodic: bool, dtype: DType | None, *numbers: float
) -> Value:
    (count,), dtype = shape_of(int_of(length, "window_length", low=0)), chosen(dtype, float32)
    if not dtype.is_floating_point:
        raise error(TypeError, f"needs a float dtype, not {dtype.name}")
    if count < 2:
        return filled(1, (count,), dtype)
    return shape(count, count if periodic else count - 1, dtype, *map(float, numbers))


def _rising(count: int, span: int, dtype: DType) -> Value:
    """From 0 at either end to 1 in the middle, with the same bits on both sides."""
    at = iota((count,), 0)
    return ew.div(ew.cast(ew.minimum(at, ew.sub(span, at)), dtype.compute), span / 2)


@fused
def _triangle(count: int, span: int, dtype: DType) -> Value:
    return ew.cast(_rising(count, span, dtype), dtype)


@fused
def _cosines(count: int, span: int, dtype: DType, level: float, once: float, twice: float) -> Value:
    """`level - once * cos(a) + twice * cos(2 a)`, as a polynomial in `sin(a / 2)²`, which keeps
    the digits of the small values at the ends."""
    sine = ew.apply("sin", ew.mul(_rising(count, span, dtype), math.pi / 2))
    square = ew.mul(sine, sine)
    slope = ew.add(ew.mul(square, 8 * twice), 2 * once - 8 * twice)
    return ew.cast(ew.add(ew.mul(square, slope), level + twice - once), dtype)


@fused
def _bessel(count: int, span: int, dtype: DType, beta: float) -> Value:
    """With `i0`'s exponential factor taken out, so that no `beta` overflows it."""
    rising = _rising(count, span, dtype)
    height, offset = ew.apply("sqrt", ew.mul(rising, ew.sub(2, rising))), ew.sub(1, rising)
    drop = ew.div(ew.mul(offset, offset), ew.add(height, 1))  # 1 - height, without cancelling.
    scaled = ew.apply("i0e", ew.mul(height, beta))
    peak = ew.apply("i0e", constant(beta, dtype.compute))
    return ew.cast(ew.mul(ew.div(scaled, peak), ew.exp(ew.mul(drop, -abs(beta)))), dtype)


@op()
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A raised cosine that falls to 0 at its ends.

    >>> wt.hann_window(4)
    tensor([0. , 0.5, 1. , 0.5])
    """
    value = _window(_cosines, window_length, periodic, dtype, 0.5, 0.5, 0)
    return leaf(value, device, requires_grad)


@op()
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The raised cosine `alpha - beta * cos(a)`, over one turn.

    >>> wt.hamming_window(4)
    tensor([0.08, 0.54, 1.  , 0.54])
    """
    value = _window(_cosines, window_length, periodic, dtype, alpha, beta, 0)
    return leaf(value, device, requires_grad)


@op()
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`0.42 - 0.5 * cos(a) + 0.08 * cos(2 * a)`, over one turn.

    >>> wt.blackman_window(4)
    tensor([0.  , 0.34, 1.  , 0.34])
    """
    value = _window(_cosines, window_length, periodic, dtype, 0.42, 0.5, 0.08)
    return leaf(value, device, requires_grad)


@op()
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """A triangle.

    >>> wt.bartlett_window(5, periodic=False)
    tensor([0. , 0.5, 1. , 0.5, 0. ])
    """
    value = _window(_triangle, window_length, periodic, dtype)
    return leaf(value, device, requires_grad)


@op()
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """`i0(beta * sqrt(1 - x²)) / i0(beta)`, for `x` from -1 to 1. A larger `beta` narrows it.

    >>> wt.kaiser_window(3, periodic=False, beta=2.0)
    tensor([0.4387, 1.    , 0.4387])
    """
    return leaf(_window(_bessel, window_length, periodic, dtype, beta), device, requires_grad)
