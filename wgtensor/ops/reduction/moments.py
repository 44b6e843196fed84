"""Means, variances, norms and distances.

A mean is off by a few units in its last place. For data far from zero, such as timestamps,
that can be as large as the spread itself, so `x - mean(x)` is not good enough. The mean is kept in
two parts instead: a *pivot*, which is a float near it, and the small mean of `x - pivot`.
Subtracting nearby floats is exact, so taking off one part after the other loses nothing. The result
does not depend on which pivot is used, so no gradient flows through it. A fast-math compiler
cannot merge the two subtractions, because the code generator keeps fused steps apart. All of this
is done on half the data, since the gap between two floats can pass the largest float.
"""

from __future__ import annotations

from math import inf, prod
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, int32
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.kernels.totals import MEAN, MEAN_SQUARE, ROOT_MEAN_SQUARE, WideTotal
from wgtensor.ops.arguments import (
    Dims,
    TensorLike,
    float_of,
    inexact_as,
    inexact_of,
    one_of,
    promoted,
    reduced_axes,
    require_elements,
    tensor_beside,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.halves import in_float32
from wgtensor.ops.reduction.sums import finite_or_zero, one_for_zero
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.averages import average
from wgtensor.primitives.distances import GapLength, GapPeak, GapSum
from wgtensor.primitives.matmul import matmul, transposed
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import narrow, reshape, unsqueeze
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


_BY_PRODUCT = "use_mm_for_euclid_dist"
_COMPUTE_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    _BY_PRODUCT,
    "donot_use_mm_for_euclid_dist",
)


def _count(x: Value, axes: tuple[int, ...]) -> int:
    return prod(x.shape[axis] for axis in axes)


def _mean(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    return average(MEAN, x, axes, _count(x, axes), keepdim)


@op(method=True)
def mean(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of floats or complex numbers.

    >>> wt.mean([[1.0, 2.0], [3.0, 4.0]], 1)
    tensor([1.5, 3.5])
    """
    x = inexact_as(input, dtype)
    return wrap(_mean(x, reduced_axes(dim, x), keepdim))


@fused
def _pivot(x: Value, axes: tuple[int, ...]) -> Value:
    """Roughly half the mean. It is measured from the first element, so exact for constant data."""
    if not (count := _count(x, axes)):
        return constant(0, x.dtype, (1,) * len(x.shape))
    first = x = ew.mul(x, 0.5)
    for axis in axes:
        first = narrow(first, axis, 0, 1)
    offset = reduce("add", ew.mul(ew.sub(x, first), 1 / count), axes, keepdim=True)
    return finite_or_zero(ew.add(first, offset))


@fused
def _spread(
    total: WideTotal, x: Value, pivot: Value, axes: tuple[int, ...], keepdim: bool, lost: float
) -> Value:
    """The variance or, as a root, the deviation. Half of a gap has a quarter of its square."""
    shifted = ew.sub(ew.mul(x, 0.5), pivot)
    half_gaps = ew.sub(shifted, _mean(shifted, axes, True))
    return average(total, half_gaps, axes, max(0, _count(x, axes) - lost) / 4, keepdim)


@fused
def _mean_around(x: Value, pivot: Value, axes: tuple[int, ...]) -> Value:
    return ew.mul(ew.add(pivot, _mean(ew.sub(ew.mul(x, 0.5), pivot), axes, True)), 2)


def _spread_and_mean(
    total: WideTotal, x: Value, axes: tuple[int, ...], lost: float, keepdim: bool
) -> tuple[Tensor, Tensor]:
    pivot = _pivot(detached(x), axes)
    spread = _spread(total, x, pivot, axes, keepdim, lost)
    return wrap(spread), wrap(reshape(_mean_around(x, pivot, axes), spread.shape))


def _variance_arguments(
    input: TensorLike, dim: Dims, unbiased: bool | None, correction: float | None
) -> tuple[Value, tuple[int, ...], float]:
    """The data, the axes and the correction. As in PyTorch, `unbiased` may be in `dim`'s place."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise error(ValueError, "takes unbiased or correction, not both")
    x = inexact_of(input)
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
    return wrap(_spread(MEAN_SQUARE, x, _pivot(detached(x), axes), axes, keepdim, lost))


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
    x, axes, lost = _variance_arguments(input, dim, unbiased, correction)
    return wrap(_spread(ROOT_MEAN_SQUARE, x, _pivot(detached(x), axes), axes, keepdim, lost))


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
    """The vector p-norm over the dims or, for "nuc", the sum of a matrix's singular values.

    >>> wt.norm([3.0, -4.0])
    tensor(5.)
    """
    if p == "nuc":
        from wgtensor.linalg import norms  # It is built on the ops, and loaded only when used.

        return norms.norm(input, p, dim, keepdim, dtype=dtype)
    power = 2 if p is None or p == "fro" else p
    if isinstance(power, str):
        raise error(ValueError, f"p must be a number, 'fro' or 'nuc', not {p!r}")
    x = inexact_as(input, dtype)
    axes = reduced_axes(dim, x)
    if power in (inf, -inf):
        require_elements(x, axes)
        return wrap(reduce("maximum" if power > 0 else "minimum", ew.absolute(x), axes, keepdim))
    return wrap(_norm(x, power, axes, keepdim))


@fused
def _norm(x: Value, power: float, axes: tuple[int, ...], keepdim: bool) -> Value:
    if power == 2:
        return average(ROOT_MEAN_SQUARE, x, axes, 1, keepdim)
    size = ew.absolute(x)
    if power in (0, 1):
        # NaN has no sign, but it is not 0 either.
        terms = size if power else ew.where(ew.ne(size, size), 1, ew.apply("sign", size))
        return reduce("add", terms, axes, keepdim)
    if abs(power) < 1:  # Such a power brings every size closer to 1.
        return _root_of_powers(size, power, axes, keepdim)
    extreme = reduce("maximum" if power > 0 else "minimum", detached(size), axes, keepdim=True)
    unit = unit_from(extreme)
    root = _root_of_powers(ew.div(size, unit), power, axes, keepdim)
    return ew.mul(root, reshape(unit, root.shape))


def unit_from(extreme: Value) -> Value:
    """What to divide sizes by before taking powers, so that the largest term becomes 1."""
    return one_for_zero(finite_or_zero(extreme))


def _root_of_powers(size: Value, power: float, axes: tuple[int, ...], keepdim: bool) -> Value:
    zero = ew.eq(size, 0)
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
    arguments = _variance_arguments(input, dim, unbiased, correction)
    return _spread_and_mean(MEAN_SQUARE, *arguments, keepdim)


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
    arguments = _variance_arguments(input, dim, unbiased, correction)
    return _spread_and_mean(ROOT_MEAN_SQUARE, *arguments, keepdim)


@op(method=True)
@in_float32
def nanmean(
    input: TensorLike, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of the elements that are not NaN.

    >>> wt.nanmean([1.0, wt.nan, 2.0])
    tensor(1.5)
    """
    x = inexact_as(input, dtype)
    return wrap(_mean_of_numbers(x, reduced_axes(dim, x), keepdim))


@fused
def _mean_of_numbers(x: Value, axes: tuple[int, ...], keepdim: bool) -> Value:
    is_number = ew.eq(x, x)
    count = ew.cast(reduce("add", ew.cast(is_number, int32), axes), x.dtype.real)
    return average(MEAN, ew.where(is_number, x, 0), axes, count, keepdim)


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

    `compute_mode="use_mm_for_euclid_dist"` takes a matrix product for `p=2`, which is faster for
    wide rows but cancels for close ones. No mode stores the differences of the rows.

    >>> wt.cdist([[0.0, 0.0]], [[3.0, 4.0], [0.0, 1.0]])
    tensor([[5., 1.]])
    """
    one_of(compute_mode, "compute_mode", _COMPUTE_MODES)
    a, b = promoted(*[wrap(float_of(tensor_beside(*pair))) for pair in ((x1, x2), (x2, x1))])
    if len(a.shape) < 2 or len(b.shape) < 2 or a.shape[-1] != b.shape[-1]:
        raise error(ValueError, f"shapes {a.shape} and {b.shape} are not rows of one width")
    if not p >= 0:
        raise error(ValueError, f"p must not be negative, but is {p}")
    if p == 2 and compute_mode == _BY_PRODUCT:
        origin = _corner_nearest_zero(detached(b))
        return wrap(_distances_by_product(ew.sub(a, origin), ew.sub(b, origin)))
    return wrap(_distances_by_gaps(a, b, p))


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
    if p == 2:
        return reshape(bind(GapLength((*shape, 1)), a, b), shape)
    if p > 1:
        unit = fused(unit_from)(bind(GapPeak((*shape, 1)), detached(a), detached(b)))
        total = bind(GapSum((*shape, 1), p, weights=1, in_units=True), a, b, unit)
        return reshape(ew.mul(fused(_root)(total, p), unit), shape)
    # The square of a sign counts the differences that are not 0.
    total = reshape(bind(GapSum((*shape, 1), p, signs=0 if p else 2), a, b), shape)
    if not p:  # NaN has no sign, and must not pass for a difference of 0.
        peak = reshape(bind(GapPeak((*shape, 1)), detached(a), detached(b)), shape)
        return ew.where(ew.ne(peak, peak), peak, total)
    return total if p == 1 else fused(_root)(total, p)
