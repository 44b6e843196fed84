"""The 8-bit float types of safetensors, each as a table of its 256 values. float32 holds all."""

from __future__ import annotations

import functools

import numpy as np
import numpy.typing as npt

# For each signed type: its number of mantissa bits, its exponent's bias, and its NaN codes.
# The FNUZ types have no -0, and use its code for their one NaN.
_SIGNED = {
    "F8_E4M3": (3, 7, [0x7F, 0xFF]),
    "F8_E5M2": (2, 15, [0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF]),
    "F8_E4M3FNUZ": (3, 8, [0x80]),
    "F8_E5M2FNUZ": (2, 16, [0x80]),
}
KINDS = (*_SIGNED, "F8_E8M0")


@functools.cache
def table(kind: str) -> npt.NDArray[np.float32]:
    """The value of each byte."""
    codes = np.arange(256)
    if kind == "F8_E8M0":  # A bare exponent, used for scales.
        return np.where(codes == 0xFF, np.nan, 2.0 ** (codes - 127)).astype("<f4")
    bits, bias, nans = _SIGNED[kind]
    exponent, mantissa = np.divmod(codes & 0x7F, 1 << bits)
    # The exponent 0 marks a denormal, which has no leading 1 and the scale of the exponent 1.
    values = ((exponent > 0) + mantissa / (1 << bits)) * 2.0 ** (np.maximum(exponent, 1) - bias)
    if kind == "F8_E5M2":  # No other type has infinities.
        values[[0x7C, 0xFC]] = np.inf
    values[nans] = np.nan
    return np.array(np.where(codes & 0x80, -values, values), np.dtype("<f4"))
