"""A compiled function sees every change to the modules that it uses."""

import pytest

import wgtensor as wt
from wgtensor import nn


def scaler(factor):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, factor)
    return layer


def test_train_and_eval_are_seen():
    model = nn.Sequential(nn.Dropout(0.5))
    compiled, x = wt.compile(model), wt.ones(64)
    masks = []
    for _ in range(3):
        model.train()
        masks.append(tuple(compiled(x).tolist()))
        model.eval()
        assert compiled(x).tolist() == [1.0] * 64
    assert (len(set(masks)), compiled.captures) == (3, 1)


CHANGES = {
    "parameter": (lambda m: setattr(m[0], "weight", nn.Parameter(wt.tensor([[5.0]]))), -2.5),
    "bias added": (lambda m: setattr(m[0], "bias", nn.Parameter(wt.tensor([9.0]))), 7),
    "submodule": (lambda m: m.__setitem__(0, scaler(-7.0)), 7),
    "append": (lambda m: m.append(scaler(10.0)), -10),
    "delete": (lambda m: m.__delitem__(1), -2),
    "attribute": (lambda m: setattr(m[1], "negative_slope", 0.25), -0.5),
    "hook": (lambda m: m[0].register_forward_hook(lambda layer, args, out: -out), 2),
    "assign": (lambda m: m.load_state_dict({"0.weight": wt.ones(1, 1)}, assign=True), -0.5),
}


@pytest.mark.parametrize(("change", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_changed_module_is_seen(change, expected):
    model = nn.Sequential(scaler(2.0), nn.LeakyReLU(0.5))
    compiled, x = wt.compile(lambda x: model(x)), wt.tensor([-1.0])
    assert [compiled(x).item(), compiled(x).item()] == [-1, -1]
    change(model)
    assert [compiled(x).item(), compiled(x).item()] == [expected, expected]


def test_new_values_need_no_new_plan():
    model = scaler(2.0)
    compiled = wt.compile(model)
    assert compiled(wt.ones(1)).item() == 2
    model.load_state_dict({"weight": wt.tensor([[3.0]])})
    assert compiled(wt.ones(1)).item() == 3
    model.weight.data = wt.tensor([[4.0]])
    assert (compiled(wt.ones(1)).item(), compiled.captures) == (4, 1)


def test_parameters_and_plain_tensors_reached_without_a_call_are_seen():
    model = scaler(2.0)
    model.shift = wt.tensor(10.0)
    total = wt.compile(lambda: sum(p.sum() for p in model.parameters()) + model.shift)
    assert total().item() == 12
    model.extra = nn.Parameter(wt.ones(3))
    assert total().item() == 15
    model.shift = wt.tensor(20.0)
    assert total().item() == 25


@pytest.mark.parametrize("in_place", [True, False])
def test_a_buffer_is_updated_once_per_call(in_place):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", wt.tensor(0))

        def forward(self):
            self.total = self.total.add_(1) if in_place else self.total + 1

    counter = Counter()
    compiled = wt.compile(counter)
    for _ in range(3):
        compiled()
    assert counter.total.item() == 3
    assert compiled.captures == 1


def test_a_swap_inside_needs_one_plan():
    model = scaler(2.0)
    compiled = wt.compile(lambda w: wt.func.functional_call(model, {"weight": w}, (wt.ones(1),)))
    assert [compiled(wt.tensor([[value]])).item() for value in (3.0, 4.0)] == [3, 4]
    assert compiled.captures == 1


def test_a_swap_outside_is_seen():
    model = scaler(2.0)
    compiled = wt.compile(model)
    for value in (3.0, 4.0):
        with model.swapped({"weight": wt.tensor([[value]])}):
            assert compiled(wt.ones(1)).item() == value
        assert compiled(wt.ones(1)).item() == 2
