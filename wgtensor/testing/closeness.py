"""Comparing tensors, arrays and containers of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgtensor.cells.host import dtype_for
from wgtensor.dtypes import DType, bfloat16, float16, float32, float64
from wgtensor.errors import error, named
from wgtensor.tensor import Tensor

# Relative and absolute, as in PyTorch. A complex dtype has those of its parts.
_TOLERANCES = {
    float64: (1e-7, 1e-7),
    float32: (1.3e-6, 1e-5),
    float16: (1e-3, 1e-5),
    bfloat16: (1.6e-2, 1e-5),
}


@named
def assert_close(
    actual: object,
    expected: object,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Raise `AssertionError` unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    Either side may be a tensor, a NumPy array, a number, or lists, tuples and dicts of them.
    Shapes must be equal. The tolerances default to `rtol=1.3e-6` and `atol=1e-5` for float32, to
    1e-7 for float64, and to 0 for integers and booleans. `msg` goes in front of the report.

    >>> wt.testing.assert_close(wt.tensor([1.0, 2.0]) / 3, [1 / 3, 2 / 3])
    >>> wt.testing.assert_close(wt.tensor([1, 2]), [1, 5])
    Traceback (most recent call last):
    AssertionError: 1 of 2 elements differ (rtol=0, atol=0). The worst is at (1,): 2, expected 5
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise error(ValueError, f"give both rtol and atol or neither, not {rtol=} and {atol=}")
    if rtol is not None and atol is not None and not (rtol >= 0 and atol >= 0):
        raise error(ValueError, f"tolerances must be 0 or more, not {rtol=} and {atol=}")

    def compare(actual: object, expected: object, path: str) -> None:
        __tracebackhide__ = True
        left, right = _children(actual), _children(expected)
        if left is None or right is None:
            problem = _difference(actual, expected, rtol, atol, equal_nan, check_dtype)
        elif left.keys() != right.keys():
            problem = f"the items are {list(left)}, expected {list(right)}"
        else:
            for key in left:
                compare(left[key], right[key], f"{path}[{key!r}]")
            return
        if problem:
            raise AssertionError(": ".join(part for part in (msg, path, problem) if part))

    compare(actual, expected, "")


def _children(value: object) -> Mapping[Any, object] | None:
    if isinstance(value, Mapping):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None


def _as_array(value: object) -> NDArray[Any]:
    array = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
    if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
        raise error(TypeError, f"cannot compare a {type(value).__name__} as numbers")
    return array


def _dtype_of(value: object, array: NDArray[Any], other: object) -> DType:
    """Host values count as the dtype that `wt.tensor` would give them, or as their own."""
    if isinstance(value, Tensor):
        return value.dtype
    if isinstance(other, Tensor) and other.dtype.name == array.dtype.name:
        return other.dtype
    return dtype_for(value, array)


def _is_reference(value: object, dtype: DType, other: DType) -> bool:
    """Whether it is a host value in double precision, beside a result in single precision."""
    is_wider = dtype.category == other.category and dtype.real is float64 and other.real is float32
    return is_wider and not isinstance(value, Tensor)


def _difference(
    left: object,
    right: object,
    rtol: float | None,
    atol: float | None,
    equal_nan: bool,
    check_dtype: bool,
) -> str | None:
    actual, expected = _as_array(left), _as_array(right)
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, expected {expected.shape}"
    first, second = _dtype_of(left, actual, right), _dtype_of(right, expected, left)
    has_reference = _is_reference(left, first, second) or _is_reference(right, second, first)
    if check_dtype and first is not second and not has_reference:
        return f"the dtype is {first.name}, expected {second.name}"
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(dtype.real, (0, 0)) for dtype in (first, second))
    return describe_mismatch(actual, expected, rtol, atol, equal_nan)


def describe_mismatch(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float, equal_nan: bool = False
) -> str | None:
    """How two arrays of one shape differ, or None if they are close."""
    widest = complex if "c" in (actual.dtype.kind, expected.dtype.kind) else float
    left, right = actual.astype(widest), expected.astype(widest)
    wrong = ~np.isclose(left, right, rtol, atol, equal_nan)
    if actual.dtype.kind in "iu" and expected.dtype.kind in "iu" and (abs(right) >= 2**53).any():
        # float64 cannot tell such integers from their neighbours, but Python's ints can.
        exact_gaps = abs(actual.astype(object) - expected.astype(object))
        wrong = np.asarray(exact_gaps > atol + rtol * abs(right), bool)
    if not wrong.any():
        return None
    with np.errstate(invalid="ignore"):
        gaps = np.where(wrong, np.abs(left - right), -1)
    worst = tuple(int(i) for i in np.unravel_index(gaps.argmax(), gaps.shape))
    return (
        f"{wrong.sum()} of {wrong.size} elements differ (rtol={rtol:g}, atol={atol:g}). "
        f"The worst is at {worst}: {actual[worst]!s}, expected {expected[worst]!s}"
    )
