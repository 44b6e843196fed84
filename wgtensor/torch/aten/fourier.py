"""Fourier transforms. PyTorch builds `torch.fft`, `stft` and `istft` from the first three."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.ops.arguments import axes_of
from wgtensor.ops.signals.spectra import signal_of, transformed
from wgtensor.tensor import Tensor
from wgtensor.torch import tensors
from wgtensor.torch.aten.table import implements, raw

if TYPE_CHECKING:
    from wgtensor.primitives.fourier import Kind, Scaling

_SCALINGS: tuple[Scaling, ...] = ("none", "root", "length")


def _transform(
    kind: Kind, x: Tensor, dims: Sequence[int], norm: int, is_inverse: bool, last: int | None = None
) -> Tensor:
    if not 0 <= norm < len(_SCALINGS):
        raise ValueError(f"there is no normalization {norm}")
    axes = axes_of(dims, x.ndim)
    lengths = [x.shape[axis] for axis in axes]
    if last is not None:
        lengths[-1:] = [last]
    return wrap(transformed(signal_of(x), kind, axes, tuple(lengths), is_inverse, _SCALINGS[norm]))


@implements("_fft_c2c")
def _fft_c2c(x: Tensor, dims: Sequence[int], normalization: int, forward: bool) -> Tensor:
    return _transform("complex", x, dims, normalization, not forward)


@implements("_fft_r2c")
def _fft_r2c(x: Tensor, dims: Sequence[int], normalization: int, onesided: bool) -> Tensor:
    return _transform("from_real" if onesided else "complex", x, dims, normalization, False)


@implements("_fft_c2r")
def _fft_c2r(x: Tensor, dims: Sequence[int], normalization: int, last_dim_size: int) -> Tensor:
    return _transform("to_real", x, dims, normalization, True, last_dim_size)


@raw("kaiser_window.default kaiser_window.periodic kaiser_window.beta")
def _kaiser_window(*args: Any, dtype: torch.dtype | None = None, **options: Any) -> torch.Tensor:
    """PyTorch builds the other windows from ordinary ops, but has a kernel for this one."""
    tensors.require_only_device(options.get("device"))
    own = tensors.own_dtype(dtype or torch.get_default_dtype())
    try:
        return tensors.as_torch(wt.kaiser_window(*args, dtype=own))
    except (TypeError, ValueError) as problem:
        raise RuntimeError(str(problem)) from problem
