"""The special functions, against mpmath. docs/science.md states these bounds."""

from math import inf, nan

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import wgtensor as wt
from tests.gpu.support import EXHAUSTIVE
from tests.ops.special_references import REFERENCES, worst_error
from wgtensor import special
from wgtensor.kernels.work import function_work

COUNT = 100 if EXHAUSTIVE else 4
# Every function is written once, so a few show that the tables and bounds of float64 are right.
IN_FLOAT64 = REFERENCES if EXHAUSTIVE else ["gammaln", "polygamma 2", "gammaincc", "ndtri", "i0e"]
each_dtype = pytest.mark.parametrize("dtype", [np.float32, *[np.float64] * EXHAUSTIVE])


def function_of(name):
    return REFERENCES[name].call or getattr(special, name)


@pytest.mark.kernel
@pytest.mark.parametrize("name", REFERENCES)
def test_float32_is_accurate(name):
    error, point = worst_error(name, np.float32, COUNT)
    assert error <= REFERENCES[name].bound, point


@pytest.mark.parametrize("name", IN_FLOAT64)
def test_float64_is_accurate(name):
    error, point = worst_error(name, np.float64, COUNT)
    assert error <= REFERENCES[name].bound, point


EDGES = [0.0, -0.0, 1, -1, inf, -inf, nan]
_ = None  # An ordinary value.
AT_EDGES = {
    "gammaln": [inf, inf, 0, inf, inf, inf],
    "digamma": [-inf, inf, _, nan, inf, nan],
    "polygamma 1": [inf, inf, _, inf, 0, inf],
    "polygamma 2": [-inf, -inf, _, -inf, 0, -inf],
    "erfcx": [1, 1, _, _, 0, inf],
    "ndtr": [0.5, 0.5, _, _, 1, 0],
    "log_ndtr": [_, _, _, _, 0, -inf],
    "ndtri": [-inf, -inf, inf, nan, nan, nan],
    "erfinv": [0, 0, inf, -inf, nan, nan],
    "entr": [0, 0, 0, -inf, -inf, -inf],
    "sinc": [1, 1, 0, 0, nan, nan],
    **dict.fromkeys(["spherical_bessel_j0", "i0e"], (1, 1, _, _, 0, 0)),
    "i1e": [0, 0, _, _, 0, 0],
    **dict.fromkeys(["bessel_y0", "bessel_y1"], (-inf, -inf, _, nan, nan, nan)),
    **dict.fromkeys(["bessel_j0", "i0"], (1, 1, _, _, nan, nan)),
    **dict.fromkeys(["bessel_j1", "i1"], (0, 0, _, _, nan, nan)),
    **{name: [inf, inf, _, nan, 0, nan] for name in REFERENCES if "bessel_k" in name},
    "airy_ai": [_, _, _, _, nan, nan],
}


@each_dtype
@pytest.mark.parametrize("name", AT_EDGES)
def test_poles_infinities_and_nan(name, dtype):
    found = function_of(name)(np.array(EDGES, dtype)).tolist()
    expected = [*AT_EDGES[name], nan]
    np.testing.assert_equal(
        [None if y is None and np.isfinite(x) else x + 0 for x, y in zip(found, expected)], expected
    )


@each_dtype
def test_edges_of_two_arguments(dtype):
    def check(function, *rows):
        a, b, expected = np.array(rows, dtype).T.copy()
        np.testing.assert_allclose(function(a, b).numpy(), expected, 1e-6)

    tails = [(0, 0, nan), (0, 1, 1), (1, 0, 0), (inf, 1, 0), (1, inf, 1), (inf, inf, nan)]
    tails += [(-1, 1, nan), (1, -1, nan), (nan, 1, nan), (1, nan, nan), (1e30, 1e30, 0.5)]
    tails += [(1e30, 2e30, 1), (3e38, 1, 0), (1, 3e38, 1)]
    check(special.gammainc, *tails)
    check(special.gammaincc, *[(a, x, 1 - p) for a, x, p in tails])
    sums = [(1, 2, inf), (0.5, 2, nan), (2, 0, inf), (2, -3, inf), (2.5, -0.5, nan), (2, inf, 0)]
    sums += [(inf, 1, 1), (inf, 2, 0), (nan, 1, nan), (2, nan, nan), (3001, -0.4, -inf)]
    check(special.zeta, *sums, (3, -1.5, scipy.special.zeta(3, -1.5)), (2, -1e6 - 0.5, np.pi**2))
    check(special.xlog1py, (0, -1, 0), (0, inf, 0), (0, nan, nan), (2, -1, -inf), (1, 1e-20, 1e-20))
    degrees = [(0.3, -1, 0), (0.3, 1.9, 0.3), (nan, 0, 1), (nan, 2, nan), (0.3, nan, nan)]
    ends = [(-1, 1023, -1), (1, 1024, 1), (-9, 1001, -inf), (-inf, 3, -inf), (1e38, 1, 1e38)]
    check(special.legendre_polynomial_p, *degrees, *ends)
    check(special.chebyshev_polynomial_t, *degrees, *ends)


UNARY = [name for name in AT_EDGES if name != "polygamma 2"]


@each_dtype
@pytest.mark.parametrize("name", UNARY if EXHAUSTIVE else ["gammaln", "log_ndtr", "sinc", "i1"])
def test_two_derivatives(name, dtype):
    points = [0.05, 0.6] if name in ("ndtri", "erfinv") else [0.05, 0.6, 3.25]
    if name in ("sinc", "spherical_bessel_j0", "i0", "i1", "bessel_j0", "bessel_j1", "airy_ai"):
        points += [0, -2.5]
    points += [-30, 30] * (name == "log_ndtr")
    x = wt.tensor(np.array(points, dtype), requires_grad=True)
    y, tolerance = function_of(name)(x), 1000 * np.finfo(dtype).eps
    for order in (1, 2):
        (y,) = wt.autograd.grad(y.sum(), x, create_graph=True)
        with mp.workdps(30):
            expected = [float(mp.diff(REFERENCES[name].exact, at, order)) for at in x.tolist()]
        np.testing.assert_allclose(y.numpy(), expected, tolerance, tolerance / 100)


@pytest.mark.parametrize("name", ["gammainc", *["gammaincc", "zeta"] * EXHAUSTIVE])
def test_derivatives_of_two_arguments(name):
    function, exact, point = function_of(name), REFERENCES[name].exact, (2.5, 1.75)
    a, b = map(wt.tensor, point)
    grad = wt.func.grad
    orders = {(0, 1): grad(function, 1), (0, 2): grad(grad(function, 1), 1)}
    if name != "zeta":
        orders |= {(1, 0): grad(function, 0), (1, 1): grad(grad(function, 1), 0)}
    for order, derivative in orders.items():
        expected = float(mp.diff(exact, point, order, h=1e-4))
        assert derivative(a, b).item() == pytest.approx(expected, 1e-5)


def test_a_missing_derivative_is_an_error():
    x = wt.tensor(2.5, requires_grad=True)
    for result in (special.zeta(x, 2.0), special.hermite_polynomial_h(x, 2)):
        with pytest.raises(NotImplementedError, match="has no gradient"):
            result.backward()


def test_methods_and_aliases():
    x = wt.tensor([0.75, 0.875])
    exact = x.numpy().astype(np.float64)
    for name, arguments, expected in [
        ("lgamma_", (), special.gammaln(x)),
        ("digamma_", (), special.psi(x)),
        ("polygamma_", (0,), special.psi(x)),
        ("polygamma_", (2,), wt.polygamma(2, x)),
        ("mvlgamma_", (2,), special.multigammaln(x, 2)),
        ("igamma_", (x,), special.gammainc(x, x)),
        ("igammac_", (x,), special.gammaincc(x, x)),
        ("erfinv_", (), special.erfinv(x)),
        ("i0_", (), special.modified_bessel_i0(x)),
        ("sinc_", (), special.sinc(x)),
    ]:
        written = x.clone()
        assert getattr(written, name)(*arguments) is written
        assert getattr(x, name[:-1])(*arguments).tolist() == written.tolist() == expected.tolist()
    np.testing.assert_allclose(x.mvlgamma(2).numpy(), scipy.special.multigammaln(exact, 2), 1e-6)
    assert special.modified_bessel_i1(x).tolist() == special.i1(x).tolist()
    assert wt.digamma(x).tolist() == special.psi(x).tolist()
    assert wt.i0(x).tolist() == special.modified_bessel_i0(x).tolist()
    assert (wt.igamma(x, x) + wt.igammac(x, x)).tolist() == pytest.approx([1, 1])
    assert special.expit(x).tolist() == x.sigmoid().tolist()


def test_dtypes_layouts_and_transforms():
    x = wt.tensor([[1, 2, 3], [4, 5, 6]])
    expected = wt.lgamma(x)
    np.testing.assert_allclose(expected.numpy(), scipy.special.gammaln(x.numpy()), 1e-6)
    assert wt.lgamma(x.half()).tolist() == expected.half().tolist()
    assert wt.lgamma(x.T).T.tolist() == wt.vmap(wt.lgamma)(x).tolist() == expected.tolist()
    assert wt.compile(lambda x: wt.lgamma(x + 0))(x).tolist() == expected.tolist()
    assert wt.mvlgamma(x[:0], 3).shape == special.zeta(x[:0], x[0]).shape == (0, 3)
    z = np.array([0, 1e-4j, 0.5 + 2j], np.complex64)
    np.testing.assert_allclose(wt.sinc(z).numpy(), np.sinc(z.astype(complex)), 2e-6)


@pytest.mark.parametrize(
    ("name", "mistake", "kind"),
    [
        ("polygamma", lambda: wt.polygamma(-1, 1.0), ValueError),
        ("polygamma", lambda: wt.polygamma(101, 1.0), ValueError),
        ("mvlgamma", lambda: wt.mvlgamma(1.0, 0), ValueError),
        ("gammaln", lambda: special.gammaln(1j), TypeError),
        ("zeta", lambda: special.zeta(wt.ones(2), wt.ones(3)), ValueError),
        ("hermite_polynomial_h", lambda: special.hermite_polynomial_h(1.0, 1025), ValueError),
        (
            "hermite_polynomial_h",
            lambda: special.hermite_polynomial_h(1.0, [2e3]).item(),
            ValueError,
        ),
    ],
)
def test_bad_arguments(name, mistake, kind):
    with pytest.raises(kind, match=f"^{name}: "):
        mistake()


def test_the_longest_loops_pass_no_drivers_cap():
    """Halves take four elements to an invocation, and a reduction would take many more."""
    x, n = wt.full((8, 512), -1.0, dtype=wt.float16), 1023
    chosen = [special.chebyshev_polynomial_t, special.legendre_polynomial_p]
    total = wt.compile(lambda x: sum(function(x, n) for function in chosen).sum(1))
    assert total(x).tolist() == [-1024] * 8


def test_a_functions_price_counts_its_loops():
    assert function_work("add_f32") < function_work("exp_f32") < function_work("pow_f32")
    assert function_work("zeta_f32") > 6 * function_work("pow_f32")
    assert function_work("exp_f64") > 12 * (function_work("mul_f64") + function_work("add_f64"))


@pytest.mark.parametrize("name", ["sinc", "i0e"])
def test_a_halfs_gradient_does_not_cancel_against_its_rounded_result(name):
    points = wt.linspace(0.25, 9, 64).bfloat16()
    half, single = (points.to(dtype).requires_grad_() for dtype in (wt.bfloat16, wt.float32))
    found, wanted = (
        wt.autograd.grad(getattr(wt.special, name)(x).sum(), x)[0] for x in (half, single)
    )
    assert found.tolist() == wanted.bfloat16().tolist()
