"""Stochastic gradient descent."""

from __future__ import annotations

from wgtensor.errors import error, named_methods
from wgtensor.optim import rules
from wgtensor.optim.optimizer import Group, Optimizer, Params, State, check_not_negative, step_count
from wgtensor.tensor import Tensor


@named_methods
class SGD(Optimizer):
    """Gradient descent, with optional momentum, Nesterov's look-ahead and L2 weight decay.

    >>> w = wt.nn.Parameter(wt.tensor(1.0))
    >>> optimizer = wt.optim.SGD([w], lr=0.25)
    >>> (w * w).backward()
    >>> optimizer.step()
    >>> w.item()
    0.5
    """

    _newer_options = ("maximize",)
    _rule = staticmethod(rules.sgd)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        check_not_negative(group, "lr", "momentum", "dampening", "weight_decay")
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise error(ValueError, "nesterov needs momentum above 0 and no dampening")

    def _moments(self, group: Group) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _updates_by_rows(self, group: Group, is_sparse: bool) -> bool:
        # Momentum and weight decay move every row, so they take the gradient as dense.
        return is_sparse and not (group["momentum"] or group["weight_decay"])

    def _state_for(self, group: Group, parameter: Tensor) -> State:
        state = super()._state_for(group, parameter)
        if state is not self.state.get(parameter):
            # The buffer is new, perhaps after steps without momentum. The count marks it as empty.
            state["step"] = step_count()
        return state

    def _restored_state(self, group: Group, saved: State, position: int, owner: Tensor) -> State:
        # PyTorch's SGD counts no steps: there, having a buffer means that it has taken one.
        present = {name: value for name, value in saved.items() if value is not None}
        return super()._restored_state(group, {"step": 1, **present}, position, owner)
