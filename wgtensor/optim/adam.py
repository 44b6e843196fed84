"""Adam; AdamW, which applies weight decay outside the moments; and SparseAdam."""

from __future__ import annotations

from wgtensor.errors import error, named_methods
from wgtensor.optim import rules
from wgtensor.optim.optimizer import Group, Optimizer, Params, check_not_negative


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
    _required_state = ("step", "exp_avg", "exp_avg_sq")
    _rule = staticmethod(rules.adam)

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
    _required_state = ("step", "exp_avg", "exp_avg_sq")
    _rule = staticmethod(rules.sparse_adam)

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


def _check_betas(group: Group) -> None:
    betas = group["betas"]
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise error(ValueError, f"betas must be two numbers from 0 to below 1, not {betas}")
