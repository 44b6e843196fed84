"""Many small decompositions and one large one, beside NumPy's LAPACK."""

import functools

import numpy as np

from benchmarks import libraries
from benchmarks.cases.common import eager, floats
from benchmarks.harness import Case, Contender, Ratio
from benchmarks.libraries import WGTENSOR

NUMPY = "NumPy"

# Each works out the vectors too, but gives the part that does not depend on their signs.
METHODS = {
    "qr": lambda linalg, a: [linalg.qr(a)[1]],
    "eigh": lambda linalg, a: [linalg.eigh(a)[0]],
    "svd": lambda linalg, a: [linalg.svd(a, full_matrices=False)[1]],
}
SHAPES = {
    "small_eigh": (10_000, 8, 8),
    "small_svd": (10_000, 3, 3),
    "large_qr": (500, 500),
    "tall_qr": (20_000, 50),
    "large_eigh": (500, 500),
    "large_svd": (300, 300),
}


def decomposition(name, shape):
    method, a = METHODS[name], floats(0, *shape)
    expected = method(np.linalg, a)
    contenders = {
        WGTENSOR: functools.partial(
            eager, libraries.wgtensor, lambda api, x: method(api.linalg, x), [a], expected
        ),
        NUMPY: lambda: Contender(lambda: method(np.linalg, a), lambda: None, list, expected),
    }
    title = f"{name}, {'x'.join(f'{size:,}' for size in shape)}"
    return Case(title, contenders, [Ratio(WGTENSOR, NUMPY)])


CASES = {
    case: functools.partial(decomposition, case.partition("_")[2], shape)
    for case, shape in SHAPES.items()
}
