"""State that a function reaches by indirect ways, and state that it only seems to reach."""

import argparse
import contextvars
import dataclasses
import functools
import types
import weakref
from collections import ChainMap, OrderedDict, UserDict
from concurrent.futures import ThreadPoolExecutor

import pytest

import wgtensor as wt
from tests.compile.scenarios import number
from wgtensor import nn

pytestmark = pytest.mark.filterwarnings("error")


class Dotted(dict):
    __getattr__ = dict.__getitem__

    def total(self):
        return sum(self.values())


class OwnNamespace(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Output(OrderedDict):
    pass


@dataclasses.dataclass
class Pair:
    w0: float
    w1: float


def add(w0, w1):
    return w0 + w1


def matched(pair):
    match pair:
        case Pair(first, second):
            return first + second


def by_alias(options):
    own = options
    return sum(own.values())


NAMES = ["w0", "w1"]
READS_OF_W1 = {
    "a built key": (dict, lambda s: s["w0"] + s[f"w{len(NAMES) - 1}"]),
    "a loop over keys": (dict, lambda s: s["w0"] + sum(s[key] for key in s)),
    "keywords": (dict, lambda s: s["w0"] + add(**s)),
    "an alias": (dict, lambda s: s["w0"] + by_alias(s)),
    "a key as an attribute": (Dotted, lambda s: s["w0"] + s.w1),
    "a method of a dict": (Dotted, lambda s: s["w0"] + s.total()),
    "a UserDict": (UserDict, lambda s: wt.ones(()).data.dim() + sum(s.values())),
    "vars": (argparse.Namespace, lambda s: add(**vars(s))),
    "__dict__": (argparse.Namespace, lambda s: add(**s.__dict__)),
    "asdict": (Pair, lambda s: add(**dataclasses.asdict(s))),
    "getattr in a loop": (Pair, lambda s: sum(getattr(s, name) for name in NAMES)),
    "a built attribute": (Pair, lambda s: getattr(s, "w" + str(1))),
    "match": (Pair, matched),
}


@pytest.mark.parametrize("name", READS_OF_W1)
def test_a_number_that_no_code_names_warns_when_it_changes(name):
    kind, read = READS_OF_W1[name]
    state = kind(w0=1.0, w1=2.0)
    f = wt.compile(functools.partial(lambda x: x * read(state)))
    assert f(number(1)).item() == read(state)
    (state.update if hasattr(state, "update") else vars(state).update)(w1=5.0)
    with pytest.warns(RuntimeWarning, match="keeps the value that .*w1"):
        f(number(1))


def test_a_modules_attributes_are_followed_under_computed_names():
    class Layers(nn.Module):
        def forward(self, x):
            setattr(self, f"total{len(x)}", getattr(self, f"total{len(x)}") + x)
            return x * getattr(self, f"scale{len(x)}")

    module = Layers()
    module.scale1, module.total1 = 1.0, wt.zeros(1)
    f = wt.compile(module)
    assert [f(wt.ones(1)).item() for _ in range(4)] == [1] * 4
    module.scale1 = 3.0
    assert (f(wt.ones(1)).item(), module.total1.item()) == (3, 5)


def behind_a_weak_reference(held):
    reference = weakref.ref(held)
    return lambda: reference()["x"]


def behind_an_overload(held):
    generic = functools.singledispatch(lambda value: None)
    generic.register(int, lambda value: held["x"])
    return lambda: generic(0)


def behind(wrap, read):
    def reader(held):
        wrapped = wrap(held)
        return lambda: read(wrapped)

    return reader


WRAPPERS = {
    "a weak reference": behind_a_weak_reference,
    "singledispatch": behind_an_overload,
    "a ChainMap": behind(ChainMap, lambda maps: maps["x"]),
    "a proxy": behind(types.MappingProxyType, lambda proxy: proxy["x"]),
    "a view": behind(lambda held: held.values(), sum),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_tensor_is_followed_behind_a_librarys_object(name):
    held = Output(x=number(1))
    read = WRAPPERS[name](held)
    f = wt.compile(lambda: read() * 1)
    assert f().item() == 1
    held["x"] = number(2)
    assert f().item() == 2


def test_a_tensor_is_followed_in_a_context_variable_and_on_a_function():
    variable = contextvars.ContextVar("variable")

    def total():
        return variable.get() + total.offset

    f = wt.compile(total)
    variable.set(number(1))
    total.offset = number(10)
    assert f().item() == 11
    variable.set(number(2))
    assert f().item() == 12
    total.offset = number(20)
    assert f().item() == 22


def test_the_attributes_of_a_dict_go_in_and_out():
    @wt.compile
    def scaled(given, own):
        own["y"] = own.x * 2
        result = Output(x=given["x"] + own.y)
        result.extra = given.extra * 2
        return result

    for value in (1, 2, 3):
        given, own = Output(x=number(10)), OwnNamespace(x=number(value))
        given.extra = number(value)
        result = scaled(given, own)
        assert [x.item() for x in (result["x"] - 10, result.extra, own.y)] == [2 * value] * 3
    assert scaled.captures == 1


def test_a_trainers_counter_is_not_taken_for_the_optimizers_method():
    class Trainer:
        def __init__(self):
            self.weight, self.step = nn.Parameter(number(0)), 0
            self.optimizer = wt.optim.SGD([self.weight], lr=1.0)

        def run(self):
            self.optimizer.step(grads=wt.autograd.gradients(self.weight * 1))

    trainer = Trainer()
    run = wt.compile(trainer.run)
    for trainer.step in range(3):
        run()
    assert (trainer.weight.item(), run.captures) == (-3, 1)


def test_the_other_entries_of_a_dict_that_is_only_indexed_are_no_concern():
    state = {"w": number(2), "batches": iter(range(3)), "losses": [], "options": {"a": 1, "n": 0}}

    @wt.compile
    def f(x):
        options = state["options"]
        return x * state["w"] * options.get("a", 1) * ("a" in options)

    for batch in state["batches"]:
        state["options"]["n"] = batch
        state["losses"].append(f(number(1)))
    assert ([x.item() for x in state["losses"]], f.captures) == ([2] * 3, 1)


def test_a_dataclass_trainer_is_not_captured_again_for_its_log():
    @dataclasses.dataclass
    class Trainer:
        model: nn.Module
        losses: list

        @wt.compile
        def loss(self, x):
            return self.model(x)

    trainer = Trainer(nn.ReLU(), [])
    for value in range(3):
        trainer.losses.append(trainer.loss(number(value)).item())
    assert (trainer.losses, Trainer.loss.captures) == ([0, 1, 2], 1)


def test_an_argument_keeps_its_class_and_its_attributes():
    f = wt.compile(lambda x: x * getattr(x, "scale", 1) + isinstance(x, nn.Parameter) * 10)
    given = [number(1), nn.Parameter(number(1), requires_grad=False), number(1), number(1)]
    given[2].scale, given[3].scale = 2, number(3)
    assert [f(x).item() for x in given] == [1, 11, 2, 3]


def test_arguments_that_are_equal_but_hold_other_values_are_told_apart():
    class Sample:
        def __init__(self, x, scale):
            self.x, self.scale = x, scale

        def __eq__(self, other):
            return isinstance(other, Sample)

        def __hash__(self):
            return 0

    f, one = wt.compile(lambda sample: sample.x * sample.scale), number(1)
    samples = [Sample(one, 1), Sample(one, 1), Sample(one, 2), Sample(number(3), 1)]
    assert ([f(sample).item() for sample in samples], f.captures) == ([1, 1, 2, 3], 3)


def test_a_tensor_of_which_only_the_shape_is_used_is_followed():
    weight = nn.Parameter(wt.ones(2))
    f = wt.compile(lambda x: x * len(weight))
    assert f(number(1)).item() == 2
    weight.data = wt.ones(3)
    assert f(number(1)).item() == 3


def test_an_optimizers_options_are_followed_when_spread_as_keywords():
    class Constant(wt.optim.Optimizer):
        def step(self):
            self.move(**self.param_groups[0])

        def move(self, params, distance):
            params[0].sub_(distance)

    x = number(0)
    optimizer = Constant([x], {"distance": 1})
    step = wt.compile(optimizer.step)
    step()
    optimizer.param_groups[0]["distance"] = 10
    step()
    assert x.item() == -11


def in_a_thread(weight):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: weight * 1).result()


def with_a_fallback(weight):
    try:
        return number(weight.item())
    except RuntimeError:
        return number(-1)


def while_frozen(weight):
    copy = weight.requires_grad_(False) * 1
    weight.requires_grad_()
    return copy


@pytest.mark.parametrize("read", [in_a_thread, with_a_fallback, while_frozen])
def test_what_a_capture_cannot_see_or_repeat_runs_eagerly(read):
    weight = nn.Parameter(number(0))
    f, results = wt.compile(lambda: read(weight)), []
    with pytest.warns(RuntimeWarning, match="runs eagerly"):
        for value in range(3):
            weight.detach().fill_(value)
            results.append(f().item())
    assert results == [0, 1, 2] and weight.requires_grad


def test_a_compiled_container_can_be_counted_and_changed():
    net = wt.compile(nn.Sequential(nn.ReLU(), nn.ReLU()))
    assert net(number(-1)).item() == 0
    net[0] = nn.Identity()
    del net[1]
    assert (len(net), net(number(-1)).item()) == (1, -1)
    assert wt.compile(nn.ReLU())


def test_an_attribute_that_is_set_on_an_argument_reaches_it():
    f, given = wt.compile(lambda x: setattr(x, "twice", x * 2)), [number(1), number(2)]
    with pytest.warns(RuntimeWarning, match="sets an attribute of a tensor argument"):
        f(given[0]), f(given[1])
    assert [x.twice.item() for x in given] == [2, 4]


def test_the_order_of_a_dict_is_followed():
    layers = nn.ModuleDict({"a": nn.ReLU(), "b": nn.Identity()})
    parts = OrderedDict(a=number(-1), b=number(-2))
    f = wt.compile(
        lambda: wt.stack([layer(x) for layer, x in zip(layers.values(), parts.values())])
    )
    assert f().tolist() == f().tolist() == [0, -2]
    parts.move_to_end("a")
    assert f().tolist() == [0, -1]
    layers["a"] = layers.pop("a")
    assert f().tolist() == [-2, 0]


def test_a_value_that_moves_to_another_key_is_followed():
    parts = {"a": number(1)}
    f = wt.compile(lambda: sum(x * len(key) for key, x in parts.items()))
    assert f().item() == f().item() == 1
    parts["abc"] = parts.pop("a")
    assert f().item() == 3
