"""Linear, normalisation, dropout and reshaping layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from wgtensor import ops
from wgtensor.errors import named_methods
from wgtensor.nn import functional, init
from wgtensor.nn.functional.arguments import probability
from wgtensor.nn.module import Module
from wgtensor.nn.parameter import Parameter
from wgtensor.ops.arguments import shape_of
from wgtensor.tensor import Tensor


@named_methods
class Linear(Module):
    """Computes `input @ weight.T + bias`.

    >>> tuple(wt.nn.Linear(3, 2)(wt.ones(5, 3)).shape)
    (5, 2)
    """

    weight: Parameter
    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self.register_parameter(
            "bias", new_parameter((out_features,), device, dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly within `1 / sqrt(in_features)` of zero."""
        bound = 1 / math.sqrt(self.in_features) if self.in_features else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{settings(self, 'in_features', 'out_features')}, bias={self.bias is not None}"


@named_methods
class LayerNorm(Module):
    """Normalises the trailing dims, then applies a learnt scale and shift.

    >>> wt.nn.LayerNorm(2)(wt.tensor([1.0, 3.0])).round().tolist()
    [-1.0, 1.0]
    """

    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape_of(normalized_shape)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        for name, wanted in (("weight", elementwise_affine), ("bias", elementwise_affine and bias)):
            value = new_parameter(self.normalized_shape, device, dtype) if wanted else None
            self.register_parameter(name, value)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the scale to 1 and the shift to 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {settings(self, 'eps', 'elementwise_affine')}"


@named_methods
class Dropout(Module):
    """Zeroes each element with probability `p` in training mode.

    >>> wt.nn.Dropout(0.5).eval()(wt.ones(2)).tolist()
    [1.0, 1.0]
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        probability("p", p)
        self.p = p
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return functional.dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return settings(self, "p", "inplace")


@named_methods
class Flatten(Module):
    """Merges a range of dims, by default all but the first.

    >>> tuple(wt.nn.Flatten()(wt.ones(2, 3, 4)).shape)
    (2, 12)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return settings(self, "start_dim", "end_dim")


@named_methods
class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer.

    >>> wt.nn.Identity(64)(wt.ones(1)).tolist()
    [1.0]
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


def new_parameter(shape: tuple[int, ...], device: Any, dtype: Any) -> Parameter:
    return Parameter(ops.zeros(shape, dtype=dtype, device=device))


def settings(module: Module, *names: str) -> str:
    return ", ".join(f"{name}={getattr(module, name)!r}" for name in names)
