"""The transforms, which differ only in their kind, their direction and their default dims."""

from __future__ import annotations

from wgtensor.cells.base import wrap
from wgtensor.errors import error, named
from wgtensor.ops.arguments import Dims, TensorLike, axes_of, int_of, ints_of, one_of, real_axis
from wgtensor.ops.declaration import with_numpy_spellings
from wgtensor.ops.signals.spectra import signal_of, transformed
from wgtensor.primitives.fourier import Kind, Scaling
from wgtensor.tensor import Tensor


def _transform(
    kind: Kind, is_inverse: bool, input: TensorLike, s: Dims, dim: Dims, norm: str | None
) -> Tensor:
    one_of(norm, "norm", (None, "backward", "forward", "ortho"))
    x = signal_of(input)
    rank, sizes = len(x.shape), None if s is None else ints_of(s, "a length")
    if dim is None:
        if sizes is not None and len(sizes) > rank:
            raise error(ValueError, f"got {len(sizes)} lengths for a tensor of rank {rank}")
        dim = range(0 if sizes is None else rank - len(sizes), rank)
    axes = axes_of([real_axis(each, x.shape) for each in ints_of(dim, "dim")], rank)
    if sizes is not None and len(sizes) != len(axes):
        raise error(ValueError, f"got {len(sizes)} lengths for {len(axes)} dims")
    own = [x.shape[axis] for axis in axes]
    if kind == "to_real" and axes:
        own[-1] = 2 * (own[-1] - 1)
    lengths = [
        size if given == -1 else given for size, given in zip(own, sizes or own, strict=True)
    ]
    scaling: Scaling = "length" if is_inverse != (norm == "forward") else "none"
    scaling = "root" if norm == "ortho" else scaling
    return wrap(transformed(x, kind, axes, tuple(lengths), is_inverse, scaling))


def _one(n: int | None) -> Dims:
    return None if n is None else int_of(n, "n", low=1)


@named
@with_numpy_spellings
def fft(input: TensorLike, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The discrete Fourier transform along one dim.

    >>> wt.fft.fft([1, 2, 3, 4]).real.tolist()
    [10.0, -2.0, -2.0, -2.0]
    """
    return _transform("complex", False, input, _one(n), int_of(dim, "dim"), norm)


@named
@with_numpy_spellings
def fft2(
    input: TensorLike, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """`fft` along two dims.

    >>> wt.fft.fft2([[1, 2], [3, 4]]).real.tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _transform("complex", False, input, s, dim, norm)


@named
@with_numpy_spellings
def fftn(input: TensorLike, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`fft` along the dims, by default all of them.

    >>> wt.fft.fftn([[1, 2], [3, 4]]).real.tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _transform("complex", False, input, s, dim, norm)


@named
@with_numpy_spellings
def ifft(input: TensorLike, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`.

    >>> wt.fft.ifft([1, 2, 3, 4]).real.tolist()
    [2.5, -0.5, -0.5, -0.5]
    """
    return _transform("complex", True, input, _one(n), int_of(dim, "dim"), norm)


@named
@with_numpy_spellings
def ifft2(
    input: TensorLike, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `fft2`.

    >>> wt.fft.ifft2([[1, 2], [3, 4]]).real.tolist()
    [[2.5, -0.5], [-1.0, 0.0]]
    """
    return _transform("complex", True, input, s, dim, norm)


@named
@with_numpy_spellings
def ifftn(input: TensorLike, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`.

    >>> wt.fft.ifftn([[1, 2], [3, 4]]).real.tolist()
    [[2.5, -0.5], [-1.0, 0.0]]
    """
    return _transform("complex", True, input, s, dim, norm)


@named
@with_numpy_spellings
def rfft(input: TensorLike, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """`fft` of real numbers, without the negative frequencies, which are conjugates.

    >>> wt.fft.rfft([1, 2, 3, 4]).real.tolist()
    [10.0, -2.0, -2.0]
    """
    return _transform("from_real", False, input, _one(n), int_of(dim, "dim"), norm)


@named
@with_numpy_spellings
def rfft2(
    input: TensorLike, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """`fft2` of real numbers, without the last dim's negative frequencies.

    >>> wt.fft.rfft2([[1, 2], [3, 4]]).real.tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _transform("from_real", False, input, s, dim, norm)


@named
@with_numpy_spellings
def rfftn(input: TensorLike, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`fftn` of real numbers, without the last dim's negative frequencies.

    >>> wt.fft.rfftn([[1, 2], [3, 4]]).real.tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _transform("from_real", False, input, s, dim, norm)


@named
@with_numpy_spellings
def irfft(
    input: TensorLike, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """The inverse of `rfft`. Without `n`, the result's length is even.

    >>> wt.fft.irfft([6, 2, 2]).tolist()
    [3.0, 1.0, 1.0, 1.0]
    """
    return _transform("to_real", True, input, _one(n), int_of(dim, "dim"), norm)


@named
@with_numpy_spellings
def irfft2(
    input: TensorLike, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `rfft2`. Without `s`, the last length is even.

    >>> wt.fft.irfft2([[1, 2], [3, 4]]).tolist()
    [[2.5, -0.5], [-1.0, 0.0]]
    """
    return _transform("to_real", True, input, s, dim, norm)


@named
@with_numpy_spellings
def irfftn(input: TensorLike, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`. Without `s`, the last length is even.

    >>> wt.fft.irfftn([[1, 2], [3, 4]]).tolist()
    [[2.5, -0.5], [-1.0, 0.0]]
    """
    return _transform("to_real", True, input, s, dim, norm)


@named
@with_numpy_spellings
def hfft(input: TensorLike, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The real spectrum of a Hermitian signal, from the first half of that signal.

    >>> wt.fft.hfft([6, 2, 2]).tolist()
    [12.0, 4.0, 4.0, 4.0]
    """
    return _transform("to_real", False, input, _one(n), int_of(dim, "dim"), norm)


@named
@with_numpy_spellings
def hfft2(
    input: TensorLike, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """`hfft` along the last of two dims, and `fft` along the other.

    >>> wt.fft.hfft2([[1, 2], [3, 4]]).tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _transform("to_real", False, input, s, dim, norm)


@named
@with_numpy_spellings
def hfftn(input: TensorLike, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """`hfft` along the last of the dims, and `fft` along the others.

    >>> wt.fft.hfftn([[1, 2], [3, 4]]).tolist()
    [[10.0, -2.0], [-4.0, 0.0]]
    """
    return _transform("to_real", False, input, s, dim, norm)


@named
@with_numpy_spellings
def ihfft(
    input: TensorLike, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """The inverse of `hfft`.

    >>> wt.fft.ihfft([1, 2, 3, 4]).real.tolist()
    [2.5, -0.5, -0.5]
    """
    return _transform("from_real", True, input, _one(n), int_of(dim, "dim"), norm)


@named
@with_numpy_spellings
def ihfft2(
    input: TensorLike, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `hfft2`.

    >>> wt.fft.ihfft2([[1, 2], [3, 4]]).real.tolist()
    [[2.5, -0.5], [-1.0, 0.0]]
    """
    return _transform("from_real", True, input, s, dim, norm)


@named
@with_numpy_spellings
def ihfftn(input: TensorLike, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Tensor:
    """The inverse of `hfftn`.

    >>> wt.fft.ihfftn([[1, 2], [3, 4]]).real.tolist()
    [[2.5, -0.5], [-1.0, 0.0]]
    """
    return _transform("from_real", True, input, s, dim, norm)
