"""`x[...]`, `x[...] = v` and `index_put`.

Ints, slices and `None` make a view. The index arrays and masks that remain become one flat index
over their axes, for one gather or one scatter.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wgtensor.cells.base import TensorBase, require_rank, wrap
from wgtensor.cells.cell import write_lock
from wgtensor.core.value import Value
from wgtensor.dtypes import bool_, int32
from wgtensor.errors import error, named_as
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Layout, Shape, inserted
from wgtensor.ops.arguments import (
    TensorLike,
    broadcast_into,
    index_or_mask_of,
    position_in,
    source_for,
    tensor_of,
    value_as,
)
from wgtensor.ops.declaration import op
from wgtensor.ops.indexing.checks import along, check_index, rule_for
from wgtensor.ops.indexing.masks import true_positions
from wgtensor.ops.inplace import PlannedScatter, apart_from
from wgtensor.ops.shapes.rearrange import sliced
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.indexing import Scatter, gather
from wgtensor.primitives.views import flat, permute, reshape
from wgtensor.symbols import shortcuts
from wgtensor.transforms.history import ignoring

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


class _Array(NamedTuple):
    """An index array or a mask, with the axes of the view that it covers and the user's dim."""

    value: Value
    axes: range
    dim: int


def _entry(entry: Any) -> Any:
    if isinstance(entry, (bool, np.bool_)):
        return constant(bool(entry), bool_)
    if isinstance(entry, (np.integer, np.ndarray)) and not entry.shape and entry.dtype.kind in "iu":
        return int(entry)
    if entry is None or entry is Ellipsis or isinstance(entry, (int, slice)):
        return entry
    return index_or_mask_of(entry)


def _dims_used(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return len(entry.shape) if getattr(entry, "dtype", None) is bool_ else 1


def _parse(x: Tensor, key: Any) -> tuple[Tensor, list[_Array]]:
    """The view that the basic entries describe, and the array entries."""
    entries = [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    spare = len(x._shape) - sum(map(_dims_used, entries))
    if spare < 0:
        raise error(IndexError, f"too many indices for a tensor of shape {x._shape}")
    if sum(entry is Ellipsis for entry in entries) > 1:
        raise error(IndexError, "an index can have only one '...'")
    arrays: list[_Array] = []

    def step(layout: Layout) -> Layout:
        arrays.clear()
        axis = dim = 0
        for entry in entries:
            used = kept = spare if entry is Ellipsis else _dims_used(entry)
            if isinstance(entry, int):
                layout, kept = layout.select(axis, position_in(entry, dim, layout.shape[axis])), 0
            elif isinstance(entry, slice):
                layout = sliced(layout, axis, entry)
            elif entry is not Ellipsis:
                if not used:  # None, or a 0-d mask, adds an axis.
                    shape, strides = (inserted(x, axis, 1) for x in layout[:2])
                    wider = Layout(shape, strides, layout.offset)
                    layout, kept = layout.reshape(wider.shape) or wider, 1
                if entry is not None:
                    covered = layout.shape[axis : axis + used]
                    if entry.dtype is bool_ and entry.shape != covered:
                        raise error(
                            IndexError,
                            f"a mask of shape {entry.shape} does not match {covered}, "
                            f"from dim {dim}",
                        )
                    arrays.append(_Array(entry, range(axis, axis + kept), dim))
            axis, dim = axis + kept, dim + used
        return layout

    if entries and all(hasattr(entry, "dtype") and _dims_used(entry) for entry in entries):
        step(x._layout())
        return x, arrays
    return x._viewed(step), arrays


class _Selection:
    """Array entries as one index: `view.permute(order)` has the indexed axes together at `axis`."""

    @shortcuts
    def __init__(self, shape: Shape, arrays: list[_Array]) -> None:
        indexed = [axis for array in arrays for axis in array.axes]
        others = [axis for axis in range(len(shape)) if axis not in indexed]
        # As in PyTorch, a 0-d index acts like an int, so it does not separate its neighbours.
        placed = [a.axes[0] for a in arrays if a.value.shape or a.value.dtype is bool_] or indexed[
            :1
        ]
        adjacent = not any(placed[0] < axis < placed[-1] for axis in others)
        self.axis = sum(axis < placed[0] for axis in others) if adjacent else 0
        self.order = (*others[: self.axis], *indexed, *others[self.axis :])
        self.span = len(indexed)
        self.before = tuple(shape[axis] for axis in others[: self.axis])
        self.after = tuple(shape[axis] for axis in others[self.axis :])
        self.size = prod(shape[axis] for axis in indexed)

        indices = [_as_index(array.value) for array in arrays]
        try:
            index_shape = ew.broadcast_shapes(*[index.shape for index in indices])
        except ValueError:
            listed = " and ".join(str(index.shape) for index in indices)
            raise error(IndexError, f"index shapes {listed} do not broadcast together") from None
        self.shape = self.before + index_shape + self.after
        require_rank(len(self.shape))
        sizes = [prod(shape[axis] for axis in array.axes) for array in arrays]
        for array, index, size in zip(arrays, indices, sizes, strict=True):
            if array.value.dtype is int32 and 0 not in index_shape:
                check_index(index, size, array.dim, wraps=True)
        lone_mask = len(arrays) == 1 and arrays[0].value.dtype is bool_
        self.rule = rule_for(wraps=len(arrays) == 1, is_sorted=lone_mask)
        joined = indices[0]
        if len(arrays) > 1:
            joined = constant(0, int32)
            for index, size in zip(indices, sizes, strict=True):
                joined = ew.apply("join_index", joined, index, size)
        self.index = along(flat(joined), self.axis, len(others) + 1)

    def read(self, x: Value) -> Value:
        return reshape(
            gather(permute(x, self.order), self.index, self.axis, self.rule, self.span), self.shape
        )

    def scatter(self, x: Tensor, values: Value, accumulate: bool) -> PlannedScatter:
        rows = (*self.before, self.index.shape[self.axis], *self.after)
        source = reshape(_fitted(values, self.shape), rows)
        combine, rule = ("add", self.rule) if accumulate else ("assign", rule_for(self.rule.wraps))
        base = (*self.before, self.size, *self.after)
        primitive = Scatter(combine, self.axis, rule)
        return PlannedScatter(x, primitive, self.index, source, base, self.order)


def _as_index(entry: Value) -> Value:
    return true_positions(entry) if entry.dtype is bool_ else entry


def _fitted(values: Value, shape: Shape) -> Value:
    extra = max(0, len(values.shape) - len(shape))
    if prod(values.shape[:extra]) == 1:
        values = reshape(values, values.shape[extra:])
    return broadcast_into(values, shape, "a value")


def _written(
    view: Tensor, arrays: list[_Array], values: Value, accumulate: bool
) -> PlannedScatter | Value:
    shape = view._shape
    if not arrays:
        values = _fitted(values, shape)
        return ew.add(view._value(), values) if accumulate else values
    mask, axes, _ = arrays[0]
    after = shape[axes.stop :]
    varies = len(values.shape) > len(after) and values.shape[-len(after) - 1] != 1
    if len(arrays) > 1 or mask.dtype is not bool_ or varies:
        return _Selection(shape, arrays).scatter(view, values, accumulate)
    # Every selected place gets the same values, so their count is not needed.
    x, before = view._value(), shape[: axes.start]
    values = reshape(_fitted(values, (*before, 1, *after)), before + (1,) * len(axes) + after)
    mask = reshape(mask, shape[axes.start : axes.stop] + (1,) * len(after))
    return ew.where(mask, ew.add(x, values) if accumulate else values, x)


@op(method=True, in_place=True, scatters=True)
def index_put(
    input: TensorLike,
    indices: Sequence[TensorLike | None],
    values: TensorLike,
    accumulate: bool = False,
) -> PlannedScatter | Tensor:
    """A copy with `out[indices] = values` or, with `accumulate`, with every value added.

    >>> wt.index_put(wt.zeros(3), ([1, 1, -1],), [4.0, 5.0, 6.0], accumulate=True).tolist()
    [0.0, 9.0, 6.0]
    """
    if not isinstance(indices, (tuple, list)):
        raise error(
            TypeError, f"indices must be a tuple of index tensors, not {type(indices).__name__}"
        )
    x = tensor_of(input)
    key = tuple(slice(None) if each is None else wrap(index_or_mask_of(each)) for each in indices)
    view, arrays = _parse(x, key)
    written = _written(view, arrays, source_for(values, x._dtype), accumulate)
    if isinstance(written, PlannedScatter):
        if view._shape == x._shape:
            return written._replace(tensor=x)
        written = written.result()  # A 0-d mask has added an axis.
    elif not arrays and not accumulate:
        written = ignoring(written, x._value())
    return wrap(reshape(written, x._shape))


class SubscriptMethods(TensorBase):
    __slots__ = ()

    @named_as("index")
    def __getitem__(self, key: Any) -> Tensor:
        view, arrays = _parse(tensor_of(self), key)
        return wrap(_Selection(view._shape, arrays).read(view._value())) if arrays else view

    @named_as("index_put")
    def __setitem__(self, key: Any, value: TensorLike) -> None:
        with write_lock:
            self._require_writable()
            view, arrays = _parse(tensor_of(self), key)
            written = _written(view, arrays, apart_from(view, value_as(value, self._dtype)), False)
            if isinstance(written, PlannedScatter):
                written.write()
            else:
                view._assign(written)
