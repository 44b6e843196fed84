"""Matrix products."""

from __future__ import annotations

from typing import Any

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.compiler import fuse
from wgtensor.core.primitive import bind
from wgtensor.nn import functional
from wgtensor.primitives.matmul import MatMul
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import implements, same_as_ours

same_as_ours("mm bmm dot addmm baddbmm")
implements("mv.default")(wt.mv)
implements("linalg_cross")(wt.linalg.cross)
implements("vdot")(fuse(wt.vdot))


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


def _times_int8(x: Tensor, weight: Tensor, *dtypes: wt.dtype) -> Tensor:
    """The kernel reads the weight's bytes, and sums in float32 or int32."""
    if x.ndim != 2 or weight.ndim != 2 or x.shape[1] != weight.shape[0]:
        raise ValueError(f"cannot multiply shapes {tuple(x.shape)} and {tuple(weight.shape)}")
    if x.dtype not in dtypes or weight.dtype is not wt.int8:
        wanted = " or ".join(each.name for each in dtypes)
        raise TypeError(f"needs {wanted} times int8, not {x.dtype.name} times {weight.dtype.name}")
    return wrap(bind(MatMul(widens=True), x._value(), weight._value()))


@implements("_int_mm")
def _int_mm(x: Tensor, weight: Tensor) -> Tensor:
    return _times_int8(x, weight, wt.int8, wt.uint8)


@implements("_weight_int8pack_mm")
@fuse
def _weight_int8pack_mm(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    if weight.ndim != 2 or scales.shape != weight.shape[:1]:
        shapes = f"{tuple(scales.shape)} for {tuple(weight.shape)}"
        raise ValueError(f"needs a scale for each row of a matrix of weights, not {shapes}")
    if scales.dtype is not x.dtype:
        raise TypeError(f"the scales are {scales.dtype.name}, but the input is {x.dtype.name}")
    product = _times_int8(x, weight.t(), wt.float32, wt.float16, wt.bfloat16)
    return (product * scales).to(x.dtype)
