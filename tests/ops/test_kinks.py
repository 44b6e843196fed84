"""Gradients that finite differences cannot give: ties, kinks, padding and infinite neighbours."""

import pytest
from numpy import inf, nan

import wgtensor as wt
from tests.ops.compare import assert_equals, assert_matches, floats, leaf

F = wt.nn.functional


def gradient(function, values, upstream=None):
    x = leaf(values)
    out = function(x)
    out.backward(wt.ones_like(out) if upstream is None else floats(upstream))
    return x.grad


def test_functions_at_their_kinks():
    assert_equals(gradient(wt.abs, [-1, 0, 1]), [-1, 0, 1])
    assert_equals(gradient(wt.relu, [-1, 0, 1]), [0, 0, 1])
    assert_equals(gradient(lambda x: x.clamp(0, 1), [-1, 0, 1, 2]), [0, 1, 1, 0])
    assert_equals(gradient(wt.norm, [0, 0]), [0, 0])


def test_pow_at_zero():
    assert_equals(gradient(lambda x: x ** floats([0, 1, 2]), [0, 0, 0]), [0, 1, 0])
    assert_equals(gradient(lambda x: x**0, [0, 3]), [0, 0])
    assert_equals(gradient(lambda y: floats([0, 0]) ** y, [0, 2]), [0, 0])


@pytest.mark.parametrize(("extreme", "sign"), [(wt.maximum, 1), (wt.minimum, -1)])
def test_tied_pair_halves_the_gradient(extreme, sign):
    a, b = leaf([2, sign]), leaf([2, 0])
    extreme(a, b).backward(floats([-4, 3]))
    assert_equals(a.grad, [-2, 3])
    assert_equals(b.grad, [-2, 0])


@pytest.mark.parametrize(
    ("reduce", "sign"), [(wt.amax, 1), (wt.max, 1), (wt.amin, -1), (wt.min, -1)]
)
def test_tied_extremes_share_the_gradient(reduce, sign):
    assert_equals(gradient(reduce, [sign, 0, sign], -6), [-3, 0, -3])


def test_ops_that_go_through_argmax_take_the_first():
    assert_equals(gradient(lambda x: x.max(0).values, [1, 5, 5], -6), [0, -6, 0])
    assert_equals(gradient(lambda x: x.min(0).values, [5, 1, 1], -6), [0, -6, 0])

    def bag(weight):
        return F.embedding_bag(wt.tensor([[2, 0, 1]]), weight, mode="max")

    assert_equals(gradient(bag, [[5], [1], [5]], [[-6]]), [[0], [0], [-6]])


@pytest.mark.parametrize(("reduce", "value"), [("amax", 5), ("amin", -5)])
def test_included_base_shares_a_tie(reduce, value):
    base, source = leaf([value, 1]), leaf([value, 0])
    base.scatter_reduce(0, wt.tensor([0, 0]), source, reduce).backward(floats([-6, 2]))
    assert_equals(base.grad, [-3, 2])
    assert_equals(source.grad, [-3, 0])


def test_unselected_elements_get_zero_from_an_infinite_upstream():
    first = wt.tensor([True, False])
    assert_equals(gradient(lambda x: x.masked_fill(first, 0), [1, 2], [nan, 3]), [0, 3])
    assert_equals(gradient(lambda x: wt.where(first, x, 0), [1, 2], [3, inf]), [3, 0])
    assert_equals(gradient(wt.relu, [-1, 2], [inf, 3]), [0, 3])
    assert_equals(gradient(lambda x: x.scatter(0, wt.tensor([0]), 9), [1, 2], [nan, 3]), [0, 3])

    def write_twice(values):
        return wt.zeros(1).scatter(0, wt.tensor([0, 0]), values)

    assert_equals(gradient(write_twice, [1, 2], [inf]), [0, inf])


@pytest.mark.parametrize("padding_idx", [1, -2])
def test_embedding_gives_its_padding_row_no_gradient(padding_idx):
    weight = leaf([[1], [2], [3]])
    out = F.embedding(wt.tensor([1, 2, 1, 2]), weight, padding_idx=padding_idx)
    out.backward(floats([[1], [10], [100], [-1000]]))
    assert_equals(out, [[2], [3], [2], [3]])
    assert_equals(weight.grad, [[0], [0], [-990]])


def test_embedding_bag_leaves_padding_out_of_the_mean():
    weight = leaf([[1], [50], [3]])
    out = F.embedding_bag(wt.tensor([[0, 1, 2], [1, 1, 1]]), weight, mode="mean", padding_idx=1)
    out.backward(floats([[-4], [7]]))
    assert_matches(out, [[2.0], [0.0]])
    assert_matches(weight.grad, [[-2.0], [0.0], [-2.0]])
