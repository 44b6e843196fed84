"""Gradient clipping, on `.grad` or on a `GradientStore`."""

from __future__ import annotations

import math
from collections.abc import Iterable

from wgtensor import ops
from wgtensor.autograd import GradientStore, no_grad
from wgtensor.cells.base import wrap
from wgtensor.cells.cell import write_lock
from wgtensor.compiler import fuse
from wgtensor.dtypes import DType, float32, float64
from wgtensor.errors import error, named
from wgtensor.nn.gradients import gradients_of, listed, set_gradients
from wgtensor.ops.halves import widened
from wgtensor.ops.indexing.sparse import sparse_rows
from wgtensor.ops.reduction.moments import unit_from
from wgtensor.primitives.joint_norm import power_sum
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


@named
@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    *,
    grads: GradientStore | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return the old norm.

    Only `error_if_nonfinite` makes it wait for the device.

    >>> w = wt.tensor([3.0, 4.0], requires_grad=True)
    >>> grads = wt.autograd.gradients((w * w).sum() / 2)
    >>> wt.nn.utils.clip_grad_norm_(w, 1.0, grads=grads).item()
    5.0
    >>> [round(value, 4) for value in grads[w].tolist()]
    [0.6, 0.8]
    """
    order = float(norm_type)
    if not order > 0:
        raise error(ValueError, f"norm_type must be positive, not {norm_type}")
    if not isinstance(max_norm, Tensor) and not max_norm >= 0:
        raise error(ValueError, f"max_norm must not be negative, got {max_norm}")
    tensors = listed(parameters)
    with write_lock:
        gradients = _coalesced(gradients_of(tensors, grads))
        total, scaled = clipped_by_norm(list(map(_stored, gradients.values())), max_norm, order)
        if error_if_nonfinite and not math.isfinite(total.item()):
            raise error(RuntimeError, f"the norm of the gradients is {total.item()}")
        pairs = zip(gradients.items(), scaled, strict=True)
        set_gradients({p: _like(g, new) for (p, g), new in pairs}, grads)
    return total


@named
@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, *, grads: GradientStore | None = None
) -> None:
    """Clamp each element of the gradients to the range from `-clip_value` to `clip_value`.

    >>> w = wt.tensor([-3.0, 0.5], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> wt.nn.utils.clip_grad_value_(w, 2.0)
    >>> w.grad.tolist()
    [-2.0, 1.0]
    """
    if not clip_value >= 0:
        raise error(ValueError, f"clip_value must not be negative, got {clip_value}")
    tensors = listed(parameters)
    with write_lock:
        gradients = _coalesced(gradients_of(tensors, grads))
        clamped = zip(
            gradients, _clamped(clip_value, *map(_stored, gradients.values())), strict=True
        )
        set_gradients({p: _like(gradients[p], g) for p, g in clamped}, grads)


@fuse
def clipped_by_norm(
    gradients: list[Tensor], max_norm: float | Tensor, order: float
) -> tuple[Tensor, list[Tensor]]:
    """Their joint norm, and each of them scaled."""
    wide = list(map(widened, gradients))
    dtype = float64 if any(each._dtype.real is float64 for each in wide) else float32
    sizes = [each if each._dtype is dtype else each.abs().to(dtype) for each in wide]
    total = _joint_norm([each for each in sizes if each.numel()], order, dtype)
    scale = (max_norm / (total + 1e-6)).clamp(max=1.0)
    return total, [(x * scale).to(own.dtype) for x, own in zip(wide, gradients, strict=True)]


@fuse
def _clamped(bound: float, *gradients: Tensor) -> list[Tensor]:
    return [g.clamp(-bound, bound) for g in gradients]


def _coalesced(gradients: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
    return {p: g.coalesce() if g.is_sparse else g for p, g in gradients.items()}


def _stored(gradient: Tensor) -> Tensor:
    """All of a dense gradient, or the rows of a sparse one."""
    return wrap(sparse_rows(gradient).rows) if gradient.is_sparse else gradient


def _like(gradient: Tensor, stored: Tensor) -> Tensor:
    return wrap(sparse_rows(gradient).with_rows(stored._value())) if gradient.is_sparse else stored


def _joint_norm(tensors: list[Tensor], order: float, dtype: DType) -> Tensor:
    if not tensors:
        return ops.zeros((), dtype=dtype)
    if order in (1, 2, math.inf):
        return _power_sum(tensors, order)
    if order < 1:
        return _power_sum(tensors, order) ** (1 / order)
    unit = wrap(unit_from(_power_sum(tensors, math.inf)._value()))
    return _power_sum([tensor / unit for tensor in tensors], order) ** (1 / order) * unit


def _power_sum(tensors: list[Tensor], order: float) -> Tensor:
    return wrap(power_sum(order, [detached(tensor._value()) for tensor in tensors]))
