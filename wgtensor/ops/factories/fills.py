"""The methods that fill a tensor with random draws."""

from __future__ import annotations

import math
from typing import Self

import numpy as np

from wgtensor.cells.base import TensorBase
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float16, float32, float64
from wgtensor.errors import error, named
from wgtensor.kernels.layout import Shape
from wgtensor.ops.arguments import TensorLike, as_scalar, float_of, tensor_of
from wgtensor.ops.factories.bounds import at_least, before, finite_number, nearest
from wgtensor.ops.factories.draws import between, each_part, floats, precision_of, rounded_within
from wgtensor.ops.factories.generator import Generator
from wgtensor.ops.factories.random import bernoulli, normal
from wgtensor.primitives import elementwise as ew

_HALF_STEP = {float32: 2.0**-25, float64: 2.0**-54}  # Between neighbouring uniform draws.


@fused
def _placed_in_range(offsets: Value, low: float, high: float) -> Value:
    """`low + offsets`, kept within [low, high).

    Rounding to nearest gives each end half the share of the values between. So the draws that
    round up to `high` go to `low`, which evens that out.
    """
    dtype = offsets.dtype
    least, most = at_least(low, dtype), before(nearest(high, dtype), dtype)
    if least > most:  # The range is empty, or narrower than the dtype's steps.
        least = most = least if least < high else nearest(low, dtype)
    draws = ew.add(offsets, low)
    return ew.where(between(draws, least, most), draws, least)


def _uniform(levels: Value, a: float, b: float) -> Value:
    largest = float(np.finfo(levels.dtype.numpy).max)
    if b - a <= largest:
        return _placed_in_range(ew.mul(levels, b - a), a, b)
    # The width overflows, but half of it does not.
    return ew.mul(_placed_in_range(ew.mul(levels, min(b / 2 - a / 2, largest)), a / 2, b / 2), 2)


def _waits(rate: float, shape: Shape, generator: Generator | None, dtype: DType) -> Value:
    """Exponential draws, none of them 0."""
    levels = floats("uniform", shape, generator, dtype)
    # Half of the uniform draw's smallest step stands in for 0, whose logarithm callers take.
    levels = ew.maximum(levels, _HALF_STEP[levels.dtype])
    draws = ew.div(ew.apply("log1p", ew.neg(levels)), -float(rate))
    if 2.0**100 < rate < math.inf:  # The smallest draws could underflow.
        draws = ew.where(ew.le(draws, 0), _tiny(dtype), draws)
    return draws


def _tiny(dtype: DType) -> float:
    return float(np.finfo(precision_of(dtype).numpy).smallest_normal)


def _require_positive(number: float, name: str) -> None:
    if not number > 0:
        raise error(ValueError, f"{name} must be positive, not {number}")


class RandomMethods(TensorBase):
    __slots__ = ()

    @named
    def uniform_(
        self, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with draws that are uniform on [a, b), in each part of a complex number.

        >>> bool((wt.empty(100).uniform_(2, 3) >= 2).all())
        True
        """
        shape, dtype = self._shape, self._dtype
        a, b = (
            finite_number(a, "a", precision_of(dtype)),
            finite_number(b, "b", precision_of(dtype)),
        )
        if a > b:
            raise error(ValueError, f"the range from {a} to {b} is empty")
        self._require_writable()
        draws = each_part(lambda: _uniform(floats("uniform", shape, generator, dtype), a, b), dtype)
        self._assign(rounded_within(draws, a, b, dtype))
        return self

    @named
    def normal_(
        self, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with normal draws.

        >>> wt.empty(2).normal_(5.0, 0.0)
        tensor([5., 5.])
        """
        self._require_writable()
        if not self._dtype.is_complex:
            float_of(self)
        self._assign(
            normal(mean, std, self._shape, generator=generator, dtype=self._dtype)._value()
        )
        return self

    @named
    def log_normal_(
        self, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with draws whose logarithms are normal, with this mean and deviation.

        >>> bool((wt.empty(100).log_normal_() > 0).all())
        True
        """
        _require_positive(std, "std")
        self._require_writable()
        dtype = float_of(self).dtype
        logs = normal(mean, std, self._shape, generator=generator, dtype=dtype.compute)
        self._assign(ew.cast(ew.exp(logs._value()), dtype))
        return self

    @named
    def bernoulli_(self, p: TensorLike = 0.5, *, generator: Generator | None = None) -> Self:
        """Fill with 1 with the probability `p`, else with 0.

        >>> wt.empty(2).bernoulli_(1.0)
        tensor([1., 1.])
        """
        self._require_writable()
        self._assign(bernoulli(tensor_of(self), p, generator=generator)._value())
        return self

    @named
    def exponential_(self, lambd: float = 1.0, *, generator: Generator | None = None) -> Self:
        """Fill with exponential draws of rate `lambd`, none of them 0.

        >>> bool((wt.empty(100).exponential_() > 0).all())
        True
        """
        dtype = self._dtype
        _require_positive(lambd, "lambd")
        if lambd < _tiny(dtype):
            name = precision_of(dtype).name
            raise error(ValueError, f"lambd={lambd} gives draws too large for {name}")
        if dtype.is_complex:
            raise error(TypeError, f"needs real numbers, not {dtype.name}")
        self._require_writable()
        draws = _waits(lambd, self._shape, generator, dtype)
        if dtype is float16:
            draws = ew.maximum(draws, 2.0**-24)  # Anything smaller would be rounded to 0.
        self._assign(ew.cast(draws, dtype))
        return self

    @named
    def geometric_(self, p: float, *, generator: Generator | None = None) -> Self:
        """Fill with the number of trials up to a first success, if each has the probability `p`.

        A count that is too large for an integer dtype becomes its largest value.

        >>> bool((wt.empty(100).geometric_(0.5) >= 1).all())
        True
        """
        dtype = self._dtype
        if as_scalar(p) is None or not 0 < p < 1:
            raise error(ValueError, f"p must be between 0 and 1, not {p}")
        if dtype.is_complex:
            raise error(TypeError, f"needs real numbers, not {dtype.name}")
        self._require_writable()
        is_long = dtype.itemsize >= 4 and dtype is not float32  # float32 would skip some counts.
        waits = _waits(-math.log1p(-p), self._shape, generator, float64 if is_long else float32)
        trials = ew.apply("ceil", waits)
        if not dtype.is_floating_point:
            trials = ew.minimum(trials, float(dtype.highest))
        self._assign(ew.cast(trials, dtype))
        return self

    @named
    def cauchy_(
        self, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
    ) -> Self:
        """Fill with Cauchy draws, half of which lie within `sigma` of the median.

        >>> bool(wt.empty(100).cauchy_().isfinite().all())
        True
        """
        _require_positive(sigma, "sigma")
        self._require_writable()
        levels = floats("uniform", self._shape, generator, float_of(self).dtype)
        # The middle of each draw's interval is never at a pole.
        angles = ew.mul(ew.add(ew.sub(levels, 0.5), _HALF_STEP[levels.dtype]), math.pi)
        self._assign(ew.cast(ew.add(ew.mul(ew.apply("tan", angles), sigma), median), self._dtype))
        return self
