"""Activations and their backward ops, each as one dispatch."""

from __future__ import annotations

import math
from typing import Any

import wgtensor as wt
from wgtensor.nn import functional
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import as_one_graph, elementwise, implements

implements("gelu")(functional.gelu)
implements("silu")(functional.silu)
implements("softplus")(functional.softplus)


@implements("threshold")
@elementwise
def _threshold(x: Tensor, threshold: Any, value: Any) -> Tensor:
    return x.masked_fill(x <= threshold, value)


@implements("threshold_backward")
@elementwise
def _threshold_backward(grad: Tensor, x: Tensor, threshold: Any) -> Tensor:
    return wt.where(x <= threshold, 0, grad)


@implements("leaky_relu")
@elementwise
def _leaky_relu(x: Tensor, slope: Any) -> Tensor:
    return functional.leaky_relu(x, slope)


@implements("leaky_relu_backward")
@elementwise
def _leaky_relu_backward(grad: Tensor, x: Tensor, slope: Any, is_result: bool) -> Tensor:
    return wt.where(x > 0, grad, grad * slope)


@implements("elu")
@elementwise
def _elu(x: Tensor, alpha: Any, scale: Any, input_scale: Any) -> Tensor:
    return wt.where(x > 0, x * scale, (x * input_scale).expm1() * (alpha * scale))


@implements("elu_backward")
@elementwise
def _elu_backward(
    grad: Tensor, alpha: Any, scale: Any, input_scale: Any, is_result: bool, x: Tensor
) -> Tensor:
    curve = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return grad * wt.where(x <= 0, curve * input_scale, scale)


@implements("sigmoid_backward")
@elementwise
def _sigmoid_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * (1 - y) * y


@implements("tanh_backward")
@elementwise
def _tanh_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * (1 - y * y)


@implements("silu_backward")
@elementwise
def _silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


@implements("gelu_backward")
@elementwise
def _gelu_backward(grad: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "none":
        density = (x * x * -0.5).exp() / math.sqrt(2 * math.pi)
        return grad * (0.5 * (x * -math.sqrt(0.5)).erfc() + x * density)
    scale, square = math.sqrt(2 / math.pi), x * x
    curve = (scale * x * (1 + 0.044715 * square)).tanh()
    slope = (1 - curve * curve) * scale * (1 + 3 * 0.044715 * square)
    return grad * 0.5 * (1 + curve + x * slope)


@implements("logit_backward")
@elementwise
def _logit_backward(grad: Tensor, x: Tensor, eps: float | None) -> Tensor:
    low, outside = (0.0, math.nan) if eps is None or eps < 0 else (eps, 0.0)
    return wt.where((x < low) | (x > 1 - low), outside, grad / (x * (1 - x)))


@implements("hardshrink_backward softshrink_backward")
@elementwise
def _shrink_backward(grad: Tensor, x: Tensor, width: Any) -> Tensor:
    return wt.where(x.abs() <= width, 0, grad)


@implements("_softmax")
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return x.softmax(dim, wt.float32 if half_to_float else None)


@implements("_log_softmax")
def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return x.log_softmax(dim, wt.float32 if half_to_float else None)


@implements("_softmax_backward_data")
@as_one_graph
def _softmax_backward(grad: Tensor, y: Tensor, dim: int, dtype: wt.dtype) -> Tensor:
    grad, y = grad.float(), y.float()
    return (y * (grad - (grad * y).sum(dim, keepdim=True))).to(dtype)


@implements("_log_softmax_backward_data")
@as_one_graph
def _log_softmax_backward(grad: Tensor, y: Tensor, dim: int, dtype: wt.dtype) -> Tensor:
    grad = grad.float()
    return (grad - y.float().exp() * grad.sum(dim, keepdim=True)).to(dtype)
