"""Arithmetic and comparisons on an export's sizes, beside the same on plain numbers."""

import operator
import random

import numpy as np
import pytest

from wgtensor.exporting import formulas
from wgtensor.exporting.exploring import Explorer, Fork, Requirement
from wgtensor.exporting.samples import Samples
from wgtensor.exporting.sizes import Size

LARGEST = 70_000
OPERATORS = [
    *(operator.add, operator.sub, operator.mul, min, max),
    *(lambda a, b: a // (abs(b) + 1), lambda a, b: a % (abs(b) + 1), lambda a, b: -(-a // 16)),
    *(lambda a, b: (abs(a) | abs(b)) & 3, lambda a, b: a + 3 & -4, lambda a, b: a >> 2),
    *(lambda a, b: 1 << a.bit_length(), lambda a, b: a if a == b else b - 1),
    lambda a, b: a if a % 4 else b,
]


def program(seed):
    rng = random.Random(seed)
    steps = [(rng.choice(OPERATORS), rng.randrange(n), rng.randrange(n)) for n in range(6, 11)]

    def function(*sizes):
        values = [*sizes, 1, 4, 1000]
        for step, a, b in steps:
            values.append(step(values[a], values[b]))
        return values[6:]

    return function


def result_at(path, point):
    def holds(test):
        value = formulas.values_of(test.core, point, {})
        return bool(value == test.value if test.is_equality else value >= test.value)

    for event in path:
        if type(event) is Fork:
            return result_at(event.if_true if holds(event.test) else event.if_false, point)
        if type(event) is Requirement:
            assert holds(event.test) == event.outcome
        else:
            return [formulas.values_of(x, point, {}) for x in event]
    raise AssertionError("the path has no end")


@pytest.mark.parametrize("seed", range(60))
def test_every_point_finds_the_way_that_python_goes(seed):
    function, samples = program(seed), Samples.of_no_sizes()
    for example in (5, 6, 7):
        samples = samples.with_size(0, LARGEST, example)
    explorer = Explorer(samples, {})

    def run():
        values = function(*[Size(explorer, formulas.size(n)) for n in range(3)])
        explorer.note([x.formula if type(x) is Size else x for x in values])

    path, rng = explorer.explored(run, 500), random.Random(seed)
    near = [0, 1, 2, 3, 4, 5, 16, 17, 999, 1000, 1001, LARGEST]
    for _ in range(150):
        point = [rng.choice([*near, *[rng.randrange(LARGEST)] * 6]) for _ in range(3)]
        if max(map(abs, expected := function(*point))) < 2**50:  # The page works in doubles.
            assert result_at(path, np.array(point, float)) == expected
