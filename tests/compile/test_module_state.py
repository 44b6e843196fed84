"""A compiled function gives eager's answer as the state of a module changes."""

import wgtensor as wt
from tests.compile.scenarios import Scenarios, number
from wgtensor import nn

scenario = Scenarios()


class Weighted(nn.Module):
    def __init__(self):
        super().__init__()
        self.beta, self.scales, self.calls = 1, [1], 0

    def kl(self, x):
        return x * self.beta * self.scales[0]

    def forward(self, x):
        self.calls += 1
        return x * self.calls


@scenario([1, 5, 10])
def a_modules_attributes_are_read_outside_call(compile):
    m = Weighted()
    f = compile(lambda x: m.kl(x))
    results = [f(number(1)).item()]
    m.beta = 5
    results.append(f(number(1)).item())
    m.scales[0] = 2
    return [*results, f(number(1)).item()]


@scenario([1, 2, 3, 4, 5])
def a_module_counts_its_calls(compile):
    m = compile(Weighted())
    return [m(number(1)).item() for _ in range(5)]


@scenario([True, False] * 4)
def two_functions_set_the_mode_in_turn(compile):
    model, modes = nn.Sequential(nn.Dropout(0.5)), []
    train = compile(lambda x: model.train()(x))
    evaluate = compile(lambda x: model.eval()(x))
    for _ in range(4):
        for f in (train, evaluate):
            dropped = f(wt.ones(64)).min().item() == 0
            assert dropped == model[0].training
            modes.append(model.training)
    return modes


@scenario([2, 2, 2])
def a_module_is_made_inside(compile):
    f = compile(lambda x: nn.Sequential(nn.ReLU(), nn.Identity())(x))
    return [f(number(2)).item() for _ in range(3)]


@scenario([1, 1, 1])
def a_module_makes_its_layer_on_the_first_call(compile):
    class Lazy(nn.Module):
        def forward(self, x):
            if not hasattr(self, "layer"):
                self.layer = nn.Linear(len(x), 1)
            return self.layer(x)

    model = compile(Lazy())
    return [wt.autograd.grad(model(wt.ones(1)), model.layer.bias)[0].item() for _ in range(3)]


test_it_follows_eager = scenario.as_test()
