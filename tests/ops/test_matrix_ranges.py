"""Matrices at both ends of a dtype's range. `make matrix` has drivers that flush denormals."""

import numpy as np
import pytest
import scipy.linalg

import wgtensor as wt
from tests.gpu.support import assert_close
from tests.kernels.spectra import error_ratios
from tests.ops.matrices import (
    adjoint,
    assert_near_lapack,
    definite,
    exact,
    normal,
    over_dtypes,
    size,
)
from wgtensor import linalg

pytestmark = pytest.mark.kernel
sizes = pytest.mark.parametrize("n", [5, 40])


def at_the_ends(x):
    """A batch of multiples, whose largest elements are just inside the range."""
    limits, unit = np.finfo(x.dtype), x / abs(x).max()
    scales = limits.tiny * 100, limits.tiny * 1000, limits.tiny * 10_000, limits.max / 100
    return np.stack([unit * scale for scale in scales]).astype(x.dtype)


def assert_solves(a, b, found, lapack):
    def error(x):
        return size(exact(a) @ x - b) / (size(exact(a)) * size(x))

    assert_near_lapack(error, found.numpy(), [lapack(*each) for each in zip(a, b)], a.dtype)


def by_lu(a, b):
    return scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b)


@over_dtypes("float32")
@sizes
@pytest.mark.parametrize("method", ["qr", "eigh", "svd", "eig"])
def test_decompositions(method, n, dtype):
    x = normal(dtype, n, n)
    a = at_the_ends(x + adjoint(x) if method == "eigh" else x)
    ratios = error_ratios(method, dict(enumerate([*a, a[0] / 100, a[0] / 10_000])))
    assert all(ratio <= 10 for ratio in ratios.values()), ratios


@over_dtypes("float32", "complex64")
@sizes
def test_each_column_of_a_qr_keeps_its_digits(n, dtype):
    limits, x = np.finfo(dtype), normal(dtype, n, n)
    a = x * np.resize([limits.max / 100, limits.tiny * 100, 1], n).astype(limits.dtype)
    q, r = linalg.qr(a)
    misses = abs(exact(q.numpy()) @ exact(r.numpy()) - a).max(0) / abs(a).max(0)
    assert misses.max() < 20 * limits.eps
    for other in (linalg.qr(a, "r").R, wt.geqrf(a)[0].triu()):
        assert (abs(exact(other.numpy()) - r.numpy()) <= 20 * limits.eps * abs(a).max(0)).all()


@over_dtypes("float32", "complex64")
@sizes
def test_cholesky_and_lu(n, dtype):
    a = at_the_ends(definite(dtype, n, n))
    lapack = [scipy.linalg.cholesky(each, lower=True) for each in a]
    found = linalg.cholesky(a).numpy()
    assert_near_lapack(lambda x: size(x @ adjoint(x) - a) / size(a), found, lapack, dtype)
    a = at_the_ends(normal(dtype, n, n))
    found = [x.numpy() for x in linalg.lu(a)]
    products = (
        exact(p) @ exact(lower) @ exact(upper)
        for p, lower, upper in (found, zip(*map(scipy.linalg.lu, a)))
    )
    assert_near_lapack(lambda x: size(x - a) / size(a), *products, dtype)


@over_dtypes("float32")
@sizes
@pytest.mark.parametrize("is_a_ordinary", [False, True])
def test_solves(is_a_ordinary, n, dtype):
    x = normal(dtype, n, n) + np.eye(n, dtype=dtype) * n**0.5 * 3
    a = np.stack([x] * 4) if is_a_ordinary else at_the_ends(x)
    b = at_the_ends(normal(dtype, n, 2))
    assert_solves(a, b, linalg.solve(a, b), by_lu)
    assert_solves(a, b, linalg.solve(a.mT, b.mT, left=False).mT, by_lu)
    assert_solves(a, b, linalg.lu_solve(*linalg.lu_factor(a), b), by_lu)
    assert_solves(np.triu(a), b, linalg.solve_triangular(a, b, upper=True), by_lu)
    for driver in ("gelsd", "gels"):
        found = linalg.lstsq(a, b, driver=driver).solution
        assert_solves(a, b, found, lambda a, b: scipy.linalg.lstsq(a, b)[0])
    eye = np.stack([np.eye(n, dtype=dtype)] * 4)
    assert_solves(a, eye, linalg.inv(a), by_lu)
    assert_solves(a, eye, linalg.pinv(a), lambda a, _: scipy.linalg.pinv(a))


def test_a_lift_loses_nothing_of_a_matrix_that_spans_the_range():
    own = np.float32([2.0**120, 2.0**-120, 1])
    assert linalg.inv(np.diag(own)).diagonal().tolist() == (1 / own).tolist()
    assert linalg.cholesky(np.diag(own)).diagonal().tolist() == np.sqrt(own).tolist()
    assert linalg.solve(wt.eye(3), own).tolist() == own.tolist()
    assert linalg.solve(own[:, None] * np.tri(3, dtype="f").T, own).tolist() == [0, 0, 1]


@pytest.mark.parametrize("scale", [2.0**-120, 2.0**127])
def test_the_rank_holds_where_a_tolerance_underflows_or_a_singular_value_overflows(scale):
    a = np.full((4, 4), scale, "f")
    fit = linalg.lstsq(a, a[0])
    assert_close(fit.solution, [0.25] * 4)
    ranks = fit.rank, linalg.matrix_rank(a), linalg.matrix_rank(a, hermitian=True)
    assert [rank.item() for rank in ranks] == [1, 1, 1]
    np.testing.assert_allclose(linalg.pinv(a).numpy().astype(float) * scale, 1 / 16, 1e-5)


def test_a_lift_passes_the_gradient_on():
    b = wt.tensor([2.0**-120, 2.0**-121], requires_grad=True)
    linalg.lstsq(2 * wt.eye(2), b, driver="gels").solution.sum().backward()
    assert b.grad.tolist() == [0.5, 0.5]
