"""The Module protocol and the containers."""

import copy
import pickle

import numpy as np
import pytest

import wgtensor as wt
from wgtensor import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(wt.ones(3))
        self.body = nn.Sequential(nn.Linear(2, 3), nn.Dropout(0.25), nn.Linear(3, 3, bias=False))
        self.register_buffer("seen", wt.tensor(0))
        self.register_buffer("scratch", wt.zeros(2), persistent=False)

    def forward(self, x):
        return self.body(x) * self.scale


def values(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


def test_members_come_in_order_of_registration():
    net = Net()
    weights = ["body.0.weight", "body.0.bias", "body.2.weight"]
    assert [name for name, _ in net.named_parameters()] == ["scale", *weights]
    assert [name for name, _ in net.named_parameters("net", recurse=False)] == ["net.scale"]
    assert [name for name, _ in net.named_buffers()] == ["seen", "scratch"]
    assert [name for name, _ in net.named_modules()] == ["", "body", "body.0", "body.1", "body.2"]
    assert list(net.state_dict()) == ["scale", "seen", *weights]
    assert net.get_parameter("body.0.bias") is net.body[0].bias
    assert net.get_buffer("seen") is net.seen
    with pytest.raises(AttributeError, match="no submodule named 'body.7'"):
        net.get_submodule("body.7")


def test_a_tied_parameter_is_trained_once_and_saved_under_both_names():
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False))
    model[1].weight = model[0].weight
    assert len(list(model.parameters())) == 1
    assert list(model.state_dict()) == ["0.weight", "1.weight"]


def test_assignment_moves_a_name_between_kinds_and_refuses_a_plain_tensor_for_a_parameter():
    net = Net()
    with pytest.raises(TypeError, match="'scale' must be a Parameter or None, not Tensor"):
        net.scale = wt.zeros(3)
    net.seen = wt.tensor(5)
    assert net.state_dict()["seen"].item() == 5
    net.seen = nn.Parameter(wt.ones(1))
    net.scale = None
    del net.body
    assert [name for name, _ in net.named_parameters()] == ["seen"]
    assert [name for name, _ in net.named_buffers()] == ["scratch"]
    assert not hasattr(net, "body")


def test_a_plain_tensor_attribute_is_not_saved():
    net = Net()
    net.note = wt.ones(1)
    assert net.note.tolist() == [1.0]
    assert "note" not in net.state_dict()
    net.note = "text"
    assert net.note == "text"


def test_misuse_is_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.Identity()

    class Broken(nn.Module):
        @property
        def size(self):
            return self.absent

    with pytest.raises(AttributeError, match=r"Module.__init__\(\)"):
        Forgetful()
    with pytest.raises(AttributeError, match="absent"):
        _ = Broken().size
    with pytest.raises(NotImplementedError, match="Broken does not define forward"):
        Broken()()
    with pytest.raises(ValueError, match="without '.'"):
        Net().register_buffer("a.b", wt.ones(1))
    with pytest.raises(ValueError, match="'scale' already exists"):
        Net().register_buffer("scale", wt.ones(1))
    with pytest.raises(TypeError, match="must stay floats"):
        Net().to(wt.int32)


def test_train_and_eval_reach_every_submodule():
    net, x = Net(), wt.ones(50, 2)
    assert net.eval() is net
    assert not any(module.training for module in net.modules())
    assert net(x).tolist() == net(x).tolist()
    net.train()
    assert net(x).tolist() != net(x).tolist()


def test_repr():
    assert repr(Net()).splitlines() == [
        "Net(",
        "  (body): Sequential(",
        "    (0): Linear(in_features=2, out_features=3, bias=True)",
        "    (1): Dropout(p=0.25, inplace=False)",
        "    (2): Linear(in_features=3, out_features=3, bias=False)",
        "  )",
        ")",
    ]


def test_state_dict_entries_are_detached_views():
    net = Net()
    entry = net.state_dict()["scale"]
    entry.mul_(2)
    assert not entry.requires_grad
    assert net.scale.tolist() == [2, 2, 2]
    assert net.scale.is_leaf


def test_load_state_dict_keeps_the_parameters_and_copies_the_values():
    source, net = Net(), Net()
    before = list(net.parameters())
    assert net.load_state_dict(source.state_dict()) == ([], [])
    assert values(net) == values(source)
    assert all(a is b for a, b in zip(before, net.parameters()))
    nn.init.zeros_(source.scale)
    assert net.scale.tolist() == [1, 1, 1]


def test_load_state_dict_with_assign_replaces_the_parameters():
    source, net = Net(), Net()
    old = net.scale
    net.load_state_dict(source.state_dict(), assign=True)
    assert values(net) == values(source)
    assert net.scale is not old
    assert net.scale.requires_grad


def test_load_state_dict_can_exchange_a_modules_own_tensors():
    pair = nn.ParameterList([wt.zeros(1), wt.ones(1)])
    state = pair.state_dict()
    pair.load_state_dict({"0": state["1"], "1": state["0"]})
    assert values(pair) == {"0": [1.0], "1": [0.0]}


@pytest.mark.parametrize(
    ("spoil", "kind", "message"),
    [
        (lambda s: s.pop("body.2.weight"), ValueError, r"missing keys \['body.2.weight'\]"),
        (lambda s: s.update(extra=wt.ones(1)), ValueError, r"unexpected keys \['extra'\]"),
        (lambda s: s.update({"body.2.weight": wt.ones(3)}), ValueError, r"\(3,\) .* \(3, 3\)"),
        (lambda s: s.update({"body.2.weight": "text"}), TypeError, "must be a tensor, not str"),
        (lambda s: s.update(seen=np.array(2**63, np.uint64)), OverflowError, "load_state_dict"),
    ],
)
def test_a_failed_load_changes_nothing(spoil, kind, message):
    net, state = Net(), Net().state_dict()
    before = values(net)
    spoil(state)
    with pytest.raises(kind, match=message):
        net.load_state_dict(state)
    assert values(net) == before


def test_a_load_that_fails_while_writing_is_undone():
    layer = nn.Linear(2, 1)
    layer.register_buffer("unwritable", wt.zeros(1).expand(3))
    before = values(layer)
    with pytest.raises(RuntimeError, match="expand"):
        layer.load_state_dict({k: wt.ones(v.shape) for k, v in layer.state_dict().items()})
    assert values(layer) == before


def test_names_that_all_miss_warn():
    layer = nn.Linear(2, 1)
    state = layer.state_dict(prefix="module.")
    with pytest.warns(UserWarning, match="no key matches.* 'module.weight', the module 'weight'"):
        layer.load_state_dict(state, strict=False)
    with pytest.warns(UserWarning, match="swapped: the module has none of the names"):
        layer.swapped(state)


class Counting(nn.Linear):
    calls = 0

    def get_extra_state(self):
        return {"calls": self.calls}

    def set_extra_state(self, state):
        self.calls = int(state["calls"])


@pytest.mark.parametrize("assign", [False, True])
def test_extra_state_loads_wholly_or_not_at_all(assign):
    source, net = (nn.Sequential(Counting(1, 1), Counting(1, 1)) for _ in range(2))
    source[0].calls, source[1].calls = 3, 4
    state, before = source.state_dict(), repr(net.state_dict())
    assert list(state)[:3] == ["0.weight", "0.bias", "0._extra_state"]
    with pytest.raises(ValueError, match="many"):
        net.load_state_dict({**state, "1._extra_state": {"calls": "many"}}, assign=assign)
    assert repr(net.state_dict()) == before
    net.load_state_dict(state, assign=assign)
    assert repr(net.state_dict()) == repr(state)


def test_a_state_without_the_extra_state_loads_with_a_warning():
    layer, state = Counting(1, 1), nn.Linear(1, 1).state_dict()
    with pytest.warns(UserWarning, match=r"lacks \['_extra_state'\]"):
        layer.load_state_dict(state)
    assert layer.bias.item() == state["bias"].item()


def test_a_load_that_is_not_strict_reports_the_keys():
    layer = nn.Linear(2, 1)
    keys = layer.load_state_dict({"bias": np.array([7.0]), "other": 1}, strict=False)
    assert (keys.missing_keys, keys.unexpected_keys) == (["weight"], ["other"])
    assert layer.bias.tolist() == [7.0]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_independent(duplicate):
    net = Net().eval()
    twin = duplicate(net)
    assert values(twin) == values(net)
    assert isinstance(twin.scale, nn.Parameter)
    assert not twin.training
    nn.init.zeros_(twin.scale)
    assert net.scale.tolist() == [1, 1, 1]


def test_apply_visits_children_first():
    visited = []
    Net().apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Linear", "Dropout", "Linear", "Sequential", "Net"]


def test_freezing_and_zero_grad():
    net = Net()
    net.body.requires_grad_(False)
    net(wt.ones(2)).sum().backward()
    assert [p.grad is not None for p in net.parameters()] == [True, False, False, False]
    held = net.scale.grad
    value = held.tolist()
    net.zero_grad(set_to_none=False)
    assert (net.scale.grad.tolist(), held.tolist()) == ([0, 0, 0], value)
    net.zero_grad()
    assert net.scale.grad is None


def test_hooks_replace_arguments_and_results_until_removed():
    layer = nn.Identity()
    before = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    with layer.register_forward_hook(lambda module, args, output: output * 10):
        assert layer(2) == 30
    assert layer(2) == 3
    before.remove()
    assert layer(2) == 2


def test_module_list_behaves_as_a_list():
    a, b, c, d = (nn.Identity() for _ in range(4))
    layers = nn.ModuleList([a, b])
    layers += [c]
    layers.insert(0, d)
    assert (list(layers), layers[-1], list(layers[1:3])) == ([d, a, b, c], c, [a, b])
    del layers[1]
    layers[0] = a
    assert layers.pop() is c
    assert dict(layers.named_children()) == {"0": a, "1": b}
    with pytest.raises(IndexError, match="index 2 is out of range for a ModuleList of 2"):
        layers[2]
    with pytest.raises(TypeError, match="holds Modules, not function"):
        layers.extend([c, nn.functional.relu])
    assert len(layers) == 2


def test_sequential_keeps_names_and_repeats_a_shared_module():
    double = nn.Linear(1, 1, bias=False)
    nn.init.constant_(double.weight, 2.0)
    assert nn.Sequential(double, double)(wt.ones(1)).item() == 4
    assert list(nn.Sequential({"a": nn.ReLU(), "b": double})[1:].state_dict()) == ["b.weight"]
    tail = nn.Sequential(nn.ReLU(), double)[1:].append(double)
    assert tail(wt.ones(1)).item() == 4


def test_module_dict_behaves_as_a_dict():
    heads = nn.ModuleDict({"b": nn.ReLU()})
    heads["a"] = nn.Linear(1, 1)
    assert (list(heads), "a" in heads, len(heads)) == (["b", "a"], True, 2)
    assert isinstance(heads.pop("b"), nn.ReLU)
    assert list(heads.state_dict()) == ["a.weight", "a.bias"]
