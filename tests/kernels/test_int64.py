"""int64 is exact against NumPy over its whole range, though kernels hold it in two words."""

import operator

import numpy as np
import pytest

import wgtensor as wt

pytestmark = pytest.mark.kernel

LOWEST, HIGHEST = -(2**63), 2**63 - 1
POWERS = [2**n + step for n in (0, 1, 16, 24, 31, 32, 33, 53, 62) for step in (-1, 0, 1)]
EDGES = np.array(sorted({*POWERS, *[-x for x in POWERS], LOWEST, LOWEST + 1, HIGHEST}))


def spread(*shape, seed=0):
    """Random values of every magnitude."""
    rng = np.random.default_rng(seed)
    return rng.integers(LOWEST, HIGHEST, shape, endpoint=True) >> rng.integers(0, 64, shape)


VALUES = np.concatenate([EDGES, spread(150)])
A, B = VALUES[:, None], VALUES[None]


def assert_same(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        getattr(operator, name)
        for name in ("add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge")
    ],
    ids=lambda function: function.__name__,
)
def test_operators(function):
    assert_same(function(wt.tensor(A), wt.tensor(B)), function(A, B))


def test_functions_of_one_operand_and_extremes():
    x = wt.tensor(VALUES)
    for function in (operator.neg, operator.invert, abs):
        assert_same(function(x), function(VALUES))
    assert_same(x.sign(), np.sign(VALUES))
    assert_same(x.relu(), np.maximum(VALUES, 0))
    assert_same(wt.maximum(x[:, None], x), np.maximum(A, B))
    assert_same(wt.minimum(x[:, None], x), np.minimum(A, B))
    assert_same(x.clamp(-(2**40), 2**62), VALUES.clip(-(2**40), 2**62))
    assert_same(
        wt.where(x > 0, LOWEST, x + HIGHEST), np.where(VALUES > 0, LOWEST, VALUES + HIGHEST)
    )


def test_division_in_every_quadrant():
    divisors = B[B != 0]
    x, y = wt.tensor(A), wt.tensor(divisors)
    with np.errstate(over="ignore"):
        assert_same(x // y, A // divisors)
        assert_same(x % y, A % divisors)
        assert_same(x.fmod(y), np.fmod(A, divisors))
        assert_same(x.div(y, rounding_mode="trunc"), (A - np.fmod(A, divisors)) // divisors)


def test_shifts_and_powers():
    counts = np.array([*range(66), 2**32, 2**32 + 1, HIGHEST])
    x, by = wt.tensor(A), wt.tensor(counts)
    assert_same(x << by, A << counts)
    assert_same(x >> by, A >> counts)
    assert_same(x**by, A**counts)
    assert (wt.tensor([1, -1, -1, 2]) ** wt.tensor([-3, -3, LOWEST, -1])).tolist() == [1, -1, 1, 0]


def test_casts():
    ties = [
        (2**24 + odd) * 2**n + step for odd in (1, 3) for n in (0, 9, 38) for step in (-1, 0, 1)
    ]
    values = np.concatenate([VALUES, ties, spread(5000, seed=1)])
    x, floats = wt.tensor(values), values.astype(np.float32)
    assert_same(x.float(), floats)
    for dtype in (wt.bool, wt.uint8, wt.int8, wt.int16, wt.int32):
        assert_same(x.to(dtype), values.astype(dtype.numpy))
        assert_same(x.to(dtype).long(), values.astype(dtype.numpy).astype(np.int64))
    floats = np.concatenate([floats[floats < 2.0**63], floats / np.float32(7)])
    assert_same(wt.tensor(floats).long(), floats.astype(np.int64))
    beyond = wt.tensor([2.0**63, -1e30, np.inf, np.nan, 1e-40])
    assert beyond.long().tolist() == [HIGHEST, LOWEST, HIGHEST, 0, 0]


@pytest.mark.parametrize("shape", [(5003, 3), (70, 32)], ids=str)
def test_reductions_and_scans(shape):
    values = spread(*shape) | 1  # Odd, so that products never become 0.
    x = wt.tensor(values)
    for dim in (0, 1):
        assert_same(x.sum(dim), values.sum(dim))
        assert_same(x.prod(dim), values.prod(dim))
        assert_same(x.amax(dim), values.max(dim))
        assert_same(x.argmin(dim), values.argmin(dim))
        assert_same(x.cumsum(dim), values.cumsum(dim))
        assert_same(x.cumprod(dim), values.cumprod(dim))
        assert_same(x.cummax(dim).values, np.maximum.accumulate(values, dim))
    assert_same(x.T @ x, values.T @ values)


@pytest.mark.parametrize("width", [1, 4, 16])
def test_scatters_and_gathers(width):
    values = spread(3000, width)
    ids = np.minimum(np.random.default_rng(0).integers(0, 40, 3000), 9)
    x = wt.tensor(values)
    for name, ufunc, start in [("sum", np.add, 0), ("min", np.minimum, HIGHEST)]:
        expected = np.full((11, width), start)
        ufunc.at(expected, ids, values)
        assert_same(getattr(wt, f"segment_{name}")(x, wt.tensor(ids), 11), expected)
    assert_same(x[wt.tensor(ids)], values[ids])
    written, expected = x[:10].clone(), values[:10].copy()
    written[wt.tensor(ids)], expected[ids] = x, values
    assert_same(written, expected)


@pytest.mark.parametrize("count", [50, 3000])
def test_sorting_and_searching(count):
    values = np.random.default_rng(0).choice(VALUES, count)
    x, ordered = wt.tensor(values), np.sort(values)
    assert_same(x.argsort(), values.argsort(kind="stable"))
    assert_same(x.argsort(descending=True), (~values).argsort(kind="stable"))
    assert_same(x.unique(), np.unique(values))
    for side in ("left", "right"):
        found = wt.searchsorted(wt.tensor(ordered), wt.tensor(VALUES), side=side)
        assert_same(found, np.searchsorted(ordered, VALUES, side))


def test_ranges():
    assert wt.arange(LOWEST, HIGHEST, 2**62 + 1).tolist() == [*range(LOWEST, HIGHEST, 2**62 + 1)]
    assert wt.arange(2**31 - 2, 2**31 + 2).tolist() == [*range(2**31 - 2, 2**31 + 2)]
    assert wt.linspace(1, 2**62, 4, dtype=wt.long).tolist() == [
        1 + n * (2**62 - 1) // 3 for n in range(4)
    ]
    for low, high in [(2**40, 2**40 + 3), (-(2**50), 2**55), (LOWEST, HIGHEST + 1)]:
        drawn = wt.randint(low, high, (3000,)).tolist()
        thirds = np.bincount([(x - low) * 3 // (high - low) for x in drawn])
        assert len(thirds) == 3 and thirds.min() > 850
