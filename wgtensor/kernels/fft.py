"""Fourier transforms of any length along one axis: complex, from real numbers, and to them.

In each, `is_inverse` makes the exponent positive, and the result is multiplied by `scale`. A length
is a plain int, since its factors choose the passes.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from wgtensor.dtypes import DType, bool_, float32
from wgtensor.errors import OutOfMemoryError, error
from wgtensor.kernels import fft_passes
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import concatenate, copy, fill
from wgtensor.kernels.expression import (
    Apply,
    Expr,
    Position,
    narrowed,
    relayout,
    with_ints,
)
from wgtensor.kernels.fft_passes import Roots, is_smooth, passes, roots_for, smooth_length
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import Layout, Shape, moved_axes, replaced, row_major, without
from wgtensor.kernels.splitting import Limit, capacity, pieces


def complex_fft(x: Array, axis: int, length: int, is_inverse: bool, scale: float) -> Array:
    def transform(piece: Array) -> Array:
        return _complex(piece, axis, length, is_inverse, scale)

    return _by_lines(transform, x, axis, length, x.dtype, _working_length(length, x.dtype))


def from_real(x: Array, axis: int, length: int, is_inverse: bool, scale: float) -> Array:
    """The first `length // 2 + 1` frequencies. The others are their conjugates."""
    rows = _from_odd_rows if length % 2 else _from_even_rows
    return _real(rows, x, axis, length, is_inverse, scale)


def to_real(x: Array, axis: int, length: int, is_inverse: bool, scale: float) -> Array:
    """From such frequencies. It ignores the imaginary part of one that is its own mirror image."""
    rows = _to_odd_rows if length % 2 else _to_even_rows
    return _real(rows, x, axis, length, is_inverse, scale)


def _working_length(length: int, dtype: DType) -> int:
    """Bluestein's method needs twice the length. Its rounding errors spread over all of that, and
    grow with its logarithm. So in float32, more padding holds a long transform's error level."""
    if is_smooth(length):
        return length
    twelfths = max(12, length.bit_length() + 4) if dtype.real is float32 else 12
    return smooth_length((2 * length - 1) * twelfths // 12)


def _by_lines(
    transform: Callable[[Array], Array],
    x: Array,
    axis: int,
    result_length: int,
    dtype: DType,
    working_length: int,
) -> Array:
    """Transform as many lines at a time as fit a binding, at `working_length` complex numbers."""
    most, shape = capacity(dtype.to_complex()), x.shape
    if working_length > most:
        needed = f"a transform of dim size {max(shape[axis], result_length):,}"
        limit = f"the {most:,} {dtype.to_complex().name} that this adapter can bind at once"
        raise error(OutOfMemoryError, f"{needed} works on {working_length:,} numbers, past {limit}")
    if prod(without(shape, axis)) * working_length <= most:
        return transform(x)
    result = empty(replaced(shape, axis, result_length), dtype)
    others = without(tuple(range(len(shape))), axis)
    for piece in pieces(replaced(shape, axis, 1), limits=[Limit(others, most // working_length)]):
        part = piece._replace(shape=replaced(piece.shape, axis, shape[axis])).of(x)
        target = piece._replace(shape=replaced(piece.shape, axis, result_length)).of(result)
        fill([target], [transform(part)])
    return result


def _complex(
    x: Expr, axis: int, length: int, is_inverse: bool, scale: float, roots: Roots | None = None
) -> Array:
    if length == 1:  # No norm scales this.
        return copy(x)
    if is_smooth(length):
        return passes(x, axis, length, roots or roots_for(length, x.dtype), is_inverse, scale)
    return _bluestein(x, axis, length, is_inverse, scale)


def _bluestein(x: Expr, axis: int, length: int, is_inverse: bool, scale: float) -> Array:
    """As `2 j k = j² + k² - (k - j)²`, the transform is a convolution with a chirp, between two
    products with its conjugate. FFTs of a smooth length do the convolution."""
    dtype, padded = x.dtype, _working_length(length, x.dtype)
    roots, chirp = roots_for(padded, dtype), fft_passes.chirp(length, padded, dtype)

    def times(values: Expr, table: Array, conjugates: bool) -> Expr:
        factor: Expr = table.seen_as(_along(values.shape, axis))
        return Apply("mul", dtype, values, Apply("conj", dtype, factor) if conjugates else factor)

    zeros = constant(0, dtype, replaced(x.shape, axis, padded - length))
    shape = replaced(x.shape, axis, padded)
    spread = concatenate([times(x, chirp, is_inverse), zeros], axis, shape)
    spectrum = passes(spread, axis, padded, roots, False, 1)
    # The chirp is even, so its conjugate's transform is its transform's conjugate.
    response = passes(chirp, 0, padded, roots, False, scale / padded)
    convolved = passes(times(spectrum, response, not is_inverse), axis, padded, roots, True, 1)
    return copy(times(narrowed(convolved, axis, 0, length), chirp, is_inverse))


def _along(shape: Shape, axis: int) -> Layout:
    return Layout(shape, replaced((0,) * len(shape), axis, 1))


def _real(
    rows: Callable[[Array, int, bool, float], Array],
    x: Array,
    axis: int,
    length: int,
    is_inverse: bool,
    scale: float,
) -> Array:
    last, count = len(x.shape) - 1, length // 2 + 1
    dtype, result_length = (
        (x.dtype.real, length) if x.dtype.is_complex else (x.dtype.to_complex(), count)
    )
    working = max(count, _working_length(length if length % 2 else length // 2, dtype))
    x = x.seen_as(x.layout.permute(moved_axes(last + 1, axis, last)))
    result = _by_lines(
        lambda piece: rows(piece, length, is_inverse, scale), x, last, result_length, dtype, working
    )
    return result.seen_as(result.layout.permute(moved_axes(last + 1, last, axis)))


def _from_even_rows(x: Array, length: int, is_inverse: bool, scale: float) -> Array:
    pairs = _as_pairs(x)
    roots = roots_for(length, pairs.dtype)
    if not fft_passes.takes_one_real_pass(length // 2, pairs.dtype):
        pairs = _complex(pairs, len(x.shape) - 1, length // 2, False, 1, roots)
    return fft_passes.real_pass(pairs, roots, False, is_inverse, scale / 2)


def _to_even_rows(x: Array, length: int, is_inverse: bool, scale: float) -> Array:
    roots = roots_for(length, x.dtype)
    pairs = fft_passes.real_pass(x, roots, True, not is_inverse, scale)
    if not fft_passes.takes_one_real_pass(length // 2, x.dtype):
        pairs = _complex(pairs, len(x.shape) - 1, length // 2, True, 1, roots)
    return Array(pairs.buffer, x.dtype.real, row_major((*x.shape[:-1], length)))


def _as_pairs(x: Array) -> Array:
    """Each two neighbours as a complex number, where they lie if they are aligned for it."""
    (*others, length), (*strides, last), offset = x.layout
    strides = [stride if size > 1 else 0 for size, stride in zip(others, strides, strict=True)]
    is_aligned = last == 1 and not any(number % 2 for number in (offset, *strides))
    if not is_aligned or x.buffer is None or x.buffer.oversized:
        return _as_pairs(copy(x))
    halved = Layout((*others, length // 2), (*[stride // 2 for stride in strides], 1), offset // 2)
    return Array(x.buffer, x.dtype.to_complex(), halved)


def _from_odd_rows(x: Array, length: int, is_inverse: bool, scale: float) -> Array:
    last = len(x.shape) - 1
    whole = _complex(_as_complex(x), last, length, is_inverse, scale)
    return copy(_with_real_start(narrowed(whole, last, 0, length // 2 + 1)))


def _to_odd_rows(x: Array, length: int, is_inverse: bool, scale: float) -> Array:
    last = len(x.shape) - 1
    mirrored = relayout(narrowed(x, last, 1, length // 2), lambda layout: layout.flip(last))
    halves = [_with_real_start(x), Apply("conj", x.dtype, mirrored)]
    whole = concatenate(halves, last, (*x.shape[:-1], length))
    return copy(Apply("real", x.dtype.real, _complex(whole, last, length, is_inverse, scale)))


def _as_complex(x: Expr) -> Expr:
    return Apply("complex", x.dtype.to_complex(), x, constant(0, x.dtype, x.shape))


def _with_real_start(x: Expr) -> Expr:
    is_first = with_ints("eq", bool_, Position(_along(x.shape, len(x.shape) - 1)), 0)
    return Apply("select_word", x.dtype, is_first, _as_complex(Apply("real", x.dtype.real, x)), x)
