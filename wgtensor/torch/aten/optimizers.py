"""The steps of `torch.optim` with `fused=True`, which is the default of transformers' trainer."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import wgtensor as wt
from wgtensor.tensor import Tensor
from wgtensor.torch.aten.table import as_one_graph, implements


@as_one_graph
def _step(
    rule: Callable[..., list[Tensor]],
    parameters: list[Tensor],
    grads: list[Tensor],
    *states: list[Tensor],
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **options: Any,
) -> None:
    """`rule` gives the next values of a parameter and of its moments. Step counts come last."""
    for parameter, grad, *own in zip(parameters, grads, *filter(None, states), strict=True):
        writes, slope = [], grad.float()
        if grad_scale is not None:
            slope = slope / grad_scale.reshape(())
            writes.append((grad, slope))
        olds = [each.float() for each in (parameter, *own)]
        writes += zip((parameter, *own), rule(-slope if maximize else slope, *olds, **options))
        for target, new in writes:
            target.copy_(new if found_inf is None else target.where(found_inf.any(), new))


def _unfilled(beta: float, step: Tensor) -> Any:
    """`1 - beta ** step`, which would cancel badly in float32."""
    return -(step * math.log(beta)).expm1() if beta else 1.0


def _adam(
    is_decoupled: bool,
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    square: Tensor,
    *rest: Tensor,
    **options: Any,
) -> list[Tensor]:
    (*peaks, step), beta1, beta2 = rest, options["beta1"], options["beta2"]
    if decay := options["weight_decay"]:
        x, grad = (x * (1 - options["lr"] * decay), grad) if is_decoupled else (x, grad + decay * x)
    mean = beta1 * mean + (1 - beta1) * grad
    squares = [beta2 * square + (1 - beta2) * grad * grad]
    squares += [wt.maximum(peak, squares[0]) for peak in peaks]
    scale = (squares[-1] / _unfilled(beta2, step)).sqrt() + options["eps"]
    return [x - options["lr"] / _unfilled(beta1, step) * (mean / scale), mean, *squares]


def _sgd(grad: Tensor, x: Tensor, *buffers: Tensor, **options: Any) -> list[Tensor]:
    grad = grad + options["weight_decay"] * x if options["weight_decay"] else grad
    if not buffers:
        return [x - options["lr"] * grad]
    momentum, intake = options["momentum"], 1 - options["dampening"]
    buffer = grad if options["is_first_step"] else momentum * buffers[0] + intake * grad
    return [
        x - options["lr"] * (grad + momentum * buffer if options["nesterov"] else buffer),
        buffer,
    ]


def _adagrad(grad: Tensor, x: Tensor, total: Tensor, step: Tensor, **options: Any) -> list[Tensor]:
    grad = grad + options["weight_decay"] * x if options["weight_decay"] else grad
    total, rate = total + grad * grad, options["lr"] / (1 + (step - 1) * options["lr_decay"])
    return [x - rate * grad / (total.sqrt() + options["eps"]), total]


_RULES: dict[str, Callable[..., list[Tensor]]] = {
    "adam": partial(_adam, False),
    "adamw": partial(_adam, True),
    "sgd": _sgd,
    "adagrad": _adagrad,
}
for _name, _rule in _RULES.items():
    implements(f"_fused_{_name}_.default _fused_{_name}_.tensor_lr")(partial(_step, _rule))
