"""Means, variances, norms and distances.

A float32 mean is off by a few units in its last place. For data far from zero, such as timestamps,
that can be as large as the spread itself, so `x - mean(x)` is not good enough. The mean is kept in
two parts instead: a *pivot*, which is a float32 near it, and the small mean of `x - pivot`.
Subtracting nearby floats is exact, so taking off one part after the other loses nothing. The result
does not depend on which pivot is used, so no gradient flows through it. A fast-math compiler
cannot merge the two subtractions, because the code generator keeps fused steps apart.
"""

from __future__ import annotations

from math import inf, prod
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.fused import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import DType
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    float_of,
    floats_as,
    one_of,
    reduced_axes,
    require_elements,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.halves import in_float32
from wgtensor.ops.reduction.sums import finite_or_zero
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.distances import GapPeak, GapSum
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import narrow, reshape, unsqueeze
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


# For each `compute_mode` of `cdist`, the number of rows past which it uses a matrix product.
_ROWS_FOR_PRODUCT = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": inf,
}


def _mean(x: Value, axes: tuple[int, ...], keepdim: bool, correction: float = 0) -> Value:
    count = max(0, prod(x.shape[axis] for axis in axes) - correction)
    return ew.div(reduce("add", x, axes, keepdim), count)


@op(method=True)
def mean(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of floats.

    >>> wt.mean([[1.0, 2.0], [3.0, 4.0]], 1)
    tensor([1.5, 3.5])
    """
    x = floats_as(input, dtype)
    return wrap((_mean_of_halves if x.dtype.is_half else _mean)(x, reduced_axes(dim, x), keepdim))


@fused
def _mean_of_halves(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    return ew.cast(_mean(ew.widened(x), axes, keepdim), x.dtype)


@fused
def _pivot(x: Value, axes: tuple[int, ...]) -> Value:
    """A rough mean. It is measured from the first element, so it is exact for constant data."""
    count = prod(x.shape[axis] for axis in axes)
    if not count:
        return constant(0, x.dtype, (1,) * len(x.shape))
    first = x
    for axis in axes:
        first = narrow(first, axis, 0, 1)
    offset = reduce("add", ew.mul(ew.sub(x, first), 1 / count), axes, keepdim=True)
    return finite_or_zero(ew.add(first, offset))


@fused
def _centred(x: Value, pivot: Value, axes: tuple[int, ...]) -> Value:
    shifted = ew.sub(x, pivot)
    return ew.sub(shifted, _mean(shifted, axes, True))


def centred(x: Value, axes: tuple[int, ...]) -> Value:
    """`x` less its mean over the axes, however far from zero that mean is."""
    return _centred(x, _pivot(detached(x), axes), axes)


@fused
def _variance(
    x: Value, pivot: Value, axes: tuple[int, ...], keepdim: bool, correction: float
) -> Value:
    gaps = _centred(x, pivot, axes)
    return _mean(ew.mul(gaps, gaps), axes, keepdim, correction)


@fused
def _mean_around(x: Value, pivot: Value, axes: tuple[int, ...]) -> Value:
    return ew.add(pivot, _mean(ew.sub(x, pivot), axes, True))


def _variance_arguments(
    input: TensorLike, dim: Dims, unbiased: bool | None, correction: float | None
) -> tuple[Value, tuple[int, ...], float]:
    """The data, the axes and the correction. As in PyTorch, `unbiased` may be in `dim`'s place."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise error(ValueError, "takes unbiased or correction, not both")
    x = float_of(input)
    lost = int(unbiased is None or unbiased) if correction is None else correction
    return x, reduced_axes(dim, x), lost


@op(method=True)
@in_float32
def var(
    input: TensorLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, which divides by the count less `correction` (1 by default).

    >>> wt.var([1.0, 3.0, 5.0])
    tensor(4.)
    """
    x, axes, lost = _variance_arguments(input, dim, unbiased, correction)
    return wrap(_variance(x, _pivot(detached(x), axes), axes, keepdim, lost))


def _root(x: Value, power: float = 2) -> Value:
    """Its gradient at 0 is 0, not infinite."""
    zero = ew.eq(x, 0)
    safe = ew.where(zero, 1, x)
    return ew.where(
        zero, 0, ew.apply("sqrt", safe) if power == 2 else ew.apply("pow", safe, 1 / power)
    )


@op(method=True)
@in_float32
def std(
    input: TensorLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`.

    >>> wt.std([1.0, 3.0, 5.0])
    tensor(2.)
    """
    return wrap(fused(_root)(var(input, dim, unbiased, keepdim, correction=correction)._value()))


@op(method=True)
@in_float32
def norm(
    input: TensorLike,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The vector p-norm over the dims.

    >>> wt.norm([3.0, -4.0])
    tensor(5.)
    """
    power = 2 if p is None or p == "fro" else p
    if isinstance(power, str):
        raise error(ValueError, f"p must be a number or 'fro', not {p!r}")
    x = floats_as(input, dtype)
    axes = reduced_axes(dim, x)
    if power in (inf, -inf):
        require_elements(x, axes)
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


@op()
@in_float32
def var_mean(
    input: TensorLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Both `var` and `mean`.

    >>> wt.var_mean([1.0, 3.0, 5.0])
    (tensor(4.), tensor(3.))
    """
    x, axes, lost = _variance_arguments(input, dim, unbiased, correction)
    pivot = _pivot(detached(x), axes)
    variance = _variance(x, pivot, axes, keepdim, lost)
    return wrap(variance), wrap(reshape(_mean_around(x, pivot, axes), variance.shape))


@op()
@in_float32
def std_mean(
    input: TensorLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Both `std` and `mean`.

    >>> wt.std_mean([1.0, 3.0, 5.0])
    (tensor(2.), tensor(3.))
    """
    variance, average = var_mean(input, dim, unbiased, keepdim, correction=correction)
    return wrap(fused(_root)(variance._value())), average


@op(method=True)
@in_float32
def nanmean(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of the elements that are not NaN.

    >>> wt.nanmean([1.0, wt.nan, 2.0])
    tensor(1.5)
    """
    x = wrap(floats_as(input, dtype))
    return x.nansum(dim, keepdim) / (~x.isnan()).sum(dim, keepdim)


@fused
def _corner_nearest_zero(rows: Value) -> Value:
    """The point of the rows' bounding box that is nearest to zero.

    Moving the origin there shortens every row, which is what `|a|² + |b|² - 2ab` needs. Moving it
    to the mean would not: one outlier could then make all the other rows long.
    """
    axes = (len(rows.shape) - 2,)
    low, high = (reduce(combine, rows, axes, keepdim=True) for combine in ("minimum", "maximum"))
    return finite_or_zero(ew.minimum(ew.maximum(low, 0), high))


@op()
@in_float32
def cdist(
    x1: TensorLike,
    x2: TensorLike,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`. Batch dims broadcast.

    As in PyTorch, `p=2` uses a matrix product past 25 rows, which is less exact for close rows.
    Neither way stores the differences of the rows, in the forward or the backward pass.

    >>> wt.cdist([[0.0, 0.0]], [[3.0, 4.0], [0.0, 1.0]])
    tensor([[5., 1.]])
    """
    one_of(compute_mode, "compute_mode", tuple(_ROWS_FOR_PRODUCT))
    a, b = wrap(float_of(x1)), wrap(float_of(x2))
    if a.ndim < 2 or b.ndim < 2 or a._shape[-1] != b._shape[-1]:
        raise error(ValueError, f"shapes {a._shape} and {b._shape} are not rows of one width")
    if not p >= 0:
        raise error(ValueError, f"p must not be negative, but is {p}")
    if p == 2 and max(a._shape[-2], b._shape[-2]) > _ROWS_FOR_PRODUCT[compute_mode]:
        origin = _corner_nearest_zero(detached(b._value()))
        a, b = (wrap(ew.sub(rows._value(), origin)) for rows in (a, b))
        return wrap(_distances_by_product(a._value(), b._value()))
    return wrap(_distances_by_gaps(a._value(), b._value(), p))


@fused
def _distances_by_product(a: Value, b: Value) -> Value:
    left, right = (reduce("add", ew.mul(x, x), (len(x.shape) - 1,), True) for x in (a, b))
    lengths = ew.add(left, transposed(right))
    return _root(ew.apply("relu", ew.add(lengths, matmul(ew.mul(a, -2), transposed(b)))))


def _distances_by_gaps(a: Value, b: Value, p: float) -> Value:
    rank = max(len(a.shape), len(b.shape))
    a, b = (reshape(x, (1,) * (rank - len(x.shape)) + x.shape) for x in (a, b))
    a, b = unsqueeze(a, rank - 1), unsqueeze(b, rank - 2)
    shape = ew.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    if p == inf:
        return reshape(bind(GapPeak((*shape, 1)), a, b), shape)
    # The square of a sign counts the differences that are not 0.
    total = reshape(bind(GapSum((*shape, 1), p, signs=0 if p else 2), a, b), shape)
    return total if p in (0, 1) else fused(_root)(total, p)
