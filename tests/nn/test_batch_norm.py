"""Batch normalisation's options and saved state."""

import pytest

import wgtensor as wt
from wgtensor import nn


def test_a_scale_without_a_shift():
    layer = nn.BatchNorm1d(1, eps=1e-12, bias=False)
    assert layer.bias is None and "bias" not in layer.state_dict() and "bias=False" in repr(layer)
    out = layer(wt.tensor([[1.0], [3.0]]))
    out[1].sum().backward()
    assert [*out.flatten().tolist(), layer.weight.grad.item()] == pytest.approx([-1, 1, 1])


def test_a_state_may_lack_the_count_of_batches_but_nothing_else():
    layer = nn.BatchNorm2d(1)
    layer.num_batches_tracked.fill_(7)
    for model in (layer, nn.Sequential(layer, layer)):
        state = {name: wt.full((1,), 2.0) for name in model.state_dict() if "batches" not in name}
        assert model.load_state_dict(state) == ([], [])
        assert layer.running_var.item() == 2 and layer.num_batches_tracked.item() == 7
        state.popitem()
        with pytest.raises(ValueError, match=r"missing keys .*running_var"):
            model.load_state_dict(state)
