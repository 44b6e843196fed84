"""Checking gradients against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgtensor.autograd import enable_grad, grad
from wgtensor.dtypes import DType, float64
from wgtensor.errors import error, named, user_code
from wgtensor.tensor import Tensor
from wgtensor.testing.closeness import describe_mismatch

Jacobian = NDArray[np.float64]
# The floating outputs of the function under test, given a value for one of its inputs.
Evaluate = Callable[[Tensor], list[Tensor]]

# The step, and the absolute and relative tolerances, for each precision.
_SINGLE, _DOUBLE = (4e-3, 1e-3, 1e-2), (1e-6, 1e-5, 1e-3)


@named
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    raise_exception: bool = True,
) -> bool:
    """Compare the Jacobians of `func(*inputs)` from autograd with central differences.

    Each floating output is checked against each input that requires grad, and a complex number
    counts as two real ones. An element `x` moves by `eps * max(1, |x|)`. The defaults are PyTorch's
    in double precision, and otherwise suit float32 values of order 1. A mismatch raises
    `AssertionError`, or returns False if `raise_exception` is off. The inputs and their `.grad`
    are left alone. The cost is two calls for each input element, so keep the inputs small.

    >>> x = wt.tensor([0.5, -1.0, 2.0], requires_grad=True)
    >>> wt.testing.gradcheck(lambda x: wt.segment_prod(x, [0, 1, 0]), (x,))
    True
    """
    __tracebackhide__ = True
    arguments = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    checked = [i for i, x in enumerate(arguments) if isinstance(x, Tensor) and x.requires_grad]
    if not checked:
        raise error(ValueError, "no input requires grad")
    if any(arguments[position].dtype.is_half for position in checked):
        raise error(TypeError, "halves are too coarse for finite differences; use float64")
    if eps is not None and not eps > 0:
        raise error(ValueError, f"eps must be positive, not {eps}")
    for position in checked:
        evaluate = _varying(func, arguments, position)
        leaf = Tensor(arguments[position].numpy(), requires_grad=True)
        with enable_grad():
            outputs = evaluate(leaf)
            is_double = all(x.dtype.real is float64 for x in (leaf, *outputs))
            defaults = zip((eps, atol, rtol), _DOUBLE if is_double else _SINGLE)
            step, absolute, relative = (usual if x is None else x for x, usual in defaults)
            analytic = [_analytic_jacobian(output, leaf) for output in outputs]
            numeric = _numeric_jacobians(evaluate, leaf, step, [j.shape for j in analytic])
        for output, pair in enumerate(zip(analytic, numeric)):
            if problem := describe_mismatch(*pair, relative, absolute):
                if not raise_exception:
                    return False
                raise AssertionError(
                    f"gradcheck: the Jacobian of floating output {output} by input {position}, "
                    f"indexed by output then input, is not the numeric one: {problem}"
                )
    return True


def _varying(func: Callable[..., Any], arguments: list[Any], position: int) -> Evaluate:
    def evaluate(value: Tensor) -> list[Tensor]:
        # Copies, since `func` may write to its arguments.
        current = [*arguments[:position], value, *arguments[position + 1 :]]
        result = user_code(func)(*(x.clone() if isinstance(x, Tensor) else x for x in current))
        results = result if isinstance(result, tuple | list) else [result]
        outputs = [x for x in results if isinstance(x, Tensor) and x.dtype.is_inexact]
        if not outputs:
            raise error(ValueError, "the function returned no floating tensor")
        return outputs

    return evaluate


def _reals(x: Tensor) -> NDArray[Any]:
    """On the host, with a last dim for the two parts of complex numbers."""
    return x.numpy()[..., None].view(x.dtype.real.numpy) if x.dtype.is_complex else x.numpy()


def _from_reals(reals: NDArray[Any], dtype: DType, requires_grad: bool = False) -> Tensor:
    return Tensor(reals.view(dtype.numpy)[..., 0] if dtype.is_complex else reals, requires_grad)


def _real_shape(x: Tensor) -> tuple[int, ...]:
    return (*x.shape, 2) if x.dtype.is_complex else tuple(x.shape)


def _analytic_jacobian(output: Tensor, leaf: Tensor) -> Jacobian:
    shape = _real_shape(output)
    jacobian = np.zeros(shape + _real_shape(leaf))
    for element in np.ndindex(*shape) if output.requires_grad else ():
        # Not 1, so that a rule which ignores the size or sign of its upstream gradient fails.
        weight = -2.0
        weights = np.zeros(shape, output.dtype.real.numpy)
        weights[element] = weight
        upstream = _from_reals(weights, output.dtype)
        (row,) = grad(output, leaf, upstream, retain_graph=True, allow_unused=True)
        if row is not None:
            jacobian[element] = _reals(row) / weight
    return jacobian


def _numeric_jacobians(
    evaluate: Evaluate, leaf: Tensor, eps: float, shapes: list[tuple[int, ...]]
) -> list[Jacobian]:
    values, jacobians = _reals(leaf), [np.zeros(shape) for shape in shapes]
    for element in np.ndindex(*values.shape):
        step = eps * max(1.0, abs(float(values[element])))
        above, below = values.copy(), values.copy()
        above[element] += step
        below[element] -= step
        # The distance after rounding, which is not quite twice the step.
        distance = float(above[element]) - float(below[element])
        highs, lows = (
            [_reals(x).astype(np.float64) for x in evaluate(_from_reals(moved, leaf.dtype, True))]
            for moved in (above, below)
        )
        for jacobian, high, low in zip(jacobians, highs, lows):
            # An output that stays infinite, such as an empty segment's maximum, has slope 0.
            change = np.subtract(high, low, out=np.zeros_like(high), where=high != low)
            jacobian[(..., *element)] = change / distance
    return jacobians
