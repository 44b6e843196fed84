"""Discrete Fourier transforms of any length, as in `torch.fft`.

A transform pads its input with zeros, or cuts it, to the length `n` or the lengths `s`. `norm` says
which direction divides by the length: "backward", the default, or "forward". With "ortho", both
divide by its root. Integers count as float32, and halves are refused.
"""

from wgtensor.fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from wgtensor.fft.transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]
