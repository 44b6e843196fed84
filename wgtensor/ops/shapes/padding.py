"""Padding one dim, for `nn.functional.pad` and `stft`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wgtensor.errors import error
from wgtensor.ops.factories.creation import full
from wgtensor.ops.shapes.joining import cat

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor

PAD_MODES = ("constant", "reflect", "replicate", "circular")


def padded(x: Tensor, dim: int, before: int, after: int, mode: str, value: float = 0) -> Tensor:
    """A negative amount crops."""
    kept = x.narrow(dim, max(-before, 0), x.shape[dim] + min(before, 0) + min(after, 0))
    # A circle closes over what is kept; a mirror sees the whole input.
    source = kept if mode == "circular" else x
    size = source.shape[dim]
    widest = {"reflect": size - 1, "circular": size}.get(mode)
    if mode != "constant" and (size == 0 or (widest is not None and max(before, after) > widest)):
        padding = f"{mode} padding ({before}, {after})"
        raise error(ValueError, f"the {padding} is too wide for dim {dim} of size {size}")

    def border(width: int, leading: bool) -> Tensor:
        shape = (*x.shape[:dim], width, *x.shape[dim + 1 :])
        if mode == "constant":
            return full(shape, value, dtype=x.dtype)
        if mode == "replicate":
            return source.narrow(dim, 0 if leading else size - 1, 1).expand(shape)
        if mode == "reflect":
            return source.narrow(dim, 1 if leading else size - 1 - width, width).flip(dim)
        return source.narrow(dim, size - width if leading else 0, width)

    left = [border(before, leading=True)] if before > 0 else []
    right = [border(after, leading=False)] if after > 0 else []
    return cat([*left, kept, *right], dim)
