"""Padding by reflection and by replication."""

from __future__ import annotations

from functools import partial
from typing import Any

from wgtensor.compiler import fuse
from wgtensor.nn import functional
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, pullback, widened


@fuse
def _pad(mode: str, rank: int, x: Tensor, amounts: list[int]) -> Tensor:
    if len(amounts) != 2 * rank:
        raise ValueError(f"needs {2 * rank} amounts of padding, not {len(amounts)}")
    if x.ndim - rank not in (1, 2) or 0 in x.shape[-rank - 1 :]:
        wanted = f"{rank + 1} dims that are not empty, after an optional batch"
        raise ValueError(f"the input must have {wanted}, not shape {x.shape}")
    # A negative amount may crop what the other side has added.
    wide = functional.pad(x, [max(each, 0) for each in amounts], mode)
    return functional.pad(wide, [min(each, 0) for each in amounts])


@fuse
def _pad_backward(mode: str, rank: int, grad: Tensor, x: Tensor, amounts: list[int]) -> Any:
    return pullback(lambda x: _pad(mode, rank, x, amounts), grad, [widened(x)])[0].to(x.dtype)


for _rank in (1, 2, 3):
    for _name, _mode in [("reflection", "reflect"), ("replication", "replicate")]:
        implements(f"{_name}_pad{_rank}d", keeps_channels_last=_rank > 1)(
            partial(_pad, _mode, _rank)
        )
        implements(f"{_name}_pad{_rank}d_backward")(partial(_pad_backward, _mode, _rank))
