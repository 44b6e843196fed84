"""Type promotion, and integer arithmetic at its edges."""

import operator

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats

LOWEST, HIGHEST = -(2**31), 2**31 - 1
DTYPES = [wt.bool, wt.int64, wt.float32]

# Each has WGSL functions of its own.
over_integers = pytest.mark.parametrize("dtype", [np.int32, np.int64])


@pytest.mark.parametrize("left", DTYPES, ids=str)
@pytest.mark.parametrize("right", DTYPES, ids=str)
def test_result_takes_the_wider_kind(left, right):
    wider = max(left, right, key=DTYPES.index)
    x, y = wt.ones(2, dtype=left), wt.ones(2, dtype=right)
    for other in (y, y[0], y[0].item()):
        assert (x * other).dtype is (other * x).dtype is wider
        assert wt.where(x > 0, x, other).dtype is wider
        assert (x / other).dtype is wt.float32
        assert (x == other).dtype is wt.bool


def test_comparison_with_a_fraction_does_not_truncate_it():
    assert_equals(wt.tensor([1, 2]) < 1.5, [True, False])
    assert_equals(wt.tensor([1, 2]) == 1.5, [False, False])


@pytest.mark.kernel
@pytest.mark.filterwarnings("error")
def test_int32_wraps_silently():
    array = np.array([HIGHEST, LOWEST, 65_537, -3], np.int32)
    x = wt.tensor(array)
    for function in (lambda a: a + 1, lambda a: a - 1, lambda a: a * a, operator.neg, abs):
        assert_matches(function(x), function(array))
    assert_matches(x**3, array**3)
    assert_matches(x << 9, array << 9)
    twice = wt.tensor([HIGHEST, HIGHEST], wt.int32)
    assert twice.sum(dtype=wt.int32).item() == -2
    assert twice.prod(dtype=wt.int32).item() == 1
    assert twice.cumsum(0, dtype=wt.int32).tolist() == [HIGHEST, -2]
    assert twice.cumprod(0, dtype=wt.int32).tolist() == [HIGHEST, 1]
    assert twice[:1].index_add(0, [0], twice[1:]).tolist() == [-2]
    assert twice[:1].index_reduce(0, [0], twice[1:], "prod").tolist() == [1]
    assert (twice @ wt.ones_like(twice)).item() == -2
    assert (twice.sum().item(), twice.prod().item()) == (2 * HIGHEST, HIGHEST**2)
    assert wt.segment_sum(twice, [0, 0]).tolist() == [2 * HIGHEST]


@pytest.mark.kernel
@over_integers
def test_integer_division_by_zero_is_an_error(dtype):
    x, zeros = wt.tensor(np.array([7, -7, 0, LOWEST], dtype)), np.zeros(4, dtype)
    for divisor in (wt.tensor(zeros), 0, x - x):
        for mode in ("floor", "trunc"):
            with pytest.raises(ZeroDivisionError, match="div"):
                x.div(divisor, rounding_mode=mode).numpy()


@pytest.mark.kernel
@over_integers
def test_integer_division_in_every_quadrant(dtype):
    values = np.array([LOWEST, -(2**24) - 1, -7, -6, -1, 1, 2, 6, 7, 2**24 + 1, HIGHEST])
    a, b = values[:, None], values[None]
    x, y = wt.tensor(a.astype(dtype)), wt.tensor(b.astype(dtype))
    truncated = np.sign(a * b) * (abs(a) // abs(b))
    assert_matches(x // y, (a // b).astype(dtype))
    assert_matches(x.div(y, rounding_mode="trunc"), truncated.astype(dtype))
    assert_matches(x % y, (a % b).astype(dtype))
    assert_matches(x.fmod(y), np.fmod(a, b).astype(dtype))


@pytest.mark.kernel
@over_integers
def test_large_integers_stay_exact(dtype):
    array = 2**30 + np.array([3, 1, 2, 1], dtype)
    x, everything = wt.tensor(array), [0, 0, 0, 0]
    assert_matches(x.sort().values, np.sort(array))
    assert_matches(x.unique(), np.unique(array))
    assert_matches(x.clamp(max=2**30 + 2), array.clip(max=2**30 + 2))
    assert_matches(x == 2**30 + 1, array == 2**30 + 1)
    assert_matches(x.masked_fill(x > 2**30 + 2, 2**24 + 1), dtype([2**24 + 1, *array[1:]]))
    assert_matches(wt.searchsorted(x.sort().values, x), [3, 0, 2, 0])
    assert_matches(wt.segment_max(x, everything), dtype([2**30 + 3]))
    assert_matches(wt.segment_mean(x - 2**30 + 2**25, everything), dtype([2**25 + 1]))
    assert (x.amin().item(), x.argmin().item()) == (2**30 + 1, 1)
    for rounding in (wt.floor, wt.ceil, wt.round, wt.trunc):
        assert_matches(rounding(x), array)


@pytest.mark.kernel
def test_casts():
    assert_matches(floats([-2.9, -0.5, 0.5, 2.9, 2**30]).int(), np.int32([-2, 0, 0, 2, 2**30]))
    assert_matches(floats([0, -0.0, 0.1, np.nan, np.inf]).bool(), [False, False, True, True, True])
    assert_matches(wt.tensor([0, 256, LOWEST], wt.int32).bool().int(), np.int32([0, 1, 1]))
    ends = wt.tensor([2**24 + 1, LOWEST, HIGHEST], wt.int32)
    assert_equals(ends.float(), [2**24, LOWEST, 2**31])


def test_boolean_results_hold_only_zero_and_one():
    yes = wt.tensor([True, True])
    assert_equals((yes + yes).int(), [1, 1])
    assert_equals((~yes).int(), [0, 0])
    assert_equals(yes.clone().index_add_(0, wt.tensor([0, 0]), yes).int(), [1, 1])
    assert_matches(yes.sum(), 2)


def test_only_floats_can_require_grad():
    for dtype in (wt.int32, wt.int64, wt.bool):
        with pytest.raises((TypeError, RuntimeError), match="float"):
            wt.ones(2, dtype=dtype).requires_grad_()


def test_a_0_d_scale_may_be_beyond_a_halfs_range():
    scale = wt.tensor(2.0**17)
    scaled = wt.tensor([2.0**-10], wt.float16) * scale
    assert (scaled.dtype, scaled.tolist()) == (wt.float16, [128.0])
    assert (scaled / scale).tolist() == [2.0**-10]
