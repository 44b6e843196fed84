"""From any input to the Fourier primitive's: its dtype, and its lengths."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.errors import error
from wgtensor.ops.arguments import as_float
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.views import resized

if TYPE_CHECKING:
    from wgtensor.primitives.fourier import Kind, Scaling


def signal_of(input: object) -> Value:
    x = as_float(input)
    if x.dtype.is_half:
        raise error(
            TypeError, f"no complex dtype goes with {x.dtype.name}; convert it with float()"
        )
    return x


def transformed(
    x: Value,
    kind: Kind,
    axes: tuple[int, ...],
    lengths: tuple[int, ...],
    is_inverse: bool,
    scaling: Scaling,
) -> Value:
    from wgtensor.primitives.fourier import Fourier  # Its launchers load at their first use.

    if kind == "from_real" and x.dtype.is_complex:
        raise error(TypeError, f"needs real numbers, not {x.dtype.name}")
    if kind != "complex" and not axes:
        raise error(ValueError, "needs at least one dim to transform")
    if kind != "from_real":
        x = ew.cast(x, x.dtype.to_complex())
    for axis, length in zip(axes, lengths, strict=True):
        if length < 1:
            raise error(ValueError, f"cannot transform {length} points along dim {axis}")
        x = resized(x, axis, length // 2 + 1 if kind == "to_real" and axis == axes[-1] else length)
    return bind(Fourier(kind, axes, lengths, is_inverse, scaling), x) if axes else x
