"""Cases for the fused kernels of layers, losses and optimizers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import wgtensor as wt
from wgtensor.nn import functional
from wgtensor.selfcheck.case import (
    ROUNDING,
    Case,
    HostArray,
    ids_below,
    normal,
    special_rows,
    whole,
)


def _softmax(x: HostArray) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _standardised(x: HostArray, axis: int) -> Any:
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def _with_gradients(function: Any, count: int) -> Any:
    """The result, and its sum's gradients for the first `count` inputs."""

    def run(*inputs: wt.Tensor) -> tuple[Any, ...]:
        leaves = [x.requires_grad_() for x in inputs[:count]]
        result = function(*inputs)
        return result, *wt.autograd.grad(result.sum(), leaves)

    return run


def fused() -> Iterator[Case]:
    x = special_rows(1000) + 1e6
    yield Case(
        "layer_norm far from zero, with NaN and infinity",
        lambda x: functional.layer_norm(x, (1000,)),
        [x],
        _standardised(x, 1),
        ROUNDING,
        atol=1e-6,
    )
    x = normal(3000, 19)
    yield Case(
        "batch_norm",
        lambda x: functional.batch_norm(x, None, None, training=True),
        [x],
        _standardised(x, 0),
        ROUNDING,
        atol=1e-6,
    )
    logits, target = normal(5, 9001), ids_below(9001, 5)
    chances, wanted = _softmax(logits), np.arange(9001) == target[:, None]
    expected: Any = -np.log(chances[wanted]).mean(), (chances - wanted) / 5
    loss = _with_gradients(functional.cross_entropy, 1)
    yield Case("cross_entropy", loss, [logits, target], expected, ROUNDING)

    query, key, value = normal(3, 2, 70, 16)
    weights = _softmax(np.where(np.tri(70), query @ key.swapaxes(1, 2) / 4, -np.inf))
    slopes = value.sum(2)[:, None]
    g = weights * (slopes - (weights * slopes).sum(2, keepdims=True)) / 4
    of_value = np.broadcast_to(weights.sum(1)[..., None], value.shape)
    expected = weights @ value, g @ key, g.swapaxes(1, 2) @ query, of_value
    attend = _with_gradients(partial(functional.scaled_dot_product_attention, is_causal=True), 3)
    yield Case("attention", attend, [query, key, value], expected, ROUNDING, atol=2e-5)

    query, key, value = normal(2, 1, 16), normal(2, 300, 16), normal(2, 300, 12)
    weights = np.exp(query @ key.swapaxes(1, 2) / 4)
    decoded, attend = (
        weights @ value / weights.sum(2, keepdims=True),
        functional.scaled_dot_product_attention,
    )
    yield Case("attention of one query", attend, [query, key, value], decoded, ROUNDING, atol=2e-5)

    starts = [normal(n, 3) for n in range(1, 6)]
    norm = np.sqrt(sum((each**2).sum() for each in starts))
    expected = tuple(each * (1 - 0.5 / norm) for each in starts)
    yield Case("a clipped step", _clipped_step, starts, expected, ROUNDING)


def convolutions() -> Iterator[Case]:
    x, weight = whole(2, 8, 14, 14), whole(20, 8, 3, 3)
    windows = sliding_window_view(x, (3, 3), (2, 3))
    of_x = np.zeros(x.shape)
    for row, column in np.ndindex(3, 3):
        of_x[..., row : row + 12, column : column + 12] += weight.sum(0)[:, row, column, None, None]
    of_weight = np.broadcast_to(windows.sum((0, 2, 3)), weight.shape)
    expected = np.einsum("nchwij,ocij->nohw", windows, weight), of_x, of_weight
    yield Case("conv2d", _with_gradients(functional.conv2d, 2), [x, weight], expected)
    windows_of_padded = sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )
    expected = np.einsum("nchwij,ocij->nohw", windows_of_padded, weight)
    yield Case("conv2d with padding", partial(functional.conv2d, padding=1), [x, weight], expected)
    yield Case("max_pool2d", lambda x: functional.max_pool2d(x, 3, 1), [x], windows.max((4, 5)))


def _clipped_step(*tensors: wt.Tensor) -> tuple[wt.Tensor, ...]:
    parameters = [wt.nn.Parameter(x.clone()) for x in tensors]
    for parameter, x in zip(parameters, tensors, strict=True):
        parameter.grad = x
    wt.nn.utils.clip_grad_norm_(parameters, 1.0)
    wt.optim.SGD(parameters, lr=0.5).step()
    return tuple(parameters)
