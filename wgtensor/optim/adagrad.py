"""Adagrad."""

from __future__ import annotations

from wgtensor import ops
from wgtensor.errors import named_methods
from wgtensor.optim import rules
from wgtensor.optim.optimizer import Group, Optimizer, Params, check_not_negative
from wgtensor.tensor import Tensor


@named_methods
class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all the squared gradients so far.

    With a sparse gradient and no weight decay, a step touches only the gradient's rows.

    >>> w = wt.nn.Parameter(wt.tensor(1.0))
    >>> optimizer = wt.optim.Adagrad([w], lr=0.25)
    >>> optimizer.step(grads=wt.autograd.gradients(w * w))
    >>> w.item()
    0.75
    """

    _newer_options = ("eps", "maximize")
    _required_state = ("step", "sum")
    _rule = staticmethod(rules.adagrad)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        names = "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"
        check_not_negative(group, *names)

    def _moments(self, group: Group) -> tuple[str, ...]:
        return ("sum",)

    def _first_moment(self, group: Group, parameter: Tensor) -> Tensor:
        start, dtype = float(group["initial_accumulator_value"]), parameter.dtype.compute
        value = complex(start, start) if dtype.is_complex else start
        return ops.full(parameter.shape, value, dtype=dtype)

    def _updates_by_rows(self, group: Group, is_sparse: bool) -> bool:
        return is_sparse and not group["weight_decay"]
