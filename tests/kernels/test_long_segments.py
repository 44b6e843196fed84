"""Work that one loop could not finish on drivers that stop loops after 65,535 iterations."""

import itertools

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import (
    EXHAUSTIVE,
    assert_close,
    assert_equal,
    counted,
    random_floats,
    whole_numbers,
)


def power_law(size):
    lengths = np.minimum(np.random.default_rng(0).zipf(1.5, size), size // 2)
    lengths = lengths[: lengths.cumsum().searchsorted(size) + 1]
    return np.repeat(np.arange(len(lengths)), lengths)[:size]


SORTED_IDS = {
    "one segment": lambda size: np.zeros(size, int),
    "segments of one": np.arange,
    "power law": power_law,
}
LONG = list(itertools.product(SORTED_IDS, [False, True]))
VERY_LONG = [("one segment", True), ("segments of one", True), ("power law", False)]


@pytest.mark.parametrize(
    ("size", "lengths", "ordered"),
    [pytest.param(140_003, *case, marks=pytest.mark.kernel) for case in LONG]
    + [
        pytest.param(5_000_000, *case, marks=pytest.mark.slow)
        for case in (LONG if EXHAUSTIVE else VERY_LONG)
    ],
)
def test_sum_maximum_and_gradient(size, lengths, ordered):
    ids, data = SORTED_IDS[lengths](size), whole_numbers(size)
    starts = np.flatnonzero(np.diff(ids, prepend=-1))
    data[-1] = 9
    sums, peaks = np.add.reduceat(data, starts), np.maximum.reduceat(data, starts)
    if not ordered:
        order = np.random.default_rng(1).permutation(size)
        ids, data = ids[order], data[order]
    x, index = wt.tensor(data, requires_grad=True), wt.tensor(ids)
    found = wt.segment_sum(x, index, len(starts), indices_are_sorted=ordered)
    found.backward(wt.tensor(sums))
    assert_equal(found, sums)
    assert_equal(x.grad, sums[ids])
    assert_equal(wt.segment_max(x, index, len(starts), indices_are_sorted=ordered), peaks)


@pytest.mark.kernel
def test_product_of_one_long_segment_and_its_gradient():
    signs = np.sign(whole_numbers(140_003))
    x = wt.tensor(signs, requires_grad=True)
    product = wt.segment_prod(x, np.zeros(len(signs), int), 1)
    product.sum().backward()
    assert_equal(product, [signs.prod()])
    assert_equal(x.grad, signs.prod() * signs)


@pytest.mark.kernel
def test_long_runs_given_by_lengths():
    lengths, data = np.array([70_001, 0, 1, 140_003]), whole_numbers(210_005)
    sums = wt.segment_reduce(wt.tensor(data), "sum", lengths=wt.tensor(lengths))
    assert_equal(sums, np.bincount(np.repeat(np.arange(4), lengths), data))


@pytest.mark.kernel
def test_long_gap_between_used_segments():
    sums = wt.segment_sum(wt.ones(70_000), np.repeat([0, 200_002], 35_000), 200_003)
    assert_equal(sums, np.bincount([0, 200_002]) * 35_000)


@pytest.mark.kernel
def test_contended_writes_to_one_element():
    index, counting = wt.zeros(140_003, dtype=wt.int32), wt.arange(140_003, dtype=wt.int32)
    one = wt.zeros(1, dtype=wt.int32)
    assert one.scatter(0, index, counting).item() == 140_002
    assert one.scatter_add(0, index, wt.ones_like(index)).item() == 140_003


@pytest.mark.kernel
def test_long_axis_in_the_other_kernels():
    data = random_floats(140_003)
    x = wt.tensor(data)
    assert wt.ones(140_003).sum().item() == 140_003
    assert_equal(x.argsort(stable=True), data.argsort(kind="stable"))
    assert_equal((x > 0).nonzero(), np.argwhere(data > 0))
    assert_close(x.log_softmax(0), data - np.logaddexp.reduce(data.astype(float)))


@pytest.mark.kernel
def test_sums_use_a_tree():
    # Added one by one, these tenths would be off by about 1%.
    x, exact = wt.full((2**20,), 0.1), 2**20 * float(np.float32(0.1))
    ids = wt.zeros(2**20, dtype=wt.int32)
    for total in (x.sum(), wt.segment_sum(x, ids, 1, indices_are_sorted=True), x.cumsum(0)[-1]):
        assert total.item() == pytest.approx(exact, rel=1e-5)


def test_cost_does_not_depend_on_how_ids_collide():
    x, costs = wt.ones(20_000), set()
    for ids in (np.zeros(20_000, int), np.arange(20_000), power_law(20_000)):
        index = wt.tensor(ids)
        with counted() as cost:
            wt.segment_sum(x, index, 20_000)
        costs.add((cost.dispatches, cost.peak_bytes))
    ((_, peak_bytes),) = costs
    assert peak_bytes < 10 * 4 * 20_000
