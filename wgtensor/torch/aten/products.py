"""Matrix products."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.nn import functional
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, same_as_ours

same_as_ours("mm bmm dot addmm baddbmm")
implements("vdot")(wt.dot)
implements("mv.default")(wt.mv)
implements("linalg_cross")(wt.linalg.cross)


@implements("addmv")
def _addmv(x: Tensor, matrix: Tensor, vector: Tensor, **scales: Any) -> Tensor:
    return wt.addmm(x.unsqueeze(-1), matrix, vector.unsqueeze(1), **scales).squeeze(1)


@implements("addbmm")
def _addbmm(x: Tensor, left: Tensor, right: Tensor, **scales: Any) -> Tensor:
    if left.ndim != 3 or right.ndim != 3 or left.shape[::2] != right.shape[:2]:
        raise ValueError(f"cannot multiply batches of shapes {left.shape} and {right.shape}")
    return wt.addmm(x, left.transpose(0, 1).flatten(1), right.flatten(0, 1), **scales)


@implements("_addmm_activation")
def _addmm_activation(*operands: Tensor, use_gelu: bool = False, **scales: Any) -> Tensor:
    return (functional.gelu if use_gelu else wt.relu)(wt.addmm(*operands, **scales))
