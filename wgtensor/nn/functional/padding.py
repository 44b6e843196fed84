"""Padding along trailing dims."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from wgtensor import ops
from wgtensor.errors import error, named
from wgtensor.ops.arguments import one_of
from wgtensor.tensor import Tensor


@named
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Pad by pairs `(before, after)` that start at the last dim. A negative amount crops.

    >>> x = wt.tensor([[1, 2, 3]])
    >>> wt.nn.functional.pad(x, (2, -1), value=9).tolist()
    [[9, 9, 1, 2]]
    >>> wt.nn.functional.pad(x, (2, 1), mode="reflect").tolist()
    [[3, 2, 1, 2, 3, 2]]
    """
    one_of(mode, "mode", ("constant", "reflect", "replicate", "circular"))
    x, amounts = ops.as_tensor(input), [operator.index(amount) for amount in pad]
    if len(amounts) % 2 or len(amounts) > 2 * x.ndim:
        raise error(ValueError, f"pad must hold up to {x.ndim} pairs, got {tuple(amounts)}")
    if mode != "constant" and value:
        raise error(ValueError, f"mode {mode!r} takes no value, got {value}")
    for position, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if before or after:
            dim = x.ndim - 1 - position
            if x.shape[dim] + min(before, 0) + min(after, 0) < 0:
                sizes = f"dim {dim} of size {x.shape[dim]}"
                raise error(ValueError, f"the padding ({before}, {after}) crops more than {sizes}")
            x = _pad_dim(x, dim, before, after, mode, value or 0)
    return x.clone()


def _pad_dim(x: Tensor, dim: int, before: int, after: int, mode: str, value: float) -> Tensor:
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
            return ops.full(shape, value, dtype=x.dtype)
        if mode == "replicate":
            return source.narrow(dim, 0 if leading else size - 1, 1).expand(shape)
        if mode == "reflect":
            return source.narrow(dim, 1 if leading else size - 1 - width, width).flip(dim)
        return source.narrow(dim, size - width if leading else 0, width)

    left = [border(before, leading=True)] if before > 0 else []
    right = [border(after, leading=False)] if after > 0 else []
    return ops.cat([*left, kept, *right], dim)
