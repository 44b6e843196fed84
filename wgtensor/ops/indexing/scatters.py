"""Writing and reducing by an index tensor. Where writes collide, the last one wins."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import Number, bool_, identity, int32, int64
from wgtensor.errors import error
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Shape, replaced, row_major
from wgtensor.ops.arguments import (
    TensorLike,
    as_scalar,
    axis_of,
    index_of,
    one_of,
    real_of,
    source_for,
    tensor_of,
    value_as,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import along, check_index, rule_for, unexpanded
from wgtensor.ops.indexing.gathers import at_least_1d, corner, require_within, vector_index
from wgtensor.ops.inplace import PlannedScatter
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives import indexing
from wgtensor.primitives.averages import ScatterMean
from wgtensor.primitives.indexing import IndexRule, Scatter
from wgtensor.primitives.views import broadcast, flat, place, reshape
from wgtensor.symbols import shortcuts

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


COMBINES = {"sum": "add", "prod": "mul", "mean": "add", "amax": "maximum", "amin": "minimum"}


def counts(index: Value, size: int, axis: int, rule: IndexRule) -> Value:
    """How many positions point to each row. It is 1 long wherever the index is."""
    none = constant(0, int32, replaced(index.shape, axis, size))
    return indexing.scatter("add", none, index, constant(1, int32, index.shape), axis, rule)


def scattered_mean(
    base: Value, index: Value, source: Value, count: Value, axis: int, rule: IndexRule
) -> Value:
    """A scatter that adds, over `count`. Integers round down. Only the result must fit."""
    dtype = base.dtype
    if dtype is bool_:
        raise error(TypeError, "a mean needs numbers, not bool")
    if dtype.is_complex:
        parts = [(part(base), index, part(source)) for part in (ew.real, ew.imag)]
        return ew.make_complex(*[scattered_mean(*each, count, axis, rule) for each in parts])
    wide = dtype.compute if dtype.is_floating_point else int64
    base, source, count = (ew.cast(x, wide) for x in (base, source, count))
    if wide is int64:
        total = indexing.scatter("add", base, index, source, axis, rule)
        return ew.cast(ew.apply("floor_divide", total, count), dtype)
    mean = bind(ScatterMean(axis, rule), base, index, source, broadcast(count, base.shape))
    return ew.cast(mean, dtype)


def _reduced(
    how: str, base: Value, index: Value, source: Value, axis: int, include_self: bool
) -> Value:
    """`how` is "assign" or a key of `COMBINES`."""
    combine, rule = COMBINES.get(how, how), rule_for()
    if not include_self:
        neutral = constant(identity(combine, base.dtype), base.dtype, source.shape)
        base = indexing.scatter("assign", base, index, neutral, axis, rule)
    if how != "mean":
        return indexing.scatter(combine, base, index, source, axis, rule, include_self)
    count = counts(index, base.shape[axis], axis, rule)
    count = ew.add(count, 1) if include_self else ew.maximum(count, 1)
    return scattered_mean(base, index, source, count, axis, rule)


def _is_one_scatter(how: str, include_self: bool) -> bool:
    return include_self and how != "mean"


def _planned(
    how: str, x: Tensor, shape: Shape, index: Value, source: Value, axis: int, wraps: bool = False
) -> PlannedScatter:
    primitive = Scatter(COMBINES.get(how, how), axis, rule_for(wraps))
    return PlannedScatter(x, primitive, index, source, shape)


@shortcuts
def _by_element(
    how: str,
    input: TensorLike,
    dim: int,
    index: TensorLike,
    src: TensorLike,
    include_self: bool = True,
) -> PlannedScatter | Tensor:
    tensor, ids = tensor_of(input), at_least_1d(index_of(index))
    x = tensor._value()
    base, axis, source = at_least_1d(x), axis_of(dim, len(x.shape)), source_for(src, x.dtype)
    if 0 in ids.shape:
        nothing = replaced(base.shape, axis, 0)
        ids, source = constant(0, int32, nothing), _none_of(source, nothing)
    else:
        require_within(ids, base, "the input", axis)
        source = broadcast(source, ids.shape) if not source.shape else source
        require_within(ids, source, "the source", None)
    part = replaced(ids.shape, axis, base.shape[axis])
    source = corner(source, ids.shape)
    ids = ids if 0 in ids.shape else unexpanded(ids, index, axis)
    check_index(ids, base.shape[axis], axis)
    if part == base.shape and _is_one_scatter(how, include_self):
        return _planned(how, tensor, part, ids, source, axis)
    result = _reduced(how, corner(base, part), ids, source, axis, include_self)
    return wrap(reshape(place(base, row_major(base.shape)._replace(shape=part), result), x.shape))


def _none_of(source: Value, shape: tuple[int, ...]) -> Value:
    """None of the source's elements, in a form that still gives it a zero gradient."""
    return reshape(corner(flat(source), (0,)), shape)


@op(method=True, in_place=True, scatters=True)
def scatter(
    input: TensorLike,
    dim: int,
    index: TensorLike,
    src: TensorLike | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> PlannedScatter | Tensor:
    """For `dim=1`, `out[i][index[i][j]] = src[i][j]`. `reduce` may be "add" or "multiply".

    >>> wt.scatter(wt.zeros(3), 0, [1, 1, 2], [4.0, 5.0, 6.0]).tolist()
    [0.0, 5.0, 6.0]
    """
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise error(TypeError, "needs either src or value")
    one_of(reduce, "reduce", (None, "add", "multiply"))
    return _by_element(
        {None: "assign", "add": "sum", "multiply": "prod"}[reduce], input, dim, index, source
    )


@op(method=True, in_place=True, scatters=True)
def scatter_add(
    input: TensorLike, dim: int, index: TensorLike, src: TensorLike
) -> PlannedScatter | Tensor:
    """For `dim=1`, `out[i][index[i][j]] += src[i][j]`, with the same bits every time.

    >>> wt.scatter_add(wt.zeros(3), 0, [1, 1, 2], [4.0, 5.0, 6.0]).tolist()
    [0.0, 9.0, 6.0]
    """
    return _by_element("sum", input, dim, index, src)


@op(method=True, in_place=True, scatters=True)
def scatter_reduce(
    input: TensorLike,
    dim: int,
    index: TensorLike,
    src: TensorLike,
    reduce: str,
    *,
    include_self: bool = True,
) -> PlannedScatter | Tensor:
    """Like `scatter_add`, for "sum", "prod", "mean", "amax" or "amin".

    >>> wt.scatter_reduce(wt.zeros(2), 0, [1, 1], [-4.0, -2.0], "amax", include_self=False)
    tensor([ 0., -2.])
    """
    one_of(reduce, "reduce", tuple(COMBINES))
    if reduce in ("amax", "amin"):
        real_of(input)
    return _by_element(reduce, input, dim, index, src, include_self)


def _by_slice(
    how: str,
    input: TensorLike,
    dim: int,
    index: TensorLike,
    source: Value,
    include_self: bool = True,
    fills: bool = False,
) -> PlannedScatter | Tensor:
    x, ids = tensor_of(input), vector_index(index)
    rows, axis = x._shape or (1,), axis_of(dim, len(x._shape))
    shape = replaced(rows, axis, prod(ids.shape))
    if not fills and at_least_1d(source).shape != shape:
        raise error(ValueError, f"the source must have shape {shape}, not {source.shape}")
    check_index(ids, rows[axis], axis, wraps=fills)
    ids, source = along(ids, axis, len(shape)), broadcast(source, shape)
    if _is_one_scatter(how, include_self):
        return _planned(how, x, rows, ids, source, axis, wraps=fills)
    result = _reduced(how, at_least_1d(x._value()), ids, source, axis, include_self)
    return wrap(reshape(result, x._shape))


def _source(input: TensorLike, source: TensorLike) -> Value:
    return source_for(
        source, input._dtype if isinstance(input, TensorBase) else value_of(input).dtype
    )


@op(method=True, in_place=True, scatters=True)
def index_add(
    input: TensorLike, dim: int, index: TensorLike, source: TensorLike, *, alpha: Number = 1
) -> PlannedScatter | Tensor:
    """Add `alpha` times each slice of `source` to the slice that its index names.

    >>> wt.index_add(wt.zeros(2, 2), 0, [1, 1], [[1.0, 2.0], [3.0, 4.0]]).tolist()
    [[0.0, 0.0], [4.0, 6.0]]
    """
    slices = _source(input, source)
    if (number := as_scalar(alpha)) != 1:
        factor = value_as(alpha, slices.dtype) if number is None else number
        slices = ew.mul(slices, factor)
    return _by_slice("sum", input, dim, index, slices)


@op(method=True, in_place=True, scatters=True)
def index_copy(
    input: TensorLike, dim: int, index: TensorLike, source: TensorLike
) -> PlannedScatter | Tensor:
    """Write each slice of `source` over the slice that its index names.

    >>> wt.index_copy(wt.zeros(3), 0, [2, 0], [7.0, 8.0])
    tensor([8., 0., 7.])
    """
    return _by_slice("assign", input, dim, index, _source(input, source))


@op(method=True, in_place=True, scatters=True)
def index_reduce(
    input: TensorLike,
    dim: int,
    index: TensorLike,
    source: TensorLike,
    reduce: str,
    *,
    include_self: bool = True,
) -> PlannedScatter | Tensor:
    """Like `index_add`, for "prod", "mean", "amax" or "amin".

    >>> wt.index_reduce(wt.ones(2), 0, [1, 1], [3.0, 4.0], "prod")
    tensor([ 1., 12.])
    """
    one_of(reduce, "reduce", ("prod", "mean", "amax", "amin"))
    if reduce in ("amax", "amin"):
        real_of(input)
    return _by_slice(reduce, input, dim, index, _source(input, source), include_self)


@op(method=True, in_place=True, scatters=True)
def index_fill(
    input: TensorLike, dim: int, index: TensorLike, value: TensorLike
) -> PlannedScatter | Tensor:
    """Fill the slices that the index names. Negative indices count from the end.

    >>> wt.index_fill(wt.zeros(3), 0, [-1], 7)
    tensor([0., 0., 7.])
    """
    fill = value_as(value, value_of(input).dtype)
    if fill.shape:
        raise error(ValueError, f"the value must be a scalar or 0-d, not of shape {fill.shape}")
    return _by_slice("assign", input, dim, index, fill, fills=True)


@op(method=True, in_place=True, scatters=True)
def put(
    input: TensorLike, index: TensorLike, source: TensorLike, accumulate: bool = False
) -> PlannedScatter | Tensor:
    """Write, or add, at row-major positions. Negative indices count from the end.

    >>> wt.put(wt.zeros(2, 2), [1, -1], [7.0, 8.0]).tolist()
    [[0.0, 7.0], [0.0, 8.0]]
    """
    x, ids, values = tensor_of(input), flat(index_of(index)), flat(_source(input, source))
    if ids.shape != values.shape:
        raise error(ValueError, f"got {ids.shape[0]} indices for {values.shape[0]} values")
    size = prod(x._shape)
    check_index(ids, size, None, wraps=True)
    return _planned("sum" if accumulate else "assign", x, (size,), ids, values, 0, wraps=True)
