"""Layer, RMS and batch normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from wgtensor.autograd import no_grad
from wgtensor.cells.base import wrap
from wgtensor.cells.cell import write_lock
from wgtensor.compiler import fuse
from wgtensor.core.primitive import bind
from wgtensor.core.value import Value
from wgtensor.dtypes import float32, float64
from wgtensor.errors import error, named
from wgtensor.kernels.array import constant
from wgtensor.kernels.layout import Shape
from wgtensor.nn.functional.arguments import as_precise_as, floats, has_shape
from wgtensor.ops.arguments import value_as
from wgtensor.ops.halves import widened
from wgtensor.primitives.norms import Normalize
from wgtensor.primitives.views import reshape
from wgtensor.tensor import Tensor
from wgtensor.transforms.history import detached

_EPS = {float32: 2.0**-23, float64: 2.0**-52}


def _affine(name: str, given: Tensor | None, x: Tensor, shape: Shape, spread: Shape) -> Value:
    """A weight or a bias of `shape`, with the input's rank."""
    if given is None:
        return constant(name == "weight", x._dtype.compute, (1,) * len(spread))
    has_shape(name, tensor := as_precise_as(x, given, name), shape)
    return reshape(tensor._value(), spread)


def _normalized(
    norm: Normalize, x: Tensor, shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Sequence[Value]:
    ones = (1,) * x.ndim
    spread = (1, *shape, *ones[2:]) if norm.by_channel else ones[len(shape) :] + shape
    terms = _affine("weight", weight, x, shape, spread), _affine("bias", bias, x, shape, spread)
    return bind(norm, x._value(), *terms, reshape(value_as(eps, x._dtype.compute), ones))


def _over_trailing_dims(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centres: bool,
) -> Tensor:
    x, shape = floats(input), tuple(normalized_shape)
    if not shape or tuple(x.shape[-len(shape) :]) != shape:
        raise error(ValueError, f"input of shape {tuple(x.shape)} must end in {shape}")
    norm = Normalize(tuple(range(x.ndim - len(shape), x.ndim)), centres, by_channel=False)
    return wrap(_normalized(norm, x, x._shape[-len(shape) :], weight, bias, eps)[0])


@named
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Bring the trailing dims to mean 0 and variance 1, then scale and shift.

    >>> wt.nn.functional.layer_norm(wt.tensor([1.0, 3.0]), (2,)).round().tolist()
    [-1.0, 1.0]
    """
    return _over_trailing_dims(input, normalized_shape, weight, bias, eps, centres=True)


@named
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide the trailing dims by their root mean square, then scale.

    >>> wt.nn.functional.rms_norm(wt.tensor([-4.0, 4.0]), (2,), eps=0).tolist()
    [-1.0, 1.0]
    """
    x = floats(input)
    eps = _EPS[x._dtype.compute] if eps is None else eps
    return _over_trailing_dims(x, normalized_shape, weight, None, eps, centres=False)


@named
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Bring each channel, along dim 1, to mean 0 and variance 1, then scale and shift.

    In training it uses the batch's statistics, and moves the running ones towards them in place.

    >>> x, mean, var = wt.tensor([[1.0], [3.0]]), wt.zeros(1), wt.ones(1)
    >>> wt.nn.functional.batch_norm(x, mean, var, training=True, momentum=0.5).round().tolist()
    [[-1.0], [1.0]]
    >>> mean.item(), var.item()
    (1.0, 1.5)
    """
    x = floats(input)
    if x._shape == (0,):  # PyTorch takes this too, as a batch without channels.
        return x.clone()
    if x.ndim < 2:
        raise error(ValueError, f"input must have shape (N, C, ...), not {tuple(x.shape)}")
    if eps < 0 or (training and not eps):
        raise error(ValueError, f"eps must be positive, not {eps}")
    channels, axes = x._shape[1:2], (0, *range(2, x.ndim))
    given = {"running_mean": running_mean, "running_var": running_var}
    running = [floats(each, name) for name, each in given.items() if each is not None]
    if len(running) == 1 or not (running or training):
        raise error(ValueError, "needs running_mean and running_var, or in training neither")
    for name, each in zip(given, running, strict=False):
        has_shape(name, each, channels)
    if not training:
        spread = (1, *channels, *[1] * (x.ndim - 2))
        terms = [
            _affine(*each, x, channels, spread) for each in (("weight", weight), ("bias", bias))
        ]
        mean, variance = (each.detach().reshape(spread) for each in running)
        return _with_statistics(x, mean, variance, wrap(terms[0]), wrap(terms[1]), eps)
    count = prod(x._shape[axis] for axis in axes)
    if count == 1:
        raise error(ValueError, f"training needs several values per channel, not {tuple(x.shape)}")
    norm = Normalize(axes, centres=True, by_channel=True)
    out, *moments = _normalized(norm, x, channels, weight, bias, eps)
    if running and count:
        found = [wrap(reshape(detached(each), channels)) for each in moments]
        with write_lock, no_grad():
            moved = _moved(
                running[0], running[1], found[0], found[1], momentum, count / (count - 1)
            )
            for each, new in zip(running, moved, strict=True):
                each.copy_(new)
    return wrap(out)


@fuse
def _with_statistics(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    scale = (variance.to(x.dtype.compute) + eps).rsqrt() * weight
    return ((widened(x) - mean) * scale + bias).to(x.dtype)


@fuse
def _moved(
    mean: Tensor, variance: Tensor, new_mean: Tensor, biased: Tensor, rate: float, correction: float
) -> tuple[Tensor, Tensor]:
    mean, variance = widened(mean) * (1 - rate), widened(variance) * (1 - rate)
    return mean + new_mean * rate, variance + biased * (rate * correction)
