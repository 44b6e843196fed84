"""Cases for random numbers, gradients, compiled steps and users' own kernels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import (
    LONG,
    ROUNDING,
    Case,
    HostArray,
    combined,
    ids_below,
    normal,
    special_rows,
    whole,
)

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def _seeded() -> wt.Generator:
    return wt.Generator().manual_seed(7)


def _threefry(key: tuple[int, int], count: int) -> tuple[HostArray, HostArray]:
    """The two random words of each element, as in shaders/lib/random.wgsl."""
    keys = np.array([*key, key[0] ^ key[1] ^ 0x1BD11BDA], np.uint32)
    x, y = np.arange(count, dtype=np.uint32) + keys[0], np.full(count, keys[1])
    for block in range(1, 6):
        for rotation in _ROTATIONS[(block - 1) % 2]:
            x = x + y
            y = ((y << rotation) | (y >> (32 - rotation))) ^ x
        x, y = x + keys[block % 3], y + keys[(block + 1) % 3] + block
    return x.astype(np.uint64), y.astype(np.uint64)


def random_draws() -> Iterator[Case]:
    first, second = _threefry(_seeded()._next_key(), LONG)
    uniform = (first >> 8) / 2**24
    yield Case("rand", lambda: wt.rand(LONG, generator=_seeded()), [], uniform)
    below = (first * 1000 + (second * 1000 >> 32)) >> 32
    yield Case("randint", lambda: wt.randint(1000, (LONG,), generator=_seeded()), [], below)
    levels = (first.astype(np.float32) + np.float32(1)).astype(np.float64) / 2**32
    gaussian = np.sqrt(-2 * np.log(levels)) * np.cos(2 * np.pi * (second >> 8) / 2**24)
    yield Case("randn", lambda: wt.randn(LONG, generator=_seeded()), [], gaussian, ROUNDING, 1e-5)
    rare = first < 2**19
    yield Case(
        "bernoulli", lambda: wt.zeros(LONG).bernoulli_(2**-13, generator=_seeded()), [], rare
    )
    yield Case("randperm", lambda: wt.randperm(3000).sort().values, [], np.arange(3000))


def _loss(weight: wt.Tensor, x: wt.Tensor, sources: wt.Tensor, targets: wt.Tensor) -> wt.Tensor:
    """One graph layer, which should give each node class 0."""
    pooled = wt.segment_sum((x @ weight).tanh()[sources], targets, len(x))
    return -pooled.log_softmax(1)[:, 0].mean()


def _loss_gradient(
    weight: HostArray, x: HostArray, sources: HostArray, targets: HostArray
) -> HostArray:
    hidden = np.tanh(x @ weight)
    scores = np.exp(combined(np.add, 0, len(x), targets, hidden[sources]))
    of_pooled = (scores / scores.sum(1, keepdims=True) - np.eye(weight.shape[1])[0]) / len(x)
    of_hidden = combined(np.add, 0, len(x), sources, of_pooled[targets])
    gradient: HostArray = x.T @ (of_hidden * (1 - hidden**2))
    return gradient


def _graph() -> list[HostArray]:
    return [normal(12, 8) / 4, normal(200, 12), *ids_below(200, 2, 1000)]


def gradients() -> Iterator[Case]:
    graph = _graph()
    yield Case("a graph layer", wt.func.grad(_loss), graph, _loss_gradient(*graph), ROUNDING, 1e-5)
    x = np.array([2.0, 0, 3, 5])
    yield Case("prod at a zero", wt.func.grad(wt.prod), [x], [0, 30, 0, 0])
    x = whole(6, 300)
    ties = x == x.max(1, keepdims=True)
    shares = ties / ties.sum(1, keepdims=True)
    yield Case("tied maxima under vmap", wt.vmap(wt.func.grad(wt.amax)), [x], shares, ROUNDING)
    x = normal(100)
    second_derivative = wt.vmap(wt.func.grad(wt.func.grad(lambda x: x * x * x)))
    yield Case("second derivative", second_derivative, [x], 6 * x, ROUNDING)


def _train(weight: wt.Tensor, *graph: wt.Tensor, steps: int) -> wt.Tensor:
    optimizer = wt.optim.SGD([weight.requires_grad_()], lr=0.125, momentum=0.5)

    @wt.compile
    def step() -> None:
        optimizer.zero_grad()
        _loss(weight, *graph).backward()
        optimizer.step()

    for _ in range(steps):
        step()
    return weight


def compiled() -> Iterator[Case]:
    weight, *graph = _graph()
    trained, velocity = weight, np.zeros_like(weight)
    for _ in range(4):
        velocity = 0.5 * velocity + _loss_gradient(trained, *graph)
        trained = trained - 0.125 * velocity
    train = partial(_train, steps=4)
    yield Case("training steps", train, [weight, *graph], trained, ROUNDING, atol=1e-5)
    x = special_rows(33)
    fused = wt.compile(lambda x: ((x * 0).isnan(), (x - x).isnan(), (x * 2).relu().sum(1)))
    expected = (~np.isfinite(x), ~np.isfinite(x), np.maximum(x * 2, 0).sum(1))
    yield Case("NaN and infinity, fused", fused, [x], expected)


def user_kernels() -> Iterator[Case]:
    shift = wt.kernel("out[i] = alpha * x[i + 1];", ["x"], ["out"], {"alpha": float})
    x = special_rows(1001)
    shifted = np.append(3 * x.ravel()[1:], 0).reshape(x.shape)  # A read out of range gives 0.
    yield Case("scale and shift", lambda x: shift(x, alpha=3.0, out=x), [x], shifted)
    count = wt.kernel("atomicAdd(&out[ids[i]], 1);", ["ids"], atomic=["out"])
    ids = ids_below(10, LONG)
    histogram = partial(count, out=((10,), wt.int32), threads=LONG)
    yield Case("atomic histogram", histogram, [ids], np.bincount(ids))
    deposit = wt.kernel("atomicAdd(&out[ids[i]], x[i]);", ["ids", "x"], atomic=["out"])
    sums = partial(deposit, out=((10,), wt.float32), threads=3 * LONG)
    huge = np.full(LONG, 1e30, np.float32)  # Any rounding on the way would lose the ones.
    terms = np.concatenate([huge, -np.ones_like(huge), -huge])
    yield Case("exact float sums", sums, [np.tile(ids, 3), terms], -np.bincount(ids).astype("f4"))
