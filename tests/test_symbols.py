"""Formulas give what the traced code would have computed, or else refuse."""

import math
import operator
import random

import pytest

from wgtensor.symbols import Formulas, cached_by_sizes

STEPS = [
    *(operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor),
    *(min, max, lambda a, b: -(-a // (abs(b) + 1)), lambda a, b: a % (abs(b) + 1)),
    lambda a, b: a + 1 if a % 4 else b * 0,
    lambda a, b: 1 << abs(a).bit_length() % 9,
    lambda a, b: math.prod([a, b, 1]) >> 1,
    lambda a, b: math.ceil(a / 3) - (a == b),
    lambda a, b: 7 if a in (0, 1, b) else 3 - a,
    lambda a, b: len(range(abs(a) % 3)) + b,
    lambda a, b: {0: b}.get(a % 2, a),
    lambda a, b: sorted([a, b, 5])[1],
    lambda a, b: b if isinstance(a, int) else None,
]


def traced(function, *numbers):
    formulas = Formulas(len(numbers))
    variables = [formulas.variable(*pair) for pair in enumerate(numbers)]
    return formulas.traced(lambda: function(*variables))


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(seed):
    rng, reused, refused = random.Random(seed), 0, 0
    for _ in range(50):
        steps = [(rng.choice(STEPS), rng.randrange(n), rng.randrange(n)) for n in range(2, 7)]

        def program(*given, steps=steps):
            values = list(given)
            for step, first, second in steps:
                values.append(step(values[first], values[second]))
            return tuple(values)

        first, *others = [[rng.randrange(40), rng.randrange(40)] for _ in range(30)]
        evaluate = traced(program, *first)
        assert evaluate(first) == program(*first)
        for numbers in others:
            found = evaluate(numbers)
            assert found in (None, program(*numbers))
            assert found is None or {type(x) for x in found} == {int}
            reused, refused = reused + (found is not None), refused + (found is None)
    assert min(reused, refused) > 200


@pytest.mark.parametrize("use", [int, float, hash, repr, range, "{:,}".format, math.sqrt])
def test_what_cannot_be_followed_pins_the_value(use):
    evaluate = traced(lambda n, m: [use(n), n + m], 5, 1)
    assert evaluate([5, 2]) == [use(5), 7] and evaluate([6, 2]) is None


def test_a_pinned_zero_keeps_its_sign():
    evaluate = traced(lambda x: [math.copysign(1, x - 2.5)], 2.5)
    assert evaluate([2.5]) == [1] and evaluate([2.0]) is None
    assert traced(lambda x: [float(x)], 0.0)([-0.0]) is None


def test_a_cache_neither_pins_nor_keeps_a_symbol():
    doubled = cached_by_sizes(8)(lambda n: 2 * n)
    assert doubled(3) == 6 and traced(lambda n: [doubled(n)], 3)([4]) == [8]
    assert type(doubled(3)) is int


def test_a_symbol_that_outlives_its_trace_is_a_plain_number():
    kept = []
    traced(lambda n: kept.append(n + 1), 3)
    assert type(kept[0] * 2) is int and traced(lambda n: [n + kept[0]], 2)([10]) == [14]
