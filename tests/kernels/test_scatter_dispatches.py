"""A scatter takes few dispatches, even with an index that it has never seen."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    assert_equal,
    bits,
    counted,
    in_new_process,
    random_floats,
    random_ids,
    summed_rows,
    whole_numbers,
)


@pytest.mark.kernel
def test_one_position_for_each_batch_entry_needs_no_grouping():
    expected, new = whole_numbers(3, 9, 8), whole_numbers(3, 1, 8) + 1
    cache, values = wt.tensor(expected), wt.tensor(new)
    shared, own = wt.tensor([5], wt.int32), wt.tensor([8, 0, 8], wt.int32)
    with counted() as cost:
        cache.index_copy_(1, shared, values)
        cache.scatter_add_(1, own[:, None, None].expand(3, 1, 8), values)
    assert cost.dispatches == 2
    expected[:, 5] = new[:, 0]
    expected[np.arange(3), [8, 0, 8]] += new[:, 0]
    assert_equal(cache, expected)


def check_dispatches_with_a_new_index(rows):
    data, base = whole_numbers(2000, 4), whole_numbers(rows, 4)
    x, total = wt.tensor(data), wt.tensor(base)
    uniform = random_ids(rows, 2000)
    for ids in (uniform, uniform // 90 * 7, uniform * 0 + rows - 1):
        # An index that the device computed is also checked there, at each use.
        for index, checks in ((wt.tensor(ids, wt.int64), 0), (wt.tensor(ids + 1, wt.int64) - 1, 1)):
            for dispatches in (3, 1):  # Narrowing and grouping come first.
                with counted() as cost:
                    total.index_add_(0, index, x)
                assert cost.dispatches == dispatches + checks
                base += summed_rows(data, ids, rows)
                assert_equal(total, base)


@pytest.mark.kernel
@pytest.mark.parametrize("rows", [600, 50_000])
def test_a_new_index_takes_at_most_four_dispatches_and_then_two(rows):
    check_dispatches_with_a_new_index(rows)


@in_new_process(WGTENSOR_TUNING="hardware", WGTENSOR_BASELINE="1")
def test_so_it_does_on_a_gpu():
    check_dispatches_with_a_new_index(600)


@pytest.mark.kernel
def test_a_fused_source_that_loads_fewer_lanes_sums_in_the_same_order():
    def sums(x, index):
        return wt.segment_sum(x.T * 3, index, 9)

    x, index = wt.tensor(random_floats(4, 2000)), wt.tensor(random_ids(9, 2000))
    assert bits(wt.compile(sums)(x, index)) == bits(sums(x, index))
