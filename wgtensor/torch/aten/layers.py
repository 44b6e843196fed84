"""Layers that PyTorch builds from several ops, and that wgtensor runs in less memory.

ATen has no backward op for them, so each is one node of autograd's. PyTorch's steps still serve
whatever must see inside: a tracer, a transform or a second derivative.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.errors import named_as
from wgtensor.nn import functional
from wgtensor.tensor import Tensor
from wgtensor.torch import planning, private, tensors
from wgtensor.torch.aten.losses import REDUCTIONS
from wgtensor.torch.aten.table import (
    Function,
    differentiated,
    pullback,
    recorded_pullback,
    saveable,
)
from wgtensor.torch.planning import Fixed
from wgtensor.torch.strides import is_channels_last, order_like

_CDIST_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


def _is_plain(args: Any) -> bool:
    if private.is_transformed() or private.count_of_dispatch_modes():
        return False
    return all(tensors.is_plain(x) for x in args if isinstance(x, torch.Tensor))


def _forward(ours: Function, *args: Any) -> list[Tensor]:
    value, first = ours(*args)._value(), args[0]._layout()
    keeps_order = value.shape == first.shape and is_channels_last(first)
    return [tensors.laid_out(value, order_like([first], len(first.shape)) if keeps_order else None)]


def _backward(ours: Function, grad: Tensor, args: Any, wanted: Any) -> list[Any]:
    return [None if x is None else wrap(x._value()) for x in pullback(ours, grad, args, wanted)]


class _Layer(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, ours: Function, theirs: Function, *args: Any) -> torch.Tensor:
        ctx.ours, ctx.theirs = ours, theirs
        ctx.options = [None if isinstance(x, torch.Tensor) else x for x in args]
        ctx.save_for_backward(*[x if isinstance(x, torch.Tensor) else None for x in args])
        return planning.call(_forward, (Fixed(ours), *args))[0]

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> Any:
        args = [option if x is None else x for x, option in zip(ctx.saved_tensors, ctx.options)]
        wanted = ctx.needs_input_grad[2:]
        if torch.is_grad_enabled() or not _is_plain([grad]):
            return None, None, *recorded_pullback(ctx.theirs, grad, args, wanted)
        return None, None, *planning.call(_backward, (Fixed(ctx.ours), grad, args, wanted))


def _layer(name: str, saves_copy: bool = False) -> Callable[[Function], Function]:
    """Enter a function on wgtensor's tensors. PyTorch decides on any arguments that it refuses.

    With `saves_copy`, the caller may go on to write to the input, which PyTorch would not save.
    """
    theirs = partial(private.call_composite, getattr(torch.ops.aten, name).default)

    def enter(function: Function) -> Function:
        ours = fuse(named_as(name)(function))

        @differentiated(f"{name}.default")
        def run(*args: Any) -> Any:
            if _is_plain(args):
                first = saveable(args[0]) if saves_copy and args[0].requires_grad else args[0]
                with suppress(TypeError, ValueError):
                    return _Layer.apply(ours, theirs, first, *args[1:])
            return theirs(*args)

        return function

    return enter


def _require_one_dtype(x: Tensor, other: Tensor | None) -> None:
    if other is not None and other.dtype is not x.dtype:
        raise TypeError("needs one dtype")


_layer("rms_norm")(functional.rms_norm)


@_layer("cosine_similarity")
def _cosine_similarity(a: Tensor, b: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    if eps < 0:
        raise ValueError("eps must not be negative")
    return functional.cosine_similarity(a, b, dim, eps)


@_layer("cdist")
def _cdist(a: Tensor, b: Tensor, p: float = 2, mode: int | None = None) -> Tensor:
    _require_one_dtype(a, b)
    return wt.cdist(a, b, p, _CDIST_MODES[mode or 0])


@_layer("cross_entropy_loss", saves_copy=True)
def _cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Tensor:
    _require_one_dtype(x, weight)
    if target.dtype is not wt.long or target.ndim == x.ndim:
        raise TypeError("only a target of classes has a kernel")
    options: dict[str, Any] = {"ignore_index": ignored, "reduction": REDUCTIONS[reduction]}
    return functional.cross_entropy(x, target, weight, label_smoothing=smoothing, **options)
