"""Complex ops and views against PyTorch's, in values and in gradients to second order."""

import os

import numpy as np
import pytest
import torch

import wgtensor as wt

# complex128 is the same code, and takes far longer to compile.
DTYPES = (
    ["complex64", "complex128"]
    if os.environ.get("WGTENSOR_TEST_EXHAUSTIVE") == "1"
    else ["complex64"]
)
UNARY = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid sin cos tan sinh cosh tanh
    asin acos atan asinh acosh atanh abs angle sgn conj_physical adjoint imag
"""


def written(lib, a, b):
    own = a * 1
    seen = own.mH
    own.real[0] = b.imag[1]
    own.conj()[1].mul_(b[0].detach())
    lib.view_as_real(own)[:, 0].add_(b.abs())
    return seen * b


CALLS = {
    **{name: lambda lib, a, b, name=name: getattr(lib, name)(a) for name in UNARY.split()},
    "div": lambda lib, a, b: a / b,
    "pow": lambda lib, a, b: a**b + a**-3 + 2j**b + a.abs() ** b + a**b.real,
    "logaddexp": lambda lib, a, b: lib.logaddexp(a, b),
    "lerp": lambda lib, a, b: lib.lerp(a, b, a * b),
    "scaled": lambda lib, a, b: lib.addcdiv(a, b, a, value=2j).sub(b, alpha=1 - 1j),
    "polar": lambda lib, a, b: lib.polar(a.abs(), b.real) * lib.complex(a.imag, b.real),
    "shapes": lambda lib, a, b: lib.cat([a.tril(), b.real.flip(0)]).roll(1) * a.trace(),
    "pairs": lambda lib, a, b: lib.view_as_complex(a.real * b.imag) * b,
    "writes": written,
}


def derivatives(lib, call, arrays):
    """The result, the gradients of a real loss, and the gradients of a loss on those."""
    inputs = [lib.tensor(x, requires_grad=True) for x in arrays]
    found = [call(lib, *inputs)]
    outputs = list(found)
    for _ in range(2):
        terms = [x * (0.3 - 0.7j) + 0.5 for x in outputs]
        loss = sum((x * x.conj()).real.sum() for x in terms)
        outputs = lib.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)
        found += outputs
    return [x.detach().resolve_conj().resolve_neg().numpy() for x in found]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, dtype):
    a = [[0.7 + 0.6j, -1.8 - 0.5j], [-0.4 + 1.3j, 1.5 - 0.9j]]
    b = [[-0.6 + 0.9j, 0.5 - 0.7j], [1.1 + 0.3j, -0.2 - 1.2j]]
    arrays, tolerance = np.array([a, b], dtype), 200 * np.finfo(dtype).eps
    ours, theirs = (derivatives(lib, CALLS[name], arrays) for lib in (wt, torch))
    for own, right in zip(ours, theirs, strict=True):
        assert own.dtype == right.dtype
        np.testing.assert_allclose(own, right, tolerance, tolerance * abs(right).max())
