"""Cases for kernels that compute each element by itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import inf, nan

import wgtensor as wt
from wgtensor.selfcheck.case import LONG, ROUNDING, Case, HostArray, ids_below, whole

_SPECIAL = np.array([nan, -inf, -2.5, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, inf])


def copies() -> Iterator[Case]:
    words = ids_below(2**32, LONG).astype(np.uint32).view(np.int32)  # Some are NaN, or denormal.
    yield Case(
        "any bits as floats",
        lambda x: x.view(wt.float32).flip(0).view(wt.int32),
        [words],
        words[::-1],
    )
    x = whole(67, 36)
    yield Case("transpose", lambda x: x.T.contiguous(), [x], x.T)
    yield Case("strided slice", lambda x: x[3::2, 1:-2].clone(), [x], x[3::2, 1:-2])
    yield Case("broadcast", lambda x: x[:, :1] + x[0], [x], x[:, :1] + x[0])
    yield Case("cat", lambda x: wt.cat([x, x[:, :5]], 1), [x], np.hstack([x, x[:, :5]]))
    written = x.copy()
    written[5:9, ::3] = -inf
    yield Case("write to a view", _write_to_view, [x], written)
    yield Case("arange", lambda: wt.arange(LONG), [], np.arange(LONG))


def _write_to_view(x: wt.Tensor) -> wt.Tensor:
    x[5:9, ::3] = -inf
    return x


def arithmetic() -> Iterator[Case]:
    a, b = np.meshgrid(_SPECIAL, _SPECIAL)
    pairs: dict[str, np.ufunc] = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "maximum": np.maximum,
        "minimum": np.minimum,
        "copysign": np.copysign,
        "fmod": np.fmod,
        "remainder": np.remainder,
        "eq": np.equal,
        "lt": np.less,
        "le": np.less_equal,
    }
    for name, reference in pairs.items():
        yield Case(name, getattr(wt, name), [a, b], reference(a, b), ROUNDING)
    yield Case("where", lambda a, b: wt.where(a > 0, a, b), [a, b], np.where(a > 0, a, b))

    n, d = np.meshgrid(np.arange(-100.0, 100), np.arange(1.0, 100))
    yield Case("floor_divide", wt.floor_divide, [n, d], n // d)
    yield Case(
        "truncated div", lambda n, d: n.div(d, rounding_mode="trunc"), [n, d], np.trunc(n / d)
    )

    halves = np.append(_SPECIAL, [1.5, 2.5, -1.5, 2**23 - 0.5, 2**23 + 1, 2.0**31, -(2.0**100)])
    for name in ("abs", "floor", "ceil", "trunc", "round", "isnan", "isinf"):
        yield Case(name, getattr(wt, name), [halves], getattr(np, name)(halves))
    saturated = np.nan_to_num(halves).clip(-(2**31), 2**31 - 1).astype(np.int32)
    yield Case("float to int", wt.Tensor.int, [halves], saturated)

    edges = np.array([-(2**31), -46341, -7, -2, 1, 3, 46341, 2**31 - 1], np.int32)
    i, j = np.meshgrid(edges, edges)
    integers: dict[str, np.ufunc] = {
        "add": np.add,
        "mul": np.multiply,
        "floor_divide": np.floor_divide,
        "remainder": np.remainder,
        "fmod": np.fmod,
        "bitwise_xor": np.bitwise_xor,
        "minimum": np.minimum,
    }
    for name, reference in integers.items():
        yield Case(f"int32 {name}", getattr(wt, name), [i, j], reference(i, j))
    yield Case("int32 shifts", lambda i: (i >> 3, i << 3), [i], (i >> 3, i << 3))
    yield Case("int32 pow", lambda i, j: i ** (j & 7), [i, j], i ** (j & 7))
    yield Case("logic", lambda i, j: (i < 0) & ~(j < 0), [i, j], (i < 0) & (j >= 0))


def _sweep(largest: float) -> HostArray:
    """The special values, and both signs of sizes from 1e-30 up to the largest."""
    sizes = np.append(np.geomspace(1e-30, largest, 500), np.linspace(0, min(largest, 10), 500))
    return np.concatenate([_SPECIAL, sizes, -sizes]).astype(np.float32).astype(np.float64)


def math_library() -> Iterator[Case]:
    # Each function's reference, and the largest input to try.
    functions: dict[str, tuple[Callable[..., Any], float]] = {
        "sqrt": (np.sqrt, 1e37),
        "rsqrt": (lambda x: 1 / np.sqrt(x), 1e37),
        "exp": (np.exp, 200),
        "exp2": (np.exp2, 200),
        "expm1": (np.expm1, 200),
        "log": (np.log, 1e37),
        "log2": (np.log2, 1e37),
        "log10": (np.log10, 1e37),
        "log1p": (np.log1p, 1e37),
        "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 1e30),
        "tanh": (np.tanh, 1e30),
        "sinh": (np.sinh, 200),
        "cosh": (np.cosh, 200),
        "erf": (np.vectorize(math.erf), 1e30),
        "erfc": (np.vectorize(math.erfc), 1e30),
        "tan": (np.tan, 1.5),
        "asin": (np.arcsin, 1),
        "acos": (np.arccos, 1),
        "atan": (np.arctan, 1e30),
    }
    for name, (reference, largest) in functions.items():
        x = _sweep(largest)
        yield Case(name, getattr(wt, name), [x], reference(x), ROUNDING)
    x = _sweep(5000)
    for name in ("sin", "cos"):
        yield Case(name, getattr(wt, name), [x], getattr(np, name)(x), ROUNDING, atol=1e-6)
    a, b = np.meshgrid(_SPECIAL, _SPECIAL)
    for name, pairwise in (("pow", np.power), ("atan2", np.arctan2), ("logaddexp", np.logaddexp)):
        yield Case(name, getattr(wt, name), [a, b], pairwise(a, b), ROUNDING)
