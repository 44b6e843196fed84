"""Small programs that must give one answer eagerly and in both modes of `compile`."""

import warnings
from functools import partial

import pytest

import wgtensor as wt

MODES = {"replay": wt.compile, "dynamic": partial(wt.compile, dynamic=True)}


def number(value):
    return wt.tensor(float(value))


class Scenarios:
    def __init__(self):
        self.by_name = {}

    def __call__(self, right, captures=None, warns=None):
        """`function(compile)` gives `right`. A replay stays within `captures`, and may warn."""

        def register(function):
            self.by_name[function.__name__] = function, right, captures, warns
            return function

        return register

    def as_test(self, file):
        """Warnings must point at `file`."""

        @pytest.mark.parametrize("mode", ["eager", *MODES])
        @pytest.mark.parametrize("name", self.by_name)
        def test(name, mode):
            _check(mode, file, *self.by_name[name])

        return test


def _check(mode, file, function, right, captures, expected_warning):
    made = []

    def compile(f):
        made.append(f if mode == "eager" else MODES[mode](f))
        return made[-1]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if mode == "replay" and expected_warning:
            with pytest.warns(RuntimeWarning, match=expected_warning) as caught:
                assert function(compile) == right
            assert [each.filename for each in caught] == [file]
        else:
            assert function(compile) == right
    if mode == "replay" and captures:
        assert 0 < max(f.captures for f in made) <= captures
