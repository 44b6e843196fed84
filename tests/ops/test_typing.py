"""A user's snippet. `make lint` checks it with mypy, and the tests run it.

mypy reports an `ignore` that is not needed, so each one here asserts that a mistake is caught.
"""

from typing import assert_type

import pytest

import wgtensor as wt


def test_every_form_has_its_type() -> None:
    x, ids, weight = wt.ones(3), wt.tensor([0, 0, 2]), wt.nn.Parameter(wt.ones(3), False)
    assert_type(wt.add(x, 1, alpha=2), wt.Tensor)
    assert_type(wt.exp(input=x).mul(other=2), wt.Tensor)
    assert_type(wt.einsum("i,i", x, x), wt.Tensor)
    assert_type(-(2 * x + x) @ x, wt.Tensor)
    assert_type((x < 1) | ~(x == x), wt.Tensor)
    assert_type(wt.index_add(x, 0, ids, x).scatter_add(0, ids, x), wt.Tensor)
    assert_type(x.max(0).indices, wt.Tensor)
    assert_type(x.nonzero(as_tuple=True), tuple[wt.Tensor, ...])
    assert_type(x.allclose(x), bool)
    assert_type(x.view(1, 3).T, wt.Tensor)
    assert_type(wt.Tensor.add_(x, 1, alpha=2), wt.Tensor)
    assert_type(weight.index_add_(0, ids, x), wt.nn.Parameter)
    weight += 1
    assert_type(weight, wt.nn.Parameter)
    assert weight.tolist() == [8.0, 2.0, 5.0]


def test_mistakes_are_caught() -> None:
    x = wt.ones(3)
    with pytest.raises(TypeError):
        wt.add(x)  # type: ignore[call-arg]
    with pytest.raises(TypeError):
        x.add_(x, beta=2)  # type: ignore[call-arg]
    with pytest.raises(TypeError):
        x.cumsum_("first")  # type: ignore[arg-type]
    with pytest.raises(TypeError):
        x.index_add("first", [0], [1.0])  # type: ignore[arg-type]
    with pytest.raises(TypeError):
        x + None  # type: ignore[operator]
    with pytest.raises(TypeError):
        wt.nn.Linear(1)  # type: ignore[call-arg]
    with pytest.raises(AttributeError):
        x.maximum_(x)  # type: ignore[attr-defined]


def test_no_grad_keeps_the_type_of_what_it_decorates() -> None:
    assert_type(wt.no_grad()(wt.exp)(wt.ones(1)), wt.Tensor)
    assert not assert_type(wt.no_grad(wt.is_grad_enabled)(), bool)
