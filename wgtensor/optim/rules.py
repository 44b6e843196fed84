"""Each optimizer's arithmetic. The PyTorch device's fused optimizers use it too.

A rule is made from a group's options and the number of steps taken so far. That is an int, or a
tensor where the count is on the device, so its coefficients are numbers or tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from wgtensor import ops
from wgtensor.cells.base import wrap
from wgtensor.dtypes import float32, float64
from wgtensor.primitives import elementwise as ew
from wgtensor.tensor import Tensor

Options = Mapping[str, Any]
Tensors = Sequence[Tensor]

_SMALLEST_ROOTS = {float32: 2.0**-63, float64: 2.0**-511}  # Of the smallest normal numbers.


class Formula(NamedTuple):
    """An elementwise step. Options that differ only in their numbers give equal formulas."""

    update: Callable[[Tensor, Tensor, Sequence[Any], Tensors], Tensors]
    maximizes: bool
    decays: bool
    is_decoupled: bool

    def __call__(self, weight: Tensor, grad: Tensor, numbers: Any, moments: Tensors) -> Tensors:
        """The next weight and moments. The first number is for weight decay."""
        if self.maximizes:
            grad = -grad
        if self.decays and self.is_decoupled:
            weight = weight * numbers[0]
        elif self.decays:
            grad = grad + numbers[0] * weight
        return self.update(weight, grad, numbers[1:], moments)


class Rule(NamedTuple):
    formula: Formula
    coefficients: tuple[Any, ...]

    def next_values(self, parameter: Tensor, gradient: Tensor, *moments: Tensor) -> Tensors:
        """Halves work in float32, since a square underflows float16 at once. As in PyTorch, the
        two parts of a complex number are separate parameters."""
        values = parameter, gradient, *moments
        if parameter.dtype.is_complex:
            real, imag = (
                self.next_values(*[wrap(part(x._value())) for x in values])
                for part in (ew.real, ew.imag)
            )
            return [wrap(ew.make_complex(a._value(), b._value())) for a, b in zip(real, imag)]
        parameter, gradient, *wide = (x.to(parameter.dtype.compute) for x in values)
        return self.formula(parameter, gradient, self.coefficients, wide)


def _rule(update: Callable[..., Tensors], options: Options, *numbers: Any) -> Rule:
    decay, is_decoupled = options.get("weight_decay", 0), options.get("decoupled_weight_decay")
    formula = Formula(update, bool(options["maximize"]), bool(decay), bool(is_decoupled))
    return Rule(formula, (1 - options["lr"] * decay if is_decoupled else decay, *numbers))


def sgd(options: Options, steps: Any) -> Rule:
    has_begun = steps.clamp(max=1) if isinstance(steps, Tensor) else steps > 0
    intake = 1 - options["dampening"] * has_begun  # The first gradient enters the buffer whole.
    update = _nesterov if options["nesterov"] and options["momentum"] else _sgd
    return _rule(update, options, options["lr"], options["momentum"], intake)


def _sgd(weight: Tensor, grad: Tensor, numbers: Sequence[Any], moments: Tensors) -> Tensors:
    lr, momentum, intake = numbers
    moments = [momentum * velocity + intake * grad for velocity in moments]
    return weight - lr * (moments[0] if moments else grad), *moments


def _nesterov(weight: Tensor, grad: Tensor, numbers: Sequence[Any], moments: Tensors) -> Tensors:
    lr, momentum, intake = numbers
    velocity = momentum * moments[0] + intake * grad
    return weight - lr * (grad + momentum * velocity), velocity


def adagrad(options: Options, steps: Any) -> Rule:
    rate = options["lr"] / (1 + steps * options["lr_decay"])
    return _rule(_adagrad, options, rate, options["eps"])


def _adagrad(weight: Tensor, grad: Tensor, numbers: Sequence[Any], moments: Tensors) -> Tensors:
    (rate, eps), total = numbers, moments[0] + grad * grad
    return weight - rate * (grad / (total.sqrt() + eps)), total


def adam(options: Options, steps: Any) -> Rule:
    beta1, beta2 = options["betas"]
    step_size = options["lr"] / _filled(beta1, steps + 1)
    return _adam_rule(options, step_size, 1 / _filled(beta2, steps + 1) ** 0.5)


def sparse_adam(options: Options, steps: Any) -> Rule:
    # Unlike Adam, PyTorch's SparseAdam adds `eps` before it corrects the root's bias.
    beta1, beta2 = options["betas"]
    step_size = options["lr"] * _filled(beta2, steps + 1) ** 0.5 / _filled(beta1, steps + 1)
    return _adam_rule({**options, "weight_decay": 0}, step_size, 1)


def _filled(beta: float, steps: Any) -> Any:
    """`1 - beta ** steps`, the weight that an average has taken in. In float32 it would cancel."""
    if not isinstance(steps, Tensor):
        return 1 - beta**steps
    return -(steps * math.log(beta)).expm1() if beta else 1.0


def _adam_rule(options: Options, step_size: Any, root_correction: Any) -> Rule:
    beta1, beta2 = options["betas"]
    rates = beta1, 1 - beta1, *([beta2, math.sqrt(1 - beta2)] if beta2 else [])
    return _rule(_adam, options, step_size, root_correction, options["eps"], *rates)


def _adam(weight: Tensor, grad: Tensor, numbers: Sequence[Any], moments: Tensors) -> Tensors:
    step_size, root_correction, eps, beta1, mean_rate, *square_rates = numbers
    mean, square, *peak = moments
    # Each average is a sum of two weighted terms. As `old + rate * (new - old)`, it would lose a
    # small new value to a large old one. The gradient is weighted before it is squared, so that the
    # square overflows only if the average itself does.
    mean = beta1 * mean + mean_rate * grad
    weighted = square_rates[1] * grad if square_rates else grad
    square = square_rates[0] * square + weighted * weighted if square_rates else grad * grad
    squares = [square, *[ops.maximum(each, square) for each in peak]]
    smallest = _SMALLEST_ROOTS[grad.dtype]
    if square_rates or peak:
        # A square that has underflowed must not divide the mean by 0 when `eps` is 0.
        root = ops.where(squares[-1] == 0, smallest, squares[-1].sqrt())
    else:
        root = ops.where(grad == 0, smallest, grad.abs())
    return weight - step_size * (mean / (root * root_correction + eps)), mean, *squares
