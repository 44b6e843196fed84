"""Cases for the kernels that factor matrices and solve with the factors."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import wgtensor as wt
from wgtensor.selfcheck.case import ROUNDING, Case, HostArray, normal, whole


def _complex(x: HostArray) -> HostArray:
    return x + 1j * x[..., ::-1, ::-1]


def direct_solvers() -> Iterator[Case]:
    for name, x, is_double in (
        ("many small matrices", normal(300, 5, 5), False),
        ("a matrix of several blocks", normal(300, 300), False),
        ("complex128", _complex(normal(2, 40, 40)), True),
    ):
        size, tolerance = x.shape[-1], 1e-12 if is_double else ROUNDING
        definite = x @ x.conj().swapaxes(-1, -2) / size + np.eye(size)
        swapped, sides = definite[..., ::-1, :], x[..., :2]  # Its pivots are off the diagonal.
        yield Case(
            f"cholesky and solve, of {name}",
            lambda a, b, c: (wt.linalg.cholesky(a), wt.linalg.solve(b, c)),
            [definite, swapped, sides],
            (np.linalg.cholesky(definite), np.linalg.solve(swapped, sides)),
            tolerance,
            tolerance,
            is_double,
        )
    diagonals = np.stack([np.diag([1, last, 0]) for last in (1, 0, -1, np.nan)])
    yield Case(
        "failures",
        lambda x: (wt.linalg.cholesky_ex(x).info, wt.linalg.lu_factor_ex(x[:3]).info),
        [diagonals],
        (np.array([3, 2, 2, 2]), np.array([3, 2, 3])),
    )
    for dtype in ("float64", "complex64"):
        a, b = (x if dtype == "float64" else _complex(x) for x in (whole(18, 600), whole(600, 17)))
        yield Case(f"a product of {dtype}", wt.matmul, [a, b], a @ b, is_double=dtype == "float64")
