"""The standard's Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable

import wgtensor as wt
from wgtensor.tensor import Tensor

__all__ = [
    *("fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft"),
    *("irfft", "irfftn", "rfft", "rfftfreq", "rfftn"),
]

_Function = Callable[..., Tensor]


def _along_axis(function: _Function) -> _Function:
    return lambda x, /, *, n=None, axis=-1, norm="backward": function(x, n, axis, norm)


def _along_axes(function: _Function) -> _Function:
    return lambda x, /, *, s=None, axes=None, norm="backward": function(x, s, axes, norm)


def _shift(function: _Function) -> _Function:
    return lambda x, /, *, axes=None: function(x, axes)


fft, ifft, rfft = map(_along_axis, (wt.fft.fft, wt.fft.ifft, wt.fft.rfft))
irfft, hfft, ihfft = map(_along_axis, (wt.fft.irfft, wt.fft.hfft, wt.fft.ihfft))
fftn, ifftn = _along_axes(wt.fft.fftn), _along_axes(wt.fft.ifftn)
rfftn, irfftn = _along_axes(wt.fft.rfftn), _along_axes(wt.fft.irfftn)
fftshift, ifftshift = _shift(wt.fft.fftshift), _shift(wt.fft.ifftshift)
fftfreq, rfftfreq = wt.fft.fftfreq, wt.fft.rfftfreq
