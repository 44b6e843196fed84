"""`atomicAdd` on a float output of wt.kernel: the exact sum, rounded once."""

from fractions import Fraction

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, in_new_process, random_ids, whole_numbers

LARGEST, SMALLEST = float(np.finfo(np.float32).max), 2.0**-149
_deposit = wt.kernel("atomicAdd(&out[ids[i]], x[i]);", ["ids", "x"], atomic=["out"], name="deposit")


def deposit(ids, x, count, dtype=wt.float32):
    return _deposit(ids, x, out=((count,), dtype), threads=len(x))


def row_sums(rows):
    terms = np.float32([x for row in rows for x in row])
    return deposit(np.repeat(np.arange(len(rows)), list(map(len, rows))), terms, len(rows)).numpy()


def nearest_float32(terms):
    total = sum(Fraction(float(x)) for x in terms)
    units = int(abs(total) * 2**149)
    step = Fraction(2) ** (max(0, units.bit_length() - 24) - 149)
    with np.errstate(over="ignore"):
        return np.float32(float(round(total / step) * step))


@pytest.mark.kernel
def test_ties_cancellation_and_the_ends_of_the_range():
    half = 2.0**-24
    rows = [
        *([], [0.0, -0.0], [1, -1], [1e30, 1, -1e30], [LARGEST, LARGEST, -LARGEST]),
        *([1, half], [1 + 2 * half, half], [1, half, SMALLEST], [1, half, -SMALLEST]),
        *([2 - 2 * half, half], [LARGEST, 2.0**103], [LARGEST, 2.0**103, -SMALLEST]),
        *([SMALLEST] * 3, [2.0**-126, -SMALLEST], [2.0**-125, SMALLEST], [LARGEST] * 5000),
        *([2.0**k, -(2.0 ** (k - 30))] for k in range(-119, 128)),
    ]
    rows += [[-x for x in row] for row in rows]
    expected = np.float32(list(map(nearest_float32, rows)))
    np.testing.assert_array_equal(row_sums(rows).view(np.uint32), expected.view(np.uint32))


@pytest.mark.kernel
def test_random_sums_are_correctly_rounded():
    rng = np.random.default_rng(0)
    spreads = rng.choice([1, 10, 60], (300, 1))
    exponents = rng.integers(-80, 60, (300, 1)) + rng.integers(-spreads, spreads, (300, 20))
    rows = np.ldexp(rng.standard_normal((300, 20)), exponents).astype(np.float32)
    np.testing.assert_array_equal(row_sums(rows), list(map(nearest_float32, rows)))


@pytest.mark.kernel
def test_infinities_and_nan():
    rows = [[np.inf, -LARGEST], [1, -np.inf, -np.inf], [np.inf, -np.inf], [np.nan, 1], [2]]
    np.testing.assert_array_equal(row_sums(rows), [np.inf, -np.inf, np.nan, np.nan, 2])


@pytest.mark.kernel
def test_contending_threads_lose_no_carry_as_a_sum_changes_sign():
    terms = np.random.default_rng(0).standard_normal(50_000, np.float32)
    terms = np.append(np.stack([terms, -terms], 1), np.float32(1e-20))
    assert deposit(np.zeros(len(terms), np.int32), terms, 1).item() == terms[-1]


def test_halves_empty_outputs_and_subscripts_out_of_range():
    ids, ones = [0, 1, 1, 2, -1, 2**32 // 11 + 1], [1.0] * 6
    assert_equal(deposit(ids, ones, 2), [1, 2])
    assert deposit(ids, ones, 0).shape == (0,)
    halves = deposit([0] * 3000, wt.ones(3000).half(), 1, wt.float16)
    assert (halves.dtype, halves.item()) == (wt.float16, 3000)


def test_beside_other_outputs_in_a_loop_under_vmap_and_compile():
    body = """
    for (var k = 0u; k < sums_size; k++) { atomicAdd(
        & sums[k], x[i] * f32(k)); }
    atomicAdd(&count[0], 1);
    copy[i] = x[i];
    """
    spread = wt.kernel(body, ["x"], ["copy", "sums", "count"], atomic=["sums", "count"])
    mapped = wt.compile(wt.vmap(lambda x: spread(x, copy=x, sums=x[:3], count=((1,), wt.int32))))
    data = whole_numbers(4, 50)
    copy, sums, count = mapped(wt.tensor(data))
    assert_equal(copy, data)
    assert_equal(sums, np.outer(data.sum(1), range(3)))
    assert_equal(count, [[50]] * 4)


@pytest.mark.parametrize("line", ["out[i] = 1.0;", "let seen = atomicLoad(&out[i]);"])
def test_any_other_use_is_refused(line):
    with pytest.raises(ValueError, match=r"atomicAdd\(&out\[j\], value\)"):
        wt.kernel(line, atomic=["out"])(out=wt.ones(2))


@in_new_process(WGTENSOR_MAX_BINDING=str(2**15))
def test_past_the_binding_limit():
    ids, x = random_ids(500, 20_000), whole_numbers(20_000)
    assert_equal(deposit(ids, x, 500), np.bincount(ids, x))
    ids, x = ids.reshape(20, -1), x.reshape(20, -1)
    found = wt.vmap(lambda ids, x: deposit(ids, x, 500))(wt.tensor(ids), wt.tensor(x))
    assert_equal(found, [np.bincount(*pair, 500) for pair in zip(ids, x)])
    with pytest.raises(wt.OutOfMemoryError, match="44 bytes each"):
        wt.kernel("atomicAdd(&out[i], 1.0);", atomic=["out"])(out=wt.ones(1000))
