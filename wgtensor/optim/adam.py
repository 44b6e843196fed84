"""Adam; AdamW, which applies weight decay outside the moments; and SparseAdam."""

from __future__ import annotations

import functools
import math

from wgtensor import compiler, ops
from wgtensor.errors import error, named_methods
from wgtensor.optim.optimizer import (
    Group,
    Optimizer,
    Params,
    State,
    check_not_negative,
    require_entries,
)
from wgtensor.optim.updates import Rule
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
        _check_betas(group)

    def _moments(self, group: Group) -> tuple[str, ...]:
        return ("exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * bool(group["amsgrad"]))

    def _updates_by_rows(self, group: Group, is_sparse: bool) -> bool:
        if is_sparse:
            raise error(
                TypeError, f"{type(self).__name__} takes no sparse gradient; use SparseAdam"
            )
        return False

    def _rule(self, group: Group) -> Rule:
        flags = compiler.guard(
            lambda: (*(bool(group[name]) for name in _FLAGS), bool(group["betas"][1]))
        )
        return _rule(*flags)

    def _coefficients(self, group: Group, step: int) -> tuple[float, ...]:
        # Worked out in double precision: 1 - beta2 ** step cancels badly in float32.
        (beta1, beta2), lr, decay = group["betas"], group["lr"], group["weight_decay"]
        return (
            lr / (1 - beta1 ** (step + 1)),
            1 / (1 - beta2 ** (step + 1)) ** 0.5,
            beta1,
            1 - beta1,
            beta2,
            math.sqrt(1 - beta2),
            group["eps"],
            1 - lr * decay if group["decoupled_weight_decay"] else decay,
        )

    def _restored_state(self, group: Group, saved: State, position: int, owner: Tensor) -> State:
        require_entries(saved, position, "step", "exp_avg", "exp_avg_sq")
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


@named_methods
class SparseAdam(Optimizer):
    """Adam for sparse gradients. A row and its moments change only in the steps that have it.

    >>> table = wt.nn.Embedding.from_pretrained(wt.ones(2, 1), freeze=False, sparse=True)
    >>> optimizer = wt.optim.SparseAdam(table.parameters(), lr=0.25)
    >>> optimizer.step(grads=wt.autograd.gradients(table(wt.tensor([1])).sum()))
    >>> [round(value, 5) for [value] in table.weight.tolist()]
    [1.0, 0.75]
    """

    _newer_options = ("maximize",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})

    def _check(self, group: Group) -> None:
        check_not_negative(group, "lr", "eps")
        _check_betas(group)

    def _moments(self, group: Group) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq"

    def _updates_by_rows(self, group: Group, is_sparse: bool) -> bool:
        if not is_sparse:
            raise error(TypeError, "SparseAdam takes no dense gradient; use Adam, or sparse=True")
        return True

    def _rule(self, group: Group) -> Rule:
        maximize, averages = compiler.guard(
            lambda: (bool(group["maximize"]), bool(group["betas"][1]))
        )
        return _rule(maximize, False, False, averages)

    def _coefficients(self, group: Group, step: int) -> tuple[float, ...]:
        # Unlike Adam, PyTorch's SparseAdam adds `eps` before it corrects the root's bias.
        beta1, beta2 = group["betas"]
        step_size = group["lr"] * (1 - beta2 ** (step + 1)) ** 0.5 / (1 - beta1 ** (step + 1))
        return step_size, 1, beta1, 1 - beta1, beta2, math.sqrt(1 - beta2), group["eps"], 0

    def _restored_state(self, group: Group, saved: State, position: int, owner: Tensor) -> State:
        require_entries(saved, position, "step", "exp_avg", "exp_avg_sq")
        return super()._restored_state(group, saved, position, owner)


def _check_betas(group: Group) -> None:
    betas = group["betas"]
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise error(ValueError, f"betas must be two numbers from 0 to below 1, not {betas}")


@functools.cache
def _rule(maximize: bool, decays: bool, decoupled: bool, averages_squares: bool) -> Rule:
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

    return Rule(adam, coefficients=8)
