"""Functions that wgtensor has no op for, from series and identities."""

from __future__ import annotations

import math

import wgtensor as wt
from wgtensor.nn.functional.arguments import floats
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import elementwise, implements

_SHIFT = 6  # How far the gamma functions' recurrence moves x, for Stirling's series to converge.


def _floating(x: Tensor) -> Tensor:
    return x if x.dtype.is_floating_point else x.float()


@implements("sinc")
@elementwise
def _sinc(x: Tensor) -> Tensor:
    """Whole turns come off before the product with pi, which would round them."""
    x = _floating(x)
    return wt.where(x == 0, 1.0, (x.fmod(2) * math.pi).sin() / math.pi / x)


@implements("special_entr")
@elementwise
def _entropy(x: Tensor) -> Tensor:
    x = _floating(x)
    return wt.where(x < 0, -math.inf, -x.xlogy(x))


@implements("special_xlog1py")
@elementwise
def _xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return wt.where((x == 0) & ~y.isnan(), 0.0, x * y.log1p())


@implements("logaddexp2")
@elementwise
def _logaddexp2(a: Tensor, b: Tensor) -> Tensor:
    gap = wt.where(a == b, 0.0, floats(a - b).abs())  # Equal infinities have no gap.
    return wt.maximum(a, b) + (-gap).exp2().log1p() / math.log(2)


@implements("erfinv")
@elementwise
def _erfinv(y: Tensor) -> Tensor:
    """Winitzki's estimate (2008) is within 0.2%, and one step of Halley's method cubes that."""
    size = _floating(y).abs()
    log_rest = (-size).log1p() + size.log1p()
    middle = 2 / (math.pi * 0.147) + log_rest / 2
    x = ((middle * middle - log_rest / 0.147).sqrt() - middle).clamp_min(0).sqrt()
    x = wt.where(size < 0.05, size * (math.sqrt(math.pi) / 2), x)
    excess = wt.where(size < 0.5, x.erf() - size, (1 - size) - x.erfc())
    step = excess * (x * x).exp() * (math.sqrt(math.pi) / 2)
    x = x - step / (1 + x * step)
    return wt.where(size == 1, math.inf, wt.where(size > 1, math.nan, x)).copysign(y)


def _reflected(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x` or, if that is negative, `1 - x`; and the angle for the reflection formula."""
    return wt.where(x < 0, 1 - x, x), (x - x.round()) * math.pi


@implements("lgamma")
@elementwise
def _lgamma(x: Tensor) -> Tensor:
    z, angle = _reflected(x := _floating(x))
    is_small = z < _SHIFT
    w = wt.where(is_small, z + _SHIFT, z)
    r = 1 / (w * w)
    series = (1 / 12 - r * (1 / 360 - r / 1260)) / w + 0.5 * math.log(2 * math.pi)
    # Dividing before the logarithm keeps large terms from cancelling near 1 and 2.
    shares = math.prod([(z + n) / w for n in range(1, _SHIFT)], start=z / w)
    value = (z - 0.5) * w.log() - wt.where(is_small, shares, 1.0).log() - w + series
    value = wt.where(x < 0, (math.pi / angle.sin().abs()).log() - value, value)
    return wt.where(x.isinf(), math.inf, wt.where((x == 1) | (x == 2), 0.0, value))


@implements("digamma")
@elementwise
def _digamma(x: Tensor) -> Tensor:
    z, angle = _reflected(x := _floating(x))
    w = z + _SHIFT
    r = 1 / (w * w)
    value = w.log() - 0.5 / w - r * (1 / 12 - r * (1 / 120 - r / 252))
    value = value - sum([1 / (z + n) for n in range(1, _SHIFT)], 1 / z)
    negative = wt.where(angle == 0, math.nan, value - math.pi / angle.tan())
    return wt.where(x < 0, negative, value)


@implements("polygamma")
def _polygamma(order: int, x: Tensor) -> Tensor:
    if order > 1:
        raise NotImplementedError("polygamma beyond n=1 is not implemented on the webgpu device")
    return _trigamma(x) if order else _digamma(x)


@elementwise
def _trigamma(x: Tensor) -> Tensor:
    z, angle = _reflected(x := _floating(x))
    w = z + _SHIFT
    r = 1 / (w * w)
    value = 1 / w + r / 2 + r / w * (1 / 6 - r * (1 / 30 - r / 42))
    value = sum([1 / (z + n).square() for n in range(_SHIFT)], value)
    return wt.where(x < 0, (math.pi / angle.sin()).square() - value, value)
