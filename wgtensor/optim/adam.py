"""Adam, and AdamW, which applies weight decay outside the moments."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from wgtensor import compiler, ops
from wgtensor.errors import error, named_methods
from wgtensor.optim.optimizer import Group, Optimizer, Params, State, check_not_negative
from wgtensor.tensor import Tensor

_FLAGS = ("maximize", "weight_decay", "decoupled_weight_decay")
_SMALLEST_ROOT = 2.0**-63  # Its square is the smallest normal float32.


@named_methods
class Adam(Optimizer):
    """Scales each step by running estimates of the gradient's mean and square.

    >>> w = wt.nn.Parameter(wt.tensor(1.0))
    >>> optimizer = wt.optim.Adam([w], lr=0.1)
    >>> optimizer.step(grads=wt.autograd.gradients(w * w))
    >>> round(w.item(), 5)
    0.9
    """

    _newer_options = ("maximize", "decoupled_weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_not_negative(group, "lr", "eps", "weight_decay")
        betas = group["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise error(ValueError, f"betas must be two numbers from 0 to below 1, not {betas}")

    def _moments(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * bool(group["amsgrad"]))

    def _update(self, group: Group, state: State, parameter: Tensor, grad: Tensor) -> list[Tensor]:
        # Worked out in double precision: 1 - beta2 ** step cancels badly in float32.
        def coefficients() -> tuple[float, ...]:
            step = state.get("step", 0) + 1
            (beta1, beta2), lr, decay = group["betas"], group["lr"], group["weight_decay"]
            return (
                lr / (1 - beta1**step),
                1 / math.sqrt(1 - beta2**step),
                beta1,
                1 - beta1,
                beta2,
                math.sqrt(1 - beta2),
                group["eps"],
                1 - lr * decay if group["decoupled_weight_decay"] else decay,
            )

        flags = compiler.guard(
            lambda: (*(bool(group[name]) for name in _FLAGS), bool(group["betas"][1]))
        )
        moments = [state[name] for name in self._moments(group)]
        return list(_rule(*flags)(parameter, grad, *compiler.scalars(coefficients, 8), *moments))

    def _restored_state(self, group: Group, saved: State, position: int, owner: Tensor) -> State:
        needed = ("step", "exp_avg", "exp_avg_sq")
        if missing := [name for name in needed if saved.get(name) is None]:
            raise error(ValueError, f"the state of parameter {position} lacks {missing}")
        return super()._restored_state(group, saved, position, owner)


@named_methods
class AdamW(Adam):
    """Adam with weight decay applied straight to the parameters.

    >>> w = wt.nn.Parameter(wt.tensor(1.0))
    >>> optimizer = wt.optim.AdamW([w], lr=0.1, weight_decay=0.5)
    >>> optimizer.step(grads=wt.autograd.gradients(w * w))
    >>> round(w.item(), 5)
    0.85
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
        )

    def _restored_group(self, own: Group, saved: Group) -> Group:
        return {**super()._restored_group(own, saved), "decoupled_weight_decay": True}


@functools.cache
def _rule(
    maximize: bool, decays: bool, decoupled: bool, averages_squares: bool
) -> Callable[..., Any]:
    def adam(
        parameter: Tensor,
        grad: Tensor,
        step_size: Tensor,
        root_correction: Tensor,
        beta1: Tensor,
        mean_rate: Tensor,
        beta2: Tensor,
        root_rate: Tensor,
        eps: Tensor,
        decay: Tensor,
        mean: Tensor,
        square: Tensor,
        peak_square: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        if maximize:
            grad = -grad
        if decays and decoupled:
            parameter = parameter * decay
        elif decays:
            grad = grad + decay * parameter
        # Each average is a sum of two weighted terms. As `old + rate * (new - old)`, it would
        # lose a small new value to a large old one. The gradient is weighted before it is squared,
        # so that the square overflows only if the average itself does.
        mean = beta1 * mean + mean_rate * grad
        weighted = root_rate * grad
        square = beta2 * square + weighted * weighted if averages_squares else grad * grad
        squares = [square] if peak_square is None else [square, ops.maximum(peak_square, square)]
        if averages_squares or peak_square is not None:
            # A square that has underflowed must not divide the mean by 0 when `eps` is 0.
            root = ops.where(squares[-1] == 0, _SMALLEST_ROOT, squares[-1].sqrt())
        else:
            root = ops.where(grad == 0, _SMALLEST_ROOT, grad.abs())
        scale = root * root_correction + eps
        return parameter - step_size * (mean / scale), mean, *squares

    return compiler.fuse(adam)
