"""Cases for the Fourier transforms."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import Case, normal

# Every odd radix in one tile, several passes of tiles, and Bluestein's method.
_LENGTHS = (4 * 3 * 5 * 7, 2**14, 2 * 1009)


def _there_and_back(x: wt.Tensor, spectrum: wt.Tensor) -> tuple[wt.Tensor, wt.Tensor]:
    return wt.fft.rfft(x, norm="ortho"), wt.fft.irfft(spectrum, norm="ortho")


def transforms() -> Iterator[Case]:
    for dtype in (wt.float32, wt.float64):
        atol, is_double = 20 * wt.finfo(dtype).eps, dtype is wt.float64
        for length in _LENGTHS:
            x = normal(3, length)
            spectrum = np.fft.rfft(x, norm="ortho")
            name = f"rfft and irfft of {length} {dtype.name}"
            yield Case(name, _there_and_back, [x, spectrum], (spectrum, x), 0, atol, is_double)
