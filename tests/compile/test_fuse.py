"""`compiler.fuse` changes the number of dispatches, and nothing else."""

import pytest

import wgtensor as wt
from tests.gpu.support import counted, in_threads
from wgtensor.compiler import fuse


def test_several_results_share_one_dispatch():
    x = wt.tensor([1.0, 2.0])
    with counted() as cost:
        results = fuse(lambda x: {"a": (x + 1) * x, "b": [(x + 1) * 3]})(x)
    assert cost.dispatches == 1
    assert (results["a"].tolist(), results["b"][0].tolist()) == ([2, 6], [6, 9])


def test_a_parameter_that_it_closes_over_gets_its_gradient():
    w, x = wt.tensor([2.0, 3.0], requires_grad=True), wt.tensor([1.0, 2.0])
    y = fuse(lambda x: (x + 1) * w * (w + x))(x)
    y.sum().backward()
    assert (y.tolist(), w.grad.tolist()) == ([12, 45], [10, 24])
    with wt.no_grad():
        assert not fuse(lambda x: x * w)(x).requires_grad


def test_tensors_inside_containers_get_their_gradients():
    w = wt.tensor([2.0, 3.0], requires_grad=True)
    fuse(lambda pair: pair[0] * pair[1])([w, w]).sum().backward()
    assert w.grad.tolist() == [4, 6]


def test_it_may_close_over_a_transforms_tensor():
    def scaled(row):
        return fuse(lambda x: (x + 1) * row)(wt.tensor([1.0, 2.0]))

    rows = wt.tensor([[1.0, 1.0], [2.0, 3.0]])
    assert wt.vmap(scaled)(rows).tolist() == [[2, 3], [4, 9]]
    assert wt.func.grad(lambda row: scaled(row).sum())(rows[0]).tolist() == [2, 3]


def test_writes_reach_arguments_views_and_outer_tensors():
    x, outer = wt.tensor([1.0, 2.0, 3.0]), wt.tensor([0.0, 0.0, 0.0])

    def write(x):
        before = x * 10
        x.mul_(2)
        x[0] = 7
        outer.index_add_(0, wt.tensor([1, 1]), x[1:] + 1)
        before.add_(1)
        return before, x

    before, same = fuse(write)(x)
    assert same is x
    assert (before.tolist(), x.tolist(), outer.tolist()) == ([11, 21, 31], [7, 4, 6], [0, 12, 0])


def test_a_written_tensor_can_be_updated_without_a_copy_afterwards():
    x = wt.tensor([1.0] * 10_000)
    fuse(lambda x: x.mul_(2))(x)
    with counted() as cost:
        x[0] = 5
    assert cost.peak_bytes < 4000 and x[:2].tolist() == [5, 2]


def test_a_tensor_that_it_stores_elsewhere_is_readable():
    kept = []
    fuse(lambda x: kept.append(x + 1))(wt.tensor([1.0]))
    assert kept[0].tolist() == [2]


def test_the_host_can_read_inside():
    branch = fuse(lambda x: x * 2 if (x + 1).sum().item() > 0 else -x)
    assert (branch(wt.tensor([1.0])).item(), branch(wt.tensor([-5.0])).item()) == (2, 5)


def test_a_backward_pass_inside_leaves_a_usable_gradient():
    w = wt.tensor([2.0, 3.0], requires_grad=True)
    fuse(lambda x: ((x + 1) * w).sum().backward())(wt.tensor([1.0, 2.0]))
    assert w.grad.tolist() == [2, 3]


@pytest.mark.parametrize("use", [wt.clone, wt.compile(wt.clone), wt.vmap(wt.clone), fuse(wt.clone)])
def test_a_tensor_left_by_a_failed_call_is_still_right(use):
    kept = []

    def fail(x):
        kept.append(x + 1)
        raise KeyError

    with pytest.raises(KeyError):
        fuse(fail)(wt.tensor([1.0, 2.0]))
    assert in_threads(lambda _: use(kept[0]).tolist(), 1) == [[2, 3]]
