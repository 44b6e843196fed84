"""Looking rows up by index."""

from __future__ import annotations

from wgtensor import ops
from wgtensor.autograd import no_grad
from wgtensor.cells.base import wrap
from wgtensor.core.primitive import bind
from wgtensor.dtypes import int32
from wgtensor.errors import error, named
from wgtensor.nn.functional.arguments import (
    as_precise_as,
    ascending,
    floats,
    has_shape,
    indices,
    inexact,
    within,
)
from wgtensor.ops.arguments import index_of, one_of
from wgtensor.ops.halves import widened
from wgtensor.ops.indexing.checks import along, check_index, rule_for
from wgtensor.primitives.bags import BagSum
from wgtensor.primitives.indexing import PLAIN
from wgtensor.primitives.sparse import SparseGather
from wgtensor.tensor import Tensor

BAG_MODES = ("sum", "mean", "max")


@named
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Add a last dim that is 1 at each index. Omitting `num_classes` waits for the device.

    >>> wt.nn.functional.one_hot(wt.tensor([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    ids = indices(tensor)
    if num_classes == -1:
        if not ids.numel():
            raise error(ValueError, "num_classes is needed when there are no indices")
        num_classes = max(int(ids.max().item()), 0) + 1
    if num_classes < 0:
        raise error(ValueError, f"num_classes must not be negative, got {num_classes}")
    check_index(ids._value(), num_classes, dim=ids.ndim)
    return (ids.unsqueeze(-1) == ops.arange(num_classes, dtype=int32)).long()


@named
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the rows of `weight` at `input`. The row `padding_idx` gets no gradient.

    With `max_norm`, the rows that are read are first shrunk to that norm, in place. With `sparse`,
    the gradient of `weight` holds only those rows.

    >>> wt.nn.functional.embedding(wt.tensor([1, 1]), wt.tensor([[1.0], [2.0]])).tolist()
    [[2.0], [2.0]]
    """
    ids, weight = indices(input), _table(weight)
    padding_row = resolve_padding(padding_idx, weight.shape[0])
    flat = ids.reshape(-1)
    if max_norm is not None:
        _shrink_rows(weight, flat, max_norm, norm_type)
    rows = _sparse_rows(weight, flat, padding_row) if sparse else weight.index_select(0, flat)
    if scale_grad_by_freq:
        ones = ops.ones(flat.shape, dtype=weight.dtype.compute.real)
        uses = ops.segment_sum(ones, flat, weight.shape[0]).index_select(0, flat)
        rows = rows.detach() + ((rows - rows.detach()) / uses.unsqueeze(1)).to(rows.dtype)
    if padding_row is not None:
        rows = ops.where((flat == padding_row).unsqueeze(1), rows.detach(), rows)
    return rows.reshape((*ids.shape, weight.shape[1]))


@named
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Reduce the rows of `weight` over bags: the rows of a 2-d `input`, or runs from `offsets`.

    Entries equal to `padding_idx` are left out, and an empty bag gives zeros.

    >>> table = wt.tensor([[1.0], [2.0], [4.0]])
    >>> wt.nn.functional.embedding_bag([0, 2, 1], table, offsets=[0, 2, 2], mode="sum").tolist()
    [[5.0], [0.0], [2.0]]
    """
    one_of(mode, "mode", BAG_MODES)
    ids, weight = indices(input), _table(floats(weight, "weight"))
    padding_row = resolve_padding(padding_idx, weight.shape[0])
    if per_sample_weights is not None:
        if mode != "sum":
            raise error(ValueError, f"per_sample_weights needs mode 'sum', not {mode!r}")
        per_sample_weights = as_precise_as(weight, per_sample_weights, "per_sample_weights")
        has_shape("per_sample_weights", per_sample_weights, ids.shape)
    bag_ids, bag_count = bags_of(ids, offsets, include_last_offset)

    flat = ids.reshape(-1)
    if padding_row is not None:
        bag_ids = ops.where(flat == padding_row, -1, bag_ids)
    if mode != "max" and not (sparse or scale_grad_by_freq):
        if max_norm is not None:
            _shrink_rows(weight, flat, max_norm, norm_type)
        totals = _bag_sums(weight, flat, bag_ids, bag_count, per_sample_weights)
        if mode == "mean":
            sizes = ops.segment_sum(totals.new_ones(1).expand(flat.shape), bag_ids, bag_count, True)
            totals = totals / sizes.clamp(min=1).unsqueeze(1)
        return totals.to(weight.dtype)
    left_out = padding_row if sparse else None
    rows = embedding(flat, weight, left_out, max_norm, norm_type, scale_grad_by_freq, sparse)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(flat.shape[0], 1)
    if mode == "max" and flat.numel():
        winners = ops.segment_argmax(rows, bag_ids, bag_count, indices_are_sorted=True)
        return rows.gather(0, winners.clamp(min=0)).masked_fill(winners < 0, 0.0)
    reduce = ops.segment_mean if mode == "mean" else ops.segment_sum
    return reduce(rows, bag_ids, bag_count, indices_are_sorted=True)


def _sparse_rows(table: Tensor, ids: Tensor, padding_row: int | None) -> Tensor:
    rows = index_of(ids)
    check_index(rows, table.shape[0], dim=0)
    return wrap(bind(SparseGather(0, 1, PLAIN, padding_row), table._value(), along(rows, 0, 2)))


def _bag_sums(
    table: Tensor, ids: Tensor, bags: Tensor, count: int, weights: Tensor | None
) -> Tensor:
    """The rows are added as they are read, so memory follows the bags and not their entries."""
    rows = index_of(ids)
    check_index(rows, table.shape[0], dim=0)
    columns = [rows, index_of(bags)] + ([] if weights is None else [widened(weights)._value()])
    primitive = BagSum(count, rule_for(), weights is not None)
    return wrap(bind(primitive, table._value(), *[along(each, 0, 2) for each in columns]))


def bags_of(ids: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """Return the bag of each entry of the flattened `ids`, and the number of bags."""
    if ids.ndim == 2 and offsets is None:
        return ops.arange(ids.numel()) // max(ids.shape[1], 1), ids.shape[0]
    if ids.ndim != 1 or offsets is None:
        found = f"shape {tuple(ids.shape)} {'without' if offsets is None else 'with'} offsets"
        raise error(ValueError, f"input must be 1-d with offsets or 2-d without, got {found}")
    offsets = indices(offsets, "offsets")
    if offsets.ndim != 1 or offsets.numel() < include_last_offset:
        raise error(ValueError, f"offsets must be a vector, got shape {tuple(offsets.shape)}")
    count, length = offsets.shape[0] - include_last_offset, ids.shape[0]
    beyond = f"offset {{value}} is out of range for {length} indices"
    within(offsets, (0, length + 1), IndexError, beyond)
    ascending(offsets, length + 1, "offsets must not decrease, but {value} follows a larger one")
    within(offsets[:1], (0, 1), ValueError, "the first offset must be 0, not {value}")
    bag_ids = ops.searchsorted(offsets, ops.arange(length), right=True) - 1
    return bag_ids.masked_fill(bag_ids >= count, -1), count


def _table(weight: Tensor) -> Tensor:
    if (weight := inexact(weight, "weight")).ndim != 2:
        raise error(ValueError, f"weight must be a matrix, got shape {tuple(weight.shape)}")
    return weight


def resolve_padding(padding_idx: int | None, row_count: int) -> int | None:
    if padding_idx is None:
        return None
    if not -row_count <= padding_idx < row_count:
        raise error(IndexError, f"padding_idx {padding_idx} is out of range for {row_count} rows")
    return padding_idx % row_count


@no_grad()
def _shrink_rows(weight: Tensor, ids: Tensor, max_norm: float, norm_type: float) -> None:
    rows = widened(weight.index_select(0, ids))
    norms = rows.norm(norm_type, 1, keepdim=True)
    shrunk = ops.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)
    weight.index_copy_(0, ids, shrunk.to(weight.dtype))
