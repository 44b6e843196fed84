"""QR, eigenvalues, singular values and what is built on them, against NumPy and SciPy.

Vectors are defined only up to a phase, so each case is a function of them that ignores it.
tests/kernels/test_spectra.py has their accuracy.
"""

from math import inf, nan

import numpy as np
import pytest
import scipy.linalg

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE, counted
from tests.kernels.spectra import DTYPES, adjoint, normal

L = wt.linalg
ORDERS = ("fro", "nuc", 1, -1, 2, -2, inf, -inf)


def squared(x):
    return (x * x.conj()).real


def eigh(linalg, a):
    values, v = linalg.eigh(a + adjoint(a))
    return values, squared(v)


def svd(linalg, a):
    u, values, vh = linalg.svd(a, full_matrices=False)
    return values, squared(u), squared(vh), u @ vh


def eig(linalg, a):
    """The values come in no fixed order."""
    values, v = linalg.eig(a)
    return (values * values).sum(), (squared(v) * squared(values)).sum(1)


def lstsq(linalg, a):
    return linalg.lstsq(a[:, 1:], a[:, :1])[:1]


def triangle_alone(linalg, a):
    return [L.qr(a, "r").R if linalg is L else linalg.qr(a, "r")]


def of_rank_two(a):
    return a[:, :2] @ a[:2]


def reflections(linalg, a):
    if linalg is L:
        return [L.householder_product(a[1:], a[0])]
    name = "ungqr" if a.dtype.kind == "c" else "orgqr"
    return scipy.linalg.get_lapack_funcs(name, [a])(a[1:], a[0])[:1]


# A function of a namespace and a matrix, and the matrix's shape.
CASES = {
    "qr tall": (lambda linalg, a: linalg.qr(a), (4, 3)),
    "qr wide": (lambda linalg, a: linalg.qr(a, "complete"), (3, 4)),
    "qr r": (triangle_alone, (4, 3)),
    "householder_product": (reflections, (4, 3)),
    "eigh": (eigh, (3, 3)),
    "eigvalsh": (lambda linalg, a: [linalg.eigvalsh(a + adjoint(a), "U")], (3, 3)),
    "svd tall": (svd, (4, 3)),
    "svd wide": (svd, (3, 4)),
    "svdvals": (lambda linalg, a: [linalg.svdvals(a)], (4, 3)),
    "eig": (eig, (3, 3)),
    "eigvals": (lambda linalg, a: [squared(linalg.eigvals(a)).sum()], (3, 3)),
    "pinv": (lambda linalg, a: [linalg.pinv(of_rank_two(a), rtol=1e-5)], (4, 3)),
    "pinv wide": (lambda linalg, a: [linalg.pinv(a)], (3, 4)),
    "lstsq tall": (lstsq, (4, 3)),
    "lstsq wide": (lstsq, (2, 4)),
    "norms": (lambda linalg, a: [linalg.norm(a, "nuc"), linalg.cond(a)], (4, 3)),
}
IN_COMPLEX = ("qr wide", "eigh", "svd tall", "eig", "lstsq tall")
TRANSFORMED = list(CASES) if EXHAUSTIVE else ["qr tall", "eigh", "svd tall", "eig", "lstsq tall"]
TYPED = [
    (name, dtype)
    for name in CASES
    for dtype in DTYPES
    if EXHAUSTIVE or dtype == "float32" or (dtype == "complex64" and name in IN_COMPLEX)
]


def assert_near(found, expected, tolerance=2e-5):
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    scale = max(1, abs(expected).max(initial=0))
    np.testing.assert_allclose(found.numpy(), expected, 0, tolerance * scale)


def weighted(results, convert):
    weights = (normal(*x.shape, dtype="complex64", seed=n) for n, x in enumerate(results))
    return sum((x * convert(w)).real.sum() for x, w in zip(results, weights))


@pytest.mark.parametrize(("name", "dtype"), TYPED)
def test_values_and_two_derivatives(name, dtype):
    function, shape = CASES[name]
    a, direction = (normal(*shape, dtype=dtype, seed=seed) for seed in (3, 4))
    exact, step = a.astype(np.result_type(dtype, float)), 1e-4
    x, along = wt.tensor(a, requires_grad=True), wt.tensor(direction)
    results = function(L, x)
    tolerance = 2e-5 if np.finfo(dtype).bits == 32 else 1e-12
    for found, expected in zip(results, function(np.linalg, exact), strict=True):
        assert_near(found.detach(), expected, tolerance)

    def derivative(of):
        return (wt.autograd.grad(of, x, create_graph=True)[0].conj() * along).real.sum()

    moved = [exact + n * step * direction.astype(exact.dtype) for n in (-1, 0, 1)]
    before, at, after = (weighted(function(np.linalg, each), np.asarray) for each in moved)
    first = derivative(weighted(results, wt.tensor))
    assert_near(first.detach(), (after - before) / (2 * step), 1e-4)
    assert_near(derivative(first).detach(), (after - 2 * at + before) / step**2, 3e-4)


@pytest.mark.parametrize("name", TRANSFORMED)
def test_vmap_and_compile_take_a_strided_input(name):
    function, shape = CASES[name]
    a = normal(2, *shape[::-1])

    def run(x):
        return list(function(L, x.mT))

    expected = [function(np.linalg, each.T.astype(float)) for each in a]
    for found in (wt.vmap(run)(wt.tensor(a)), wt.compile(wt.vmap(run))(wt.tensor(a))):
        for own, *right in zip(found, *expected, strict=True):
            assert_near(own, right)


def test_a_graph_reads_nothing_and_can_be_exported(tmp_path):
    def run(a):
        return L.eigh(a)[0], L.svd(a[:3, :3])[1], L.eigvals(a[:3, :3]).real

    a = wt.tensor(normal(20, 20))
    with counted() as cost:
        results = wt.compile(run)(a)
    assert cost.readbacks == 0
    assert all(map(wt.equal, results, run(a)))
    wt.export(run, (a,), tmp_path / "spectra")
    assert "secular" in "".join(x.read_text() for x in tmp_path.glob("spectra/*.js"))


def test_gradients_at_repeated_values_are_finite_where_they_exist():
    x = wt.eye(3, requires_grad=True)
    total = L.eigh(x)[0].sum() + L.svd(x)[1].sum() + L.pinv(x).trace()
    assert_near(wt.autograd.grad(total, x)[0], np.eye(3))


def test_a_loss_must_not_depend_on_a_complex_phase():
    x = wt.tensor(normal(3, 3, dtype="complex64"), requires_grad=True)
    with pytest.raises(RuntimeError, match="phase"):
        wt.autograd.grad(L.eigh(x)[1].imag.sum(), x)[0].numpy()


def test_what_has_no_gradient_says_so():
    x = wt.tensor(normal(4, 3), requires_grad=True)
    with pytest.raises(RuntimeError, match="not unique"):
        L.qr(x, "complete").Q.sum().backward()
    with pytest.raises(NotImplementedError, match="geqrf"):
        wt.geqrf(x).tau.sum().backward()


@pytest.mark.parametrize("shape", [(4, 3), (3, 4), (20, 2), (17, 19)])
def test_full_factors_are_square_and_orthogonal(shape):
    a, k = normal(*shape)[:, :1] * np.ones(shape, "f"), min(shape)
    (u, values, vh), (q, r) = L.svd(a), L.qr(a, "complete")
    for x, size in ((u, shape[0]), (vh, shape[1]), (q, shape[0])):
        assert_near(x @ x.mT, np.eye(size))
    assert_near(u[:, :k] * values @ vh[:k], a)
    assert_near(q @ r, a)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_reflections_are_lapacks(dtype):
    a, other = normal(4, 3, dtype=dtype), normal(4, 4, dtype=dtype, seed=1)
    packed, tau = wt.geqrf(a)
    for found, expected in zip((packed, tau), scipy.linalg.qr(a, mode="raw")[0]):
        assert_near(found, expected)
    q = scipy.linalg.qr(a)[0]
    assert_near(packed.orgqr(tau), q[:, :3])
    for transpose, own in enumerate((q, adjoint(q))):
        assert_near(packed.ormqr(tau, other, True, transpose), own @ other)
        assert_near(wt.ormqr(packed, tau, other, False, transpose), other @ own)


def test_eigh_reads_one_triangle():
    for n in (3, 20):
        a = np.where(np.tri(n, dtype=bool), normal(n, n), np.float32(nan))
        assert_near(L.eigvalsh(a), np.linalg.eigvalsh(np.nan_to_num(a)))
        assert wt.equal(L.eigvalsh(a.T, "U"), L.eigvalsh(a))


def test_least_squares_has_the_least_norm_and_each_drivers_results():
    a, b = normal(2, 5, 3), normal(2, 5, 2, seed=1)
    expected = [np.stack(x) for x in zip(*map(np.linalg.lstsq, a, b))]
    for driver, given in {None: (0, 2), "gels": (0, 1), "gelsd": (0, 1, 2, 3)}.items():
        for n, found in enumerate(L.lstsq(a, b, driver=driver)):
            assert_near(found, expected[n] if n in given else [])
    assert_near(L.lstsq(a, b[..., 0]).solution, expected[0][..., 0])
    assert_near(L.lstsq(a[0], b).solution, np.linalg.pinv(a[0]) @ b)
    assert_near(
        L.lstsq(a[0].T, b[0, :3], driver="gels").solution, np.linalg.pinv(a[0].T) @ b[0, :3]
    )
    a[..., 2] = a[..., 0]
    fit = L.lstsq(a, b, driver="gelsd")
    assert_near(fit.solution, np.linalg.pinv(a.astype(float)) @ b)
    assert fit.rank.tolist() == [2, 2] and fit.residuals.shape == (0,)
    with pytest.raises(L.LinAlgError, match="full rank"):
        L.lstsq(a * [1, 1, 0], b.astype(float), driver="gels")


def test_an_ill_conditioned_fit_leaves_a_small_residual():
    a = np.vander(np.linspace(0, 1, 30), 7).astype("f")
    b = a.sum(1)
    x = L.lstsq(a, b).solution.numpy().astype(float)
    assert np.linalg.norm(a @ x - b) < 10 * 2**-23 * np.linalg.norm(b)


def test_a_negative_rcond_cuts_off_at_the_dtypes_precision():
    fit = L.lstsq(wt.diag(wt.tensor([1, 2**-23, 1e-12])), wt.ones(3), rcond=-1)
    assert (fit.rank.item(), fit.solution.tolist()) == (2, [1, 2**23, 0])


def test_tolerances_decide_the_rank():
    a = wt.diag(wt.tensor([-4.0, 1.0, 1e-3, 1e-8]))
    for hermitian in (False, True):
        options = [{}, {"atol": 1e-9}, {"atol": 0}, {"rtol": 0.01}, {"atol": 2, "rtol": 0.01}]
        ranks = [L.matrix_rank(a, hermitian=hermitian, **each).item() for each in options]
        assert ranks == [3, 4, 3, 2, 1]
        assert_near(L.pinv(a, 0.01, hermitian), np.diag([-0.25, 1, 0, 0]))
    assert L.matrix_rank(a.expand(2, 4, 4), atol=wt.tensor([2.0, 0.5])).tolist() == [1, 2]


@pytest.mark.parametrize("order", ORDERS)
def test_every_matrix_norm(order):
    a = normal(3, 2, 3)
    assert_near(L.norm(a, order, (2, 0), True), np.linalg.norm(a, order, (2, 0), True))
    assert_near(L.matrix_norm(a, order), np.linalg.norm(a, order, (1, 2)))
    assert_near(L.cond(a[:, 0], order), np.linalg.cond(a[:, 0], order))
    assert L.cond(wt.diag(wt.tensor([1.0, 0.0])), order).item() == (0 if order == -2 else inf)


def test_the_method_takes_the_nuclear_norm():
    assert_near(wt.tensor(normal(4, 3)).norm("nuc"), np.linalg.norm(normal(4, 3), "nuc"))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (2, 3, 0), (0, 3)])
def test_empty_matrices_and_batches(shape):
    a, (*batch, m, n) = np.zeros(shape, "f"), shape
    for name in ("qr", "svd", *(("eigh", "eig") if m == n else ())):
        for found, expected in zip(getattr(L, name)(a), getattr(np.linalg, name)(a), strict=True):
            assert_near(found, expected)
    assert L.pinv(a).shape == (*batch, n, m)
    assert_near(L.matrix_rank(a), np.zeros(batch))
    assert_near(L.lstsq(a, wt.ones(*batch, m, 2)).solution, np.zeros((*batch, n, 2)))
    assert_near(L.matrix_norm(a, 2), np.zeros(batch))


@pytest.mark.parametrize("name", ["eigh", "svd", "eig", "pinv"])
@pytest.mark.parametrize(("n", "bad"), [(3, nan), (20, inf)])
def test_what_is_not_finite_raises(name, n, bad):
    a = normal(2, n, n)
    a[1, 2, 1] = bad
    with pytest.raises(L.LinAlgError, match=rf"^{name}: \(Batch element 1\).*non-finite"):
        getattr(L, name)(a)
    with pytest.raises(L.LinAlgError, match="non-finite"):
        wt.compile(getattr(L, name))(wt.tensor(a))[0].numpy()


def test_qr_passes_nan_on():
    assert L.qr([[1.0, 2.0], [nan, 1.0]]).R.isnan().tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: L.qr(wt.ones(3)), ValueError, "qr: A must have at least 2 dims"),
        (lambda: L.qr(wt.ones(2, 2), "raw"), ValueError, "qr: mode must be"),
        (lambda: L.svd(wt.ones(2, 2).half()), TypeError, "svd: A must be float32"),
        (lambda: L.eigh(wt.ones(2, 3)), ValueError, "eigh: A must hold square"),
        (lambda: L.eigh(wt.ones(2, 2), "X"), ValueError, "eigh: UPLO must be"),
        (lambda: L.eig(wt.ones(129, 129)), ValueError, "eig: takes matrices of up to 128 rows"),
        (lambda: L.eigh(wt.ones(1).expand(9000, 9000)), ValueError, "eigh: .* up to 8,192 rows"),
        (lambda: L.pinv(wt.ones(1).expand(5000, 5000)), ValueError, "pinv: .* up to 4,096"),
        (lambda: L.lstsq(wt.ones(3, 2), wt.ones(2, 2)), ValueError, "lstsq: shapes"),
        (lambda: L.pinv(wt.ones(2, 2), atol=wt.ones(3)), ValueError, "pinv: atol of shape"),
        (lambda: L.cond(wt.ones(2, 3), 1), ValueError, "cond: A must hold square"),
        (lambda: L.matrix_norm(wt.ones(3)), ValueError, "matrix_norm: needs two dims"),
        (lambda: wt.orgqr(wt.ones(2, 3), wt.ones(2)), ValueError, "orgqr: needs at least as"),
        (lambda: wt.orgqr(wt.ones(3, 2), wt.ones(3)), ValueError, "orgqr: .* 3 reflections"),
        (lambda: wt.ormqr(wt.ones(3, 2), wt.ones(2), wt.ones(2, 2)), ValueError, "ormqr: other"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=f"^{message}"):
        call()
