"""The complex FFT of a length whose prime factors are at most 7, and its tables of roots."""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

from wgtensor.dtypes import WORD_MASK, DType, complex64, to_bits
from wgtensor.gpu import device as devices
from wgtensor.gpu.plan import Recording
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty, launch, state
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.storage import constant_arguments
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD, arithmetic_factor

_HALF_PI = 0x1_921FB544_42D18469_898CC517  # Times 2**96.
_PRIMES = (7, 5, 3, 2)
_TILE_BYTES = 2**13  # A workgroup has two tiles, which fill the 16 KiB that every adapter has.
_SECTOR_BYTES = 32  # The least that a GPU loads, so a tile takes as many neighbouring columns.
_TILE_WORKGROUP = 128


class Roots(NamedTuple):
    """exp(-2 pi i k / period), up to half the period. It serves any length that divides that."""

    table: Array
    period: int

    def arguments(self) -> dict[str, Any]:
        return {"roots": self.table.buffer, "period": self.period}


# A table costs less than one pass, so none outlives its plan. All transforms in the plan share it.
_recorded: weakref.WeakKeyDictionary[Recording, dict[tuple[int, DType], Roots]]
_recorded = weakref.WeakKeyDictionary()


def roots_for(period: int, dtype: DType) -> Roots:
    known = {} if state.recording is None else _recorded.setdefault(state.recording, {})
    if (period, dtype) not in known:
        table = empty((period // 2 + 1,), dtype)
        _fill_roots(table, period // (2 * math.gcd(period, 4)) + 1, period, 0)
        known[period, dtype] = Roots(table, period)
    return known[period, dtype]


def chirp(length: int, padded: int, dtype: DType) -> Array:
    """exp(-pi i k² / length) at each place k modulo `padded`, for |k| < length, and else 0."""
    table = empty((padded,), dtype)
    _fill_roots(table, padded // 2 + 1, 2 * length, length)
    return table


def _fill_roots(table: Array, threads: int, period: int, chirp_length: int) -> None:
    arguments = {"out": table.buffer, "length": table.shape[0], "period": period}
    arguments |= {"chirp_length": chirp_length}
    # The angle of a quarter of a step, in fixed point, with a word more than a real number has.
    unit = (_HALF_PI >> 32 * (2 - table.dtype.real.words)) // period
    arguments |= {f"unit{word}": unit >> 32 * word & WORD_MASK for word in range(3)}
    work = threads * (4 * SCATTERED_WORD + 2 * FUNCTION * table.dtype.words**2)
    launch("fft_roots", threads, {"number": table.dtype.wgsl}, arguments, work)


def scale_arguments(scale: float, dtype: DType) -> dict[str, Any]:
    return constant_arguments("scale", to_bits(scale, dtype.real), dtype.real)


def _prime_factors(length: int) -> list[int]:
    """The small ones alone, the largest first."""
    factors = []
    for prime in _PRIMES:
        while length % prime == 0:
            factors.append(prime)
            length //= prime
    return factors


def is_smooth(length: int) -> bool:
    return math.prod(_prime_factors(length)) == length


def smooth_length(least: int) -> int:
    """A length from `least` up to a quarter more. It is nearly all twos, which round least."""
    odd_parts = (1, 3, 5, 7)
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in odd_parts)


def _largest_even_radix(dtype: DType) -> int:
    return 8 if dtype is complex64 else 4


def _radices(length: int, dtype: DType) -> list[int]:
    """Its butterflies. The twos come last, where they join the longest runs of neighbours."""
    factors, even = _prime_factors(length), _largest_even_radix(dtype)
    count, spare = divmod(factors.count(2), even.bit_length() - 1)
    return [x for x in factors if x > 2] + [2**spare] * (spare > 0) + [even] * count


def _tiled_radices(length: int, inner: int, dtype: DType) -> list[int]:
    """The fewest factors that each fit a tile, beside enough neighbours to load whole sectors."""
    tile, neighbours = _TILE_BYTES // dtype.itemsize, _SECTOR_BYTES // dtype.itemsize
    if length <= (tile if inner == 1 else tile // neighbours):
        return [length]
    parts = [length]
    while max(parts) > tile // neighbours:
        parts = [1] * (len(parts) + 1)
        for prime in _prime_factors(length):
            parts[parts.index(min(parts))] *= prime
    return parts


def source_arguments(x: Expr, shape: tuple[int, int, int]) -> dict[str, Any]:
    """For a kernel that reads `x` in that shape through strides. It is copied if it must be."""
    if not isinstance(x, Array) or x.buffer is None or x.buffer.oversized:
        x = copy(x)
    layout: Layout | None = x.layout.reshape(shape)
    if layout is None:
        return source_arguments(copy(x), shape)
    strides = [stride & WORD_MASK for stride in layout.strides]
    names = ("outer_stride", "stride", "inner_stride")
    return {"source": x.buffer, "offset": layout.offset, **dict(zip(names, strides, strict=True))}


def passes(x: Expr, axis: int, length: int, roots: Roots, is_inverse: bool, scale: float) -> Array:
    """The transform along an axis of a smooth `length` above 1, times `scale`."""
    dtype, shape = x.dtype, x.shape
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    is_tiled = tuning.current().team > 1
    radices = _tiled_radices(length, inner, dtype) if is_tiled else _radices(length, dtype)
    arguments = roots.arguments() | scale_arguments(scale, dtype)
    arguments |= {"length": length, "inner": inner, "is_inverse": int(is_inverse)}
    done = 1
    for radix in radices:
        given = arguments | source_arguments(x, (outer, length, inner))
        x = result = empty(shape, dtype)
        given |= {"out": result.buffer, "radix": radix, "done": done}
        done *= radix
        given["scales"] = int(done == length and scale != 1)
        _launch_pass(given, outer * (length // radix) * inner, radix, dtype)
    return result


def takes_one_real_pass(middle: int, dtype: DType) -> bool:
    """complex128 is bound by its arithmetic, so the further pipelines would gain it nothing."""
    fits = 1 < middle <= _TILE_BYTES // dtype.itemsize and is_smooth(middle)
    return fits and dtype is complex64 and tuning.current().team > 1


def real_pass(x: Array, roots: Roots, is_to_real: bool, conjugates: bool, scale: float) -> Array:
    """From the transform of real rows' pairs to the rows' frequencies, or back.

    Where `takes_one_real_pass` holds, it does the pairs' transform too. `conjugates` is about the
    rows' frequencies.
    """
    rows, middle = math.prod(x.shape[:-1]), roots.period // 2
    arguments = source_arguments(x, (rows, x.shape[-1], 1))
    result = empty((*x.shape[:-1], middle if is_to_real else middle + 1), x.dtype)
    arguments |= roots.arguments() | scale_arguments(scale, x.dtype)
    arguments |= {"out": result.buffer, "conjugates": int(conjugates)}
    if takes_one_real_pass(middle, x.dtype):
        arguments |= {"length": middle, "radix": middle, "inner": 1, "done": 1}
        arguments |= {"is_inverse": int(is_to_real), "scales": 1}
        _launch_pass(arguments, rows, middle, x.dtype, "to_real" if is_to_real else "from_real")
        return result
    arguments |= {"middle": middle, "is_to_real": int(is_to_real)}
    threads = rows * (middle // 2 + 1)
    work = threads * (3 * SCATTERED_WORD + 8 * arithmetic_factor(x.dtype))
    launch("fft_real", threads, {"number": x.dtype.wgsl}, arguments, work)
    return result


def _launch_pass(
    arguments: dict[str, Any], columns: int, radix: int, dtype: DType, kind: str = "complex"
) -> None:
    is_tiled = tuning.current().team > 1
    every_radix = sorted({*_PRIMES, 4, _largest_even_radix(dtype)})
    variant: dict[str, Any] = {"number": dtype.wgsl, "largest_radix": every_radix[-1], "tile": 0}
    variant["unrolled"] = tuple(every_radix) if is_tiled else (radix,)
    if dtype is not complex64 and not devices.get().has_float64():
        variant["unrolled"] = ()
    arithmetic = 4 * radix.bit_length() * arithmetic_factor(dtype)
    work = columns * radix * (3 * SCATTERED_WORD + arithmetic)
    if not is_tiled:
        launch("fft", columns, variant, arguments, work)
        return
    tile = _TILE_BYTES // dtype.itemsize
    variant |= {"tile": tile, "kind": kind}
    stages = sum(each << 4 * place for place, each in enumerate(_radices(radix, dtype)))
    arguments |= {"columns": columns, "tile_columns": tile // radix, "stages": stages}
    groups = -(-columns // (tile // radix))
    launch("fft", groups * _TILE_WORKGROUP, variant, arguments, work, _TILE_WORKGROUP)
