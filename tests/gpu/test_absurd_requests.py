"""A request that can never be met is refused before anything is allocated or queued."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import counted
from wgtensor.gpu import device

HUGE = 10**12
TOO_LARGE = {
    "zeros": lambda x, ids: wt.zeros(HUGE),
    "ones": lambda x, ids: wt.ones(2**32, 2**32, 2**32),
    "empty": lambda x, ids: wt.empty(device.get().max_buffer // 4 + 1),
    "arange": lambda x, ids: wt.arange(0.0, HUGE),
    "linspace": lambda x, ids: wt.linspace(0, 1, HUGE),
    "eye": lambda x, ids: wt.eye(10**6),
    "rand": lambda x, ids: wt.rand(HUGE),
    "randperm": lambda x, ids: wt.randperm(2**31 - 1),
    "tensor": lambda x, ids: wt.tensor(np.broadcast_to(0.0, HUGE)),
    "segment_sum": lambda x, ids: wt.segment_sum(x, ids, num_segments=2**40),
    "segment_mean": lambda x, ids: wt.segment_mean(x, ids, num_segments=2**40),
    "segment_softmax": lambda x, ids: wt.segment_softmax(x, ids, num_segments=2**40),
    "one_hot": lambda x, ids: wt.nn.functional.one_hot(ids, 2**40),
    "bincount": lambda x, ids: wt.bincount(ids, minlength=2**40),
    "nonzero_static": lambda x, ids: wt.nonzero_static(x, size=2**40),
    "repeat_interleave": lambda x, ids: x.repeat_interleave(HUGE),
    "tile": lambda x, ids: x.tile((HUGE,)),
    "pad": lambda x, ids: wt.nn.functional.pad(x, (0, HUGE)),
    "add": lambda x, ids: wt.add(x[:1].expand(10**6, 1), x[:1].expand(10**6)),
    "matmul": lambda x, ids: wt.matmul(x.expand(10**6, 3), x.expand(10**6, 3).T),
    "expand": lambda x, ids: x.expand(HUGE, 3).sum(),
    "index_select": lambda x, ids: x[:2].expand(10**9, 2).index_select(1, ids),
}
RANK_NINE = {
    "zeros": lambda x, ids: wt.zeros((1,) * 9),
    "tensor": lambda x, ids: wt.tensor(np.zeros((1,) * 9)),
    "reshape": lambda x, ids: x.reshape((1,) * 8 + (3,)),
    "expand": lambda x, ids: x.expand((1,) * 8 + (3,)),
    "stack": lambda x, ids: wt.stack([x.view((1,) * 7 + (3,))] * 2),
}


def assert_refused_at_no_cost(request, kind, message):
    # The index is int32, since an int64 one is narrowed before the result's size is known.
    x, ids = wt.tensor([1.0, 2.0, 3.0]), wt.tensor([0, 1, 1], wt.int32)
    with counted() as cost, pytest.raises(kind, match=message):
        request(x, ids)
    assert (cost.peak_bytes, cost.dispatches) == (0, 0)
    assert (x + ids).tolist() == [1, 3, 4]


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large(name):
    assert_refused_at_no_cost(TOO_LARGE[name], wt.OutOfMemoryError, f"^{name}: .*limit")


@pytest.mark.parametrize("name", RANK_NINE)
def test_rank_nine(name):
    assert_refused_at_no_cost(RANK_NINE[name], ValueError, f"^{name}: .*rank 9")


def test_out_of_memory_is_a_memory_error():
    assert issubclass(wt.OutOfMemoryError, MemoryError)
