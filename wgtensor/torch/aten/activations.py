"""Activations and their backward ops, each as one dispatch."""

from __future__ import annotations

import math
from typing import Any

import wgtensor as wt
from wgtensor.compiler import fuse
from wgtensor.nn import functional
from wgtensor.nn.functional.arguments import floats
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import as_element, elementwise, implements, pullback, widened

implements("gelu")(functional.gelu)
implements("softplus")(functional.softplus)


@implements("silu")
@fuse
def _silu(x: Tensor) -> Tensor:
    return x * x.sigmoid() if x.dtype.is_complex else functional.silu(x)


@implements("threshold")
@elementwise
def _threshold(x: Tensor, threshold: Any, value: Any) -> Tensor:
    return x.masked_fill(x <= threshold, as_element(value, x.dtype))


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
    return grad * (1 - y.conj()) * y.conj()


@implements("tanh_backward")
@elementwise
def _tanh_backward(grad: Tensor, y: Tensor) -> Tensor:
    return grad * (1 - y * y).conj()


@implements("silu_backward")
@elementwise
def _silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = (x := x.conj()).sigmoid()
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


@implements("softplus_backward")
@elementwise
def _softplus_backward(grad: Tensor, x: Tensor, beta: Any, threshold: Any) -> Tensor:
    return wt.where(x * beta > threshold, grad, grad * (x * beta).sigmoid())


@implements("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    """The second result is scratch, which the backward op does without."""
    return elementwise(functional.logsigmoid)(x), x.new_zeros(x.shape)


@implements("log_sigmoid_backward")
@elementwise
def _log_sigmoid_backward(grad: Tensor, x: Tensor, scratch: Tensor) -> Tensor:
    return grad * (-x).sigmoid()


@implements("mish")
@elementwise
def _mish(x: Tensor) -> Tensor:
    return x * functional.softplus(x).tanh()


@implements("hardtanh")
def _hardtanh(x: Tensor, low: Any, high: Any) -> Tensor:
    if x.dtype is wt.bool:
        raise TypeError("needs numbers, not bool")
    return x.clamp(low, high) if x.dtype.is_floating_point else x.clamp(int(low), int(high))


@implements("hardtanh_backward")
@elementwise
def _hardtanh_backward(grad: Tensor, x: Tensor, low: Any, high: Any) -> Tensor:
    return grad.masked_fill((x <= low) | (x >= high), 0)


@implements("hardsigmoid")
@elementwise
def _hardsigmoid(x: Tensor) -> Tensor:
    return (floats(x) + 3).clamp(0, 6) / 6


@implements("hardsigmoid_backward")
@elementwise
def _hardsigmoid_backward(grad: Tensor, x: Tensor) -> Tensor:
    return wt.where(x.abs() < 3, grad / 6, 0.0)


@implements("hardswish", keeps_order=True)
@elementwise
def _hardswish(x: Tensor) -> Tensor:
    return x * _hardsigmoid(x)


@implements("hardswish_backward", keeps_order=True)
@elementwise
def _hardswish_backward(grad: Tensor, x: Tensor) -> Tensor:
    return wt.where(x >= 3, grad, wt.where(x <= -3, 0.0, grad * (x / 3 + 0.5)))


@implements("_prelu_kernel", keeps_order=True)
@elementwise
def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    return wt.where(floats(x) > 0, x, x * slope)


@implements("_prelu_kernel_backward")
@elementwise
def _prelu_backward(grad: Tensor, x: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    return wt.where(x > 0, grad, grad * slope), wt.where(x > 0, 0.0, grad * x)


@implements("glu")
@elementwise
def _glu(x: Tensor, dim: int) -> Tensor:
    half, odd = divmod(floats(x).size(dim), 2)
    if odd:
        raise ValueError(f"dim {dim} must have an even size, not {x.size(dim)}")
    return x.narrow(dim, 0, half) * x.narrow(dim, half, half).sigmoid()


@implements("glu_backward")
def _glu_backward(grad: Tensor, x: Tensor, dim: int) -> Any:
    return pullback(lambda x: _glu(x, dim), grad, [x])[0]


@implements("hardshrink")
@elementwise
def _hardshrink(x: Tensor, width: Any) -> Tensor:
    return x.masked_fill(floats(x).abs() <= width, 0)


@implements("softshrink")
@elementwise
def _softshrink(x: Tensor, width: Any) -> Tensor:
    return x - floats(x).clamp(-width, width)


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
@fuse
def _softmax_backward(grad: Tensor, y: Tensor, dim: int, dtype: wt.dtype) -> Tensor:
    grad, y = widened(floats(grad)), widened(y)
    return (y * (grad - (grad * y).sum(dim, keepdim=True))).to(dtype)


@implements("_log_softmax_backward_data")
@fuse
def _log_softmax_backward(grad: Tensor, y: Tensor, dim: int, dtype: wt.dtype) -> Tensor:
    grad = widened(floats(grad))
    return (grad - widened(y).exp() * grad.sum(dim, keepdim=True)).to(dtype)
