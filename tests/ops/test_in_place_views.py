"""`unsqueeze_` and its kin: the tensor changes shape, and keeps its data, views and history."""

import pytest

import wgtensor as wt


def test_other_views_keep_their_shape_and_still_share_writes():
    x = wt.arange(6.0).reshape(2, 3).clone()
    row = x[1]
    assert x.t_().unsqueeze_(0).transpose_(1, 2).squeeze_().t_() is x
    x[2, 1] = 9
    assert x.tolist() == [[0, 3], [1, 4], [2, 9]] and row.tolist() == [3, 4, 9]


@pytest.mark.parametrize("is_recorded", [True, False])
def test_gradients_pass_through(is_recorded):
    w = wt.ones(2, 3, requires_grad=True)
    x = w * 2
    with wt.set_grad_enabled(is_recorded):
        x.t_()
    (x * wt.tensor([1.0, 10.0])).sum().backward()
    assert w.grad.tolist() == [[2] * 3, [20] * 3]


def test_a_leaf_changes_only_under_no_grad_and_then_trains():
    w = wt.nn.Parameter(wt.ones(2))
    w.sum().backward()
    with pytest.raises(RuntimeError, match="unsqueeze_: .*leaf"):
        w.unsqueeze_(0)
    with wt.no_grad():
        w.unsqueeze_(0)
    (w * 2).sum().backward()
    wt.optim.SGD([w], lr=1).step()
    assert w.is_leaf and w.tolist() == [[-2, -2]]


def test_a_bad_dim_changes_nothing():
    x = wt.zeros(2)
    with pytest.raises(IndexError, match="unsqueeze_: dim 3"):
        x.unsqueeze_(3)
    assert x.shape == (2,)


def test_compiled_functions_see_the_new_shape():
    kept = wt.ones(2)
    doubled = wt.compile(lambda: (kept * 2).unsqueeze_(0))
    assert doubled().shape == doubled().shape == (1, 2)
    kept.unsqueeze_(1)
    assert doubled().shape == (1, 2, 1)
    widen = wt.compile(lambda x: x.unsqueeze_(0))
    assert widen(widen(kept)) is kept
    assert kept.shape == (1, 1, 2, 1)


def test_a_leaf_keeps_its_hooks_and_their_handles():
    w = wt.ones(1, 2, requires_grad=True)
    handle = w.register_hook(lambda grad: 3 * grad)
    with wt.no_grad():
        w.t_().squeeze_().unsqueeze_(0).transpose_(0, 1)
    w.sum().backward()
    assert w.grad.tolist() == [[3], [3]]
    handle.remove()
    w.sum().backward()
    assert w.grad.tolist() == [[4], [4]]


def test_a_result_keeps_its_hooks_and_retains_a_gradient_of_its_new_shape():
    w = wt.ones(2, 2, requires_grad=True)
    y = (w * 1).unsqueeze_(0)
    y.register_hook(lambda grad: 2 * grad)
    y.retain_grad()
    y.squeeze_().t_().backward(wt.tensor([[1.0, 2.0], [3.0, 4.0]]))
    assert y.grad.tolist() == [[1, 2], [3, 4]] and w.grad.tolist() == [[2, 6], [4, 8]]
