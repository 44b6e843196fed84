"""The OpInfo harness notices each kind of fault: these tests plant one in an op and run it."""

import pytest

import wgtensor as wt
from tests.parity.opinfo import catalog, runner

add, flip, zeros_like = wt.add, wt.flip, wt.zeros_like


def flip_with_unflipped_gradient(x, dims):
    # An upstream gradient of all ones would not show this one.
    return flip(x, dims).detach() + (x - x.detach()) if x.requires_grad else flip(x, dims)


def refuse(*args, **kwargs):
    raise ValueError("planted")


def zeros_like_ignoring_float64(x, dtype=None, **kwargs):
    return zeros_like(x, dtype=None if dtype is wt.float64 else dtype, **kwargs)


@pytest.mark.parametrize(
    ("name", "faulty", "report"),
    [
        ("flip", lambda x, dims: x.clone(), "values"),
        ("add", lambda *args, **kwargs: add(*args, **kwargs) * 1.001, "values"),
        ("flip", lambda x, dims: flip(x, dims).float(), "shape or dtype"),
        ("flip", lambda x, dims: flip(x, dims)[None], "shape or dtype"),
        ("flip", flip_with_unflipped_gradient, "gradients"),
        ("flip", lambda x, dims: flip(x, dims).detach(), "gradients"),
        ("flip", refuse, "wgtensor raises"),
        ("clone", lambda x: x, "after a write to the input"),
        ("t", lambda x: x.transpose(0, -1).clone(), "after a write to the input"),
        ("t", lambda x: x.transpose(0, -1), "PyTorch raises"),
        ("zeros_like", zeros_like_ignoring_float64, "shape or dtype"),
    ],
)
def test_a_planted_fault_is_reported(monkeypatch, name, faulty, report):
    monkeypatch.setattr(wt, name, faulty)
    assert any(report in failure for failure in runner.run(catalog.OPS[name]).failures)
