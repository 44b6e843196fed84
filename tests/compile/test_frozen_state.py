"""Plain data outside a compiled function stays frozen in a replay, which warns of that."""

import gc
import random
import types

import numpy as np
import pytest

import wgtensor as wt
from tests.compile.scenarios import number
from tests.compile.test_python_state import Sim

RATE = 1.0
FROZEN = {
    "RATE": (lambda s: lambda x: x * RATE, lambda s: globals().update(RATE=RATE + 1)),
    "s.dt": (lambda s: lambda x: x * s.dt, lambda s: setattr(s, "dt", s.dt + 1)),
    r"s.options\['a'\]": (lambda s: lambda x: x * s.options["a"], lambda s: s.options.update(a=7)),
    "s.name": (lambda s: lambda x: x * len(s.name), lambda s: setattr(s, "name", "longer")),
    "s.table": (lambda s: lambda x: x * s.table, lambda s: s.table.fill(7)),
}


def settings():
    return types.SimpleNamespace(dt=1.0, options={"a": 1, "b": 1}, name="a", table=np.ones(()))


@pytest.mark.parametrize("name", FROZEN)
def test_plain_data_outside_stays_frozen_and_warns_once_by_name(name):
    s, (make, change) = settings(), FROZEN[name]
    f, dynamic = wt.compile(make(s)), wt.compile(make(s), dynamic=True)
    before = dynamic(number(1)).item()
    assert f(number(1)).item() == before
    change(s)
    with pytest.warns(RuntimeWarning, match=f"value that {name} had.*dynamic=True") as caught:
        assert [f(number(1)).item() for _ in range(3)] == [before] * 3
    assert (len(caught), f.captures) == (1, 1)
    assert dynamic(number(1)).item() == make(s)(number(1)).item() != before


@pytest.mark.filterwarnings("error")
def test_a_change_to_what_the_function_does_not_read_is_no_concern():
    s = settings()
    f = wt.compile(lambda x: x * s.options["a"])
    for step in range(3):
        s.dt, s.options["b"], s.last = step, step, f(number(1))
    assert f.captures == 1


def test_a_replay_says_that_it_leaves_out_a_write_to_plain_data():
    s = settings()

    @wt.compile
    def tick(x):
        s.dt += 1
        return x

    tick(number(1))
    with pytest.warns(RuntimeWarning, match="changed s.dt when it was captured"):
        tick(number(1))
    assert s.dt == 2


@pytest.mark.parametrize("draw", [lambda: random.random(), lambda: np.random.rand()])
def test_a_replay_says_that_it_keeps_the_hosts_random_numbers(draw):
    f = wt.compile(lambda x: x * draw())
    f(number(1))
    with pytest.warns(RuntimeWarning, match=r"uses (np\.)?random\.rand"):
        f(number(1))


def test_ever_new_shapes_warn_once_with_the_remedy():
    f = wt.compile(wt.sum)
    with pytest.warns(RuntimeWarning, match="arguments keep changing.*dynamic=True") as caught:
        assert [f(wt.ones(n)).item() for n in range(20)] == list(range(20))
    assert len(caught) == 1


def test_a_call_that_raises_leaves_containers_and_attributes_as_they_were():
    sim, state = Sim(), {"h": number(0)}
    before = sim.x, state["h"]

    @wt.compile
    def fail(state):
        sim.x = state["h"] = sim.x + 1
        raise KeyError

    with pytest.raises(KeyError):
        fail(state)
    assert sim.x is before[0] and state["h"] is before[1]


@pytest.mark.filterwarnings("error")
def test_what_the_garbage_collector_runs_is_not_the_functions():
    collections = []

    def count(phase, details):
        global RATE
        RATE += 1
        collections.append(phase)

    f = wt.compile(lambda x: (gc.collect(0), x + 1)[1])
    gc.callbacks.append(count)
    try:
        assert [f(number(1)).item() for _ in range(2)] == [2, 2] and collections
    finally:
        gc.callbacks.remove(count)
