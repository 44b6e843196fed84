"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from wgtensor.cells.base import wrap
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.ops.arguments import TensorLike, int_of, one_of, promoted, tensor_beside, value_of
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import require
from wgtensor.ops.shapes.joining import stack
from wgtensor.ops.shapes.padding import PAD_MODES, padded
from wgtensor.ops.signals.spectra import signal_of, transformed
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import views

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

SMALLEST_ENVELOPE = 1e-11  # As in PyTorch.


class _Framing(NamedTuple):
    size: int
    hop: int
    window_size: int
    window: Value  # In the middle of `size` zeros.


def _framing(
    n_fft: int, hop_length: int | None, win_length: int | None, window: object, dtype: DType
) -> _Framing:
    size = int_of(n_fft, "n_fft", low=1)
    hop = int_of(size // 4 if hop_length is None else hop_length, "hop_length", low=1)
    width = size if win_length is None else int_of(win_length, "win_length", low=1)
    if width > size:
        raise error(ValueError, f"win_length must be at most n_fft, {size}, not {width}")
    weights: Value = constant(1, dtype, (width,))
    if window is not None:
        weights = tensor_beside(window, wrap(weights))._value()
    if weights.shape != (width,):
        raise error(ValueError, f"the window must have shape ({width},), not {weights.shape}")
    if width < size:
        before = (size - width) // 2
        weights = padded(wrap(weights), 0, before, size - width - before, "constant")._value()
    return _Framing(size, hop, width, weights)


def _times(x: Value, window: Value) -> Value:
    return ew.mul(*promoted(wrap(x), wrap(window)))


@op(method=True)
def stft(
    input: TensorLike,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: TensorLike | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectra of a signal's overlapping frames, of shape `(batch?, frequencies, frames)`.

    >>> wt.stft(wt.arange(6.0), 4, 2, center=False, return_complex=True).real.tolist()
    [[6.0, 14.0], [-2.0, -2.0], [-2.0, -2.0]]
    """
    x = value_of(input)
    if not x.dtype.is_inexact:
        raise error(TypeError, f"needs floats or complex numbers, not {x.dtype.name}")
    if len(x.shape) not in (1, 2):
        raise error(ValueError, f"needs a signal or a batch of them, not shape {x.shape}")
    size, hop, width, weights = _framing(n_fft, hop_length, win_length, window, x.dtype.real)
    is_complex, last = x.dtype.is_complex or weights.dtype.is_complex, len(x.shape) - 1
    if return_complex is None and not is_complex:
        raise error(ValueError, "a real signal needs return_complex, which is best True")
    if onesided and is_complex:
        raise error(ValueError, "a complex signal or window has no one-sided spectrum")
    if center and align_to_window is not None:
        raise error(ValueError, "align_to_window is only for center=False")
    signal = wrap(x)
    if center:
        one_of(pad_mode, "pad_mode", PAD_MODES)
        signal = padded(signal, last, size // 2, size // 2, pad_mode)
    if signal.shape[last] < size:
        raise error(ValueError, f"a frame of {size} does not fit a signal of {signal.shape[last]}")
    if align_to_window and width < size:
        before = (size - width) // 2
        signal = padded(signal, last, before, size - width - before, "constant")
    frames = signal_of(wrap(_times(signal.unfold(last, size, hop)._value(), weights)))
    is_halved = not is_complex if onesided is None else onesided
    spectra = transformed(
        frames,
        "from_real" if is_halved else "complex",
        (last + 1,),
        (size,),
        False,
        "root" if normalized else "none",
    )
    spectra = views.move_axis(spectra, last + 1, last)
    if return_complex is None or return_complex:
        return wrap(spectra)
    return stack([wrap(ew.real(spectra)), wrap(ew.imag(spectra))], -1)


@op(method=True)
def istft(
    input: TensorLike,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: TensorLike | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to these spectra. The windows must leave no gap.

    >>> spectra = wt.stft(wt.arange(6.0), 4, 2, return_complex=True)
    >>> wt.istft(spectra, 4, 2).tolist()
    [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
    """
    x = value_of(input)
    if not x.dtype.is_complex:
        raise error(TypeError, f"needs complex spectra, not {x.dtype.name}")
    if len(x.shape) not in (2, 3) or 0 in x.shape[-2:]:
        raise error(ValueError, f"needs shape (batch?, frequencies, frames), not {x.shape}")
    size, hop, width, weights = _framing(n_fft, hop_length, win_length, window, x.dtype.real)
    if hop > width:
        raise error(ValueError, f"hop_length must be at most win_length, {width}, not {hop}")
    (frequencies, count), last = x.shape[-2:], len(x.shape) - 1
    is_halved = frequencies != size if onesided is None else onesided
    if frequencies != (expected := size // 2 + 1 if is_halved else size):
        raise error(ValueError, f"n_fft={size} needs {expected} frequencies, not {frequencies}")
    if return_complex and is_halved:
        raise error(ValueError, "a one-sided spectrum has no complex signal")
    if weights.dtype.is_complex and not return_complex:
        raise error(ValueError, "a complex window needs return_complex=True")
    frames = transformed(
        views.move_axis(x, last, last - 1),
        "complex" if return_complex else "to_real",
        (last,),
        (size,),
        True,
        "root" if normalized else "length",
    )
    frames = _times(frames, weights)
    weights = ew.cast(weights, frames.dtype if weights.dtype.is_complex else frames.dtype.real)
    squares = views.broadcast(ew.mul(weights, weights), (count, size))
    start = size // 2 if center else 0
    available = size + hop * (count - 1) - start
    wanted = available - start if length is None else int_of(length, "length", low=1)
    kept = min(wanted, available)
    envelope = views.narrow(_overlapped(squares, hop), 0, start, kept)
    is_covered = ew.logical_not(ew.lt(ew.absolute(envelope), SMALLEST_ENVELOPE))
    require(is_covered, "the windows leave a gap, where their squares sum to nearly 0")
    signal = wrap(views.narrow(_overlapped(frames, hop), last - 1, start, kept)) / wrap(envelope)
    return wrap(views.resized(signal._value(), last - 1, wanted))


def _overlapped(frames: Value, hop: int) -> Value:
    """The sum of the frames, each starting `hop` after the one before.

    Block b of frame f lands on block f + b, so this sums the antidiagonals of a table of blocks.
    With zeros after each of its rows, those are the columns of a table whose rows are one shorter.
    """
    *batch, count, size = frames.shape
    rank, blocks = len(batch), -(-size // hop)
    table = views.reshape(
        views.resized(frames, rank + 1, blocks * hop), (*batch, count, blocks, hop)
    )
    if blocks < count:  # The fewer rows, the fewer zeros.
        table = views.move_axis(table, rank + 1, rank)
    rows, columns = min(count, blocks), count + blocks - 1
    table = views.reshape(
        views.resized(table, rank + 1, columns + 1), (*batch, rows * (columns + 1) * hop)
    )
    skewed = views.reshape(
        views.resized(table, rank, rows * columns * hop), (*batch, rows, columns * hop)
    )
    return wrap(skewed).sum(rank)._value()
