"""Reductions, softmax and running totals."""

from __future__ import annotations

import builtins
from math import inf
from math import prod as count_of
from typing import TYPE_CHECKING, Any, NamedTuple

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.fused import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, DType, as_dtype, bool_, float32, int32
from wgtensor.errors import error
from wgtensor.ops import arithmetic
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    axes_of,
    axis_of,
    float_of,
    tensor_of,
    value_as,
    value_of,
)
from wgtensor.ops.inplace import inplace
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import reductions
from wgtensor.primitives.indexing import gather
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.scans import recurrence, scan
from wgtensor.primitives.views import flat, iota, reshape
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "min",
    "norm",
    "prod",
    "softmax",
    "std",
    "sum",
    "var",
]


class Selected(NamedTuple):
    """Values, and where along the dim each was found."""

    values: Tensor
    indices: Tensor


def _axes(dim: Dims, x: Value) -> tuple[int, ...]:
    rank = len(x.shape)
    return (
        tuple(sorted(axes_of(dim, rank) or range(rank))) if dim is not None else tuple(range(rank))
    )


def _accumulated(input: TensorLike, dtype: DType | None) -> Value:
    x = value_of(input)
    return ew.cast(
        x, as_dtype(dtype) if dtype is not None else int32 if x.dtype is bool_ else x.dtype
    )


def _floats(input: TensorLike, dtype: DType | None) -> Value:
    return float_of(input if dtype is None else tensor_of(input).to(dtype))


def _require_elements(x: Value, axes: tuple[int, ...]) -> None:
    if 0 in [x.shape[axis] for axis in axes]:
        raise error(ValueError, f"cannot reduce the empty dims {axes} of shape {x.shape}")


def sum(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """Add in a tree order, so that error grows with log n. Integers wrap at 32 bits."""
    x = _accumulated(input, dtype)
    return wrap(reduce("add", x, _axes(dim, x), keepdim))


def prod(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product. Its gradient multiplies the other elements, so it is right at zeros."""
    x = _accumulated(input, dtype)
    return wrap(reduce("mul", x, _axes(dim, x), keepdim))


def _mean(x: Value, axes: tuple[int, ...], keepdim: bool, correction: float = 0) -> Value:
    count = builtins.max(0, count_of(x.shape[axis] for axis in axes) - correction)
    return ew.div(reduce("add", x, axes, keepdim), count)


def mean(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    x = _floats(input, dtype)
    return wrap(_mean(x, _axes(dim, x), keepdim))


@fused
def _variance(x: Value, axes: tuple[int, ...], keepdim: bool, correction: float) -> Value:
    centred = ew.sub(x, _mean(x, axes, True))
    return _mean(ew.mul(centred, centred), axes, keepdim, correction)


def var(
    input: TensorLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise error(ValueError, "takes unbiased or correction, not both")
    x = float_of(input)
    lost = int(unbiased is None or unbiased) if correction is None else correction
    return wrap(_variance(x, _axes(dim, x), keepdim, lost))


def _root(x: Value, power: float = 2) -> Value:
    """Its gradient at 0 is 0, not infinite."""
    zero = ew.eq(x, 0)
    safe = ew.where(zero, 1, x)
    return ew.where(
        zero, 0, ew.apply("sqrt", safe) if power == 2 else ew.apply("pow", safe, 1 / power)
    )


def std(
    input: TensorLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return wrap(fused(_root)(var(input, dim, unbiased, keepdim, correction=correction)._value()))


def norm(
    input: TensorLike,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The vector p-norm over the dims."""
    power = 2 if p is None or p == "fro" else p
    if isinstance(power, str):
        raise error(ValueError, f"p must be a number or 'fro', not {p!r}")
    x = _floats(input, dtype)
    axes = _axes(dim, x)
    if power in (inf, -inf):
        _require_elements(x, axes)
        return wrap(
            reduce("maximum" if power > 0 else "minimum", ew.apply("abs", x), axes, keepdim)
        )
    return wrap(_norm(x, power, axes, keepdim))


@fused
def _norm(x: Value, power: float, axes: tuple[int, ...], keepdim: bool) -> Value:
    if power == 2:
        return _root(reduce("add", ew.mul(x, x), axes, keepdim))
    size = ew.apply("abs", x)
    if power in (0, 1):
        return reduce("add", size if power else ew.apply("sign", size), axes, keepdim)
    zero = ew.eq(x, 0)
    terms = ew.where(zero, 0 if power > 0 else inf, ew.apply("pow", ew.where(zero, 1, size), power))
    total = reduce("add", terms, axes, keepdim)
    return _root(total, power) if power > 0 else ew.apply("pow", total, 1 / power)


def _extreme(combine: str, input: TensorLike, dim: Dims, keepdim: bool) -> Tensor:
    x = value_of(input)
    axes = _axes(dim, x)
    _require_elements(x, axes)
    return wrap(reduce(combine, x, axes, keepdim))


def amax(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum. Ties share the gradient evenly, and NaN wins."""
    return _extreme("maximum", input, dim, keepdim)


def amin(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum. Ties share the gradient evenly, and NaN wins."""
    return _extreme("minimum", input, dim, keepdim)


@fused
def _first_extreme(x: Value, combine: str, axis: int) -> Value:
    wins = ew.same(x, reduce(combine, x, (axis,), keepdim=True))
    return reduce("minimum", ew.where(wins, iota(x.shape, axis), INT_MAX), (axis,), keepdim=True)


def _selected(
    combine: str, input: TensorLike, dim: int | None, keepdim: bool
) -> tuple[Value, Value, int, Any]:
    x = value_of(input)
    axis = 0 if dim is None else axis_of(dim, len(x.shape))
    rows = flat(x) if dim is None or not x.shape else x
    _require_elements(rows, (axis,))
    index = _first_extreme(detached(rows), combine, axis)
    if dim is None or not x.shape:
        shape = (1,) * len(x.shape) if keepdim else ()
    else:
        shape = index.shape if keepdim else x.shape[:axis] + x.shape[axis + 1 :]
    return rows, index, axis, shape


def argmax(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first maximum."""
    _, index, _, shape = _selected("maximum", input, dim, keepdim)
    return wrap(reshape(index, shape))


def argmin(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first minimum."""
    _, index, _, shape = _selected("minimum", input, dim, keepdim)
    return wrap(reshape(index, shape))


def _max_or_min(combine: str, input: TensorLike, dim: Any, keepdim: bool) -> Any:
    if dim is None:
        return _extreme(combine, input, None, keepdim)
    if isinstance(dim, TensorBase):
        return getattr(arithmetic, combine)(input, dim)
    rows, index, axis, shape = _selected(combine, input, dim, keepdim)
    return Selected(wrap(reshape(gather(rows, index, axis), shape)), wrap(reshape(index, shape)))


def max(input: TensorLike, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The maximum; with a dim, `(values, indices)`; with a second tensor, `maximum`."""
    return _max_or_min("maximum", input, dim, keepdim)


def min(input: TensorLike, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The minimum; with a dim, `(values, indices)`; with a second tensor, `minimum`."""
    return _max_or_min("minimum", input, dim, keepdim)


def _truth(combine: str, input: TensorLike, dim: Dims, keepdim: bool) -> Tensor:
    x = value_as(input, bool_)
    return wrap(x if dim in ((), []) else reduce(combine, x, _axes(dim, x), keepdim))


def any(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth("maximum", input, dim, keepdim)


def all(input: TensorLike, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth("minimum", input, dim, keepdim)


def count_nonzero(input: TensorLike, dim: Dims = None) -> Tensor:
    return sum(wrap(value_as(input, bool_)), dim)


def finite_or_zero(x: Value) -> Value:
    """A maximum to subtract before `exp`: subtracting an infinity from itself would give NaN."""
    return ew.where(ew.apply("isfinite", x, dtype=bool_), x, 0)


@fused
def _logsumexp(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    shift = finite_or_zero(reduce("maximum", detached(x), axes, keepdim=True))
    total = reduce("add", ew.exp(ew.sub(x, shift)), axes, keepdim)
    return ew.add(ew.log(total), reshape(shift, total.shape))


def logsumexp(input: TensorLike, dim: Dims, keepdim: bool = False) -> Tensor:
    x = value_as(input, float32)
    return wrap(_logsumexp(x, _axes(dim, x), keepdim))


def _along(x: Value, dim: int) -> tuple[Value, int]:
    return (x if x.shape else flat(x)), axis_of(dim, len(x.shape))


def softmax(input: TensorLike, dim: int, dtype: DType | None = None) -> Tensor:
    x = _floats(input, dtype)
    return wrap(reshape(reductions.softmax(*_along(x, dim), log=False), x.shape))


def log_softmax(input: TensorLike, dim: int, dtype: DType | None = None) -> Tensor:
    x = _floats(input, dtype)
    return wrap(reshape(reductions.softmax(*_along(x, dim), log=True), x.shape))


def cumsum(input: TensorLike, dim: int, *, dtype: DType | None = None) -> Tensor:
    x = _accumulated(input, dtype)
    return wrap(reshape(scan("add", *_along(x, dim)), x.shape))


def cumprod(input: TensorLike, dim: int, *, dtype: DType | None = None) -> Tensor:
    x = _accumulated(input, dtype)
    rows, axis = _along(x, dim)
    if x.dtype is not float32:
        return wrap(reshape(scan("mul", rows, axis), x.shape))
    starts = ew.eq(iota(rows.shape, axis), 0)
    return wrap(reshape(recurrence(rows, ew.where(starts, rows, 0), starts, axis), x.shape))


class ReductionMethods(TensorBase):
    __slots__ = ()

    all = all
    amax = amax
    amin = amin
    any = any
    argmax = argmax
    argmin = argmin
    count_nonzero = count_nonzero
    cumprod = cumprod
    cumsum = cumsum
    log_softmax = log_softmax
    logsumexp = logsumexp
    max = max
    mean = mean
    min = min
    norm = norm
    prod = prod
    softmax = softmax
    std = std
    sum = sum
    var = var
    cumsum_ = inplace(cumsum)
    cumprod_ = inplace(cumprod)
