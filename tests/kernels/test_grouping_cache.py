"""An index is sorted once, and its cached grouping is used only where it is right."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    active_bytes,
    assert_equal,
    counted,
    random_ids,
    summed_rows,
    whole_numbers,
)
from tests.ops.compare import salvaged
from wgtensor.kernels.derived import MAX_DERIVED

DATA, IDS = whole_numbers(1000, 4), random_ids(50, 1000)


def sorting_cost(call):
    """How many dispatches the first call makes that the second and the third do not."""
    counts = []
    for _ in range(3):
        with counted() as cost:
            call()
        counts.append(cost.dispatches)
    assert counts[1] == counts[2]
    return counts[0] - counts[1]


def test_second_scatter_skips_the_sort():
    x, index = wt.tensor(DATA), wt.tensor(IDS)
    assert sorting_cost(lambda: wt.segment_sum(x, index, 50)) == 1


def test_ops_widths_aliases_and_gradients_share_one_grouping():
    x, index = wt.tensor(DATA), wt.tensor(IDS)
    table = wt.ones(50, 4, requires_grad=True)
    wt.segment_sum(x, index, 50)
    uses = [
        lambda: wt.segment_max(x[:, 0], index, 50),
        lambda: wt.zeros(50, 4).index_add(0, index.clone(), x),
        lambda: wt.zeros(50, 4).scatter_add(0, index[:, None].expand(1000, 4), x),
        lambda: wt.autograd.grad(table.index_select(0, index), table, x),
    ]
    assert [sorting_cost(use) for use in uses] == [0, 0, 0, 0]


def test_rows_of_an_edge_list_each_keep_a_grouping():
    x, edges = wt.tensor(DATA), wt.tensor(np.stack([IDS, IDS[::-1]]))
    for row in range(2):
        assert_equal(wt.segment_sum(x, edges[row], 50), summed_rows(DATA, edges[row].numpy(), 50))
    assert sorting_cost(lambda: [wt.segment_sum(x, edges[row], 50) for row in range(2)]) == 0


def test_layout_and_row_count_are_part_of_the_key():
    x, index = wt.tensor(DATA), wt.tensor(IDS)
    for part in np.s_[:, ::-1, :500, 500:, ::2]:
        for rows in (50, 51):
            sums = wt.segment_sum(x[part], index[part], rows)
            assert_equal(sums, summed_rows(DATA[part], IDS[part], rows), (part, rows))


def test_rule_for_negative_indices_is_part_of_the_key():
    x, index = wt.tensor([1.0, 2.0, 4.0]), wt.tensor([0, -1, 1])
    for _ in range(2):
        assert wt.segment_sum(x, index, 2).tolist() == [1, 4]
        assert wt.zeros(2).index_put((index,), x, accumulate=True).tolist() == [1, 6]


WRITES = {
    "slice": lambda index: index.__setitem__(slice(0, 300), 7),
    "rows": lambda index: index.__setitem__([3, 500, 999], wt.tensor([1, 2, 3])),
    "view": lambda index: index.view(10, 100)[4].fill_(0),
    "index_add_": lambda index: index.index_add_(0, [0], 49 - index[:1]),
    "compiled": wt.compile(lambda index: index.copy_(49 - index)),
}


@pytest.mark.parametrize("write", WRITES)
def test_write_to_the_index_drops_its_grouping(write):
    x, index = wt.tensor(DATA), wt.tensor(IDS)
    for _ in range(2):
        wt.segment_sum(x, index, 50)
        WRITES[write](index)
        assert_equal(wt.segment_sum(x, index, 50), summed_rows(DATA, index.numpy(), 50))


def test_recycled_buffer_forgets_its_grouping():
    x = wt.tensor(DATA)
    for seed in range(8):
        ids = random_ids(50, 1000, seed=seed)
        assert_equal(wt.segment_sum(x, wt.tensor(ids), 50), summed_rows(DATA, ids, 50))


def test_every_use_of_a_bad_index_is_reported():
    x, index = wt.tensor(DATA), wt.tensor(IDS) + 1
    kept = IDS < 49
    for _ in range(3):
        sums = wt.segment_sum(x, index, 50)
        with pytest.raises(IndexError, match=r"segment_sum.* 50"):
            wt.synchronize()
        assert_equal(salvaged(sums), summed_rows(DATA[kept], IDS[kept] + 1, 50))


def test_groupings_are_bounded_and_die_with_the_index():
    x, before = wt.tensor(DATA), active_bytes()
    index, held = wt.tensor(IDS), []
    for rows in range(50, 63):
        wt.segment_sum(x, index, rows)
        held.append(wt.memory.stats().active_bytes)
    assert held[0] < held[MAX_DERIVED] == held[-1]
    del index
    assert active_bytes() == before
