"""Hard matrices, and how far a decomposition of one is from exact."""

import numpy as np
import scipy.linalg

import wgtensor as wt

DTYPES = ("float32", "complex64", "float64", "complex128")


def normal(*shape, dtype="float32", seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def adjoint(x):
    return x.conj().mT


def hard_matrices(m, n, dtype, is_hermitian=False):
    """By their names."""
    k, wide = min(m, n), np.result_type(dtype, np.float64)
    digits = -np.log10(np.finfo(dtype).eps)
    u, v = (np.linalg.qr(normal(x, k, dtype=wide, seed=seed))[0] for seed, x in enumerate((m, n)))
    v = u if is_hermitian else v
    plain, rows, columns = normal(m, n, dtype=wide, seed=2), np.arange(m)[:, None], np.arange(n)

    def with_values(values):
        return u * values @ adjoint(v)

    found = {
        "normal": plain,
        "hilbert": 1 / (rows + columns + 1),
        "falling": with_values(np.logspace(0, -digits, k)),
        "graded": plain * np.logspace(0, -digits, m)[:, None] * np.logspace(0, -digits, n),
        "rising": plain * np.logspace(-digits, 0, m)[:, None] * np.logspace(-digits, 0, n),
        "clustered": with_values(1 + np.arange(k) % 2 + np.arange(k) * 10 ** (1 - digits)),
        "unitary": with_values((-1) ** np.arange(k)),
        "half rank": with_values(np.arange(k) % 2),
        "ones": np.ones((m, n)),
        "zero": np.zeros((m, n)),
        "wilkinson": np.eye(m, n) * abs(columns - n // 2) + (abs(rows - columns) == 1),
        "shift": np.eye(m, n, -1),
        "cycle": np.roll(np.eye(m, n), 1, 0),
        "huge": plain * 1e30,
        "tiny": plain * 1e-30,
    }
    if is_hermitian:
        found = {name: (x + adjoint(x)) / 2 for name, x in found.items()}
    return {name: x.astype(dtype) for name, x in found.items()}


def exact(x):
    """In more digits than any dtype under test, where the platform has them."""
    is_single = np.finfo(x.dtype).bits == 32
    return x.astype(np.result_type(x.dtype, np.float64 if is_single else np.longdouble))


def size(x):
    return float(np.sqrt((abs(x) ** 2).sum()))


def miss(found, expected, scale):
    return size(found - expected) / (size(scale) or 1)


def skewness(q):
    return size(adjoint(q) @ q - np.eye(q.shape[1]))


def qr_errors(a, q, r):
    assert not np.tril(r, -1).any()
    return miss(q[:, : len(r)] @ r, a, a), skewness(q)


def eigh_errors(a, values, v):
    assert (np.diff(values) >= 0).all()
    return miss(a @ v, v * values, a), skewness(v)


def svd_errors(a, u, values, vh):
    assert (np.diff(values) <= 0).all() and (values >= 0).all()
    k = len(values)
    return miss(u[:, :k] * values @ vh[:k], a, a), skewness(u), skewness(adjoint(vh))


def eig_errors(a, values, v):
    return miss(a @ v, v * values, a), size((abs(v) ** 2).sum(0) - 1)


# Ours, LAPACK's and the errors. NumPy would work in float64 whatever the dtype.
METHODS = {
    "qr": (wt.linalg.qr, lambda a: scipy.linalg.qr(a, mode="economic"), qr_errors),
    "eigh": (wt.linalg.eigh, lambda a: scipy.linalg.eigh(a, driver="evd"), eigh_errors),
    "svd": (lambda a: wt.linalg.svd(a, False), lambda a: scipy.linalg.svd(a, False), svd_errors),
    "eig": (wt.linalg.eig, scipy.linalg.eig, eig_errors),
}


def error_ratios(method, matrices):
    """For each matrix, the worst of our errors over LAPACK's, which counts as at least `eps`."""
    ours, lapack, errors = METHODS[method]
    results = [x.numpy() for x in ours(wt.tensor(np.stack(list(matrices.values()))))]
    ratios = {}
    for (name, a), *found in zip(matrices.items(), *results):
        own, theirs = (errors(*map(exact, (a, *each))) for each in (found, lapack(a)))
        ratios[name] = np.max(np.array(own) / np.maximum(theirs, np.finfo(a.dtype).eps))
    return ratios
