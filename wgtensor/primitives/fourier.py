"""The discrete Fourier transform. It is linear, and its gradient is the transform the other way."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from wgtensor.core.lazy import fused
from wgtensor.core.primitive import Primitive, bind
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.kernels import fft
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import require_countable
from wgtensor.kernels.layout import replaced
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import iota

Kind = Literal["complex", "from_real", "to_real"]
# What a transform of n elements is divided by: 1, the root of n, or n.
Scaling = Literal["none", "root", "length"]


@dataclass(slots=True, unsafe_hash=True)
class Fourier(Primitive):
    """A transform over `axes`, of the `lengths`. With `is_inverse` its exponent is positive.

    Real numbers have a spectrum that is its own conjugate when mirrored. So the kinds for them give
    or take only the first `length // 2 + 1` frequencies along the last of the axes.
    """

    kind: Kind
    axes: tuple[int, ...]
    lengths: tuple[int, ...]
    is_inverse: bool
    scaling: Scaling

    def spec(self, x: Typed) -> Spec:
        if self.kind == "complex":
            return Spec(x.shape, x.dtype)
        axis, length = self.axes[-1], self.lengths[-1]
        if self.kind == "to_real":
            return Spec(replaced(x.shape, axis, length), x.dtype.real)
        return Spec(replaced(x.shape, axis, length // 2 + 1), x.dtype.to_complex())

    def run(self, x: Array) -> Expr:
        shape, dtype = self.spec(x)
        if 0 in shape:
            return constant(0, dtype, shape)
        require_countable(shape)
        last = {"complex": fft.complex_fft, "from_real": fft.from_real, "to_real": fft.to_real}
        launchers = [*[fft.complex_fft] * (len(self.axes) - 1), last[self.kind]]
        steps = list(zip(launchers, self.axes, map(operator.index, self.lengths), strict=True))
        for launcher, axis, length in steps if self.kind == "to_real" else steps[::-1]:
            divisor = {"none": 1, "root": math.sqrt(length), "length": length}[self.scaling]
            x = launcher(x, axis, length, self.is_inverse, 1 / divisor)
        return x

    def gradient(self, position: int, g: Value, out: Any, x: Typed) -> Value:
        back, axis, length = (
            replace(self, is_inverse=not self.is_inverse),
            self.axes[-1],
            self.lengths[-1],
        )
        if self.kind == "from_real":
            return bind(replace(back, kind="to_real"), _weighted(g, axis, length, 0.5))
        if self.kind == "to_real":
            return _weighted(bind(replace(back, kind="from_real"), g), axis, length, 2.0)
        return bind(back, g)

    def batch(self, size: int, mapped: Sequence[bool], x: Value) -> Value:
        return bind(replace(self, axes=tuple([axis + 1 for axis in self.axes])), x)


@fused
def _weighted(spectrum: Value, axis: int, length: int, weight: float) -> Value:
    """Weigh the frequencies that also stand for their mirror images, and so count twice."""
    frequency = iota(spectrum.shape, axis)
    has_image = ew.logical_and(ew.lt(0, frequency), ew.lt(frequency, (length + 1) // 2))
    parts = [ew.mul(part(spectrum), weight) for part in (ew.real, ew.imag)]
    return ew.where(has_image, ew.make_complex(*parts), spectrum)
