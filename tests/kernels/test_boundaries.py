"""Sizes just below, at and above each point where a kernel splits its work or changes variant."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    assert_close,
    assert_equal,
    random_floats,
    random_ids,
    summed_rows,
    whole_numbers,
)
from wgtensor.gpu.grid import MAX_WORKGROUPS
from wgtensor.kernels import bitonic, grouping, scatter, selection, sort, teams, tuning

pytestmark = pytest.mark.kernel

FANOUT = tuning.SEGMENT_FANOUT


def around(*boundaries, step=1):
    sizes = {boundary + offset for boundary in boundaries for offset in (-step, 0, step)}
    return sorted(size for size in sizes if size > 0)


@pytest.fixture
def tuned():
    return tuning.current()


def test_elementwise(tuned):
    for size in around(1, 4, 64, tuned.workgroup, 4 * tuned.workgroup):
        data = whole_numbers(2 * size)
        x = wt.tensor(data)
        assert_equal(wt.tensor(data[:size]) + 1, data[:size] + 1, size)
        assert_equal(x[:size] + x[size:], data[:size] + data[size:], size)
        assert_equal(x[::2] + x[::-2], data[::2] + data[::-2], size)


def test_grid_too_long_for_one_dispatch(tuned):
    sizes = around(MAX_WORKGROUPS * tuned.workgroup)
    counting = wt.arange(sizes[-1], dtype=wt.int32)
    for size in sizes:
        copied = counting[:size][::-1] + 1
        assert_equal(copied, np.arange(size, 0, -1, np.int32), size)


@pytest.mark.parametrize("op", ["sum", "amax"])
def test_reduction_of_rows(tuned, op):
    chunk = tuned.reduce_chunk
    vector_lengths = around(4 * chunk, 4 * chunk**2, 16 * chunk**2, step=4)
    for length in around(chunk, chunk**2, chunk * tuned.team) + vector_lengths:
        data = whole_numbers(3, length)
        data[0, 0], data[1, -1], data[2, length // 2] = 7, 8, 9
        assert_equal(getattr(wt, op)(wt.tensor(data), 1), getattr(np, op)(data, 1), length)


@pytest.mark.parametrize("width", [3, 4, 68])
def test_reduction_of_columns(tuned, width):
    for length in around(tuned.reduce_chunk, tuned.reduce_chunk**2, tuned.reduce_chunk**3):
        data = whole_numbers(length, width)
        assert_equal(wt.tensor(data).sum(0), data.sum(0), length)


def test_argmax_gives_the_first_of_ties_in_different_chunks(tuned):
    for length in around(tuned.reduce_chunk, tuned.reduce_chunk**2):
        data = whole_numbers(2, length)
        data[0, [length // 2, -1]] = data[1, -1] = 9
        assert_equal(wt.tensor(data).argmax(1), [length // 2, length - 1], length)


def test_scan_and_its_reverse(tuned):
    for length in around(tuned.scan_chunk, tuned.scan_chunk**2, tuned.scan_chunk**3):
        data, upstream = whole_numbers(2, length), whole_numbers(2, length, seed=1)
        x = wt.tensor(data, requires_grad=True)
        sums = x.cumsum(1)
        sums.backward(wt.tensor(upstream))
        assert_equal(sums, data.cumsum(1), length)
        assert_equal(x.grad, upstream[:, ::-1].cumsum(1)[:, ::-1], length)


def test_scan_across_rows(tuned):
    for length in around(tuned.scan_chunk, tuned.scan_chunk**2, 4096):
        for width in (3, teams.NEIGHBOURS):
            data = random_ids(100, 2, length, width)
            assert_equal(wt.tensor(data).cumsum(1, dtype=wt.int32), data.cumsum(1), length)


def test_recurrence_behind_product_gradients(tuned):
    for length in around(tuned.scan_chunk, tuned.scan_chunk**2, 4096):
        signs, upstream = np.sign(whole_numbers(length)), whole_numbers(length, seed=1)
        x = wt.tensor(signs, requires_grad=True)
        x.cumprod(0).backward(wt.tensor(upstream))
        assert_equal(x.grad, (signs.cumprod() * upstream)[::-1].cumsum()[::-1] * signs, length)


def test_stable_sort(tuned):
    block = tuned.sort_chunk * tuned.team
    for length in around(2, tuning.RANK_SORT_LENGTH, 256, 512, bitonic.LONGEST, block, 2 * block):
        data = random_floats(40)[random_ids(40, 3, length)]
        values, order = wt.tensor(data).sort(dim=1, stable=True)
        assert_equal(order, data.argsort(1, kind="stable"), length)
        assert_equal(values, np.sort(data, 1), length)


def test_sort_of_many_blocks():
    for length in (*around(sort.SUMMED_BLOCKS * 1024)[1:], sort.FEW_BLOCKS * 4096 + 1):
        keys = random_ids(2**20, length) * 2047
        assert_equal(wt.tensor(keys).argsort(), keys.argsort(kind="stable"), length)


def with_ties_and_extremes(*shape):
    values = np.append(random_floats(shape[-1] // 8 + 1), [np.nan, np.inf, -np.inf, 0.0])
    return values.astype(np.float32)[random_ids(len(values), *shape)]


@pytest.mark.parametrize("k", [1, 5, 16, 64, 65, 1024, 1025])
def test_topk(k):
    for length in around(k + 2, bitonic.LONGEST, selection.FEW_SPAN) + [20_001]:
        data = with_ties_and_extremes(3, length)
        order = wt.tensor(data).topk(k, largest=False).indices
        assert_equal(order, data.argsort(1, kind="stable")[:, :k], length)


def test_topk_of_keys_that_look_like_padding():
    for dtype in (wt.int32, wt.int64):
        lowest = wt.full((5000,), dtype.lowest, dtype=dtype)
        assert lowest.topk(7).indices.tolist() == list(range(7))


def test_kthvalue(tuned):
    for length in around(tuned.radix_select_length, 4 * selection.SELECT_BLOCK):
        data = with_ties_and_extremes(2, length)
        order = data.argsort(1, kind="stable")
        for k in (1, length // 3, length):
            assert_equal(wt.tensor(data).kthvalue(k).indices, order[:, k - 1], (length, k))


def test_median_of_more_blocks_than_one_invocation_adds_up(monkeypatch):
    monkeypatch.setattr(selection, "SELECT_BLOCK", 256)
    data = random_ids(1000, 2, 70_001)
    assert_equal(wt.tensor(data).median(1).indices, data.argsort(1, kind="stable")[:, 35_000])


def test_search():
    for length in around(2, 64, 1024):
        edges, needles = (
            np.sort(random_ids(length, length)),
            np.arange(-1, length + 1, dtype=np.int32),
        )
        for side in ("left", "right"):
            found = wt.searchsorted(wt.tensor(edges), wt.tensor(needles), right=side == "right")
            assert_equal(found, edges.searchsorted(needles, side), length)


def test_softmax(tuned):
    chunk = tuned.team * tuned.softmax_chunk
    for length in around(4, 64, chunk) + around(16, 256, 4 * chunk, step=4) + [8 * chunk + 3]:
        data = random_floats(9, length)
        data[0, -1] = 200  # It overflows if the maximum misses it.
        logs = data - np.logaddexp.reduce(data.astype(float), 1, keepdims=True)
        assert_close(wt.tensor(data).log_softmax(1), logs, 2e-5)
        assert_close(wt.tensor(data.T).T.log_softmax(1), logs, 2e-5)
        assert_close(wt.tensor(data).softmax(1) * length, np.exp(logs) * length, 1e-4)


def test_softmax_with_a_chunk_that_is_all_masked(tuned):
    data = np.full((2, 3 * tuned.team * tuned.softmax_chunk + 1), -np.inf, np.float32)
    data[0, -2:] = 5
    weights = wt.tensor(data).softmax(1).numpy()
    assert weights[0].tolist() == [0] * (len(data[0]) - 2) + [0.5, 0.5]
    assert np.isnan(weights[1]).all()


def test_softmax_of_long_rows_keeps_small_weights_and_spreads_nan(tuned):
    length = 3 * tuned.team * tuned.softmax_chunk + 1
    data = np.tile(np.linspace(-70, 0, length, dtype=np.float32), (3, 1))
    data[1, 5], data[2, -9] = np.nan, np.inf
    weights, exact = wt.tensor(data).softmax(1).numpy(), np.exp(data[0].astype(float))
    np.testing.assert_allclose(weights[0], exact / exact.sum(), rtol=2e-5)
    assert np.isnan(weights[1:]).all()


def ids_with_a_run(before, length, ordered):
    """Segment 1 has `length` members, and starts at `before` once the ids are sorted."""
    ids = np.repeat([0, 1, 3], [before, length, 5])
    return ids if ordered else np.random.default_rng(length).permutation(ids)


@pytest.mark.parametrize("ordered", [False, True])
def test_segment_that_starts_and_ends_around_each_level_of_the_tree(ordered):
    for before in (0, 1, FANOUT - 1, FANOUT**2):
        for length in around(FANOUT, 2 * FANOUT, FANOUT**2, FANOUT**3):
            ids = ids_with_a_run(before, length, ordered)
            data = whole_numbers(len(ids))
            sums = wt.segment_sum(wt.tensor(data), wt.tensor(ids), 4, indices_are_sorted=ordered)
            assert_equal(sums, np.bincount(ids, data, 4), (before, length))


def test_counts_at_which_the_grouping_and_the_tree_change():
    top = scatter.TOP_BLOCKS * FANOUT
    for count in around(2 * FANOUT, scatter.LONGEST_WALK, sort.LONGEST_COUNTED, top, top * FANOUT):
        ids, data = ids_with_a_run(1, count - 6, ordered=False), whole_numbers(count)
        sums = wt.segment_sum(wt.tensor(data), wt.tensor(ids), 4)
        assert_equal(sums, np.bincount(ids, data, 4), count)


def test_extremes_and_last_writers_at_the_ends_of_a_segment():
    for length in around(FANOUT, FANOUT**2):
        ids = ids_with_a_run(1, length, ordered=False)
        rising = np.arange(len(ids), dtype=np.float32)
        firsts, lasts = zip(*[np.flatnonzero(ids == n)[[0, -1]] for n in (0, 1, 3)])
        x, index = wt.tensor(rising), wt.tensor(ids)
        assert_equal(wt.segment_max(x, index, 4)[[0, 1, 3]], lasts, length)
        assert_equal(wt.segment_min(x, index, 4)[[0, 1, 3]], firsts, length)
        assert_equal(wt.zeros(4).scatter(0, index, x)[[0, 1, 3]], lasts, length)


def test_row_widths(tuned):
    ids = random_ids(5, 3 * FANOUT + 70)
    for width in around(4, tuned.row_lanes) + [2 * tuned.row_lanes]:
        data = whole_numbers(len(ids), width)
        sums = wt.segment_sum(wt.tensor(data), wt.tensor(ids), 5)
        assert_equal(sums, summed_rows(data, ids, 5), width)
        assert_equal(sums.index_select(0, wt.tensor(ids)), summed_rows(data, ids, 5)[ids], width)


def test_widths_at_which_int32_stops_using_atomics(tuned):
    ids = random_ids(5, 100)
    for width in around(min(tuned.atomic_width, 8)):
        data = random_ids(1000, 100, width)
        totals = wt.zeros(5, width, dtype=wt.int32).index_add(0, ids, data)
        assert_equal(totals, summed_rows(data, ids, 5), width)


@pytest.mark.parametrize("in_place", [False, True])
def test_row_counts_at_which_the_grouping_changes(tuned, in_place):
    # The radix sort gains a pass, or the scatter follows positions and no longer rows.
    radix = 256
    for length in around(tuning.RANK_SORT_LENGTH, bitonic.LONGEST):
        for rows in around(radix, radix**2, grouping.SPARSE_RATIO * length):
            ids, data, base = random_ids(rows, length), whole_numbers(length), whole_numbers(rows)
            ids[: FANOUT + 9], ids[-1] = rows - 1, 0
            op = wt.Tensor.index_add_ if in_place else wt.index_add
            sums = op(wt.tensor(base), 0, wt.tensor(ids), wt.tensor(data))
            assert_equal(sums, base + np.bincount(ids, data, rows), (length, rows))


def test_scatter_with_an_index_for_each_row(tuned):
    for length in around(tuning.RANK_SORT_LENGTH, 512, bitonic.LONGEST):
        ids, data = random_ids(3, 5, length), whole_numbers(5, length)
        sums = wt.zeros(5, 3).scatter_add(1, wt.tensor(ids), wt.tensor(data))
        assert_equal(sums, [np.bincount(*row, 3) for row in zip(ids, data)], length)
