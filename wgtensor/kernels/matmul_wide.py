"""The matrix product for dtypes of several words, of which WGSL has no vectors."""

from __future__ import annotations

from typing import Any

from wgtensor.dtypes import DType, complex64, complex128, float64
from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import launch
from wgtensor.kernels.matmul_software import bind_matrices
from wgtensor.kernels.work import WORD, arithmetic_factor

TILED_SIDE = 16  # With fewer rows or columns, each element has an invocation of its own.


def multiply(a: Array, b: Array, out: Array, arguments: dict[str, Any]) -> None:
    """Store each part's products, of `arguments["depth"]` steps."""
    bind_matrices("a", a, arguments)
    bind_matrices("b", b, arguments)
    m, n, dtype = arguments["m"], arguments["n"], out.dtype
    tile = _tile_for(dtype) if min(m, n) >= TILED_SIDE else 1
    down, across = -(-m // tile), -(-n // tile)
    arguments |= {"down": down, "across": across, "out": out.buffer}
    threads = out.layout.size // (m * n) * down * across
    step = tile * (tile * arithmetic_factor(dtype) + 2 * dtype.words * WORD)
    work = threads * min(arguments["k"], arguments["depth"]) * step
    launch("matmul_wide", threads, {"type": dtype.wgsl, "tile": tile}, arguments, work)


def _tile_for(dtype: DType) -> int:
    """A tile saves loads. Beside emulated arithmetic they cost little, and its code is long."""
    if dtype is complex64:
        return 4
    is_native = dtype.real is float64 and devices.get().has_float64()
    return {float64: 4, complex128: 2}[dtype] if is_native else 1
