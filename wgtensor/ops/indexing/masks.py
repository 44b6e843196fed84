"""Selecting by masks. Masks select bits and never multiply, so NaN and infinity stay put."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, Literal, overload

from wgtensor.cells.base import TensorBase, wrap
from wgtensor.cells.host import size_from
from wgtensor.core.lazy import fused
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, int32
from wgtensor.errors import called_op, error, named
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.ops.arguments import (
    TensorLike,
    broadcast_into,
    int_of,
    long_tensor,
    mask_of,
    promoted,
    shape_of,
    source_for,
    value_as,
    value_of,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.gathers import at_least_1d
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Check, IndexRule, gather, scatter
from wgtensor.primitives.scans import scan
from wgtensor.primitives.views import broadcast, concatenate, flat, iota, narrow, reshape, unsqueeze
from wgtensor.symbols import is_left_to_page

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


ASCENDING = IndexRule(is_sorted=True)


@fused
def _running_count(mask: Value) -> Value:
    return scan("add", ew.cast(flat(mask), int32), 0)


@fused
def _slots(mask: Value, running: Value) -> Value:
    """Each true element's place among the true ones, and -1 for the others."""
    return ew.where(flat(mask), ew.sub(running, 1), -1)


def _total(running: Value) -> Value:
    last = running.shape[0] - 1
    if is_left_to_page(last):  # For no elements a gather gives 0.
        return gather(running, constant(last, int32, (1,)), 0)
    return narrow(running, 0, last, 1) if last >= 0 else constant(0, int32, (1,))


def true_positions(mask: Value, size: int | None = None) -> Value:
    """The row-major positions of the true elements. Without `size`, the host waits for a count."""
    running = _running_count(mask)
    if size is None:
        size = size_from(_total(running), high=running.shape[0])
    unused = constant(-1, int32, (size,))
    return scatter("unique", unused, _slots(mask, running), iota(running.shape, 0), 0)


@fused
def _coordinates(found: Value, shape: Shape, fill: int) -> Value:
    columns = []
    for size, stride in row_major(shape).dims():
        coordinate = ew.apply("fmod", ew.apply("trunc_divide", found, stride), size)
        columns.append(unsqueeze(ew.where(ew.lt(found, 0), fill, coordinate), 1))
    return concatenate(columns, 1) if columns else constant(0, int32, (found.shape[0], 0))


@overload
def nonzero(input: TensorLike, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: TensorLike, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
@op(method=True)
def nonzero(input: TensorLike, *, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not 0, one row each. The host waits for the count.

    >>> wt.nonzero(wt.tensor([[0, 3], [4, 0]])).tolist()
    [[0, 1], [1, 0]]
    """
    mask = value_as(input, bool_)
    mask = at_least_1d(mask) if as_tuple else mask
    rows = long_tensor(_coordinates(true_positions(mask), mask.shape, -1))
    return rows.unbind(1) if as_tuple else rows


@op(method=True)
def argwhere(input: TensorLike) -> Tensor:
    """`nonzero`, always as one tensor.

    >>> wt.argwhere([0, 3, 4]).tolist()
    [[1], [2]]
    """
    return nonzero(input)


@op(method=True)
def nonzero_static(input: TensorLike, *, size: int, fill_value: int = -1) -> Tensor:
    """Like `nonzero`, cut or padded to `size` rows, so it needs no read and works under vmap.

    >>> wt.nonzero_static(wt.tensor([0, 3, 0]), size=2).tolist()
    [[1], [-1]]
    """
    x, fill = value_of(input), int_of(fill_value, "fill_value")
    rows, _ = shape_of((int_of(size, "size", low=0), max(1, len(x.shape))))
    return long_tensor(_coordinates(true_positions(ew.cast(x, bool_), rows), x.shape, fill))


@overload
def where(condition: TensorLike) -> tuple[Tensor, ...]: ...
@overload
def where(condition: TensorLike, input: TensorLike, other: TensorLike) -> Tensor: ...
@op()
def where(
    condition: TensorLike, input: TensorLike | None = None, other: TensorLike | None = None
) -> Any:
    """`input` where the condition holds, else `other`. With the condition alone, `nonzero`'s tuple.

    >>> wt.where(wt.tensor([True, False]), 1.0, float("inf")).tolist()
    [1.0, inf]
    """
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise error(TypeError, "needs both input and other, or neither")
    return wrap(ew.where(mask_of(condition), *promoted(input, other)))


@op(method=True, in_place=True)
def masked_fill(input: TensorLike, mask: TensorLike, value: TensorLike) -> Tensor:
    """`value` where the mask is true.

    >>> wt.masked_fill(wt.tensor([1, 2, 3]), [True, False, True], 0).tolist()
    [0, 2, 0]
    """
    x = value_of(input)
    fill = value_as(value, x.dtype)
    if fill.shape:
        raise error(ValueError, f"the value must be a scalar or 0-d, not of shape {fill.shape}")
    return wrap(ew.where(mask_of(mask), fill, x))


@op(method=True)
def masked_select(input: TensorLike, mask: TensorLike) -> Tensor:
    """The elements where the mask is true, in row-major order. The host waits for the count.

    >>> wt.masked_select([1, 2, 3], [True, False, True])
    tensor([1, 3])
    """
    x, chosen = value_of(input), mask_of(mask)
    shape = ew.broadcast_shapes(x.shape, chosen.shape)
    x, found = at_least_1d(broadcast(x, shape)), true_positions(broadcast(chosen, shape))
    return wrap(gather(x, found, 0, ASCENDING, span=len(x.shape)))


@op(method=True, in_place=True)
def masked_scatter(input: TensorLike, mask: TensorLike, source: TensorLike) -> Tensor:
    """The source's elements, in order, where the mask is true.

    A source that is too short is reported like an index error.

    >>> wt.masked_scatter(wt.zeros(3), [True, False, True], [7.0, 8.0])
    tensor([7., 0., 8.])
    """
    x, chosen = value_of(input), mask_of(mask)
    values = flat(source_for(source, x.dtype))
    chosen = broadcast_into(chosen, ew.broadcast_shapes(x.shape, chosen.shape), "the mask")
    running = _running_count(chosen)
    slots = _slots(chosen, running)
    if prod(chosen.shape) > values.shape[0]:
        problem = f"{called_op()}: the mask needs element {{value}} of a source that has {{limit}}"
        bind(Check(Site(ValueError, problem), -1, values.shape[0]), ew.sub(_total(running), 1))
        chosen = ew.logical_and(chosen, reshape(ew.lt(slots, values.shape[0]), chosen.shape))
    return wrap(ew.where(chosen, reshape(gather(values, slots, 0, ASCENDING), chosen.shape), x))


class MaskMethods(TensorBase):
    __slots__ = ()

    @named
    def where(self, condition: TensorLike, other: TensorLike) -> Tensor:
        """This tensor where the condition holds, else `other`."""
        return wrap(ew.where(mask_of(condition), *promoted(self, other)))
