"""The losses of `nn.functional` as modules. Their weights are buffers."""

from __future__ import annotations

from wgtensor.errors import named_methods
from wgtensor.nn import functional
from wgtensor.nn.functional.losses import REDUCTIONS
from wgtensor.nn.module import Module
from wgtensor.ops.arguments import one_of
from wgtensor.tensor import Tensor


class _Loss(Module):
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        one_of(reduction, "reduction", REDUCTIONS)
        self.reduction = reduction


@named_methods
class CrossEntropyLoss(_Loss):
    """Applies `functional.cross_entropy`.

    >>> round(wt.nn.CrossEntropyLoss()(wt.zeros(3, 2), wt.tensor([0, 1, 1])).item(), 4)
    0.6931
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


@named_methods
class NLLLoss(_Loss):
    """Applies `functional.nll_loss`.

    >>> wt.nn.NLLLoss()(wt.tensor([[-1.0, -2.0]]), wt.tensor([1])).item()
    2.0
    """

    def __init__(
        self, weight: Tensor | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


@named_methods
class MSELoss(_Loss):
    """Applies `functional.mse_loss`.

    >>> wt.nn.MSELoss(reduction="sum")(wt.tensor([1.0, 3.0]), wt.zeros(2)).item()
    10.0
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.mse_loss(input, target, reduction=self.reduction)


@named_methods
class L1Loss(_Loss):
    """Applies `functional.l1_loss`.

    >>> wt.nn.L1Loss()(wt.tensor([1.0, -3.0]), wt.zeros(2)).item()
    2.0
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.l1_loss(input, target, reduction=self.reduction)


@named_methods
class SmoothL1Loss(_Loss):
    """Applies `functional.smooth_l1_loss`.

    >>> wt.nn.SmoothL1Loss()(wt.tensor([3.0]), wt.zeros(1)).item()
    2.5
    """

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


@named_methods
class BCELoss(_Loss):
    """Applies `functional.binary_cross_entropy`.

    >>> round(wt.nn.BCELoss()(wt.full((2,), 0.5), wt.ones(2)).item(), 4)
    0.6931
    """

    def __init__(self, weight: Tensor | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


@named_methods
class BCEWithLogitsLoss(_Loss):
    """Applies `functional.binary_cross_entropy_with_logits`.

    >>> round(wt.nn.BCEWithLogitsLoss()(wt.zeros(2), wt.ones(2)).item(), 4)
    0.6931
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", weight)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
