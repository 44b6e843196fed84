"""Cases for the dtypes that are narrower or wider than a word."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import wgtensor as wt
from wgtensor.dtypes import DType, int64
from wgtensor.selfcheck.case import LONG, Case, HostArray, combined, ids_below, normal, whole


def _case(
    name: str, dtype: DType, function: Callable[..., wt.Tensor], arrays: list[HostArray], right: Any
) -> Case:
    """The arrays are uploaded as `dtype`, whatever their own."""

    def run() -> wt.Tensor:
        result = function(*[wt.tensor(array, dtype) for array in arrays])
        return result.float() if result.dtype.is_half else result

    return Case(f"{name} of {dtype.name}", run, [], right)


def _odd_places_written(x: wt.Tensor, y: wt.Tensor) -> wt.Tensor:
    x[1::2] = y[1::2]
    return x


def widths() -> Iterator[Case]:
    for half in (wt.float16, wt.bfloat16):
        x = normal(LONG) * 10.0 ** (whole(LONG) // 2)
        with np.errstate(over="ignore"):
            rounded = x.astype(np.float32).astype(half.numpy).astype(np.float32)
        yield Case(f"rounding to {half.name}", lambda x, to=half: x.to(to).float(), [x], rounded)
        x = whole(5000, 4) / 8
        product = (x.T @ x).astype(np.float32).astype(half.numpy).astype(np.float32)
        yield _case("matmul", half, lambda x: x.T @ x, [x], product)

    # Neighbours share a word here, so writes that raced would lose some of them.
    x, ids = whole(LONG), ids_below(LONG // 2, LONG)
    for dtype in (wt.int8, wt.float16):
        expected = np.where(np.arange(LONG) % 2, -x, x)
        yield _case("strided write", dtype, _odd_places_written, [x, -x], expected)
        largest = combined(np.maximum, -9, LONG, ids, x)
        yield _case(
            "scatter",
            dtype,
            lambda base, x: base.index_reduce_(0, ids, x, "amax"),
            [np.full(LONG, -9), x],
            largest,
        )

    rng = np.random.default_rng(0)
    a, b = rng.integers(-(2**63), 2**63 - 1, (2, 5000)) >> rng.integers(0, 60, (2, 5000)) | 1
    for function in (operator.add, operator.mul, operator.floordiv, operator.lt):
        yield _case(function.__name__, int64, function, [a, b], function(a, b))
    yield _case("conversion", int64, wt.Tensor.float, [a], a.astype(np.float32))
    yield _case("running sum", int64, lambda x: x.cumsum(0), [a], a.cumsum())
    yield _case("sort", int64, lambda x: x.sort().values, [a], np.sort(a))
