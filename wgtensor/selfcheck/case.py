"""One comparison of the device with NumPy, and the data that cases are made from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

import wgtensor as wt

HostArray: TypeAlias = npt.NDArray[Any]

ROUNDING = 1e-5  # A relative error that float32 arithmetic may have, in any order.
LONG = 100_003  # Takes several passes, ends raggedly, and passes lavapipe's cap on loops.
_TINY = float(np.finfo(np.float32).smallest_normal)  # Drivers may flush what is smaller to zero.
_SINGLE = {"float64": wt.float32, "complex128": wt.complex64}


class Case(NamedTuple):
    """`function`, given `inputs` as tensors, must return `expected`: an array or a tuple of them.

    Without tolerances, the values must be equal. Inputs are float64 for the reference's sake, and
    become float32, unless the case `is_double`.
    """

    name: str
    function: Callable[..., Any]
    inputs: Sequence[HostArray]
    expected: Any
    rtol: float = 0.0
    atol: float = 0.0
    is_double: bool = False

    def problem(self) -> str | None:
        """What is wrong, if anything. It runs twice, and both runs must give the same bits."""
        first, second = self._run(), self._run()
        expected = self.expected if isinstance(self.expected, tuple) else (self.expected,)
        for found, right in zip(first, expected, strict=True):
            if mismatch := self._mismatch(found, np.asarray(right)):
                return mismatch
        if any(a.tobytes() != b.tobytes() for a, b in zip(first, second, strict=True)):
            return "a second run gave other bits"
        return None

    def _run(self) -> list[HostArray]:
        narrower = {} if self.is_double else _SINGLE
        results = self.function(*[wt.tensor(x, narrower.get(x.dtype.name)) for x in self.inputs])
        return [each.numpy() for each in (results if isinstance(results, tuple) else [results])]

    def _mismatch(self, found: HostArray, right: HostArray) -> str | None:
        if found.shape != right.shape:
            return f"got shape {found.shape}, expected {right.shape}"
        if found.dtype.kind in "fc":
            right = right.astype(found.dtype)
            atol = max(self.atol, _TINY) if self.rtol and not self.is_double else self.atol
            wrong = ~np.isclose(found, right, self.rtol, atol, equal_nan=True)
        else:
            wrong = found != right
        if not wrong.any():
            return None
        at = tuple(np.argwhere(wrong)[0].tolist())
        return (
            f"{wrong.sum():,} of {wrong.size:,} values differ; "
            f"at {list(at)} got {found[at]!s}, expected {right[at]!s}"
        )


def _numbers(shape: Sequence[int]) -> np.random.Generator:
    """Seeded by the shape, so that every machine checks the same data."""
    return np.random.default_rng(list(shape))


def whole(*shape: int) -> HostArray:
    """Small whole numbers as floats, whose sums are exact in any order."""
    return _numbers(shape).integers(-9, 10, shape).astype(np.float64)


def normal(*shape: int) -> HostArray:
    """float32 values as float64. The bits of their sums depend on the order, if that varies."""
    return _numbers(shape).standard_normal(shape, np.float32).astype(np.float64)


def ids_below(limit: int, *shape: int) -> HostArray:
    return _numbers((limit, *shape)).integers(0, limit, shape)


def special_rows(length: int) -> HostArray:
    """Whole numbers, with NaN, infinity, minus infinity and both infinities in rows 1 to 4."""
    rows = whole(5, length)
    rows[1:, length // 2] = np.nan, np.inf, -np.inf, np.inf
    rows[4, -1] = -np.inf
    return rows


def combined(
    ufunc: np.ufunc, start: float, size: int, ids: HostArray, rows: HostArray
) -> HostArray:
    """The reference for a scatter: `size` rows of `start`, each combined with its ids' rows."""
    result = np.full((size, *rows.shape[1:]), start, np.float64)
    ufunc.at(result, ids, rows)
    return result
