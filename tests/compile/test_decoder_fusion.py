"""The fusions that a decoder's layer needs. Each gives eager's bits, in no more memory."""

import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from tests.gpu.support import bits, counted, random_floats, random_ids
from wgtensor.kernels import tuning

pytestmark = pytest.mark.kernel


def tensors(*shapes):
    return [wt.tensor(random_floats(*shape, seed=seed)) for seed, shape in enumerate(shapes)]


def compiled_cost(function, *args):
    compiled = wt.compile(function)
    with counted() as eager:
        expected = function(*args)
    with counted() as cost:
        found = compiled(*args)
    assert found.shape == expected.shape and bits(found.float()) == bits(expected.float())
    assert cost.peak_bytes <= eager.peak_bytes
    return cost


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)


@pytest.mark.parametrize("dtype", [wt.float32, wt.bfloat16])
def test_a_norm_that_is_written_out_is_one_dispatch(dtype):
    for width in (8, 256):
        x, weight = (each.to(dtype) for each in tensors((3, 5, width), (width,)))
        x[0, 0] *= 1e19  # The sum of its squares overflows.
        assert compiled_cost(rms_norm, x, weight).dispatches == 1


def test_a_row_of_several_chunks_takes_separate_kernels():
    tuned = tuning.current()
    width = 4 * tuned.team * tuned.reduce_chunk + 4
    assert compiled_cost(rms_norm, *tensors((2, width), (width,))).dispatches > 1


@pytest.mark.parametrize(
    "function, dispatches",
    [
        (lambda x, y: x / x.sum((0, 2))[:, None], 1),
        (lambda x, y: x - x.amax(2, keepdim=True), 1),
        (lambda x, y: x - x.sum(2)[:, None], 2),  # Each total goes to a column, not to its row.
        (lambda x, y: x - y.sum(2, keepdim=True), 2),
    ],
)
def test_a_total_is_spread_only_over_its_own_row(function, dispatches):
    assert compiled_cost(function, *tensors((3, 7, 7), (3, 7, 7))).dispatches == dispatches


def test_centred_rows_are_not_stored_for_the_sake_of_a_total():
    (x,) = tensors((512, 64))
    assert compiled_cost(lambda x: (x - x.mean(1, keepdim=True)).sum(0), x).peak_bytes < x.numel()


def test_a_sum_of_gathered_rows_keeps_its_bits():
    compiled_cost(lambda x, ids: x[ids].sum(1), *tensors((9, 48)), wt.tensor(random_ids(9, 20)))


def rotated(x, cos, sin):
    return x * cos + wt.cat([-x[..., 4:], x[..., :4]], -1) * sin


def test_a_concatenation_is_inlined():
    x, cos, sin = tensors((5, 3, 8), (5, 8), (5, 8))
    assert compiled_cost(rotated, x.transpose(0, 1), cos, sin).dispatches == 1

    def padded(x):
        return wt.cat([wt.ones(2, 3, 8), x.flip(0), x[:1]]) * 2

    assert compiled_cost(padded, x).dispatches == 1


def test_a_concatenation_of_small_slices_lets_their_buffers_go():
    def corners(x):
        first = wt.cat([x.cumsum(0)[-1], x[0]]) * 2
        return first + x.cumsum(1)[:2].flatten()

    compiled_cost(corners, *tensors((60, 64)))


def test_repeated_heads_are_not_copied():
    def attend(query, key, value):
        key, value = (x[:, :, None].expand(2, 2, 3, 40, 8).flatten(1, 2) for x in (key, value))
        return F.scaled_dot_product_attention(query, key, value)

    for queries in (1, 20):
        cost = compiled_cost(attend, *tensors((2, 6, queries, 8), *[(2, 2, 40, 8)] * 2))
        assert cost.dispatches == 1 or tuning.current().team == 1


def write(keys, values, length, row):
    at = wt.arange(1) + length
    keys.index_copy_(1, at, row)
    values.index_copy_(1, at, -row)


def test_two_caches_are_written_in_place_after_one_check():
    keys, values, (row,) = wt.zeros(2, 500, 8) + 0, wt.zeros(2, 500, 8) + 0, tensors((2, 1, 8))
    step, length = wt.compile(write), wt.tensor([7])
    with counted() as cost:
        step(keys, values, length, row)
    assert cost.dispatches == 4 and cost.peak_bytes < keys.numel()
    assert wt.equal(keys[:, 7:8], row) and wt.equal(keys, -values) and keys.count_nonzero() == 16
    with pytest.raises(IndexError, match="index 500 is out of range"):
        step(keys, values, length + 493, row)
        wt.synchronize()


def test_one_index_is_checked_against_each_size():
    keys, values, row = wt.zeros(2, 9, 8), wt.zeros(2, 5, 8), wt.ones(2, 1, 8)
    with pytest.raises(IndexError, match="size 5"):
        wt.compile(write)(keys, values, wt.tensor([7]), row)
        wt.synchronize()
