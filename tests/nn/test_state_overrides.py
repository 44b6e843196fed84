"""Modules that define their own `state_dict`."""

import pytest

import wgtensor as wt
from wgtensor import nn


class Halved(nn.Linear):
    def state_dict(self, **options):
        return {name: x.half() for name, x in super().state_dict(**options).items()}


class OnlyBias(nn.Linear):
    def state_dict(self):
        return {"bias": super().state_dict()["bias"]}


class Renamed(nn.Linear):
    def state_dict(self, **options):
        return {name.upper(): x for name, x in super().state_dict(**options).items()}


@pytest.mark.parametrize("kind", [Halved, OnlyBias, Renamed])
@pytest.mark.parametrize("nest", [lambda x: x, nn.Sequential])
def test_what_it_saves_loads(kind, nest):
    source, target = kind(1, 1), kind(1, 1)
    nn.init.constant_(source.bias, 7)
    saved = nest(source).state_dict()
    assert [name.removeprefix("0.") for name in saved] == list(source.state_dict())
    assert nest(target).load_state_dict(saved) == ([], [])
    assert target.bias.item() == 7


def test_a_tensor_that_it_leaves_out_still_loads():
    layer = OnlyBias(1, 1)
    layer.load_state_dict({"weight": wt.full((1, 1), 3.0), "bias": wt.zeros(1)})
    assert layer.weight.item() == 3


def test_a_renamed_copy_is_an_unexpected_key():
    class Both(Renamed, Halved):
        pass

    with pytest.raises(ValueError, match="unexpected keys"):
        Both(1, 1).load_state_dict(Both(1, 1).state_dict())
