"""Padding along trailing dims."""

from __future__ import annotations

from collections.abc import Sequence

from wgtensor import ops
from wgtensor.errors import error, named
from wgtensor.ops.arguments import int_of, one_of
from wgtensor.ops.shapes.padding import PAD_MODES, padded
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
    one_of(mode, "mode", PAD_MODES)
    x, amounts = ops.as_tensor(input), [int_of(amount, "an amount of padding") for amount in pad]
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
            x = padded(x, dim, before, after, mode, value or 0)
    return x.clone()
