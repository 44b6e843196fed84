"""Draws whose parameters are tensors: gamma, Dirichlet, beta, Poisson and binomial.

Bad parameters are reported like an index error.
"""

from __future__ import annotations

from sys import float_info
from typing import TYPE_CHECKING

from wgtensor.cells.base import wrap
from wgtensor.core.lazy import fused
from wgtensor.core.value import Value
from wgtensor.dtypes import DType, float32, float64
from wgtensor.errors import error
from wgtensor.ops.arguments import TensorLike, float_of, promoted
from wgtensor.ops.declaration import op
from wgtensor.ops.factories.bounds import FLOAT_MAX, before
from wgtensor.ops.factories.draws import between, floats
from wgtensor.ops.factories.generator import Generator, draw
from wgtensor.ops.indexing.checks import require
from wgtensor.ops.limits import finfo
from wgtensor.ops.shapes.joining import stack
from wgtensor.primitives import elementwise as ew
from wgtensor.primitives.reductions import reduce
from wgtensor.primitives.views import broadcast
from wgtensor.transforms.history import detached

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


def _parameters(*inputs: TensorLike) -> list[Value]:
    """In one float dtype and one shape."""
    values = promoted(*inputs, at_least=float32)
    if values[0].dtype.is_complex:
        raise error(TypeError, f"needs real numbers, not {values[0].dtype.name}")
    shape = ew.broadcast_shapes(*[value.shape for value in values])
    return [broadcast(value, shape) for value in values]


def _is_size(x: Value) -> Value:
    return between(x, 0, float_info.max if x.dtype is float64 else FLOAT_MAX)


@fused
def _raised_shape(shape: Value) -> Value:
    return ew.where(ew.lt(shape, 1), ew.add(shape, 1), shape)


def _gamma_factors(shape: Value, generator: Generator | None) -> tuple[Value, Value]:
    """A gamma draw and a uniform one.

    For a shape `a` below 1, the first has the shape `a + 1`, and must be multiplied by the second
    to the power `1 / a`.
    """
    raised = draw("random_gamma", shape.dtype, shape.shape, generator, _raised_shape(shape))
    return raised, floats("fine_uniform", shape.shape, generator, shape.dtype)


@fused
def _gamma(shape: Value, raised: Value, levels: Value, least: float) -> Value:
    factor = ew.exp(ew.div(ew.log(levels), ew.absolute(shape)))
    return ew.maximum(ew.where(ew.lt(shape, 1), ew.mul(raised, factor), raised), least)


@op()
def standard_gamma(concentration: TensorLike, *, generator: Generator | None = None) -> Tensor:
    """Gamma draws of scale 1, with a gradient to their shapes. None is below `finfo.tiny`.

    >>> bool((wt.standard_gamma(wt.full((100,), 0.5)) > 0).all())
    True
    """
    (given,) = _parameters(concentration)
    shape = ew.widened(given)
    fixed = detached(shape)
    draws = _gamma(fixed, *_gamma_factors(fixed, generator), finfo(given.dtype).tiny)
    require(_is_size(fixed), "concentration must be finite and not negative")
    return wrap(ew.cast(ew.apply("gamma_draw", shape, draws), given.dtype))


@fused
def _shares(shape: Value, raised: Value, levels: Value, dtype: DType) -> Value:
    """Gamma draws over their total along the last axis.

    For tiny shapes, all the draws and even their logarithms leave the range, and for huge ones the
    total does. So each row is scaled as its largest shape demands.
    """
    axis = (len(shape.shape) - 1,)
    largest = reduce("maximum", shape, axis, keepdim=True)
    unit = ew.minimum(largest, 1)
    logs = ew.where(ew.lt(shape, 1), ew.mul(ew.log(levels), ew.div(unit, shape)), 0)
    factors = ew.exp(ew.div(ew.sub(logs, reduce("maximum", logs, axis, keepdim=True)), unit))
    draws = ew.mul(ew.where(ew.lt(largest, 2.0**64), raised, ew.mul(raised, 2.0**-40)), factors)
    shares = ew.div(draws, reduce("add", draws, axis, keepdim=True))
    return ew.minimum(ew.maximum(shares, finfo(dtype).tiny), before(1, dtype))


@fused
def _is_positive_size(x: Value) -> Value:
    return ew.logical_and(ew.lt(0, x), ew.lt(x, float("inf")))


@op()
def sample_dirichlet(concentration: TensorLike, *, generator: Generator | None = None) -> Tensor:
    """Dirichlet draws along the last dim, with a gradient. Each share lies strictly within (0, 1).

    >>> wt.sample_dirichlet([1.0, 2.0, 3.0]).sum()
    tensor(1.)
    """
    (given,) = _parameters(concentration)
    if not given.shape:
        raise error(ValueError, "concentration needs at least one dim")
    if 0 in given.shape:
        return wrap(ew.apply("copy", given))
    shape, axis = ew.widened(given), (len(given.shape) - 1,)
    fixed = detached(shape)
    shares = _shares(fixed, *_gamma_factors(fixed, generator), given.dtype)
    require(_is_positive_size(fixed), "concentration must be finite and positive")
    if fixed is not shape:
        # One share moves with its concentration, and all give way in proportion. No value changes.
        total = reduce("add", fixed, axis, keepdim=True)
        moved = ew.apply("dirichlet_draw", shares, shape, total)
        shares = ew.sub(
            moved, ew.mul(shares, reduce("add", ew.sub(moved, shares), axis, keepdim=True))
        )
    return wrap(ew.cast(shares, given.dtype))


@op()
def sample_beta(
    concentration1: TensorLike, concentration0: TensorLike, *, generator: Generator | None = None
) -> Tensor:
    """Beta draws, with a gradient to both parameters.

    >>> wt.sample_beta(wt.ones(2, 3), 2.0).shape
    (2, 3)
    """
    pairs = stack([wrap(x) for x in _parameters(concentration1, concentration0)], -1)
    return sample_dirichlet(pairs, generator=generator)[..., 0].clone()


@op()
def poisson(input: TensorLike, generator: Generator | None = None) -> Tensor:
    """Poisson draws with the given rates, as floats. No gradient flows to the rates.

    >>> wt.poisson([0.0, 0.0])
    tensor([0., 0.])
    """
    given = float_of(input)
    rate = ew.widened(detached(given))
    draws = draw("random_poisson", rate.dtype, rate.shape, generator, rate)
    require(_is_size(rate), "rates must be finite and not negative")
    return wrap(ew.cast(draws, given.dtype))


@fused
def _are_trials(count: Value, chance: Value) -> Value:
    is_whole = ew.logical_and(_is_size(count), ew.eq(count, ew.apply("trunc", count)))
    return ew.logical_and(is_whole, between(chance, 0, 1))


@op()
def binomial(count: TensorLike, prob: TensorLike, generator: Generator | None = None) -> Tensor:
    """The successes among `count` trials of probability `prob`, as floats, with no gradient.

    >>> wt.binomial(5.0, [0.0, 1.0])
    tensor([0., 5.])
    """
    given = _parameters(count, prob)
    trials, chance = (ew.widened(detached(x)) for x in given)
    draws = draw("random_binomial", trials.dtype, trials.shape, generator, trials, chance)
    require(_are_trials(trials, chance), "count must be a whole number from 0, and prob in [0, 1]")
    return wrap(ew.cast(draws, given[0].dtype))
