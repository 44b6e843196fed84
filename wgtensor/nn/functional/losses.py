"""Loss functions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import INT_MAX, INT_MIN, promote
from wgtensor.errors import error, named, warn
from wgtensor.kernels.array import constant
from wgtensor.kernels.totals import MEAN, MEAN_SQUARE
from wgtensor.nn.functional.activations import logsigmoid
from wgtensor.nn.functional.arguments import (
    as_precise_as,
    broadcasts_to,
    floats,
    has_shape,
    indices,
    inexact,
    probability,
    within,
)
from wgtensor.ops.arguments import int_of, one_of, tensor_beside
from wgtensor.ops.halves import in_float32
from wgtensor.primitives.averages import average
from wgtensor.primitives.cross_entropy import BinaryCrossEntropy, CrossEntropy
from wgtensor.primitives.views import reshape
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

REDUCTIONS = ("mean", "sum", "none")


@named
@in_float32
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross entropy of logits `(N, C, ...)` or `(C,)` against classes or probabilities.

    >>> logits = wt.tensor([[0.0, 0.0], [9.0, 1.0]])
    >>> round(wt.nn.functional.cross_entropy(logits, wt.tensor([1, -100])).item(), 4)
    0.6931
    """
    one_of(reduction, "reduction", REDUCTIONS)
    probability("label_smoothing", label_smoothing)
    logits, weight = _classes_last(input, weight)
    rank = target.ndim if isinstance(target, Tensor) else np.ndim(target)
    if rank != logits.ndim:
        ignored = _as_class(ignore_index)
        target = _classes_of(logits, target, ignored)
        loss = CrossEntropy((logits.ndim - 1,), ignored, float(label_smoothing), weight is not None)
        return _fused_loss(loss, logits, target, weight, reduction)

    name = "a target with as many dims as the input holds probabilities, so it"
    has_shape(name, target := floats(target, name, logits), floats(input).shape)
    if ignore_index >= 0:
        raise error(ValueError, "ignore_index needs a target of classes, not of probabilities")
    target = _promoted_by(_classes_last(target, None)[0], logits)
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / max(logits.shape[-1], 1)
    if weight is not None:
        target = target * weight
    return _reduce(-(logits.log_softmax(-1) * target).sum(-1), reduction)


@named
@in_float32
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Return minus the log-probability of each target class, from `(N, C, ...)` or `(C,)`.

    >>> wt.nn.functional.nll_loss(wt.tensor([[-1.0, -2.0], [-3.0, -4.0]]), [1, 0]).item()
    2.5
    """
    one_of(reduction, "reduction", REDUCTIONS)
    log_probs, weight = _classes_last(input, weight)
    target = _classes_of(log_probs, target, ignore_index)
    ignored = target == _as_class(ignore_index)
    classes = target.masked_fill(ignored, 0)
    losses = -log_probs.gather(-1, classes.unsqueeze(-1)).squeeze(-1)
    if weight is None:
        shares = (~ignored).to(losses.dtype)
    else:
        shares = weight.index_select(0, classes.reshape(-1)).reshape(classes.shape)
        shares = shares.masked_fill(ignored, 0.0)
        losses = losses * shares
    return _reduce_by_shares(losses.masked_fill(ignored, 0.0), shares, reduction)


def _classes_last(input: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor | None]:
    x = floats(input)
    if x.ndim == 0:
        raise error(ValueError, "input must have a dim of classes, but it is 0-d")
    x = x.movedim(1, -1) if x.ndim > 2 else x
    if weight is not None:
        has_shape("weight", weight := as_precise_as(x, weight, "weight"), x.shape[-1:])
    return x, weight


def _promoted_by(x: Tensor, other: Tensor) -> Tensor:
    return x if x._dtype is other._dtype else x.to(promote(x._dtype, other._dtype))


def _as_class(ignore_index: int | None) -> int:
    """Classes are int32 here, and one that does not fit has become the nearest that does."""
    if ignore_index is None:
        return INT_MIN
    return min(max(int_of(ignore_index, "ignore_index"), INT_MIN), INT_MAX)


def _classes_of(scores: Tensor, target: Tensor, ignore_index: int) -> Tensor:
    has_shape("target", target := indices(target, "target"), scores.shape[:-1])
    unknown = "index {value} is out of range for {limit} classes"
    within(target, (0, scores.shape[-1]), IndexError, unknown, ignore_index)
    return target


def _fused_loss(
    loss: CrossEntropy, logits: Tensor, target: Tensor, weight: Tensor | None, reduction: str
) -> Tensor:
    ones = (1,) * logits.ndim
    weights: Value = constant(1, logits._dtype, ones)
    if weight is not None:
        weights = reshape(weight._value(), ones[1:] + weight._shape)
    classes = reshape(target._value(), (*target._shape, 1))
    losses, shares = bind(loss, logits._value(), classes, weights)
    if weight is None:
        shares = detached(shares)
    if reduction == "none":
        losses = reshape(losses, target._shape)
    return _reduce_by_shares(wrap(losses), wrap(shares), reduction)


def _reduce_by_shares(losses: Tensor, shares: Tensor, reduction: str) -> Tensor:
    if reduction != "mean":
        return _reduce(losses, reduction)
    return wrap(average(MEAN, losses._value(), tuple(range(losses.ndim)), shares.sum()._value()))


@named
@in_float32
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """Return the squared error.

    >>> wt.nn.functional.mse_loss(wt.tensor([1.0, 3.0]), wt.zeros(2)).item()
    5.0
    """
    difference = _difference(input, target)
    if reduction != "mean":
        return _reduce(difference * difference, reduction)
    axes = tuple(range(difference.ndim))
    return wrap(average(MEAN_SQUARE, difference._value(), axes, difference.numel()))


@named
@in_float32
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """Return the absolute error.

    >>> wt.nn.functional.l1_loss(wt.tensor([1.0, -3.0]), wt.zeros(2)).item()
    2.0
    """
    return _reduce(_difference(input, target, inexact).abs(), reduction)


@named
@in_float32
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """Return the absolute error, with its corner replaced by a parabola within `beta` of 0.

    >>> wt.nn.functional.smooth_l1_loss(wt.tensor([0.5, 3.0]), wt.zeros(2), reduction="none")
    tensor([0.125, 2.5  ])
    """
    if not beta >= 0:
        raise error(ValueError, f"beta must not be negative, but is {beta}")
    difference = _difference(input, target)
    size = difference.abs()
    if not beta:
        return _reduce(size, reduction)
    is_near = size < beta
    near = ops.where(is_near, difference, 0.0)  # The square of a far one could overflow.
    return _reduce(ops.where(is_near, near * near * (0.5 / beta), size - beta / 2), reduction)


def _difference(input: Tensor, target: Tensor, checked: Callable[..., Tensor] = floats) -> Tensor:
    input, target = checked(input), tensor_beside(target, input)
    difference = checked(input - target, "target")
    if input.shape != target.shape:
        shapes = f"input of shape {tuple(input.shape)} and target of shape {tuple(target.shape)}"
        warn(f"{shapes} were broadcast to {tuple(difference.shape)}")
    return difference


@named
@in_float32
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """Return the cross entropy of probabilities. As in PyTorch, a logarithm stops at -100.

    >>> wt.nn.functional.binary_cross_entropy(wt.tensor([0.0, 1.0]), wt.ones(2)).item()
    50.0
    """
    chances, target = floats(input), floats(target, "target", input)
    has_shape("target", target, chances.shape)
    for name, each in (("input", chances), ("target", target)):
        is_valid = _is_probability(each.detach())
        within(is_valid, (1, 2), ValueError, f"every {name} must be between 0 and 1")
    chances, target = _promoted_by(chances, target), _promoted_by(target, chances)
    losses = wrap(bind(BinaryCrossEntropy(), chances._value(), target._value()))
    return _reduce(_weighted(losses, weight), reduction)


@fuse
def _is_probability(x: Tensor) -> Tensor:
    return ((x >= 0) & (x <= 1)).int()


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return losses
    broadcasts_to("weight", weight := tensor_beside(weight, losses), losses.shape)
    return losses * weight


@named
@in_float32
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """Return the cross entropy of `sigmoid(input)` against probabilities, without overflow.

    >>> logits = wt.tensor([200.0, -200.0])
    >>> wt.nn.functional.binary_cross_entropy_with_logits(logits, wt.ones(2)).item()
    100.0
    """
    logits, target = floats(input), floats(target, "target", input)
    has_shape("target", target, logits.shape)
    positives = target = _promoted_by(target, logits)
    if pos_weight is not None:
        broadcasts_to("pos_weight", pos_weight := tensor_beside(pos_weight, logits), logits.shape)
        positives = target * pos_weight
    losses = -(positives * logsigmoid(logits) + (1 - target) * logsigmoid(-logits))
    return _reduce(_weighted(losses, weight), reduction)


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    one_of(reduction, "reduction", REDUCTIONS)
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()
