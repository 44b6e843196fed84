"""When an index error is raised, what it says, and what the op did in the meantime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf, on_device, salvaged

F = wt.nn.functional

# Each takes a vector and three indices.
READS = {
    "index": lambda x, i: x[i],
    "take": wt.take,
    "take_along_dim": lambda x, i: x.take_along_dim(i, 0),
    "gather": lambda x, i: x.gather(0, i),
    "index_select": lambda x, i: x.index_select(0, i),
    "embedding": lambda x, i: F.embedding(i, x[:, None])[:, 0],
}

# Each writes 1 in place, into zeros, at three different indices.
WRITES = {
    "index_put (subscript)": lambda x, i: x.__setitem__(i, wt.ones(3)),
    "put": lambda x, i: x.put_(i, wt.ones(3)),
    "index_put": lambda x, i: x.index_put_((i,), wt.ones(3), accumulate=True),
    "index_fill": lambda x, i: x.index_fill_(0, i, 1),
    "scatter": lambda x, i: x.scatter_(0, i, wt.ones(3)),
    "scatter_add": lambda x, i: x.scatter_add_(0, i, wt.ones(3)),
    "scatter_reduce": lambda x, i: x.scatter_reduce_(0, i, wt.ones(3), "amax"),
    "index_add": lambda x, i: x.index_add_(0, i, wt.ones(3)),
    "index_copy": lambda x, i: x.index_copy_(0, i, wt.ones(3)),
    "index_reduce": lambda x, i: x.index_reduce_(0, i, wt.ones(3), "amax"),
}

WRAPPING = {
    "index",
    "take",
    "take_along_dim",
    "index_fill",
    *(name for name in WRITES if "put" in name),
}
OPS = READS | WRITES


def five():
    return floats([10, 20, 30, 40, 50])


def bad_indices(name):
    return [5, 2**31 - 1, -(2**31), -6 if name in WRAPPING else -1]


def assert_describes(raised, name, index):
    message = str(raised.value)
    assert message.startswith(name.split()[0])
    assert f"index {index} " in message
    assert message.endswith(("size 5", "5 elements"))


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("form", [list, np.array, wt.tensor])
def test_index_known_to_the_host_fails_at_the_call(name, form):
    x = five()
    for bad in bad_indices(name):
        with pytest.raises(IndexError) as raised:
            OPS[name](x, form([0, bad, 2]))
        assert_describes(raised, name, bad)
    assert_equals(x, [10, 20, 30, 40, 50])


@pytest.mark.parametrize("name", OPS)
def test_host_index_that_would_wrap_into_range_is_an_index_error(name):
    with pytest.raises(IndexError, match=str(2**32 + 1)):
        OPS[name](five(), np.array([0, 2**32 + 1, 2]))


@pytest.mark.kernel
@pytest.mark.parametrize("name", READS)
def test_bad_read_on_the_device_gives_zero_and_is_raised(name):
    for bad in bad_indices(name):
        later = READS[name](five(), on_device([4, bad, 0])) + 1
        with pytest.raises(IndexError) as raised:
            later.numpy()
        assert_describes(raised, name, bad)
        assert_equals(salvaged(later), [51, 1, 11])


@pytest.mark.kernel
@pytest.mark.parametrize("name", WRITES)
def test_bad_write_on_the_device_is_dropped_and_is_raised_once(name):
    for bad in bad_indices(name):
        x = wt.zeros(5)
        WRITES[name](x, on_device([3, bad, 1]))
        with pytest.raises(IndexError) as raised:
            wt.synchronize()
        assert_describes(raised, name, bad)
        assert_equals(x, [0, 1, 0, 1, 0])


@pytest.mark.parametrize("name", sorted(WRAPPING))
def test_negative_index_wraps_on_the_device(name):
    wrapped, plain = wt.zeros(5), wt.zeros(5)
    if name in READS:
        wrapped, plain = (READS[name](five(), on_device(i)) for i in ([-1, -5, 1], [4, 0, 1]))
    else:
        WRITES[name](wrapped, on_device([-1, -5, 1]))
        WRITES[name](plain, on_device([4, 0, 1]))
    assert_equals(wrapped, plain.numpy())
    assert plain.count_nonzero().item() == 3


@pytest.mark.parametrize("read", [repr, float, np.asarray, wt.Tensor.item, wt.Tensor.tolist])
def test_any_read_of_any_tensor_raises(read):
    unrelated = wt.ones(()) + 1
    five()[on_device([9])]
    with pytest.raises(IndexError):
        read(unrelated)


def test_only_the_first_error_is_raised():
    five().gather(0, on_device([7]))
    five().index_select(0, on_device([8]))
    with pytest.raises(IndexError, match=r"gather.*7"):
        wt.synchronize()
    wt.synchronize()


@pytest.mark.parametrize("name", ["index_select", "index_add", "scatter"])
def test_every_use_of_one_bad_index_is_reported(name):
    index = on_device([0, 7, 2])
    for _ in range(3):
        OPS[name](five(), index)
        with pytest.raises(IndexError, match=name):
            wt.synchronize()


def test_each_axis_is_checked_on_its_own():
    x = wt.arange(12.0).reshape(3, 4)
    out = x[on_device([0, 1]), on_device([5, 1])]
    with pytest.raises(IndexError, match=r"index 5 .*size 4"):
        wt.synchronize()
    assert_equals(salvaged(out), [0, 5])
    x[on_device([1]), on_device([-5])] = -1
    with pytest.raises(IndexError, match=r"index -5 .*size 4"):
        wt.synchronize()
    assert_equals(x, np.arange(12).reshape(3, 4))


def test_index_into_an_empty_axis_on_the_device():
    with pytest.raises(IndexError, match="size 0"):
        wt.zeros(0, 2)[on_device([0])].numpy()


def test_bad_read_sends_no_gradient():
    x = leaf([1, 2, 3])
    x[on_device([2, 3])].backward(floats([5, 7]))
    with pytest.raises(IndexError):
        wt.synchronize()
    assert_equals(salvaged(x.grad), [0, 0, 5])


def test_index_that_was_written_to_is_judged_by_its_new_values():
    index = wt.tensor([0, 9])
    index[1] = 1
    assert_equals(five()[index], [10, 20])
    index += 4
    with pytest.raises(IndexError, match="5"):
        five()[index].numpy()


def test_slice_of_an_index_is_judged_by_its_own_values():
    assert_equals(five()[wt.tensor([0, 1, 9])[:2]], [10, 20])


def test_error_goes_to_the_thread_that_made_the_call():
    with ThreadPoolExecutor(1) as worker:
        worker.submit(lambda: five()[on_device([9])]).result()
        wt.synchronize()
        assert_equals(five() + 1, [11, 21, 31, 41, 51])
        with pytest.raises(IndexError, match="9"):
            worker.submit(wt.synchronize).result()


@pytest.mark.parametrize("ordered", [False, True])
def test_segment_id_that_is_too_large_is_dropped_and_reported(ordered):
    out = wt.segment_sum(floats([1, 2, 4]), on_device([0, 1, 7]), 2, ordered)
    with pytest.raises(IndexError, match=r"segment_sum.*7.*2"):
        wt.synchronize()
    assert_equals(salvaged(out), [1, 2])


@pytest.mark.parametrize("ids", [[1, 0, 1], [1, -1, 0]], ids=["adjacent", "across padding"])
def test_unsorted_ids_are_timed_like_an_index_error(ids):
    with pytest.raises(ValueError, match=r"segment_max.*sorted"):
        wt.segment_max(wt.ones(3), ids, 2, indices_are_sorted=True)
    wt.segment_max(wt.ones(3), on_device(ids), 2, indices_are_sorted=True)
    with pytest.raises(ValueError, match=r"segment_max.*sorted"):
        wt.synchronize()


@pytest.mark.parametrize(
    ("kind", "values"),
    [("lengths", [2, 5]), ("lengths", [4, -1]), ("offsets", [0, 2, 1, 3]), ("offsets", [0, 9])],
)
def test_bad_segment_boundaries_on_the_device_are_reported(kind, values):
    with pytest.raises((ValueError, IndexError), match="segment_reduce"):
        wt.segment_reduce(wt.ones(3), "sum", **{kind: on_device(values)}).numpy()


def test_masked_scatter_with_too_short_a_source_is_reported():
    with pytest.raises((ValueError, IndexError), match="masked_scatter"):
        wt.zeros(3).masked_scatter(wt.ones(3) > 0, wt.ones(2)).numpy()
