"""The matrix product for software drivers, on which a barrier costs more than it saves."""

from __future__ import annotations

import functools
from typing import Any

from wgtensor.dtypes import WORD_MASK, DType
from wgtensor.kernels import tuning
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, in_memory
from wgtensor.kernels.launch import launch
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.splitting import window_onto
from wgtensor.kernels.storage import Stored
from wgtensor.kernels.work import WORD

TILE = 16, 8  # Rows and columns, in registers.
SIMD_LANES = 8  # Invocations that lavapipe runs in step.


def multiply(a: Array, b: Array, out: Array, arguments: dict[str, Any]) -> None:
    """Store each part's products, of `arguments["depth"]` steps."""
    m, n, size = arguments["m"], arguments["n"], out.layout.size
    left, right = _bind("a", a, arguments), _bind("b", b, arguments)
    is_large = arguments["batch"] * m * n * arguments["k"] >= tuning.SMALL_MATMUL
    height = TILE[0] if is_large and m > 8 else 4
    width = TILE[1] if is_large and n > 4 else 4
    down, across = -(-m // height), -(-n // width)
    # Where a workgroup shares its rows or columns, recent lavapipe loads them once for all lanes.
    shared = ""
    if (height, width) != (4, 4):
        shared = "rows" if across >= SIMD_LANES else "columns" if down >= SIMD_LANES else ""
    if shared == "rows":
        across = -(-across // SIMD_LANES)
    elif shared == "columns":
        down = -(-down // SIMD_LANES)
    a_axis, b_axis = _vector_axis(left), _vector_axis(right)
    variant: dict[str, Any] = {
        **_buffers(a.dtype, out.dtype, a_axis > 0, b_axis > 0, n % 4 == 0),
        "height": height,
        "width": width,
        "a_vectors": ("", "outer", "depth")[a_axis],
        "b_vectors": ("", "depth", "outer")[b_axis],
        "shared": shared,
    }
    arguments |= {"down": down, "across": across, "out": out.buffer}
    threads = size // (m * n) * down * across * (SIMD_LANES if shared else 1)
    # Products, loads and stores. A tile at an edge costs as much as a whole one.
    work = arguments["depth"] * (height * width + (height + width) * WORD) + height * width * WORD
    launch("matmul", threads, variant, arguments, threads * work, SIMD_LANES)


def _bind(name: str, operand: Array, arguments: dict[str, Any]) -> Layout:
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


def _vector_axis(layout: Layout) -> int:
    """The axis, 1 or 2, along which whole 16-byte vectors can be loaded; else 0."""
    (batch, *sizes), (batch_stride, *strides), offset = layout
    for axis in (1, 0):
        others = (batch > 1) * batch_stride | (sizes[1 - axis] > 1) * strides[1 - axis]
        if strides[axis] == 1 and not (sizes[axis] | offset | others) % 4:
            return axis + 1
    return 0


@functools.cache
def _buffers(given: DType, result: DType, *in_fours: bool) -> dict[str, Any]:
    """The part of a variant that follows from the dtypes of the operands and of the result."""
    a, b = Stored("a", given, False, in_fours[0]), Stored("b", given, False, in_fours[1])
    return {"type": given.wgsl, "a": a, "b": b, "out": Stored("out", result, True, in_fours[2])}
