"""The rules of the segment ops, and of the product's gradient above all."""

from itertools import product

import numpy as np
import pytest
from numpy import inf, nan

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats, leaf, on_device
from tests.ops.table import segments

LOWEST, HIGHEST = -(2**31), 2**31 - 1
DIFFERENTIABLE = ["sum", "prod", "mean", "max", "min", "logsumexp", "softmax", "log_softmax"]

each_order = pytest.mark.parametrize("ordered", [False, True], ids=["unsorted", "sorted"])


def segment_op(name):
    return getattr(wt, f"segment_{name}")


def by_shuffled_ids(x, lengths):
    order = np.random.default_rng(0).permutation(len(x))
    ids = np.repeat(np.arange(len(lengths)), lengths)
    return wt.segment_prod(x[order], on_device(ids[order]), len(lengths))


def by_sorted_ids(x, lengths):
    ids = np.repeat(np.arange(len(lengths)), lengths)
    return wt.segment_prod(x, on_device(ids), len(lengths), indices_are_sorted=True)


def by_lengths(x, lengths):
    return wt.segment_reduce(x, "prod", lengths=on_device(lengths))


def by_offsets(x, lengths):
    return wt.segment_reduce(x, "prod", offsets=on_device(np.cumsum([0, *lengths])))


each_product = pytest.mark.parametrize(
    "multiply", [by_shuffled_ids, by_sorted_ids, by_lengths, by_offsets]
)


def products(array, lengths):
    return np.stack([rows.prod(0) for rows in np.split(array, np.cumsum(lengths)[:-1])])


def products_of_the_others(array, lengths):
    def others(rows):
        one = np.ones((1, *rows.shape[1:]))
        before = np.cumprod(np.concatenate([one, rows]), 0)[:-1]
        after = np.cumprod(np.concatenate([one, rows[::-1]]), 0)[:-1]
        return before * after[::-1]

    return np.concatenate([others(rows) for rows in np.split(array, np.cumsum(lengths)[:-1])])


def check_product(multiply, array, lengths):
    """The factors must be such that every partial product is exact."""
    expected = products(array, lengths)
    upstream = (np.arange(expected.size) % 7 - 3.5).reshape(expected.shape)
    x = leaf(array)
    out = multiply(x, lengths)
    out.backward(floats(upstream))
    assert_equals(out, expected)
    assert_equals(x.grad, products_of_the_others(array, lengths) * upstream.repeat(lengths, 0))


@pytest.mark.kernel
@each_product
@pytest.mark.parametrize("width", [(), (3,), (2, 4)], ids=str)
def test_product_with_every_pattern_of_zeros(multiply, width):
    patterns = [kept for length in range(5) for kept in product([0, 1], repeat=length)]
    lengths = [len(kept) for kept in patterns] + [0]
    kept = np.concatenate(patterns).reshape(-1, *[1] * len(width))
    values = np.random.default_rng(0).choice([-3, -2, 0.5, 2, 5], (len(kept), *width))
    check_product(multiply, values * kept, lengths)


@pytest.mark.kernel
@each_product
@pytest.mark.parametrize("width", [(), (4,)], ids=str)
def test_product_of_segments_that_span_many_chunks(multiply, width):
    lengths = [1, 0, 5000, 257, 0, 3, 70_001, 64]
    rng = np.random.default_rng(0)
    array = rng.choice([-1.0, 1.0], (sum(lengths), *width))
    array[rng.choice(len(array), 40, replace=False)] *= 2
    array[[2500, 5010, 5200]] = 0
    check_product(multiply, array, lengths)


@each_product
def test_product_gradient_where_the_total_overflows_or_is_not_finite(multiply):
    big = 2.0**100
    x = leaf([big, big, inf, 2, nan, 3])
    multiply(x, [2, 2, 2]).backward(floats([1, 1, 1]))
    assert_equals(x.grad, [big, big, 2, inf, 3, nan])


@each_product
def test_integer_products_are_exact_and_wrap(multiply):
    array = np.array([2**24 + 1, 2**24 + 3, -3, 0, 7, 2**32 + 1, 2**32 + 3, -1])
    lengths = [2, 0, 3, 3]
    assert_matches(multiply(wt.tensor(array), lengths), products(array, lengths))


@each_product
@pytest.mark.parametrize("values", [[2, 3, 5], [0, 3, 5], [0, 0, 5], [0, 0, 0]], ids=str)
def test_second_and_third_derivatives_of_a_product(multiply, values):
    def first_product(x):
        return multiply(x, [3, 0])[0]

    a, b, c = values
    hessian = wt.func.jacrev(wt.func.grad(first_product))
    assert_equals(hessian(floats(values)), [[0, c, b], [c, 0, a], [b, a, 0]])
    distinct = [len(set(triple)) == 3 for triple in product(range(3), repeat=3)]
    assert_equals(wt.func.jacrev(hessian)(floats(values)), np.reshape(distinct, (3, 3, 3)))


@each_order
@pytest.mark.parametrize(
    ("name", "as_float", "as_int"),
    [
        ("sum", 0, 0),
        ("mean", 0, 0),
        ("prod", 1, 1),
        ("max", -inf, LOWEST),
        ("min", inf, HIGHEST),
        ("argmax", -1, -1),
        ("argmin", -1, -1),
    ],
)
def test_empty_segments(name, as_float, as_int, ordered):
    for x, empty in ((floats([4]), as_float), (wt.tensor([4], wt.int32), as_int)):
        out = segment_op(name)(x, [1], 3, ordered)
        assert out[::2].tolist() == [empty, empty]


def test_fill_value_goes_only_to_empty_segments():
    assert_equals(wt.segment_max(floats([-inf, -5]), [0, 2], 3, fill_value=0), [-inf, 0, -5])
    highest = wt.tensor([HIGHEST, 5], wt.int32)
    assert_equals(wt.segment_min(highest, [0, 2], 3, fill_value=0), [HIGHEST, 0, 5])


@each_order
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_padding_rows_change_nothing_whatever_they_hold(name, ordered):
    ids, kept = np.array([-1, 0, -7, 0, 1, LOWEST]), [1, 3, 4]
    x, clean = leaf([nan, 2, inf, 3, 4, -inf]), leaf([2, 3, 4])
    out = segment_op(name)(x, on_device(ids), 2, ordered)
    expected = segment_op(name)(clean, ids[kept], 2, ordered)
    if "softmax" in name:
        assert_equals(out[[0, 2, 5]], [0 if name == "softmax" else -inf] * 3)
        out = out[kept]
    upstream = floats([3, -2, 5])[: len(out)]
    out.backward(upstream)
    expected.backward(upstream)
    assert_matches(out, expected.numpy())
    assert_matches(x.grad[kept], clean.grad.numpy())
    assert_equals(x.grad[[0, 2, 5]], [0, 0, 0])


@each_order
def test_softmax_of_a_segment_that_is_all_minus_infinity(ordered):
    x, ids = leaf([-inf, -inf, 900, 900, -inf]), [0, 0, 1, 1, 1]
    out = wt.segment_softmax(x, ids, 2, ordered)
    out.backward(floats([1, 2, 4, -4, 7]))
    assert_matches(out, [0, 0, 0.5, 0.5, 0])
    assert_matches(x.grad, [0.0, 0, 2, -2, 0])
    half = np.log(0.5)
    assert_matches(wt.segment_log_softmax(x, ids, 2, ordered), [-inf, -inf, half, half, -inf])


def test_logsumexp_of_an_infinite_element():
    assert_equals(wt.segment_logsumexp(floats([inf, 1, nan, 1]), [0, 0, 1, 1]), [inf, nan])


@pytest.mark.kernel
def test_argmax_and_argmin_give_the_first_row_of_a_tie():
    ids = np.random.default_rng(0).integers(0, 5, 3000)
    array = np.random.default_rng(1).integers(0, 3, (3000, 2))
    for name, pick in (("argmax", np.argmax), ("argmin", np.argmin)):
        for values in (array, array.astype(np.int32), array.astype(np.float32)):
            expected = segments.position(pick)(values, ids)
            assert_matches(segment_op(name)(wt.tensor(values), ids), expected)


def test_argmax_and_argmin_of_extreme_values():
    ids = [0, 0, 1, 1, 1]
    assert_equals(wt.segment_argmax(floats([-inf, -inf, 1, nan, nan]), ids), [0, 3])
    assert_equals(wt.segment_argmin(floats([inf, inf, 1, nan, nan]), ids), [0, 3])
    assert_equals(wt.segment_argmax(wt.tensor([LOWEST, LOWEST, 1, 2, 2], wt.int32), ids), [0, 3])


def test_ties_are_shared_column_by_column():
    x = leaf([[1, 2], [1, 5], [3, 2], [1, 2]])
    wt.segment_min(x, [0, 0, 0, 1]).backward(floats([[-4, 6], [1, 2]]))
    assert_matches(x.grad, [[-2.0, 3], [-2, 0], [0, 3], [1, 2]])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_means_round_down(dtype):
    x, ids = wt.tensor(dtype([3, 4, -3, -4])), [0, 0, 1, 1]
    assert_matches(wt.segment_mean(x, ids), dtype([3, -4]))
    assert_matches(wt.segment_reduce(x, "mean", lengths=wt.tensor([2, 2])), dtype([3, -4]))


def test_number_of_segments_defaults_to_the_largest_id_plus_one():
    assert wt.segment_sum(wt.ones(3, 2), on_device([4, -1, 0])).shape == (5, 2)
    assert wt.segment_sum(wt.ones(2), on_device([-1, -3])).shape == (0,)
    assert wt.segment_sum(wt.ones(0), wt.zeros(0, dtype=wt.long)).shape == (0,)


def test_ids_are_grouped_again_after_a_write():
    x, ids = floats([1, 10, 100]), on_device([0, 1, 0])
    assert_equals(wt.segment_sum(x, ids, 2), [101, 10])
    assert_equals(wt.segment_sum(x, ids, 3), [101, 10, 0])
    assert_equals(wt.segment_sum(x[1:], ids[1:], 2), [100, 10])
    ids[2] = 1
    assert_equals(wt.segment_sum(x, ids, 2), [1, 110])


def test_one_index_serves_ops_with_different_rules_for_negatives():
    x, ids = floats([1, 10]), on_device([0, -1])
    assert_equals(wt.segment_sum(x, ids, 2), [1, 0])
    assert_equals(wt.zeros(2).index_put((ids,), x, accumulate=True), [1, 10])
    with pytest.raises(IndexError, match="-1"):
        wt.zeros(2).index_add(0, ids, x).numpy()


def test_sums_are_still_right_when_they_need_not_be_deterministic():
    assert wt.are_deterministic_algorithms_enabled()
    wt.use_deterministic_algorithms(False)
    try:
        assert not wt.are_deterministic_algorithms_enabled()
        assert_equals(
            wt.segment_sum(floats([1, nan, 2, 4]), on_device([2, -1, 0, 2]), 3), [2, 0, 5]
        )
    finally:
        wt.use_deterministic_algorithms(True)


def test_a_running_total_is_untouched_by_other_segments():
    x, ids = wt.tensor([1e30, 1.0, wt.nan, 2.0, wt.inf, 4.0, wt.nan]), [0, 1, 0, 1, 2, 1, -1]
    assert wt.segment_cumsum(x, ids, 3)[1::2].tolist() == [1, 3, 7]
    large = [2**31 - 1, 2**31 - 2, 1]
    assert wt.segment_cumsum(large, [0, 1, 1], 2).tolist() == [2**31 - 1, 2**31 - 2, 2**31 - 1]


def test_sorting_and_running_totals_in_long_segments():
    rng = np.random.default_rng(0)
    x, ids = rng.integers(-9, 9, 30_000).astype(np.float32), rng.integers(-1, 3, 30_000)
    values, totals = wt.segment_sort(x, ids, 3).values.numpy(), wt.segment_cumsum(x, ids, 3).numpy()
    for segment in range(3):
        assert np.array_equal(values[ids == segment], np.sort(x[ids == segment]))
        assert np.array_equal(totals[ids == segment], x[ids == segment].cumsum())
