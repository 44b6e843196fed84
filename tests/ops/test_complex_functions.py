"""Elementwise ops on complex numbers, and the real functions that share their code."""

import itertools
import os

import numpy as np
import pytest

import wgtensor as wt
from wgtensor.gpu import library

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about special values.
EXHAUSTIVE = os.environ.get("WGTENSOR_TEST_EXHAUSTIVE") == "1"
WIDE = pytest.mark.skipif(np.finfo(np.longdouble).bits == 64, reason="needs a wider reference")
over_both = pytest.mark.parametrize("dtype", ["complex64", "complex128"])


def log1p(z):
    series = sum((-z) ** n / -n for n in range(1, 8))
    return np.where(abs(z) < 1e-3, series, np.log(joined(z.real + 1, z.imag, z.dtype)))


STANDARD = {  # C99 defines their special values.
    **{
        name: getattr(np, name)
        for name in ["sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    "log2": np.log2,
    "log10": np.log10,
    "abs": np.abs,
    "angle": np.angle,
}
OTHERS = {
    "rsqrt": lambda z: 1 / np.sqrt(z),
    "expm1": np.expm1,
    "log1p": log1p,
    "sigmoid": lambda z: np.where(z.real < -800, 0, 1 / (1 + np.exp(-z))),
    "reciprocal": lambda z: 1 / z,
    "sgn": lambda z: z / abs(z),
}
# One of each kind of code. The rest differ from these by a swap or a sign.
TYPICAL = ["sqrt", "exp", "log", "sinh", "tanh", "acos", "atanh"]


def cases(functions):
    doubles = [name for name in functions if EXHAUSTIVE or name in TYPICAL]
    return [
        *[(name, "complex64") for name in functions],
        *[pytest.param(name, "complex128", marks=WIDE) for name in doubles],
    ]


def joined(real, imag, dtype):
    z = np.empty(len(real), dtype)
    z.real, z.imag = real, imag
    return z


def sizes(dtype, count=200):
    """Ordinary numbers, those of every size, those beside and at 1, small ones, and the largest."""
    rng, top = np.random.default_rng(0), np.finfo(dtype).max
    span = np.log10(top)
    kinds = [
        rng.uniform(0, 4, count),
        10 ** rng.uniform(-span - 6, span, count),
        1 + rng.choice([-1, 1], count) * 10 ** rng.uniform(-9, 0, count),
        np.ones(count),
        10 ** rng.uniform(-9, 3, count),
        top * rng.uniform(0, 1, count),
    ]
    return [(kind * rng.choice([-1, 1], count)).astype(top.dtype) for kind in kinds]


def plane(dtype):
    pairs = itertools.product(sizes(dtype), repeat=2)
    return np.concatenate([joined(real, imag[::-1], dtype) for real, imag in pairs])


def assert_within_ulps(found, exact, ulps):
    """In norm. A result whose parts may have been flushed to zero is let off."""
    limits = np.finfo(found.dtype)
    fits = np.isfinite(exact.astype(found.dtype))
    assert fits.mean() > 0.3 and not np.isfinite(found[~fits]).any()
    error = abs(found - exact)[fits] - 2 * limits.tiny
    assert (error <= ulps * limits.eps * abs(exact[fits])).all()


@pytest.mark.parametrize(("name", "dtype"), cases(STANDARD | OTHERS))
def test_a_function_is_accurate_all_over_the_plane(name, dtype):
    z = plane(dtype)
    if name == "angle":  # It is the real atan2, which may take a denormal for 0.
        z = z[abs(z) > 1e-30]
    exact = (STANDARD | OTHERS)[name](z.astype(np.clongdouble))
    assert_within_ulps(getattr(wt, name)(wt.tensor(z)).numpy(), exact, 4)


@pytest.mark.parametrize(("name", "dtype"), cases(STANDARD))
def test_special_values_and_branch_cuts_are_those_of_c99(name, dtype):
    parts = [sign * x for x in (0.0, 0.5, 1.0, 2.0, 800.0, np.inf, np.nan) for sign in (1, -1)]
    z = joined(*np.array(list(itertools.product(parts, repeat=2))).T, dtype)
    found = getattr(wt, name)(wt.tensor(z)).numpy()
    exact = STANDARD[name](z.astype(np.clongdouble)).astype(found.dtype)
    # The standard leaves signs open beside a NaN, and for an angle that is not finite.
    is_signed = ~np.isnan(exact) & ~np.isnan(z) & (np.isfinite(z.imag) | (name != "exp"))
    for own, right in ((found.real, exact.real), (found.imag, exact.imag)):
        np.testing.assert_allclose(abs(own), abs(right), 1e-5)
        assert (np.signbit(own) == np.signbit(right))[is_signed].all()


def test_special_values_beyond_c99():
    inf, nan = np.inf, np.nan
    z = wt.tensor([complex(inf, 0), complex(-inf, inf), complex(inf, inf), complex(nan, 0)])
    expected = [[inf, 0], [-1, 0], [inf, nan], [nan, 0]]
    np.testing.assert_array_equal(wt.view_as_real(z.expm1()), expected)
    cut = wt.tensor([-1, complex(-2, 0.0), complex(-2, -0.0)]).log1p()
    np.testing.assert_allclose(wt.view_as_real(cut), [[-inf, 0], [0, np.pi], [0, -np.pi]], 1e-6)
    assert wt.tensor([-inf + 1j, inf + 1j]).sigmoid().tolist() == [0, 1]
    assert wt.tensor([complex(0, nan)]).reciprocal().real.isnan().item()


def test_a_small_part_outlives_the_overflow_of_the_other():
    z = wt.tensor([150 + 1e-30j])
    assert z.exp().imag.item() == pytest.approx(np.exp(150) * 1e-30, 1e-6)
    assert z.sinh().imag.item() == pytest.approx(np.cosh(150) * 1e-30, 1e-6)


@over_both
def test_division_keeps_the_range(dtype):
    a = plane(dtype)
    limits, b = np.finfo(dtype), np.concatenate([np.roll(a, 1), np.roll(a, 1777)])
    a = np.concatenate([a, a])
    exact = a.astype(np.clongdouble) / b
    kept = abs(exact) < limits.max
    assert_within_ulps((wt.tensor(a) / wt.tensor(b)).numpy()[kept], exact[kept], 4)
    for unit in (limits.smallest_subnormal, np.ldexp(1.0, limits.maxexp - 3)):
        z = wt.tensor(joined([3 * unit, -4 * unit], [4 * unit, 3 * unit], dtype))
        assert z.abs().tolist() == [5 * unit] * 2
        np.testing.assert_allclose(z / z.flip(0), [-1j, 1j], atol=limits.eps)


@over_both
def test_powers_and_sums_of_exponentials(dtype):
    rng, tolerance = np.random.default_rng(0), 16 * np.finfo(dtype).eps
    a, b = (rng.normal(size=(2, 50)) + 1j * rng.normal(size=(2, 50))).astype(dtype)
    x, y, wide = wt.tensor(a), wt.tensor(b), a.astype(np.clongdouble)
    np.testing.assert_allclose(x**y, wide**b, tolerance)
    np.testing.assert_allclose(x.exp2(), 2**wide, tolerance)
    sums = np.exp(wt.logaddexp(x, y).numpy().astype(np.clongdouble))
    np.testing.assert_allclose(sums, np.exp(wide) + np.exp(b.astype(wide.dtype)), tolerance)
    assert wt.logaddexp(x.new_tensor([900 + 1j]), -np.inf).tolist() == [900 + 1j]
    assert wt.pow(x.new_zeros(3), x.new_tensor([0, 2.5, 1 + 1j])).tolist() == [1, 0, 0]


def test_small_whole_powers_and_squared_sizes_are_exact():
    z = wt.tensor([1j, 1 + 1j])
    assert [(z**n).tolist() for n in (3, -2, 5 + 0j)] == [
        [-1j, -2 + 2j],
        [-1, -0.5j],
        [1j, -4 - 4j],
    ]
    z = wt.randn(100, dtype=wt.complex64)
    assert (z * z.conj()).isreal().all()


@pytest.mark.parametrize("dtype", ["float32", pytest.param("float64", marks=WIDE)])
def test_the_real_functions(dtype):
    x = np.concatenate([*sizes(dtype), np.array([0, -0.0, np.inf, -np.inf, np.nan], dtype)])
    for name in ("sinh", "cosh", "tanh"):
        found = getattr(wt, f"a{name}")(wt.tensor(x)).numpy()
        exact = getattr(np, f"arc{name}")(x.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(found, exact, 3 * np.finfo(dtype).eps)
        assert (np.signbit(found) == np.signbit(exact))[~np.isnan(exact)].all()
    a, b = (each.ravel() for each in np.meshgrid(x[::-19][:70], np.append(x[::23], x[-5:])))
    limits = np.finfo(dtype)
    found = wt.hypot(wt.tensor(a), wt.tensor(b))
    np.testing.assert_allclose(found, np.hypot(a, b), 2 * limits.eps, limits.smallest_subnormal)
    np.testing.assert_array_equal(wt.nextafter(wt.tensor(a), wt.tensor(b)), np.nextafter(a, b))
    steps = wt.tensor(np.array([0, -0.0, np.inf], dtype)).nextafter_(1.0)
    assert steps.tolist() == [limits.smallest_subnormal] * 2 + [limits.max]


def test_making_complex_numbers_and_taking_them_apart():
    z = wt.complex(wt.tensor([[1.0], [0.0]]), wt.tensor([0.0, -2.0]))
    assert z.is_complex() and z.tolist() == [[1, 1 - 2j], [0, -2j]]
    assert z.isreal().tolist() == [[True, False]] * 2 and z.real.isreal().all()
    assert z.conj_physical().tolist() == z.clone().conj_physical_().tolist() == z.conj().tolist()
    assert z[1].sgn().tolist() == z[1].clone().sgn_().tolist() == [0, -1j]
    np.testing.assert_allclose(wt.polar(z.abs(), z.angle()), z, atol=1e-6)
    np.testing.assert_allclose(wt.angle([-2.0, -0.0, 3.0, np.nan]), [np.pi, 0, 0, np.nan])
    assert wt.sgn([-2, 0]).tolist() == [-1, 0]
    for parts in ([z.real, z.real.double()], [z.real.half()] * 2, [z.real.int()] * 2, [z, z]):
        with pytest.raises(TypeError, match="^complex: needs"):
            wt.complex(*parts)


def test_python_numbers_and_options():
    z = wt.tensor([1 + 2j, 3j])
    assert (wt.arange(2) * 1j).tolist() == [0, 1j] and (1j - z).tolist() == [-1 - 1j, -2j]
    assert (z == 3j).tolist() == [False, True] and (z != 3j).tolist() == [True, False]
    assert z.add(z, alpha=1j).tolist() == [-1 + 3j, -3 + 3j]
    assert z.lerp(0, 0.5 + 1j).tolist() == [2.5, 3 + 1.5j]
    assert z.isclose(z + wt.tensor([1e-6j, 1e-3j])).tolist() == [True, False]
    assert wt.tensor([complex(np.nan, np.inf)]).nan_to_num(1, 2).tolist() == [1 + 2j]


def test_a_half_neither_drops_a_part_nor_narrows_a_scale():
    x = wt.tensor([2.0**-10], wt.half)
    assert x.addcmul(x, wt.ones_like(x), value=1j).tolist() == [2.0**-10 * (1 + 1j)]
    assert (x * wt.tensor(2.0**20, wt.float64)).tolist() == [1024]


def test_options_keep_float64s_digits():
    x = wt.tensor([0.1, 1e300], wt.float64)
    assert x.add(x, alpha=0.1).tolist() == [0.1 + 0.1 * 0.1, 1e300 + 0.1 * 1e300]
    assert x.isclose(x * (1 + 1e-12), 1e-13, 0).tolist() == [False, False]
    assert x.isclose(x * (1 + 1e-12), 1e-11, 0).tolist() == [True, True]
    assert (x / 3).round(decimals=12).tolist() == [0.033333333333, 1e300 / 3]
    assert (x * 12345678).round(decimals=-5)[0].item() == 1_200_000
    assert x.lerp(0, 0.1)[0].item() == 0.1 - 0.1 * 0.1
    assert (x * x).nan_to_num()[1].item() == np.finfo(float).max


ONE_REAL = [
    "floor",
    "ceil",
    "trunc",
    "round",
    "frac",
    "sign",
    "signbit",
    "relu",
    "erf",
    "logit",
    "bitwise_not",
]
TWO_REALS = [
    "lt",
    "ge",
    "maximum",
    "clamp_min",
    "remainder",
    "fmod",
    "floor_divide",
    "atan2",
    "copysign",
    "xlogy",
    "hypot",
    "nextafter",
    "bitwise_and",
    "bitwise_left_shift",
]


@pytest.mark.parametrize("name", ONE_REAL + TWO_REALS)
def test_an_op_for_real_numbers_raises_at_its_call(name):
    def refuse(z):
        with pytest.raises(TypeError, match=f"^{name}: .*complex64"):
            getattr(wt, name)(*[z] * (1 + (name in TWO_REALS)))

    for z in (wt.tensor([1j]), wt.zeros(0, dtype=wt.complex64)):
        refuse(z)
        wt.compile(refuse)(z)


def test_only_a_conversion_drops_an_imaginary_part():
    x, z = wt.ones(1), wt.tensor([2.5 + 1j])
    for write in (x.add_, x.mul_, x.copy_, x.fill_, lambda z: x.__setitem__(..., z)):
        for source in (z[0], 1j):
            with pytest.raises(TypeError, match="complex"):
                write(source)
    with pytest.raises(TypeError, match="alpha must be real"):
        x.add_(x, alpha=1j)
    assert x.tolist() == [1]
    with pytest.warns(UserWarning, match="drops the imaginary part"):
        assert (z.float().tolist(), z.long().tolist()) == ([2.5], [2])
    assert wt.tensor([1j, 0]).bool().tolist() == [True, False]


def test_no_library_function_is_defined_twice():
    """The later one would silently take the place of the other."""
    texts = [path.read_text("utf-8") for path in (library.DIRECTORY / "lib").glob("*.wgsl")]
    names = sorted(name for text in texts for name in library.FUNCTION.findall(text))
    assert [name for name, later in itertools.pairwise(names) if name == later] == []
