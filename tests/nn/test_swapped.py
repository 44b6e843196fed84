"""Module.swapped, and the transforms that reach modules through it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wgtensor as wt
import wgtensor.nn.functional as F
from wgtensor import nn


def chain(tied=False):
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model.load_state_dict({"0.weight": wt.tensor([[2.0]]), "1.weight": wt.tensor([[3.0]])})
    if tied:
        model[1].weight = model[0].weight
    return model


def gain(model):
    return model(wt.ones(1)).item()


def test_scopes_nest_and_end_even_on_an_error():
    model, five = chain(), wt.tensor([[5.0]])
    with model.swapped({"0.weight": five}):
        assert next(model.parameters()) is five
        with pytest.raises(ZeroDivisionError), model.swapped({"1.weight": five}):
            assert gain(model) == 25
            raise ZeroDivisionError
        assert gain(model) == 15
    assert gain(model) == 6


def test_other_threads_see_the_modules_own_tensors():
    model = chain()
    with model.swapped({"0.weight": wt.tensor([[5.0]])}), ThreadPoolExecutor(1) as pool:
        assert (gain(model), pool.submit(gain, model).result()) == (15, 6)


def test_tied_weights():
    model, five = chain(tied=True), wt.tensor([[5.0]])
    with model.swapped({"0.weight": five}, strict=True):
        assert gain(model) == 25
    with model.swapped({"0.weight": five}, tie_weights=False):
        assert gain(model) == 10
    with pytest.raises(ValueError, match="'0.weight' and '1.weight' are tied"):
        model.swapped({"0.weight": five, "1.weight": five + 1})


def test_bad_arguments():
    with pytest.raises(RuntimeError, match=r"missing keys \['1.weight'\], unexpected keys \['x'\]"):
        chain().swapped({"0.weight": wt.ones(1, 1), "x": wt.ones(1)}, strict=True)
    with pytest.raises(TypeError, match="'0.weight' must be a tensor, not float"):
        chain().swapped({"0.weight": 1.0})


def test_buffers_and_plain_tensors_are_swapped_and_writes_stay_in_the_scope():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", wt.tensor(0))
            self.stride = wt.tensor(1)

        def forward(self):
            self.total = self.total + self.stride
            return self.total

    counter = Counter()
    with counter.swapped({"total": wt.tensor(100), "stride": wt.tensor(10)}):
        assert [counter().item(), counter().item()] == [110, 120]
    assert counter().item() == 1


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(6, 4, padding_idx=0)
        self.bags = nn.EmbeddingBag(6, 4, mode="max")
        self.head = nn.Sequential(nn.LayerNorm(4), nn.GELU(), nn.Linear(4, 3))

    def forward(self, tokens):
        x = self.words(tokens)
        mixed = F.scaled_dot_product_attention(x, x, x, tokens != 0)
        return self.head(mixed.mean(0) + self.bags(tokens[None])[0])


def test_per_sample_gradients_equal_a_loop():
    model = Classifier()
    tokens, labels = wt.tensor([[1, 2, 0], [5, 5, 3], [0, 0, 0]]), wt.tensor([2, 0, 1])

    def loss(weights, sample, label):
        logits = wt.func.functional_call(model, weights, (sample,))
        return F.cross_entropy(logits, label, label_smoothing=0.1)

    mapped = wt.vmap(wt.func.grad(loss), (None, 0, 0))(model.state_dict(), tokens, labels)
    for row in range(3):
        store = wt.autograd.gradients(loss({}, tokens[row], labels[row]))
        for name, parameter in model.named_parameters():
            np.testing.assert_allclose(mapped[name][row], store[parameter], atol=1e-5)


def test_an_ensemble_equals_its_members():
    members, tokens = [Classifier() for _ in range(3)], wt.tensor([1, 4, 0])
    states = [member.state_dict() for member in members]
    stacked = {name: wt.stack([state[name] for state in states]) for name in states[0]}
    outputs = wt.vmap(lambda w: wt.func.functional_call(members[0], w, (tokens,)))(stacked)
    np.testing.assert_allclose(outputs, [m(tokens).tolist() for m in members], atol=1e-5)
