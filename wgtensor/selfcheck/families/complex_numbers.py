"""Cases for complex numbers: their functions, at the ends of the range too, and their views."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import ROUNDING, Case, normal, whole

_FUNCTIONS = {
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "tanh": np.tanh,
    "acos": np.arccos,
    "atanh": np.arctanh,
}


def _written_through_views(z: wt.Tensor) -> wt.Tensor:
    z.real[::2] = 0
    z.conj()[1:].mul_(1j)
    return z


def functions() -> Iterator[Case]:
    real, imag = normal(2, 1000)
    z = real + 1j * imag
    on_cuts = np.array([-2, 2, complex(-2, -0.0), complex(2, -0.0), complex(np.inf, 1)])
    points = np.concatenate([z, on_cuts])
    for name, reference in _FUNCTIONS.items():
        with np.errstate(all="ignore"):
            expected = reference(points)
        yield Case(f"{name} of complex64", getattr(wt, name), [points], expected, ROUNDING)
    yield Case("log of complex128", wt.log, [z], np.log(z), 1e-14, is_double=True)

    sides = np.array([3 + 4j, 4 - 3j])
    for scale in (2.0**-145, 2.0**125):
        a, b = sides * scale, sides[::-1] * scale
        yield Case(f"division near {scale:.0e}", wt.div, [a, b], a / b, ROUNDING)
        yield Case(f"abs near {scale:.0e}", wt.abs, [a], abs(a), ROUNDING)

    real, imag = whole(2, 1001)
    expected = np.where(np.arange(1001) % 2, real, 0) + 1j * imag
    expected[1:] *= -1j
    yield Case("writes through views", _written_through_views, [real + 1j * imag], expected)
