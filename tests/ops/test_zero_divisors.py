"""An integer division by zero is an error: at the call where the host knows of it."""

import numpy as np
import pytest

import wgtensor as wt
from tests.gpu.support import counted

DIVISIONS = {
    "floor_divide": lambda a, b: a // b,
    "remainder": lambda a, b: a % b,
    "fmod": wt.fmod,
    "div": lambda a, b: wt.div(a, b, rounding_mode="trunc"),
}


@pytest.mark.parametrize("name", DIVISIONS)
def test_a_zero_from_the_host_raises_at_the_call(name):
    x = wt.tensor([7, 8, 9])
    for divisor in (0, False, [-1, 0, 1], np.int32([2, 0, 2]), wt.tensor([3, 2, 0])):
        with pytest.raises(ZeroDivisionError, match=f"^{name}: "):
            DIVISIONS[name](x, divisor)


@pytest.mark.parametrize("name", DIVISIONS)
@pytest.mark.parametrize(
    "mode", [lambda f: f, wt.compile, wt.vmap], ids=["eager", "compile", "vmap"]
)
def test_a_zero_from_the_device_reaches_the_reader(name, mode):
    divide = mode(lambda x: DIVISIONS[name](x, x - 2))
    assert divide(wt.tensor([3, 4])).tolist() in ([3, 2], [0, 0])
    with pytest.raises(ZeroDivisionError, match=f"^{name}: "):
        divide(wt.tensor([3, 2])).tolist()


def test_a_divisor_that_becomes_zero_in_the_common_dtype():
    with pytest.raises(ZeroDivisionError):
        (wt.tensor([7], wt.uint8) // wt.tensor(256)).tolist()


def test_a_refused_division_in_place_changes_nothing():
    x = wt.tensor([7, 8])
    with pytest.raises(ZeroDivisionError):
        x //= [1, 0]
    assert x.tolist() == [7, 8]


def test_zeros_that_divide_no_integer_pass():
    x = wt.tensor([0, 2**32])
    assert (2**33 // x[1:]).tolist() == [2]
    assert (x[:0] % 0).tolist() == []
    assert (wt.ones(1) // 0).tolist() == [np.inf]


def test_divisors_that_the_host_knows_need_no_check():
    x, divisors = wt.tensor([7, 8]), wt.tensor([-2, 3])
    with counted() as cost:
        results = x // 2, x % divisors
    assert cost.dispatches == 2
    assert [each.tolist() for each in results] == [[3, 4], [-1, 2]]
