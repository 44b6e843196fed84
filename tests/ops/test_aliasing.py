"""Which results are views, and what a write in place reaches."""

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, tensor32
from tests.ops.selections import WITH_OPERANDS, over
from tests.ops.table import views

READ_ONLY = {
    "expand",
    "expand_as",
    "broadcast_to",
    "broadcast_tensors",
    "as_strided",
    "unfold",
    "meshgrid",
}
# These return their input, or a view of it, when there is nothing to do.
MAY_ALIAS = {"__getitem__", "__pos__", "type_as", "float", "int", "bool"}


def grid():
    return wt.arange(12.0).reshape(3, 4).clone()


@over([op for op in views.OPS if op.name not in READ_ONLY])
def test_writes_pass_both_ways_between_a_view_and_its_base(op):
    sample = op.samples[0]
    first, *rest = sample.draw()
    base = tensor32(first)
    view = op.run(sample, [base, *map(tensor32, rest)])[-1]
    base.neg_()
    assert_equals(view, op.expect(sample, [-first, *rest])[-1])
    view.fill_(9)
    expected = -first
    numbers = np.arange(first.size).reshape(first.shape)
    expected.flat[op.expect(sample, [numbers, *rest])[-1].ravel()] = 9
    assert_equals(base, expected)


@over([op for op in WITH_OPERANDS if op not in views.OPS and op.name not in MAY_ALIAS])
def test_any_other_result_is_row_major_and_its_own(op):
    for sample in op.samples:
        arrays = sample.draw(op.dtypes[0])
        tensors = [tensor32(array.T).permute(tuple(range(array.ndim))[::-1]) for array in arrays]
        results = op.run(sample, tensors)
        # nonzero's columns are views of one tensor, as in PyTorch.
        assert op.name in ("nonzero", "where") or all(out.is_contiguous() for out in results)
        for out in results:
            out.fill_(1)
        for tensor, array in zip(tensors, arrays):
            assert_equals(tensor, array)


def test_reshape_is_a_view_only_where_the_strides_allow():
    base = grid()
    base[:, :2].reshape(3, 2, 1).fill_(-1)
    base.T.reshape(12).fill_(-2)
    base.T.contiguous().fill_(-3)
    assert_equals(base, [[-1, -1, 2, 3], [-1, -1, 6, 7], [-1, -1, 10, 11]])


def test_view_refuses_what_would_need_a_copy():
    with pytest.raises(ValueError, match="view"):
        grid().T.view(12)


def test_strides_are_logical_whatever_a_write_did_to_the_buffer():
    base = grid()
    base.T.copy_(wt.ones(4, 3))
    assert base.is_contiguous()
    assert base.stride() == (4, 1)
    assert base.T[1:].stride() == (1, 4)
    assert base[1:, 2:].storage_offset() == 6
    base.view(12)[5] = 8
    assert base[1, 1].item() == 8


def test_view_decides_by_logical_strides_under_vmap():
    batch = wt.arange(24.0).reshape(3, 2, 4)
    expected = batch.numpy().transpose(1, 0, 2).reshape(2, 12)
    assert_equals(wt.vmap(lambda x: (x + 0).view(12), 1)(batch), expected)
    with pytest.raises(ValueError, match="view"):
        wt.vmap(lambda x: (x + 0).T.view(12), 1)(batch)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:1].expand(3, 4),
        lambda x: x[:1].expand(3, 4).T[1:],
        lambda x: x.as_strided((2, 2), (4, 1)),
        lambda x: x.as_strided((2, 2), (4, 1))[0],
    ],
    ids=["expanded", "view of expanded", "as_strided", "view of as_strided"],
)
def test_read_only_view_sees_writes_and_refuses_them(view):
    base = grid()
    seen = view(base)
    before = seen.numpy()
    with pytest.raises((RuntimeError, ValueError)):
        seen[...] = 0
    assert_equals(base, np.arange(12).reshape(3, 4))
    base += 1
    assert_equals(seen, before + 1)


def test_clone_and_copy_do_not_follow_their_source():
    source = grid()
    cloned, copied = source.clone(), wt.zeros(3, 4).copy_(source)
    source[0] = -1
    cloned[1] = -2
    assert_equals(source[:, 0], [-1, 4, 8])
    assert_equals(cloned[:, 0], [0, -2, 8])
    assert_equals(copied[:, 0], [0, 4, 8])


def test_result_is_not_changed_by_a_later_write_to_its_operand():
    x = floats([1, 2, 3])
    unchanged = [x + 0, x * 1, wt.cat([x]), x.sum(0, keepdim=True), x[[0, 1, 2]], x.flip(0)]
    expected = [[1, 2, 3]] * 3 + [[6], [1, 2, 3], [3, 2, 1]]
    x.index_add_(0, wt.tensor([0]), floats([10]))
    x[1] = 20
    for tensor, values in zip(unchanged, expected):
        assert_equals(tensor, values)


def test_write_to_part_of_a_tensor_that_was_filled():
    x = grid()
    x[...] = 1
    x[1:] = 2
    assert_equals(x[:, 0], [1, 2, 2])


def test_source_index_and_target_may_all_be_one_tensor():
    x = wt.tensor([2, 0, 1])
    x[x] = x
    assert_equals(x, [0, 1, 2])
    y = wt.tensor([1, 1, 0])
    y.scatter_add_(0, y, y)
    assert_equals(y, [1, 3, 0])
    square = grid()[:, :3]
    square.copy_(square.T)
    assert_equals(square, np.arange(12).reshape(3, 4)[:, :3].T)


def test_write_that_would_grow_the_target_is_refused():
    x = floats([1, 2, 3])
    with pytest.raises(ValueError, match=r"2, 3"):
        x += wt.ones(2, 3)
    assert_equals(x, [1, 2, 3])


def test_write_keeps_the_dtype_of_the_target():
    x = wt.tensor([1, 2, 3], wt.int32)
    x[0] = 7.9
    x[1:] = floats([-2.9, 4.5])
    assert x.dtype is wt.int32
    assert_equals(x, [7, -2, 4])


def test_rank_eight():
    array = np.arange(2**8).reshape((2,) * 8)
    order = (7, 0, 6, 1, 5, 2, 4, 3)
    x = wt.tensor(array)
    x.permute(order)[1, ..., 0] += 1000
    array.transpose(order)[1, ..., 0] += 1000
    assert_equals((x.permute(order) + x).sum((1, 6)), (array.transpose(order) + array).sum((1, 6)))
