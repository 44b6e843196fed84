"""A compiled module is a module."""

import copy
import pickle

import pytest

import wgtensor as wt
from wgtensor import nn


def two_layers(compile):
    wt.manual_seed(0)
    net = nn.Sequential()
    net.body, net.head = compile(nn.Sequential(nn.Linear(2, 2), nn.Dropout())), nn.Linear(2, 1)
    return net


def in_place(module):
    module.compile()
    return module


MODULE_MODES = {"wrapped": wt.compile, "in place": in_place}


@pytest.mark.parametrize("mode", MODULE_MODES)
def test_a_compiled_module_nests_trains_and_saves_like_the_original(mode):
    def trained(net):
        optimizer = wt.optim.SGD(net.eval().parameters(), lr=0.1)
        for _ in range(3):
            optimizer.step(grads=wt.autograd.gradients(net(wt.ones(2)).square().sum()))
        return net.state_dict()

    plain, net = two_layers(lambda module: module), two_layers(MODULE_MODES[mode])
    assert isinstance(net.body, nn.Module) and len(list(net.parameters())) == 4
    wt.testing.assert_close(trained(net), trained(plain))
    assert not any(module.training for module in (*net.modules(), net.body))
    net.load_state_dict({name: wt.ones_like(x) for name, x in plain.state_dict().items()})
    assert net(wt.ones(2)).item() == 7
    zeros = {"body.0.weight": wt.zeros(2, 2)}
    assert wt.func.functional_call(net, zeros, (wt.ones(2),)).item() == 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("mode", MODULE_MODES)
def test_a_copy_of_a_compiled_module_has_its_own_parameters(mode, duplicate):
    net = two_layers(MODULE_MODES[mode]).eval()
    before = net(wt.ones(2)).item()
    twin = duplicate(net)
    assert type(twin.body) is type(net.body) and twin(wt.ones(2)).item() == before
    nn.init.zeros_(twin.body[0].weight)
    assert twin(wt.ones(2)).item() != before == net(wt.ones(2)).item()
