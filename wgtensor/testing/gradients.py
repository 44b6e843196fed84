"""Checking gradients against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgtensor.autograd import enable_grad, grad
from wgtensor.errors import error, named, user_code
from wgtensor.tensor import Tensor
from wgtensor.testing.closeness import describe_mismatch

Jacobian = NDArray[np.float64]
# The floating outputs of the function under test, given a value for one of its inputs.
Evaluate = Callable[[Tensor], list[Tensor]]


@named
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 4e-3,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
) -> bool:
    """Compare the Jacobians of `func(*inputs)` from autograd with central differences.

    Each floating output is checked against each input that requires grad. An element `x` moves by
    `eps * max(1, |x|)`. The defaults suit float32 values of order 1. A mismatch raises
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
        raise error(TypeError, "halves are too coarse for finite differences; use float32")
    if not eps > 0:
        raise error(ValueError, f"eps must be positive, not {eps}")
    for position in checked:
        evaluate, values = _varying(func, arguments, position), arguments[position].numpy()
        with enable_grad():
            analytic = _analytic_jacobians(evaluate, values)
            numeric = _numeric_jacobians(evaluate, values, eps, [j.shape for j in analytic])
        for output, pair in enumerate(zip(analytic, numeric)):
            if problem := describe_mismatch(*pair, rtol, atol):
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
        outputs = [x for x in results if isinstance(x, Tensor) and x.dtype.is_floating_point]
        if not outputs:
            raise error(ValueError, "the function returned no float32 tensor")
        return outputs

    return evaluate


def _analytic_jacobians(evaluate: Evaluate, values: NDArray[np.float32]) -> list[Jacobian]:
    leaf = Tensor(values, requires_grad=True)
    jacobians = []
    for output in evaluate(leaf):
        jacobian = np.zeros((*output.shape, *values.shape))
        for element in np.ndindex(*output.shape) if output.requires_grad else ():
            # Not 1, so that a rule which ignores the size or sign of its upstream gradient fails.
            weight = -2.0
            upstream = np.zeros(output.shape, np.float32)
            upstream[element] = weight
            (row,) = grad(output, leaf, Tensor(upstream), retain_graph=True, allow_unused=True)
            if row is not None:
                jacobian[element] = row.numpy() / weight
        jacobians.append(jacobian)
    return jacobians


def _numeric_jacobians(
    evaluate: Evaluate, values: NDArray[np.float32], eps: float, shapes: list[tuple[int, ...]]
) -> list[Jacobian]:
    jacobians = [np.zeros(shape) for shape in shapes]
    for element in np.ndindex(*values.shape):
        step = eps * max(1.0, abs(float(values[element])))
        above, below = values.copy(), values.copy()
        above[element] += step
        below[element] -= step
        # The distance after rounding to float32, which is not quite twice the step.
        distance = float(above[element]) - float(below[element])
        highs, lows = (
            [x.numpy().astype(np.float64) for x in evaluate(Tensor(moved, requires_grad=True))]
            for moved in (above, below)
        )
        for jacobian, high, low in zip(jacobians, highs, lows):
            # An output that stays infinite, such as an empty segment's maximum, has slope 0.
            change = np.subtract(high, low, out=np.zeros_like(high), where=high != low)
            jacobian[(..., *element)] = change / distance
    return jacobians
