"""Small programs that must give one answer with `compile` and without, and no warning."""

import warnings

import pytest

import wgtensor as wt

MODES = {"eager": lambda function: function, "compiled": wt.compile}


def number(value):
    return wt.tensor(float(value))


class Scenarios:
    def __init__(self):
        self.by_name = {}

    def __call__(self, right):
        """`function(compile)` gives `right`."""

        def register(function):
            self.by_name[function.__name__] = function, right
            return function

        return register

    def as_test(self):
        @pytest.mark.parametrize("mode", MODES)
        @pytest.mark.parametrize("name", self.by_name)
        def test(name, mode):
            function, right = self.by_name[name]
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                assert function(MODES[mode]) == right

        return test
