"""Many small linear systems and one large one, beside NumPy's LAPACK."""

import functools

import numpy as np

from benchmarks import libraries
from benchmarks.cases.common import eager, floats
from benchmarks.harness import Case, Contender, Ratio
from benchmarks.libraries import WGTENSOR

NUMPY = "NumPy"
LARGE = 1000


def definite(*shape):
    x = floats(0, *shape)
    return x @ x.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1], dtype=np.float32)


def both(name, *arrays):
    """wgtensor's function of that name, and NumPy's."""
    reference = getattr(np.linalg, name)
    expected = [reference(*arrays)]

    def ours(api, *tensors):
        return (getattr(api.linalg, name)(*tensors),)

    return (
        functools.partial(eager, libraries.wgtensor, ours, arrays, expected),
        lambda: Contender(lambda: [reference(*arrays)], lambda: None, list, expected),
    )


def small_solves():
    contenders, ratios = {}, [Ratio("10,000", "100", 1, of="dispatches")]
    for batch in (100, 10_000):
        names = f"{batch:,}", f"{NUMPY}, {batch:,}"
        contenders.update(zip(names, both("solve", definite(batch, 8, 8), floats(1, batch, 8, 1))))
        ratios.append(Ratio(*names))
    return Case("solves of 8x8, by how many", contenders, ratios)


def large_solve():
    ways = both("solve", definite(LARGE, LARGE)[::-1].copy(), floats(1, LARGE))
    title = f"solve, {LARGE}x{LARGE}"
    return Case(title, dict(zip((WGTENSOR, NUMPY), ways)), [Ratio(WGTENSOR, NUMPY)])


def large_cholesky():
    ways = both("cholesky", definite(LARGE, LARGE))
    title = f"cholesky, {LARGE}x{LARGE}"
    return Case(title, dict(zip((WGTENSOR, NUMPY), ways)), [Ratio(WGTENSOR, NUMPY)])


CASES = {case.__name__: case for case in (small_solves, large_solve, large_cholesky)}
