"""Residuals of the direct solvers beside LAPACK's in the same dtype, and what the solvers cost."""

import numpy as np
import pytest
import scipy.linalg

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, assert_close, counted, in_new_process
from tests.ops.matrices import (
    adjoint,
    assert_near_lapack,
    definite,
    exact,
    hard,
    hard_definite,
    normal,
    over_dtypes,
    size,
)
from wgtensor import linalg
from wgtensor.kernels import elimination

# One block, and several with a ragged end.
sizes = pytest.mark.parametrize("n", (2, 8, 32, 33, 70, 130) if EXHAUSTIVE else (8, 70))
pytestmark = pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")


def solve_error(a, b):
    return lambda x: size(exact(a) @ x - b) / (size(exact(a)) * size(x))


def product_of_factors(factors):
    p, lower, upper = map(exact, factors)
    return p @ lower @ upper


@pytest.mark.kernel
@over_dtypes("float32", "complex128")
@sizes
def test_cholesky(dtype, n):
    a = hard_definite(dtype, n)
    lapack = [scipy.linalg.cholesky(each, lower=True) for each in a]
    found = linalg.cholesky(np.tril(a)).numpy()
    assert not np.triu(found, 1).any()
    assert_near_lapack(lambda x: size(x @ adjoint(x) - a) / size(a), found, lapack, dtype)


@pytest.mark.kernel
@over_dtypes("float32", "complex128")
@sizes
def test_solve(dtype, n):
    a = hard(dtype, n)
    b = a @ normal(dtype, n, 3)
    lapack = np.stack([scipy.linalg.lu_solve(scipy.linalg.lu_factor(x), y) for x, y in zip(a, b)])
    found, info = (x.numpy() for x in linalg.solve_ex(a, b))
    # Rounding decides whether a matrix of low rank meets a pivot of exactly 0.
    kept = (info == 0) & np.isfinite(lapack).all((1, 2))
    assert kept[:-1].all()
    assert_near_lapack(solve_error(a[kept], b[kept]), found[kept], lapack[kept], dtype)


@pytest.mark.parametrize("n", [33, 34, 36])
def test_a_size_just_past_a_panel_makes_no_pivot_zero(n):
    """Each multiple rounds differently. With a narrow last panel, up to a fifth meet a zero."""
    a = scipy.linalg.hilbert(n) * np.linspace(1, 2, 100)[:, None, None]
    assert not linalg.lu_factor_ex(a.astype("float32")).info.numpy().any()


@over_dtypes("float64")
@sizes
def test_lu_of_every_shape(dtype, n):
    square = hard(dtype, n)
    for a in (square, square[:, : n // 2 + 1], square[:, :, : n // 2 + 1]):
        found = [x.numpy() for x in linalg.lu(a)]
        lapack = product_of_factors(zip(*map(scipy.linalg.lu, a)))
        assert_near_lapack(
            lambda x, a=a: size(x - a) / size(a), product_of_factors(found), lapack, dtype
        )
        assert np.abs(found[1]).max() <= (2**0.5 if "complex" in dtype else 1)
        pivots = linalg.lu_factor(a[0]).pivots.numpy()
        np.testing.assert_array_equal(pivots, scipy.linalg.lu_factor(a[0])[1] + 1)


@over_dtypes("float32")
@sizes
def test_inverse_and_triangular_solves(dtype, n):
    a, eye = hard(dtype, n)[:-1], np.eye(n, dtype=dtype)
    lapack = [scipy.linalg.lu_solve(scipy.linalg.lu_factor(each), eye) for each in a]
    assert_near_lapack(solve_error(a, eye), linalg.inv(a).numpy(), lapack, dtype)
    lower = np.linalg.cholesky(hard_definite(dtype, n))
    for upper, a in enumerate((lower, adjoint(lower))):
        lapack = [scipy.linalg.solve_triangular(each, eye, lower=not upper) for each in a]
        found = linalg.solve_triangular(a, eye, upper=upper).numpy()
        assert_near_lapack(solve_error(a, eye), found, lapack, dtype)


@over_dtypes("float32", "complex64")
def test_determinants_keep_their_range(dtype):
    a = hard(dtype, 12)[[0, 3, 4]]
    sign, log = np.linalg.slogdet(a.astype(np.result_type(dtype, "float64")))
    found, tolerance = linalg.slogdet(a), 100 * np.finfo(dtype).eps
    assert_close(found.sign, sign, tolerance)
    assert_close(found.logabsdet, log, tolerance)
    scale = np.finfo(dtype).max ** 0.75
    assert_close(linalg.det(np.diag([scale, scale, 1 / scale, 3 / scale]).astype(dtype)), 3)


@over_dtypes("float32")
def test_matrix_exp(dtype):
    x = normal(dtype, 6, 6)
    far_from_normal = np.diag([1, -1, 0, 0, 0, 0]) + np.eye(6, k=1) * [0, 1e6, 0, 0, 0, 0]
    kinds = [x * 1e-30, x / 100, x, 8 * x, 30 * (x - adjoint(x)), x - 40 * np.eye(6)]
    a = np.stack([*kinds, far_from_normal]).astype(dtype)
    # A long series, of a matrix scaled so far down that no term cancels another.
    scaled, change, term = exact(a) / 2**16, 0, np.eye(6)
    for k in range(1, 30):
        change += (term := term @ scaled / k)
    for step in range(16):  # The identity is kept apart for as long as it would hide digits.
        change = 2 * change + change @ change if step < 10 else change @ change
        change = change + np.eye(6) if step == 9 else change
    found, lapack = linalg.matrix_exp(a).numpy(), scipy.linalg.expm(a)
    norms = np.abs(a).sum(1).max(1).clip(1, 40)  # Its condition is at least its norm.
    assert_near_lapack(lambda x: size(x - change) / size(change) / norms, found, lapack, dtype)


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["float64", "complex64", "complex128", "int64"])
def test_products_of_wide_dtypes(dtype):
    for m, k, n in ((17, 5, 19), (2, 70_001, 1)):  # Ragged tiles, and a depth past the loop cap.
        a, b = (np.round(3 * normal("complex128", 2, *shape)) for shape in ((m, k), (n, k)))
        a, b = ((x if "complex" in dtype else x.real).astype(dtype) for x in (a, b))
        np.testing.assert_array_equal(
            (wt.tensor(a) @ wt.tensor(b).mT).numpy(), a @ b.swapaxes(1, 2)
        )


def dispatches(function, *arrays):
    tensors = list(map(wt.tensor, arrays))
    with counted() as cost:
        result = function(*tensors)
    return cost.dispatches, result.numpy()


def test_a_batch_takes_as_many_dispatches_whatever_its_size():
    counts = []
    for batch in (100, 10_000):
        a, b = definite("float32", batch, 8, 8), normal("float32", batch, 8, 1)
        (solving, x), (factoring, lower) = (
            dispatches(linalg.solve, a, b),
            dispatches(linalg.cholesky, a),
        )
        assert size(a @ x - b).max() < 1e-4 and size(lower @ adjoint(lower) - a).max() < 1e-4
        counts.append((solving, factoring))
    assert counts[0] == counts[1] and counts[0][0] <= 12 and counts[0][1] <= 3


def test_a_large_matrix_takes_far_fewer_dispatches_than_columns():
    n = 1100 if EXHAUSTIVE else 320
    a, b = normal("float32", n, n), normal("float32", n, 1)
    count, x = dispatches(linalg.solve, a, b)
    lapack = scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b)
    assert_near_lapack(solve_error(a, b), x, lapack, "float32")
    assert count < n / 2
    a = definite("float32", n, n)
    count, lower = dispatches(linalg.cholesky, a)
    lapack = scipy.linalg.cholesky(a, lower=True)
    assert_near_lapack(
        lambda x: size(np.float64(x.real) @ np.float64(x.real).T - a) / size(a),
        lower,
        lapack,
        "float32",
    )
    assert count < n / 6


def test_wide_panels_and_tall_matrices(monkeypatch):
    monkeypatch.setattr(elimination, "LARGE", 90)
    monkeypatch.setattr(elimination, "WIDE_PANEL", 64)
    for shape in ((101, 103), (103, 101), (40_000, 9)):
        a = normal("float64", *shape)
        (packed, pivots), expected = linalg.lu_factor(a), scipy.linalg.lu_factor(a)
        assert_close(packed, expected[0], 1e-11)
        np.testing.assert_array_equal(pivots.numpy(), expected[1] + 1)


def test_one_matrix_is_not_repeated_for_a_batch_of_right_sides():
    a = wt.tensor(definite("float32", 32, 32), requires_grad=True)
    b = wt.tensor(normal("float32", 1000, 32, 1))
    with counted() as cost:
        linalg.solve(a, b).sum().backward()
    assert cost.peak_bytes < 8 * 4 * b.numel()


@in_new_process(WGTENSOR_MAX_BINDING="16384")
def test_batches_and_right_sides_may_pass_the_binding_limit():
    a, b = definite("float32", 150, 8, 8), normal("float32", 150, 8, 2)
    assert_close(linalg.solve(a, b), np.linalg.solve(a, b), 1e-4)
    assert_close(linalg.cholesky(a), np.linalg.cholesky(a), 1e-4)
    many = normal("float32", 8, 1500)
    assert_close(linalg.solve(wt.tensor(a)[140], many), np.linalg.solve(a[140], many), 1e-4)
    lower = linalg.solve_triangular(wt.tensor(a)[140], many, upper=False)
    assert_close(lower, np.linalg.solve(np.tril(a[140]), many), 1e-4)
    for function in (linalg.cholesky, linalg.inv):
        with pytest.raises(wt.OutOfMemoryError, match="65 by 65 matrix of float32 passes"):
            function(wt.eye(65))


def test_too_many_rows_are_refused():
    with pytest.raises(wt.OutOfMemoryError, match="^lu_factor: takes up to 1,048,576 rows"):
        linalg.lu_factor(wt.ones(1, 1).expand(2**20 + 1, 1))
