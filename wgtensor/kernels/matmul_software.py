"""The matrix product for software drivers, on which a barrier costs more than it saves."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from math import prod
from typing import Any

from wgtensor.dtypes import WORD_MASK, DType
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, in_memory
from wgtensor.kernels.launch import as_part, launch
from wgtensor.kernels.layout import Layout, merged, row_major
from wgtensor.kernels.splitting import Dims, window_onto
from wgtensor.kernels.storage import Stored
from wgtensor.kernels.work import WORD
from wgtensor.symbols import shortcuts

TILE = 16, 8  # Rows and columns, in registers.
SIMD_LANES = 8  # Invocations that lavapipe runs in step.
LARGE_MATRIX = 2**14  # From this size, its product with a single row is worth a shader of its own.


def multiply(a: Array, b: Array, out: Array, arguments: dict[str, Any]) -> None:
    """Store each part's products, of `arguments["depth"]` steps."""
    a_axis = _vector_axis(bind_matrices("a", a, arguments))
    b_axis = _vector_axis(bind_matrices("b", b, arguments))
    vectors = ("", "outer", "depth")[a_axis], ("", "depth", "outer")[b_axis]
    _launch((a.dtype, b.dtype), vectors, (), out, arguments)


def contract(a: Array, b: Array, depth_rank: int, out: Array, arguments: dict[str, Any]) -> None:
    """`multiply`, for operands of shape (batch, outer..., depth...)."""
    vectors, ranks = [], []
    for name, operand, labels in (("a", a, ("row", "column")), ("b", b, ("column", "row"))):
        operand = in_memory(operand)
        assert operand.buffer is not None
        window = window_onto(operand) if operand.buffer.oversized else None
        arguments[name], layout = window or (operand.buffer, operand.layout)
        arguments[f"{name}_offset"] = layout.offset
        arguments[f"{name}_batch"] = layout.strides[0] & WORD_MASK
        batch, *dims = layout.dims()
        outer, depth = (merged(x) or [(1, 0)] for x in (dims[:-depth_rank], dims[-depth_rank:]))
        for label, own in zip(labels, (outer, depth), strict=True):
            _bind_axis(f"{name}_{label}", own, arguments)
            ranks += [(f"{name}_{label}", len(own))] * (len(own) > 1)
        if _has_vectors(depth, [batch, *outer], layout.offset):
            vectors.append("depth")
        else:
            vectors.append("outer" * _has_vectors(outer, [batch, *depth], layout.offset))
    _launch((a.dtype, b.dtype), vectors, tuple(ranks), out, arguments)


def _bind_axis(name: str, dims: Dims, arguments: dict[str, Any]) -> None:
    """Each step is a stride, less what the next index adds over its whole size. A shader then
    needs only the quotients of an index, and no remainder."""
    arguments[name] = dims[0][1] & WORD_MASK
    for n, (size, stride) in enumerate(dims):
        arguments[f"{name}_size{n}"] = size
        arguments[f"{name}_step{n}"] = (stride - sum(map(prod, dims[n + 1 : n + 2]))) & WORD_MASK


@shortcuts
def _has_vectors(along: Dims, others: Dims, offset: int) -> bool:
    *slower, (size, stride) = along
    steps = [step for length, step in (*slower, *others) if length > 1]
    return stride == 1 and not any(x % 4 for x in (size, offset, *steps))


@as_part
def _launch(
    dtypes: tuple[DType, DType],
    vectors: Sequence[str],
    merged_axes: tuple[tuple[str, int], ...],
    out: Array,
    arguments: dict[str, Any],
) -> None:
    m, n, size = arguments["m"], arguments["n"], out.layout.size
    is_large = arguments["batch"] * m * n * arguments["k"] >= tuning.SMALL_MATMUL
    height = TILE[0] if is_large and m > 8 else 4
    width = TILE[1] if is_large and n > 4 else 4
    if m == 1 and n * arguments["k"] >= LARGE_MATRIX:
        height = 1
    down, across = -(-m // height), -(-n // width)
    # Where a workgroup shares its rows or columns, recent lavapipe loads them once for all lanes.
    shared = ""
    if (height, width) != (4, 4):
        shared = "rows" if across >= SIMD_LANES else "columns" if down >= SIMD_LANES else ""
    if shared == "rows":
        across = -(-across // SIMD_LANES)
    elif shared == "columns":
        down = -(-down // SIMD_LANES)
    variant: dict[str, Any] = {
        **_buffers(*dtypes, out.dtype, bool(vectors[0]), bool(vectors[1]), n % 4 == 0),
        "height": height,
        "width": width,
        "a_vectors": vectors[0],
        "b_vectors": vectors[1],
        "merged": merged_axes,
        "shared": shared,
    }
    arguments = arguments | {"down": down, "across": across, "out": out.buffer}
    threads = size // (m * n) * down * across * (SIMD_LANES if shared else 1)
    # Products, loads and stores. A tile at an edge costs as much as a whole one.
    work = arguments["depth"] * (height * width + (height + width) * WORD) + height * width * WORD
    launch("matmul", threads, variant, arguments, threads * work, SIMD_LANES)


def bind_matrices(name: str, operand: Array, arguments: dict[str, Any]) -> Layout:
    """Add an operand to the arguments, with its batch axes as one."""
    shape = (arguments["batch"], *operand.shape[-2:])
    operand = in_memory(operand)
    layout: Layout | None
    if len(operand.shape) == 2:
        layout = Layout(shape, (0, *operand.layout.strides), operand.layout.offset)
    else:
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
    for label, value in zip(_PARAMETERS[name], (layout.offset, *layout.strides), strict=True):
        arguments[label] = value & WORD_MASK
    return layout


_PARAMETERS = {x: [f"{x}_{label}" for label in ("offset", "batch", "row", "column")] for x in "ab"}


@shortcuts
def _vector_axis(layout: Layout) -> int:
    """The axis, 1 or 2, along which whole 16-byte vectors can be loaded; else 0."""
    (batch, *sizes), (batch_stride, *strides), offset = layout
    for axis in (1, 0):
        others = (batch > 1) * batch_stride | (sizes[1 - axis] > 1) * strides[1 - axis]
        if strides[axis] == 1 and not (sizes[axis] | offset | others) % 4:
            return axis + 1
    return 0


@functools.cache
def _buffers(left: DType, right: DType, result: DType, *in_fours: bool) -> dict[str, Any]:
    """The part of a variant that follows from the dtypes of the operands and of the result."""
    a, b = Stored("a", left, False, in_fours[0]), Stored("b", right, False, in_fours[1])
    return {"type": left.wgsl, "a": a, "b": b, "out": Stored("out", result, True, in_fours[2])}
