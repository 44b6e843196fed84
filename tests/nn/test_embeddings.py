"""Padding, options and bad indices of one_hot, embedding and embedding_bag."""

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn


def table():
    return wt.tensor([[1.0], [-2.0], [4.0], [4.0]], requires_grad=True)


def run(function, upstream=None):
    """Return the flattened result of `function(table)` and the table's gradient."""
    weight = table()
    result = function(weight).flatten()
    result.backward(wt.ones(result.shape) if upstream is None else wt.tensor(upstream))
    return result.tolist(), weight.grad.flatten().tolist()


def test_one_hot():
    assert F.one_hot(wt.tensor([[1], [0]])).tolist() == [[[0, 1]], [[1, 0]]]
    assert F.one_hot(wt.tensor(2), 4).tolist() == [0, 0, 1, 0]
    assert F.one_hot([], 3).shape == (0, 3)
    assert F.one_hot([0], 1).dtype == wt.int64
    assert wt.vmap(lambda i: F.one_hot(i, 2))(wt.tensor([1, 0])).tolist() == [[0, 1], [1, 0]]


def test_the_padding_row_is_read_but_gets_no_gradient():
    result = run(lambda w: F.embedding([1, 0, 1, 0], w, padding_idx=-3), [1.0, 2.0, 4.0, 8.0])
    assert result == ([-2, 1, -2, 1], [10, 0, 0, 0])


def test_the_padding_row_gets_no_gradient_under_transforms():
    def total(weight):
        return wt.vmap(lambda i: F.embedding(i, weight, padding_idx=1))(wt.tensor([1, 0])).sum()

    weight = table().detach()
    assert wt.func.grad(total)(weight).flatten().tolist() == [1, 0, 0, 0]
    assert wt.func.jacfwd(total)(weight).flatten().tolist() == [1, 0, 0, 0]


def test_a_new_layer_has_a_zero_padding_row():
    weight = nn.Embedding(3, 4, padding_idx=-1).weight.detach().numpy()
    assert weight.all(axis=1).tolist() == [True, True, False]
    assert not weight[2].any()


def test_scale_grad_by_freq():
    result = run(lambda w: F.embedding([0, 0, 2], w, scale_grad_by_freq=True), [1.0, 2.0, 4.0])
    assert result == ([1, 1, 4], [1.5, 0, 4, 0])


def test_max_norm_shrinks_only_the_long_rows_that_are_read():
    layer = nn.Embedding.from_pretrained(table(), max_norm=1.5)
    np.testing.assert_allclose(layer(wt.tensor([0, 2, 2])).flatten(), [1, 1.5, 1.5], rtol=1e-6)
    np.testing.assert_allclose(layer.weight.flatten(), [1, -2, 1.5, 4], rtol=1e-6)
    assert not layer.weight.requires_grad


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("sum", ([-2, 0, 2], [0, 2, 1, 0])),
        ("mean", ([-2, 0, 1], [0, 1.5, 0.5, 0])),
        ("max", ([-2, 0, 4], [0, 1, 1, 0])),
    ],
)
def test_bags_leave_padding_out(mode, expected):
    ids = [[0, 1], [0, 0], [2, 1]]
    assert run(lambda w: F.embedding_bag(ids, w, mode=mode, padding_idx=0)) == expected


def test_the_first_of_tied_maxima_gets_the_gradient():
    assert run(lambda w: F.embedding_bag([[0, 3, 2]], w, mode="max")) == ([4], [0, 0, 0, 1])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_empty_bags(mode):
    assert run(lambda w: F.embedding_bag([], w, [0, 0], mode=mode)) == ([0, 0], [0, 0, 0, 0])
    assert run(lambda w: F.embedding_bag([1], w, [0, 1], mode=mode)) == ([-2, 0], [0, 1, 0, 0])
    assert F.embedding_bag([], table(), [], mode=mode).shape == (0, 1)


def test_include_last_offset():
    layer = nn.EmbeddingBag.from_pretrained(table(), mode="sum", include_last_offset=True)
    assert layer([0, 1, 2], [0, 1, 3]).tolist() == [[1], [2]]


def test_vmap_over_indices_and_offsets():
    ids, offsets = wt.tensor([[0, 1, 2], [2, 2, 1]]), wt.tensor([[0, 1], [0, 2]])
    sums = wt.vmap(lambda i, o: F.embedding_bag(i, table(), o, mode="sum"))(ids, offsets)
    assert sums.squeeze(-1).tolist() == [[1, 2], [8, -2]]


@pytest.mark.parametrize("bad", [4, -1])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("one_hot", lambda ids: F.one_hot(ids, 4)),
        ("embedding", lambda ids: F.embedding(ids, table())),
        ("embedding_bag", lambda ids: F.embedding_bag(ids, table())),
    ],
)
def test_a_bad_index_is_raised_at_the_call_or_by_the_next_read(name, call, bad):
    message = f"{name}: index {bad} is out of range .* size 4"
    with pytest.raises(IndexError, match=message):
        call(wt.tensor([[0, bad]]))
    late = call(wt.tensor([[0, bad]]) + 0)
    with pytest.raises(IndexError, match=message):
        late.tolist()


@pytest.mark.parametrize("offsets", [[1, 2], [0, 2, 1], [0, 4], [-1, 2], [0, -1]])
@pytest.mark.parametrize("on_host", [True, False])
def test_bad_offsets(offsets, on_host):
    with pytest.raises((ValueError, IndexError), match="embedding_bag: "):
        F.embedding_bag([0, 1, 2], table(), offsets if on_host else wt.tensor(offsets) + 0).tolist()


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda w: F.embedding(wt.ones(2), w), TypeError, "embedding: input must hold integers"),
        (lambda w: F.embedding([0], w[0]), ValueError, "weight must be a matrix"),
        (lambda w: F.embedding([2**32 + 1], w), IndexError, "embedding: "),
        (lambda w: nn.Embedding(4, 1, padding_idx=4), IndexError, "padding_idx 4 is out of range"),
        (lambda w: nn.EmbeddingBag(4, 1, mode="min"), ValueError, "mode must be one of"),
        (lambda w: F.embedding_bag([0], w), ValueError, "1-d with offsets or 2-d without"),
        (lambda w: F.embedding_bag([[0]], w, [0]), ValueError, "1-d with offsets or 2-d without"),
        (lambda w: F.embedding_bag([[0]], w, per_sample_weights=w), ValueError, "mode 'sum'"),
        (lambda w: F.one_hot([]), ValueError, "one_hot: num_classes is needed"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call(table())
