"""Batched matrix products of strided operands."""

from __future__ import annotations

import functools
from math import prod
from typing import Any

from wgtensor.dtypes import INT_MAX, WORD_MASK, DType, int64
from wgtensor.gpu import device as devices
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import assembled, copy, in_memory
from wgtensor.kernels.expression import Apply
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.layout import Layout, inserted, row_major
from wgtensor.kernels.reduce import reduce
from wgtensor.kernels.splitting import Limit, Piece, capacity, fits, pieces, window_onto
from wgtensor.kernels.storage import Stored
from wgtensor.kernels.work import WORD

SHARED_TILE = 64  # Rows and columns per workgroup of 16 x 16, in matmul_shared.wgsl.
SIMD_LANES = 8  # Invocations that lavapipe runs in step.
SMALL_OUTPUT = 2**14  # Smaller results split the depth further, for more invocations.
SHORT_DEPTH = 256
MAX_PARTIALS = 2**23  # Elements.


def matmul(a: Array, b: Array, dtype: DType | None = None) -> Array:
    """(batch..., M, K) times (batch..., K, N), stored as `dtype`, by default the operands'."""
    dtype = dtype or a.dtype
    *batch_shape, m, k = a.shape
    n, batch = b.shape[-1], prod(batch_shape)
    shape, size = (*batch_shape, m, n), batch * m * n
    if not size or not k:
        return from_bits(0, dtype, shape)
    if dtype is int64:
        return _as_reduction(a, b)
    limit = devices.get().max_binding
    if size * dtype.itemsize > limit or not (_is_bindable(a, limit) and _is_bindable(b, limit)):
        return _in_pieces(a, b, dtype)
    depth = SHORT_DEPTH if size <= SMALL_OUTPUT else tuning.MATMUL_DEPTH
    parts = -(-k // depth)
    if parts > 1 and parts * size > min(MAX_PARTIALS, limit // dtype.compute.itemsize):
        return _in_halves(a, b, dtype)

    arguments: dict[str, Any] = {"batch": batch, "m": m, "n": n, "k": k}
    arguments["depth"] = -(-k // (16 * parts)) * 16
    parts = -(-k // arguments["depth"])
    left, right = _bind("a", a, batch, arguments), _bind("b", b, batch, arguments)
    partials = empty((parts, size), dtype.compute if parts > 1 else dtype)
    dtypes = a.dtype, partials.dtype
    arguments["out"] = partials.buffer
    tile = tuning.current().matmul_tile
    if tile is None and min(m, n) >= 16:
        _with_shared_tiles(left, right, parts * batch, dtypes, arguments)
    else:
        tile = tile if tile and size * k >= tuning.SMALL_MATMUL else (4, 4)
        _with_register_tiles(left, right, parts * batch, dtypes, tile, arguments)
    result = reduce("add", partials, (0,), dtype) if parts > 1 else partials
    return result.seen_as(row_major(shape))


def _is_bindable(operand: Array, limit: int) -> bool:
    if prod(operand.shape) * operand.dtype.itemsize > limit and _needs_packing(operand):
        return False
    return fits(operand)


def _needs_packing(operand: Array) -> bool:
    """The kernel has one batch axis, so an operand is copied if its own do not merge."""
    return operand.layout.reshape((prod(operand.shape[:-2]), *operand.shape[-2:])) is None


def _in_pieces(a: Array, b: Array, dtype: DType) -> Array:
    """The box is (batch..., M, N, K)."""
    *batch, m, n, k = range(len(a.shape) + 1)
    shape, a_axes, b_axes = (*a.shape[:-1], b.shape[-1]), (*batch, m, k), (*batch, k, n)
    operands = [(a, a_axes), (b, b_axes)]
    limits = [Limit(axes, capacity(x.dtype)) for x, axes in operands if _needs_packing(x)]
    limits.append(Limit((*batch, m, n), capacity(dtype.compute)))

    def run(piece: Piece) -> Array:
        return matmul(piece.of(a, a_axes), piece.of(b, b_axes), dtype.compute)

    return assembled(shape, dtype, pieces((*shape, a.shape[-1]), operands, limits), run, "add")


def _in_halves(a: Array, b: Array, dtype: DType) -> Array:
    """Halve the depth, at a multiple of 16 if possible, which keeps vector loads aligned."""
    axis, depth = len(a.shape) - 2, a.shape[-1]
    first = depth // 32 * 16 or depth // 2
    products = []
    for half in ((0, first), (first, depth - first)):
        left, right = a.layout.narrow(axis + 1, *half), b.layout.narrow(axis, *half)
        products.append(matmul(a.seen_as(left), b.seen_as(right), dtype.compute))
    return copy(Apply("add", dtype, *products))


def _as_reduction(a: Array, b: Array) -> Array:
    """For int64, of which WGSL has no vectors to tile. The products are summed as they are made."""
    shape, depth = (*a.shape, b.shape[-1]), len(a.shape) - 1
    if prod(shape) > INT_MAX and shape[depth] > 1:
        return _in_halves(a, b, a.dtype)
    left = Layout(shape, (*a.layout.strides, 0), a.layout.offset)
    right = Layout(shape, inserted(b.layout.strides, depth - 1, 0), b.layout.offset)
    return reduce("add", Apply("mul", a.dtype, a.seen_as(left), b.seen_as(right)), (depth,))


def _bind(name: str, operand: Array, batch: int, arguments: dict[str, Any]) -> Layout:
    """Add an operand to the arguments, with its batch axes as one."""
    shape = (batch, *operand.shape[-2:])
    operand = in_memory(operand)
    layout = operand.layout.reshape(shape)
    if layout is None:
        operand, layout = copy(operand), row_major(shape)
    buffer = operand.buffer
    assert buffer is not None
    arguments[name] = buffer
    if buffer.oversized:
        window = window_onto(operand.seen_as(layout))
        assert window is not None
        arguments[name], layout = window
    labels = ("offset", "batch", "row", "column")
    for label, value in zip(labels, (layout.offset, *layout.strides), strict=True):
        arguments[f"{name}_{label}"] = value & WORD_MASK
    return layout


def _vector_axis(layout: Layout) -> int:
    """The axis, 1 or 2, along which whole 16-byte vectors can be loaded; else 0."""
    for axis in (2, 1):
        others = [
            stride for a, (size, stride) in enumerate(layout.dims()) if a != axis and size > 1
        ]
        aligned = not any(x % 4 for x in (layout.shape[axis], layout.offset, *others))
        if aligned and layout.strides[axis] == 1:
            return axis
    return 0


@functools.cache
def _buffers(dtypes: tuple[DType, DType], *in_fours: bool) -> dict[str, Any]:
    """The part of a variant that follows from the dtypes of the operands and of the result."""
    given, result = dtypes
    a, b = Stored("a", given, False, in_fours[0]), Stored("b", given, False, in_fours[1])
    return {"type": given.wgsl, "a": a, "b": b, "out": Stored("out", result, True, in_fours[2])}


def _with_register_tiles(
    a: Layout,
    b: Layout,
    matrices: int,
    dtypes: tuple[DType, DType],
    tile: tuple[int, int],
    arguments: dict[str, Any],
) -> None:
    m, n = a.shape[1], b.shape[2]
    height, width = (4 if m <= 8 else tile[0]), (4 if n <= 4 else tile[1])
    down, across = -(-m // height), -(-n // width)
    # Where a workgroup shares its rows or columns, recent lavapipe loads them once for all lanes.
    shared = ""
    if tuning.current().matmul_tile and (height, width) != (4, 4):
        shared = "rows" if across >= SIMD_LANES else "columns" if down >= SIMD_LANES else ""
    if shared == "rows":
        across = -(-across // SIMD_LANES)
    elif shared == "columns":
        down = -(-down // SIMD_LANES)
    a_axis, b_axis = _vector_axis(a), _vector_axis(b)
    variant: dict[str, Any] = {
        **_buffers(dtypes, a_axis > 0, b_axis > 0, n % 4 == 0),
        "height": height,
        "width": width,
        "a_vectors": ("", "outer", "depth")[a_axis],
        "b_vectors": ("", "depth", "outer")[b_axis],
        "shared": shared,
    }
    arguments |= {"down": down, "across": across}
    threads = matrices * down * across * (SIMD_LANES if shared else 1)
    workgroup = SIMD_LANES if tuning.current().matmul_tile else 0
    work = threads * _tile_work(height, width, arguments["depth"])
    launch("matmul", threads, variant, arguments, work, workgroup)


def _with_shared_tiles(
    a: Layout, b: Layout, matrices: int, dtypes: tuple[DType, DType], arguments: dict[str, Any]
) -> None:
    down, across = -(-a.shape[1] // SHARED_TILE), -(-b.shape[2] // SHARED_TILE)
    variant = _buffers(dtypes, False, False, False).copy()
    variant |= {"a_along_depth": a.strides[2] == 1, "b_along_depth": b.strides[1] == 1}
    arguments |= {"down": down, "across": across}
    tiles = matrices * down * across
    work = tiles * _tile_work(SHARED_TILE, SHARED_TILE, arguments["depth"])
    launch("matmul_shared", tiles * 256, variant, arguments, work, workgroup=256)


def _tile_work(height: int, width: int, depth: int) -> int:
    """Products, loads and stores. A tile at an edge costs as much as a whole one."""
    return depth * (height * width + (height + width) * WORD) + height * width * WORD
