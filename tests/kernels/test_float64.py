"""float64's own arithmetic and functions, against NumPy's bits and against more precise results."""

import operator

import mpmath
import numpy as np
import pytest

import wgtensor as wt

pytestmark = pytest.mark.kernel

LIMITS = np.finfo(np.float64)
SIZES = [0, 5e-324, 1e-310, LIMITS.tiny, 1e-300, 1e-20, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 1.5, 2, 2.5]
SIZES += [3, 10, 709.7, 710.4, 745, 2**52 - 0.5, 2**52 + 1, 2**53, 2**63, 1e300, LIMITS.max, np.inf]
SPECIAL = np.array([*SIZES, *np.negative(np.array(SIZES, float)), np.nan])


def any_bits(rng, count):
    return rng.integers(0, 2**64, count, np.uint64).view(np.float64)


def operand_pairs():
    """Special values, any bits, near sizes that cancel, short mantissas that tie, and denormals."""
    rng, count = np.random.default_rng(0), 40_000
    near = rng.standard_normal((2, count))
    close = near[0] * (1 + rng.integers(-9, 9, count) * 2.0 ** rng.integers(-54, -30, count))
    short = rng.integers(-(2**28), 2**28, (2, count)) * 2.0 ** rng.integers(-30, 30, (2, count))
    small = near * 2.0 ** rng.integers(-1074, -1000, (2, count))
    pairs = [np.meshgrid(SPECIAL, SPECIAL), any_bits(rng, (2, count)), near, (near[0], close)]
    pairs += [short, (short[0] * short[1], short[1]), small, (small[0], short[1])]
    return np.concatenate([np.reshape(pair, (2, -1)) for pair in pairs], 1)


def assert_same_bits(found, expected, *operands):
    """NaNs differ between processors, so any will do."""
    found = found.numpy()
    assert found.dtype == expected.dtype
    kind = f"u{found.itemsize}"
    differs = (found.view(kind) != expected.view(kind)) & (
        (found == found) | (expected == expected)
    )
    assert not differs.any(), [x[differs][:4] for x in (*operands, found, expected)]


@pytest.mark.parametrize(
    "name",
    [
        *["add", "sub", "mul", "truediv", "floordiv", "lt", "le", "eq", "ne"],
        "fmod",
        "maximum",
        "minimum",
        "copysign",
    ],
)
def test_arithmetic_has_numpys_bits(name):
    a, b = operand_pairs()
    ours, theirs = (getattr(operator, name, None) or getattr(x, name) for x in (wt, np))
    with np.errstate(all="ignore"):
        found, expected = ours(wt.tensor(a), wt.tensor(b)), theirs(a, b)
        if name in ("maximum", "minimum"):  # Either zero will do.
            found, expected = found + 0.0, expected + 0.0
    assert_same_bits(found, expected, a, b)


@pytest.mark.parametrize(
    "name", ["sqrt", "floor", "ceil", "trunc", "round", "abs", "isnan", "isinf", "signbit"]
)
def test_exact_functions_have_numpys_bits(name):
    halves, roots = np.arange(-20, 20) / 2, np.arange(2**26 - 999.0, 2**26)
    squares = [np.nextafter(roots**2, toward) for toward in (0, roots**2, np.inf)]
    x = np.concatenate([operand_pairs().ravel(), halves, *squares])
    with np.errstate(all="ignore"):
        assert_same_bits(getattr(wt, name)(wt.tensor(x)), getattr(np, name)(x), x)


def test_fused_steps_round_one_by_one():
    a, b = operand_pairs()

    def formula(a, b):
        return (a * b + a - a) * 3 + (b - b)

    with np.errstate(all="ignore"):
        assert_same_bits(wt.compile(formula)(wt.tensor(a), wt.tensor(b)), formula(a, b), a, b)


def test_conversions_round_once():
    rng = np.random.default_rng(0)
    singles = rng.integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    singles = np.concatenate([singles, np.float32([0, -0.0, 1e-45, -1e-40, np.inf])])
    integers = rng.integers(-(2**63), 2**63, 50_000) >> rng.integers(0, 64, 50_000)
    with np.errstate(all="ignore"):
        ties = (singles.astype(float) + np.nextafter(singles, np.float32(np.inf))) / 2
        doubles = np.concatenate([ties, np.nextafter(ties, 0), operand_pairs().ravel()])
        assert_same_bits(wt.tensor(singles).double(), singles.astype(float), singles)
        assert_same_bits(wt.tensor(doubles).float(), doubles.astype(np.float32), doubles)
    assert_same_bits(wt.tensor(integers).double(), integers.astype(float), integers)
    fitting = doubles[np.abs(doubles) < 2**63]
    assert_same_bits(wt.tensor(fitting).long(), fitting.astype(np.int64), fitting)
    beyond = wt.tensor([np.nan, 1e19, -np.inf], dtype=wt.float64)
    assert beyond.long().tolist() == [0, 2**63 - 1, -(2**63)]
    assert beyond.int().tolist() == [0, 2**31 - 1, -(2**31)]


def assert_within_ulps(found, exact, operands, ulps):
    with mpmath.workprec(120):
        errors = [
            abs(mpmath.mpf(ours) - value) / np.spacing(abs(float(value)))
            for ours, value in zip(found.tolist(), map(exact, *np.atleast_2d(operands).tolist()))
            if not (np.isinf(ours) and ours == float(value))
        ]
    assert len(errors) > len(found) / 2
    assert all(error <= ulps for error in errors), float(max(errors))


def spread(low, high):
    """Evenly between the bounds, and then of every size."""
    rng = np.random.default_rng(0)
    sizes = rng.choice([-1, 1], 1500) * 2.0 ** rng.uniform(-60, 10, 1500)
    x = np.concatenate(
        [rng.uniform(max(low, -800), min(high, 800), 500), sizes, any_bits(rng, 500)]
    )
    return x[(low < x) & (x < high)]


FUNCTIONS = {
    "exp": (mpmath.exp, -750, 709.7),
    "exp2": (lambda x: mpmath.power(2, x), -1080, 1023),
    "expm1": (mpmath.expm1, -750, 709.7),
    "log": (mpmath.log, 0, np.inf),
    "log2": (lambda x: mpmath.log(x, 2), 0, np.inf),
    "log10": (mpmath.log10, 0, np.inf),
    "log1p": (mpmath.log1p, -1, np.inf),
    "rsqrt": (lambda x: 1 / mpmath.sqrt(x), 0, np.inf),
    "sigmoid": (mpmath.sigmoid, -750, 750),
    "sinh": (mpmath.sinh, -710, 710),
    "cosh": (mpmath.cosh, -710, 710),
    "tanh": (mpmath.tanh, -30, 30),
    "erf": (mpmath.erf, -7, 7),
    "erfc": (mpmath.erfc, -7, 28),
    "sin": (mpmath.sin, -np.inf, np.inf),
    "cos": (mpmath.cos, -np.inf, np.inf),
    "tan": (mpmath.tan, -np.inf, np.inf),
    "asin": (mpmath.asin, -1, 1),
    "acos": (mpmath.acos, -1, 1),
    "atan": (mpmath.atan, -np.inf, np.inf),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_within_three_ulps(name):
    exact, low, high = FUNCTIONS[name]
    x = spread(low, high)
    if name in ("sin", "cos", "tan"):  # The last is the float64 nearest to a multiple of pi / 2.
        x = np.concatenate([x, np.arange(200) * np.pi / 2, [6381956970095103 * 2.0**797]])
    assert_within_ulps(getattr(wt, name)(wt.tensor(x)), exact, x, 3)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() & vars(np).keys()) + ["pow", "atan2"])
def test_special_values_give_what_numpy_does(name):
    is_binary = name in ("pow", "atan2")
    operands = np.meshgrid(SPECIAL, SPECIAL) if is_binary else [SPECIAL]
    found = getattr(wt, name)(*map(wt.tensor, operands)).numpy()
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*operands)
    np.testing.assert_allclose(found, expected, 1e-15, 5e-324)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def test_powers_and_angles_are_within_three_ulps():
    rng = np.random.default_rng(0)
    bases = np.concatenate([rng.uniform(0.5, 2, 1500), 2.0 ** rng.uniform(-1070, 1020, 500)])
    bases = np.concatenate([bases, 1 + rng.uniform(-1, 1, 500) * 1e-9])
    exponents = rng.uniform(-740, 709, len(bases)) / np.log(bases)
    found = wt.tensor(bases) ** wt.tensor(exponents)
    assert_within_ulps(found, mpmath.power, [bases, exponents], 3)
    y, x = rng.standard_normal((2, 2000))
    assert_within_ulps(wt.atan2(wt.tensor(y), wt.tensor(x)), mpmath.atan2, [y, x], 3)


def test_results_that_float64_holds_are_exact():
    count = wt.arange(23).double()
    assert (10**count).tolist() == [10.0**n for n in range(23)]
    assert ((-3) ** count).tolist() == [(-3.0) ** n for n in range(23)]
    assert (10**count).log10().tolist() == count.exp2().log2().tolist() == list(range(23))
