"""A scatter takes few dispatches, even with an index that it has never seen."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import assert_equal, counted, whole_numbers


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
