"""Fill parameters in place with initial values, outside autograd."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from wgtensor import ops
from wgtensor.autograd import no_grad
from wgtensor.dtypes import float32, float64
from wgtensor.errors import error, named
from wgtensor.nn.functional.arguments import floats
from wgtensor.nn.truncated_normal import quantiles
from wgtensor.ops.factories.bounds import finite_number, halves_within
from wgtensor.tensor import Tensor

if TYPE_CHECKING:
    from wgtensor.ops import Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


@named
def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor that keeps the variance steady through `nonlinearity`.

    >>> round(wt.nn.init.calculate_gain("relu"), 3)
    1.414
    """
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        known = [*_GAINS, "leaky_relu"]
        raise error(ValueError, f"nonlinearity must be one of {known}, not {nonlinearity!r}")
    return _GAINS[nonlinearity]


@named
@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`.

    >>> wt.nn.init.constant_(wt.empty(2), 0.5).tolist()
    [0.5, 0.5]
    """
    return tensor.fill_(val)


@named
def zeros_(tensor: Tensor) -> Tensor:
    """Fill with 0.

    >>> wt.nn.init.zeros_(wt.ones(2)).tolist()
    [0.0, 0.0]
    """
    return constant_(tensor, 0)


@named
def ones_(tensor: Tensor) -> Tensor:
    """Fill with 1.

    >>> wt.nn.init.ones_(wt.zeros(2)).tolist()
    [1.0, 1.0]
    """
    return constant_(tensor, 1)


@named
@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity.

    >>> wt.nn.init.eye_(wt.empty(2, 2)).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if tensor.ndim != 2:
        raise error(ValueError, f"expected a matrix, got shape {tuple(tensor.shape)}")
    return tensor.copy_(ops.eye(tensor.shape[0], tensor.shape[1]))


@named
@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with samples that are uniform on [a, b).

    >>> wt.nn.init.uniform_(wt.empty(100), 2, 3).min().item() >= 2
    True
    """
    return tensor.uniform_(a, b, generator=generator)


@named
@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill with normal samples.

    >>> round(wt.nn.init.normal_(wt.empty(100), 5, 0.1).mean().item())
    5
    """
    return tensor.normal_(mean, std, generator=generator)


@named
@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with samples of a normal distribution restricted to the range from `a` to `b`.

    >>> wt.nn.init.trunc_normal_(wt.empty(100), a=-0.5, b=0.5).abs().max().item() <= 0.5
    True
    """
    dtype = float64 if tensor.dtype is float64 else float32
    mean, std = finite_number(mean, "mean", dtype), finite_number(std, "std", dtype)
    a, b = float(a), float(b)
    if not (std > 0 and a < b):
        raise error(ValueError, f"expected std > 0 and a < b, got std={std}, a={a} and b={b}")
    if max(a, -b) >= ops.finfo(dtype).max:
        raise error(ValueError, f"the range from {a} to {b} lies beyond {dtype.name}'s")
    levels = ops.rand(tensor.shape, generator=generator, dtype=floats(tensor).dtype.compute)
    draws = quantiles(levels, mean, std, a, b)
    if tensor.dtype.is_half:  # Rounding must not take a draw out of the range.
        draws = draws.clamp(*halves_within(a, math.nextafter(b, math.inf), tensor.dtype))
    return tensor.copy_(draws)


@named
def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill uniformly, with variance `gain**2 * 2 / (fan_in + fan_out)`.

    >>> wt.nn.init.xavier_uniform_(wt.empty(20, 4)).abs().max().item() <= 0.5
    True
    """
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


@named
def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill normally, with variance `gain**2 * 2 / (fan_in + fan_out)`.

    >>> round(wt.nn.init.xavier_normal_(wt.empty(100, 100)).std().item(), 2)
    0.1
    """
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


@named
def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill uniformly, with variance `gain**2 / fan`; `a` is a leaky ReLU's slope.

    >>> wt.nn.init.kaiming_uniform_(wt.empty(4, 24)).abs().max().item() <= 0.5
    True
    """
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


@named
def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Fill normally, with variance `gain**2 / fan`; `a` is a leaky ReLU's slope.

    >>> round(wt.nn.init.kaiming_normal_(wt.empty(50, 200)).std().item(), 2)
    0.1
    """
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise error(ValueError, f"expected at least 2 dims, got shape {tuple(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window), "fan_out": outputs * math.prod(window)}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(tensor).values()), 1))


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise error(ValueError, f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(_fans(tensor)[mode], 1))
