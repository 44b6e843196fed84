"""Matrices that are hard to factor, and the dtypes in which tests of solvers run."""

import numpy as np
import pytest
import scipy.linalg

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE

DTYPES = ("float32", "float64", "complex64", "complex128")


def over_dtypes(*usual):
    return pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else usual)


def normal(dtype, *shape, seed=0):
    real, imag = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def adjoint(x):
    return x.mH if isinstance(x, wt.Tensor) else x.conj().swapaxes(-1, -2)


def exact(x):
    return np.asarray(x, np.clongdouble)


def definite(dtype, *shape):
    x = normal(dtype, *shape)
    return x @ adjoint(x) + np.eye(shape[-1], dtype=dtype)


def hard(dtype, n):
    """A batch: random, Hilbert's, graded, huge, tiny, and with half of its rank."""
    x, grades = normal(dtype, n, n), np.logspace(0, -12, n)
    low_rank = x[:, : n // 2] @ x[: n // 2]
    kinds = [
        x,
        scipy.linalg.hilbert(n),
        grades[:, None] * x * grades,
        x * 1e30,
        x * 1e-30,
        low_rank,
    ]
    return np.stack(kinds).astype(dtype)


def hard_definite(dtype, n):
    """The same kinds. The singular ones are shifted just enough to stay definite."""
    x, grades = definite(dtype, n, n), np.logspace(0, -12, n)
    half, shift = normal(dtype, n, n // 2), 20 * n * np.finfo(dtype).eps * np.eye(n)
    kinds = [x, scipy.linalg.hilbert(n) + shift, grades[:, None] * x * grades, x * 1e30, x * 1e-30]
    return np.stack([*kinds, half @ adjoint(half) + n * shift]).astype(dtype)


def size(x):
    return np.abs(x).max((-2, -1))


def assert_near_lapack(error, found, lapack, dtype):
    """Within 10 times its error, for each matrix. By luck that can be below a rounding's."""
    ours, theirs = error(exact(found)), error(exact(lapack))
    assert (ours <= 10 * np.maximum(theirs, np.finfo(dtype).eps / 4)).all(), (ours, theirs)
