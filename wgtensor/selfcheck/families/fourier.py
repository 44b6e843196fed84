"""Cases for the Fourier transforms."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import Case, normal

# Every radix in one tile, several passes of tiles, and Bluestein's method.
_LENGTHS = (2 * 3 * 5 * 7, 2**14, 2 * 1009)


def _errors(dtype: wt.dtype, x: wt.Tensor, spectrum: wt.Tensor) -> tuple[wt.Tensor, wt.Tensor]:
    """There and back, in units of the dtype's precision."""
    x, spectrum, unit = x.to(dtype), spectrum.to(dtype.to_complex()), wt.finfo(dtype).eps
    there = wt.fft.rfft(x, norm="ortho") - spectrum
    back = wt.fft.irfft(spectrum, norm="ortho") - x
    return there.abs().float() / unit, back.abs().float() / unit


def transforms() -> Iterator[Case]:
    for dtype in (wt.float32, wt.float64):
        for length in _LENGTHS:
            x = normal(3, length)
            spectrum = np.fft.rfft(x, norm="ortho")
            zeros = np.zeros(spectrum.shape), np.zeros(x.shape)
            name = f"rfft and irfft of {length} {dtype.name}"
            yield Case(name, partial(_errors, dtype), [x, spectrum], zeros, atol=20)
