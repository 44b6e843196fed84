"""QR, eigenvalues and singular values: as accurate as LAPACK's, in a fixed number of dispatches."""

import numpy as np
import pytest
import scipy.linalg

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, counted, in_new_process
from tests.kernels.spectra import DTYPES, METHODS, error_ratios, hard_matrices, normal
from wgtensor.kernels import eigenvalues

# The small sizes take one invocation for each matrix, and the larger ones are shared out.
SHAPES = {
    "qr": [(5, 3), (70, 40)],
    "eigh": [(16, 16), (37, 37)],
    "svd": [(5, 3), (20, 40)],
    "eig": [(4, 4), (20, 20)],
}
MORE_SHAPES = {
    "qr": [(1, 1), (3, 5), (16, 16), (256, 5), (40, 70), (150, 150)],
    "eigh": [(n, n) for n in (1, 2, 3, 8, 17, 64, 129)],
    "svd": [(1, 1), (2, 2), (1, 40), (16, 16), (17, 17), (300, 5), (65, 65)],
    "eig": [(n, n) for n in (1, 2, 3, 8, 50)],
}
LARGE = [("qr", 400, 300), ("qr", 20_000, 20), ("eigh", 300, 300), ("svd", 200, 200)]


def cases():
    for method, shapes in SHAPES.items():
        for dtype in DTYPES:
            if EXHAUSTIVE or dtype == "float32":
                wanted = shapes + MORE_SHAPES[method] * EXHAUSTIVE
                marks = [pytest.mark.kernel] * (dtype == "float32")
                yield from (pytest.param(method, dtype, *x, marks=marks) for x in wanted)
    if EXHAUSTIVE:
        yield from ((method, "float32", m, n) for method, m, n in [*LARGE, ("eig", 128, 128)])
    else:
        # FXC takes minutes over these shaders, and `make portability` leaves slow tests out.
        for case in [("svd", "complex128", 24, 18), ("eig", "complex128", 6, 6)]:
            yield pytest.param(*case, marks=pytest.mark.slow)


@pytest.mark.parametrize(("method", "dtype", "m", "n"), list(cases()))
def test_errors_are_within_ten_times_lapacks(method, dtype, m, n):
    ratios = error_ratios(method, hard_matrices(m, n, dtype, method == "eigh"))
    assert {name: ratio for name, ratio in ratios.items() if not ratio <= 10} == {}


@pytest.mark.parametrize("method", ["qr", "eigh"])
def test_a_matrix_of_some_hundred_rows_is_as_accurate(method):
    matrices = hard_matrices(200, 200, "float32", method == "eigh")
    assert error_ratios(method, {"falling": matrices["falling"]})["falling"] <= 10


def test_equal_terms_do_not_spoil_the_vectors():
    q = wt.linalg.qr(wt.ones(3000, 20)).Q.numpy().astype(float)
    assert abs(q.T @ q - np.eye(20)).max() < 10 * 2**-23
    assert error_ratios("eig", {"ones": np.ones((50, 50), "f")})["ones"] <= 10


def test_long_constant_columns_leave_a_small_residual():
    a = np.full((300_000, 2), [1 / 3, 0.7], "f")
    q, r = (x.numpy().astype(float) for x in wt.linalg.qr(a))
    assert np.linalg.norm(q @ r - a) < 20 * 2**-23 * np.linalg.norm(a)


@pytest.mark.parametrize("shape", [(2, 480), (1, 8000)])
def test_a_wide_qr_stays_within_the_loop_cap(shape):
    assert error_ratios("qr", {"normal": normal(*shape, dtype="complex64")})["normal"] <= 10


def test_qr_keeps_a_column_whose_squares_underflow():
    a = np.float32([[1, 1], [0, 3e-25], [0, 4e-25]])
    np.testing.assert_allclose(wt.linalg.qr(a).R.numpy(), [[1, 1], [0, -5e-25]], 1e-6)


@pytest.mark.parametrize("n", [5, 37])
@pytest.mark.parametrize("name", ["eigvalsh", "svdvals"])
def test_values_alone_are_as_accurate(name, n):
    a = np.stack(list(hard_matrices(n, n, "float32", is_hermitian=True).values()))
    lapack = getattr(scipy.linalg, name)
    for own, found in zip(a, getattr(wt.linalg, name)(a).numpy()):
        exact = lapack(own.astype(float))
        theirs = max(abs(lapack(own) - exact).max(), 2**-23 * abs(exact).max())
        assert abs(found - exact).max() <= 10 * theirs


def test_balancing_keeps_the_eigenvalues_of_a_matrix_in_mixed_units():
    a, units = normal(6, 6), np.logspace(-12, 12, 6)
    scaled = (a * units[:, None] / units).astype("f")
    values, v = (x.numpy() for x in wt.linalg.eig(scaled))
    np.testing.assert_allclose(np.sort(values), np.sort(np.linalg.eigvals(a)), atol=1e-5)
    np.testing.assert_allclose(scaled.astype(float) @ v, v * values, rtol=1e-3)


@pytest.mark.parametrize("dtype", DTYPES[:: 1 if EXHAUSTIVE else 4])
def test_balancing_evens_out_a_long_chain(dtype):
    """The companion matrices of x¹⁸ + c."""
    corner = np.eye(18, k=17)
    found = {c: (np.eye(18, k=-1) - c * corner).astype(dtype) for c in 10.0 ** -np.arange(2, 31)}
    found |= {-c: a.T for c, a in found.items()}
    assert max(error_ratios("eig", found).values()) <= 10


def test_a_permuted_triangle_has_its_diagonal_for_eigenvalues():
    order = np.random.default_rng(0).permutation(9)
    a = (np.tril(normal(9, 9), -1) + np.diag(np.arange(9, dtype="f") // 3))[order][:, order]
    assert np.sort(wt.linalg.eigvals(a).numpy()).tolist() == sorted(a.diagonal())


def test_a_real_matrix_has_real_eigenvalues_and_exact_conjugates():
    a = normal(30, 9, 9)
    for own, values, v in zip(a, *[x.numpy() for x in wt.linalg.eig(a)]):
        is_real, (firsts,) = values.imag == 0, np.nonzero(values.imag > 0)
        assert is_real.sum() == (scipy.linalg.eigvals(own).imag == 0).sum() == 9 - 2 * len(firsts)
        assert not v[:, is_real].imag.any()
        np.testing.assert_array_equal(values[firsts + 1], values[firsts].conj())
        np.testing.assert_array_equal(v[:, firsts + 1], v[:, firsts].conj())


@pytest.mark.parametrize(("method", "most"), [("qr", 6), ("eigh", 1), ("svd", 6), ("eig", 17)])
def test_a_batch_of_small_matrices_takes_few_dispatches_whatever_its_size(method, most):
    counts = []
    for batch in (100, 3000):
        a = wt.tensor(normal(batch, 4, 4))
        with counted() as cost:
            METHODS[method][0](a)
        counts.append(cost.dispatches)
    assert counts[0] == counts[1] <= most


@pytest.mark.parametrize("function", [wt.linalg.eigvalsh, wt.linalg.svdvals])
def test_an_iteration_that_is_cut_short_raises(function, monkeypatch):
    monkeypatch.setattr(eigenvalues, "JACOBI_SWEEPS", 1)
    with pytest.raises(wt.linalg.LinAlgError, match=r"Batch element 1.*failed to converge"):
        function(np.stack([np.eye(6, dtype="f"), normal(6, 6)]))


@pytest.mark.parametrize(("function", "n"), [(wt.linalg.eigvalsh, 37), (wt.linalg.eigvals, 6)])
def test_so_do_the_secular_equation_and_the_qr_iteration(function, n, monkeypatch):
    shares = eigenvalues._shares

    def fewer(steps, iterations):
        return shares(steps if steps == eigenvalues.JACOBI_SWEEPS else 2, iterations)

    monkeypatch.setattr(eigenvalues, "_shares", fewer)
    with pytest.raises(wt.linalg.LinAlgError, match="failed to converge"):
        function(normal(n, n))


@pytest.mark.parametrize(("method", "n"), [("eigh", 37), ("svd", 8), ("eig", 8)])
def test_an_iteration_goes_on_across_dispatches(method, n, monkeypatch):
    a = wt.tensor(normal(3, n, n))
    expected = METHODS[method][0](a)
    monkeypatch.setattr(eigenvalues, "LOOP_BUDGET", 500 if method != "svd" else 1000)
    wt.kernels.plans.forget_plans()
    assert all(map(wt.equal, METHODS[method][0](a), expected))


@in_new_process(WGTENSOR_MAX_BINDING="16384")
def test_a_batch_past_the_binding_limit_is_split_and_such_a_matrix_is_refused():
    a = normal(700, 3, 3)
    np.testing.assert_allclose(wt.linalg.eigvalsh(a).numpy(), np.linalg.eigvalsh(a), atol=1e-5)
    with pytest.raises(wt.OutOfMemoryError, match=r"^eigh: a 80 by 80 matrix .* binding limit"):
        wt.linalg.eigh(wt.ones(80, 80))
