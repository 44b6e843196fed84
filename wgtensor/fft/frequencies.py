"""The frequencies that a transform's elements stand for, and their order."""

from __future__ import annotations

import math

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float32
from wgtensor.errors import error, named
from wgtensor.ops.arguments import Dims, TensorLike, int_of, ints_of, real_axis, shape_of, value_of
from wgtensor.ops.conversion import Device
from wgtensor.ops.declaration import with_numpy_spellings
from wgtensor.ops.factories.creation import chosen, leaf
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import iota, roll
from wgtensor.tensor import Tensor


@named
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequencies of `fft`'s results, in cycles per unit, for `n` samples that lie `d` apart.

    >>> wt.fft.fftfreq(4).tolist()
    [0.0, 0.25, -0.5, -0.25]
    """
    (n,) = shape_of(int_of(n, "n", low=0))
    return leaf(_frequencies(n, n, (n + 1) // 2, d, dtype), device, requires_grad)


@named
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DType | None = None,
    device: Device = None,
    requires_grad: bool = False,
) -> Tensor:
    """Those of `rfft`'s results.

    >>> wt.fft.rfftfreq(4).tolist()
    [0.0, 0.25, 0.5]
    """
    (n,) = shape_of(int_of(n, "n", low=0))
    return leaf(_frequencies(n, n // 2 + 1, n // 2 + 1, d, dtype), device, requires_grad)


def _frequencies(n: int, count: int, positive: int, d: float, dtype: DType | None) -> Value:
    dtype = chosen(dtype, float32)
    if not dtype.is_inexact:
        raise error(TypeError, f"needs a float or complex dtype, not {dtype.name}")
    span = n * float(d)
    return _multiples(count, positive, 1 / span if span else math.copysign(math.inf, span), dtype)


@fused
def _multiples(count: int, positive: int, step: float, dtype: DType) -> Value:
    """Of the step, by 0, 1, 2 and so on. After `positive` of them they count up to -1."""
    at = iota((count,), 0)
    signed = ew.where(ew.lt(at, positive), at, ew.sub(at, count))
    return ew.cast(ew.mul(ew.cast(signed, dtype.real.compute), step), dtype)


@named
@with_numpy_spellings
def fftshift(input: TensorLike, dim: Dims = None) -> Tensor:
    """Move frequency 0 to the middle of the dims, by default all of them.

    >>> wt.fft.fftshift([0, 1, 2, -2, -1]).tolist()
    [-2, -1, 0, 1, 2]
    """
    return _shifted(input, dim, 1)


@named
@with_numpy_spellings
def ifftshift(input: TensorLike, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`.

    >>> wt.fft.ifftshift([-2, -1, 0, 1, 2]).tolist()
    [0, 1, 2, -2, -1]
    """
    return _shifted(input, dim, -1)


def _shifted(input: TensorLike, dim: Dims, direction: int) -> Tensor:
    x = value_of(input)
    for each in range(len(x.shape)) if dim is None else ints_of(dim, "dim"):
        axis = real_axis(each, x.shape)
        x = roll(x, axis, direction * (x.shape[axis] // 2))
    return wrap(x)
