"""`segment_matmul` across its tiles, and what it costs."""

import numpy as np

import wgtensor as wt
from tests.gpu.support import assert_equal, counted, whole_numbers
from tests.ops.table.segments import segment_matmul


def step(x, offsets, matrices):
    leaves = [wt.tensor(each, requires_grad=True) for each in (x, matrices)]
    g, pointers = wt.tensor(whole_numbers(len(x), matrices.shape[2], seed=1)), wt.tensor(offsets)
    with counted() as forward:
        out = wt.segment_matmul(leaves[0], pointers, leaves[1])
    return out, g.numpy(), *wt.autograd.grad(out, leaves, g), forward


def test_skewed_segments_cost_what_their_data_needs():
    x, counts = whole_numbers(2000, 4), []
    for segments in (2, 20, 400):
        cuts = np.sort(np.random.default_rng(0).integers(0, 500, segments - 1))
        offsets, matrices = np.int32([0, *cuts, 2000]), whole_numbers(segments, 4, 4)
        out, g, of_x, of_matrices, forward = step(x, offsets, matrices)
        assert_equal(out, segment_matmul(x, offsets, matrices))
        assert_equal(of_x, segment_matmul(g, offsets, matrices.swapaxes(1, 2)))
        assert_equal(of_matrices, [x[at].T @ g[at] for at in map(slice, offsets, offsets[1:])])
        assert forward.peak_bytes < 10 * (x.nbytes + matrices.nbytes)
        counts.append(forward.dispatches)
    assert len(set(counts)) == 1, counts


def test_a_nan_stays_in_its_segment():
    x, matrices = whole_numbers(7, 4), whole_numbers(3, 4, 4)
    x[2] = matrices[1] = np.nan
    out, _, of_x, of_matrices, _ = step(x, np.int32([0, 2, 3, 7]), matrices)
    for found, expected in ((out, [2]), (of_x, [2]), (of_matrices.flatten(1), [1])):
        assert np.isnan(found.numpy()).any(1).nonzero()[0].tolist() == expected
