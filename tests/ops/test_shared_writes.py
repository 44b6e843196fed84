"""A write reaches every tensor or array that shares the data, and never only a copy."""

import copy
import operator

import numpy as np
import pytest

import wgtensor as wt
from tests.ops.compare import assert_equals, floats, leaf
from wgtensor import nn


@pytest.mark.parametrize("write", [operator.iadd, operator.imul, operator.ifloordiv, operator.ixor])
def test_an_operator_in_place_changes_a_numpy_view(write):
    array, expected = np.arange(10, 14), np.arange(10, 14)
    view = array[1:3]
    assert write(view, wt.tensor([2, 3])) is view
    write(expected[1:3], np.array([2, 3]))
    assert array.tolist() == expected.tolist()


def test_numpy_leaves_other_operators_to_the_tensor_and_never_writes_to_one():
    x, array = leaf([1, 2]), np.float32([4, 2])
    ((array - x).sum() + (np.float32(3) * x).sum() + array @ x).backward()
    assert_equals(x.grad, [6, 4])
    assert_equals(array > x, [True, False])
    assert np.sqrt(floats([4, 9])).tolist() == [2, 3]
    for write in (lambda: np.add(array, 1, out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(TypeError):
            write()


def assigned(data):
    parameter = nn.Parameter(wt.zeros(2))
    parameter.data = data
    return parameter


@pytest.mark.parametrize("share", [nn.Parameter, assigned, wt.Tensor, copy.copy])
@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[1:3], lambda x: x[::-2]])
def test_writes_pass_both_ways(share, part):
    base, expected = floats([1, 2, 3, 4]), np.float32([1, 2, 3, 4])
    other = share(part(base))
    base += 10
    other.data[0] = -1
    expected += 10
    part(expected)[0] = -1
    assert_equals(base, expected)
    assert_equals(other, part(expected))
    assert not base.requires_grad


def test_tied_parameters_have_their_own_gradients_and_take_both_steps():
    p = nn.Parameter(floats([1, 2]))
    q = nn.Parameter(p.data)
    (p + 2 * q).sum().backward()
    assert (p.grad.tolist(), q.grad.tolist()) == ([1, 1], [2, 2])
    wt.optim.SGD([p, q], lr=1).step()
    assert p.tolist() == q.tolist() == [-2, -1]


@pytest.mark.parametrize("mode", [lambda f: f, wt.compile], ids=["eager", "compiled"])
def test_training_in_flat_buffers(mode):
    weights, grads = floats([1, 2, 3, 4]), wt.zeros(4)
    parameters = [assigned(weights[:2]), assigned(weights[2:])]
    parameters[0].grad, parameters[1].grad = grads[:2], grads[2:]
    optimizer = wt.optim.SGD(parameters, lr=1)

    @mode
    def step():
        optimizer.zero_grad(set_to_none=False)
        (parameters[0] * parameters[1]).sum().backward()
        nn.utils.clip_grad_value_(parameters, 3)
        optimizer.step()

    step()
    assert (weights.tolist(), grads.tolist()) == ([-2, -1, 2, 2], [3, 3, 1, 2])
    step()
    assert (weights.tolist(), grads.tolist()) == ([-4, -3, 4, 3], [2, 2, -2, -1])


def test_new_data_keeps_the_gradient_and_leaves_earlier_views_alone():
    p, flat = nn.Parameter(floats([1, 2])), floats([5, 6, 7])
    p.sum().backward()
    earlier = p.data
    p.data = flat[1:]
    earlier.zero_()
    assert (p.tolist(), p.grad.tolist()) == ([6, 7], [1, 1])


def test_new_data_keeps_a_results_history_through_a_later_write():
    x, flat = leaf([1, 2]), floats([5, 6, 7])
    y = 3 * x
    y.data = flat[1:]
    y[0] = 0
    y.sum().backward()
    assert (x.grad.tolist(), flat.tolist()) == ([0, 3], [5, 0, 7])


def test_deep_copies_and_expanded_views_are_not_shared():
    base = floats([1, 2])
    for other in (copy.deepcopy(nn.Parameter(base)), nn.Parameter(base.expand(2, 2))):
        other.data.zero_()
    assert_equals(base, [1, 2])


@pytest.mark.parametrize("dtype", [wt.int32, wt.uint8], ids=str)
def test_a_view_as_another_dtype_shares_writes(dtype):
    expected = np.float32([1, 2, 3])
    x = wt.tensor(expected)
    bits, expected_bits = x[1:].view(dtype), expected[1:].view(dtype.numpy)
    for floats_, integers in ((x, bits), (expected, expected_bits)):
        floats_[1] = -8
        integers[-1] = 65
    assert_equals(bits, expected_bits)
    assert x.numpy().tobytes() == expected.tobytes()
    with pytest.raises(RuntimeError, match="expanded"):
        x.expand(2, 3).view(dtype)[0] = 0


def test_a_view_as_another_dtype_takes_a_gradient():
    x, raw = wt.ones(2, requires_grad=True), wt.zeros(2, dtype=wt.int32)
    floats = raw.view(wt.float32)
    floats += x * 3
    floats[1] = x[0] * 5
    (floats.sum() + x.sum()).backward()
    assert x.grad.tolist() == [9, 1] and raw.view(wt.float32).tolist() == [3, 5]


def test_a_parameter_trains_inside_a_buffer_of_bytes():
    raw = wt.zeros(8, dtype=wt.uint8)
    weight = wt.nn.Parameter(raw.view(wt.float32))
    weight.sum().backward()
    wt.optim.SGD([weight], lr=2).step()
    assert raw.numpy().view(np.float32).tolist() == weight.tolist() == [-2, -2]


def test_assigned_state_is_shared():
    layer, state = wt.nn.Linear(1, 1), {"weight": wt.ones(1, 1), "bias": wt.ones(1)}
    layer.load_state_dict(state, assign=True)
    layer.weight.data.add_(1)
    assert state["weight"].item() == 2 and not state["weight"].requires_grad


def test_an_array_refuses_a_write_that_would_drop_a_gradient():
    total, x = np.zeros(2, np.float32), wt.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="gradient"):
        total += x * 2
    total += x.detach()
    assert total.tolist() == [1, 1]
