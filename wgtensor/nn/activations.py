"""The activations of `nn.functional` as modules."""

from __future__ import annotations

from wgtensor.errors import named_methods
from wgtensor.nn import functional
from wgtensor.nn.layers import settings
from wgtensor.nn.module import Module
from wgtensor.tensor import Tensor


class _InPlaceOption(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class _AlongDim(Module):
    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return settings(self, "dim")


@named_methods
class ReLU(_InPlaceOption):
    """Applies `functional.relu`.

    >>> wt.nn.ReLU()(wt.tensor([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.relu(input, self.inplace)


@named_methods
class SiLU(_InPlaceOption):
    """Applies `functional.silu`.

    >>> wt.nn.SiLU()(wt.tensor([0.0, 50.0])).tolist()
    [0.0, 50.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.silu(input, self.inplace)


@named_methods
class LeakyReLU(_InPlaceOption):
    """Applies `functional.leaky_relu`.

    >>> wt.nn.LeakyReLU(0.5)(wt.tensor([-1.0, 2.0])).tolist()
    [-0.5, 2.0]
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return functional.leaky_relu(input, self.negative_slope, self.inplace)

    def extra_repr(self) -> str:
        return settings(self, "negative_slope", *["inplace"] * self.inplace)


@named_methods
class ELU(_InPlaceOption):
    """Applies `functional.elu`.

    >>> wt.nn.ELU(2.0)(wt.tensor([-100.0, 1.0])).tolist()
    [-2.0, 1.0]
    """

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return functional.elu(input, self.alpha, self.inplace)

    def extra_repr(self) -> str:
        return settings(self, "alpha", *["inplace"] * self.inplace)


@named_methods
class GELU(Module):
    """Applies `functional.gelu`, which is exact unless `approximate="tanh"`.

    >>> round(wt.nn.GELU()(wt.tensor(-1.0)).item(), 5)
    -0.15866
    """

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return functional.gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return settings(self, "approximate")


@named_methods
class Softplus(Module):
    """Applies `functional.softplus`.

    >>> wt.nn.Softplus()(wt.tensor(30.0)).item()
    30.0
    """

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta = beta
        self.threshold = threshold

    def forward(self, input: Tensor) -> Tensor:
        return functional.softplus(input, self.beta, self.threshold)

    def extra_repr(self) -> str:
        return settings(self, "beta", "threshold")


class Sigmoid(Module):
    """Applies `functional.sigmoid`.

    >>> wt.nn.Sigmoid()(wt.tensor(0.0)).item()
    0.5
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.sigmoid(input)


class LogSigmoid(Module):
    """Applies `functional.logsigmoid`.

    >>> wt.nn.LogSigmoid()(wt.tensor(-200.0)).item()
    -200.0
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.logsigmoid(input)


class Tanh(Module):
    """Applies `functional.tanh`.

    >>> wt.nn.Tanh()(wt.tensor(-100.0)).item()
    -1.0
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.tanh(input)


@named_methods
class Softmax(_AlongDim):
    """Applies `functional.softmax`.

    >>> wt.nn.Softmax(dim=0)(wt.ones(2)).tolist()
    [0.5, 0.5]
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)


@named_methods
class LogSoftmax(_AlongDim):
    """Applies `functional.log_softmax`.

    >>> wt.nn.LogSoftmax(dim=0)(wt.tensor([0.0, -200.0])).tolist()
    [0.0, -200.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        return functional.log_softmax(input, self.dim)
