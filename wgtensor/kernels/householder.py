"""Reducing matrices with Householder reflections: see shaders/householder.wgsl.

Each function takes (batch, rows, columns). As in LAPACK, it gives a copy that has the reflections'
vectors in place of the zeros that they made, and their factors `tau`.
"""

from __future__ import annotations

from math import isqrt
from typing import Any, NamedTuple

from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.work import WORD, serial_work

LONGEST_LINE = 2**25  # Its chunks are as long as the loop cap allows.
SHORT_LINE = 32  # It is one chunk, so two stages can share a dispatch.
SMALL_QR = 2**15  # The most iterations for one invocation.
ITEM_ITERATIONS = 30  # Room for the loops of the stages that an item skips.


class _Lines(NamedTuple):
    """What a reflection is applied to, in elements from the start of a matrix."""

    first_line: int
    along: int
    across: int
    lines: int


class _Reduction:
    def __init__(self, matrices: Expr, count: int, most_lines: int) -> None:
        self.batch, self.rows, self.columns = matrices.shape
        self.a, self.taus = copy(matrices), empty((self.batch, count), matrices.dtype)
        room = _chunks(self.rows) * max(most_lines, 3)
        self.arguments: dict[str, Any] = {
            "a": self.a.buffer,
            "taus": self.taus.buffer,
            "partials": empty((self.batch, room), matrices.dtype).buffer,
            "size": self.rows * self.columns,
            "tau_count": count,
            "room": room,
        }

    def choose(self, row: int, column: int, length: int, tau: int, is_row: bool = False) -> None:
        """The next reflection is of the part of a column, or a row, that starts at this element."""
        self.length = length
        self.arguments |= {"start": row * self.columns + column, "tau": tau, "length": self.length}
        self.arguments["stride"] = 1 if is_row else self.columns

    def columns_from(self, row: int, column: int) -> _Lines:
        return _Lines(row * self.columns + column, self.columns, 1, self.columns - column)

    def rows_from(self, row: int, column: int) -> _Lines:
        return _Lines(row * self.columns + column, 1, self.columns, self.rows - row)

    def reflect(self, target: _Lines, from_right: bool = False) -> None:
        """With `from_right`, this applies the last reflection again, from the other side."""
        chunks = _chunks(self.length)
        together = 2 if chunks == 1 else 1
        for stage in range(2 if from_right else 0, 4 if target.lines else 2, together):
            items = chunks * (target.lines if stage > 1 else 1)
            elements = together * (self.length // chunks + chunks)
            self.launch(target, (stage, stage + together), chunks, items, elements, from_right)

    def launch(
        self,
        target: _Lines,
        stages: tuple[int, int],
        chunks: int,
        items: int,
        elements: int,
        from_right: bool = False,
        steps: int = 1,
    ) -> None:
        arguments = self.arguments | target._asdict() | {"chunks": chunks, "items": items}
        arguments |= {"from_right": int(from_right), "steps": steps}
        arguments["first_stage"], arguments["end_stage"] = stages
        threads, dtype = self.batch * items, self.a.dtype
        work = serial_work(threads, elements * 3 * WORD, dtype)
        launch("householder", threads, {"number": dtype.wgsl}, arguments, work)


def _chunks(length: int) -> int:
    """About as many as each has elements, since an item loops over both."""
    return 1 if length <= SHORT_LINE else isqrt(length) // 2


def triangular(matrices: Expr, count: int | None = None) -> tuple[Array, Array]:
    """LAPACK's geqrf. With a `count`, the later columns are only reflected."""
    _, rows, columns = matrices.shape
    count = count or min(rows, columns)
    job = _Reduction(matrices, count, columns)
    if count * columns * (2 * rows + ITEM_ITERATIONS) <= SMALL_QR and rows <= 8 * SHORT_LINE:
        job.choose(0, 0, rows, 0)
        job.launch(job.columns_from(0, 1), (0, 4), 1, 1, rows * columns * count, steps=count)
        return job.a, job.taus
    for k in range(count):
        job.choose(k, k, rows - k, k)
        job.reflect(job.columns_from(k, k + 1))
    return job.a, job.taus


def hessenberg(matrices: Expr, is_hermitian: bool) -> tuple[Array, Array]:
    """A similar matrix with one real subdiagonal. If Hermitian, its upper triangle is not kept.

    Any rows below the matrix are a basis, which is reflected from the right.
    """
    count = matrices.shape[2] - 1
    job = _Reduction(matrices, count, matrices.shape[1])
    for k in range(count):
        job.choose(k + 1, k, count - k, k)
        job.reflect(job.columns_from(k + 1, k + 1))
        job.reflect(job.rows_from(k + 1 if is_hermitian else 0, k + 1), from_right=True)
    return job.a, job.taus


def bidiagonal(matrices: Expr) -> tuple[Array, Array]:
    """Of square matrices, and real. The columns' factors come first, and then the rows'."""
    size = matrices.shape[1]
    job = _Reduction(matrices, 2 * size - 1, size)
    for k in range(size):
        job.choose(k, k, size - k, k)
        job.reflect(job.columns_from(k, k + 1))
        if k + 1 < size:
            job.choose(k, k + 1, size - k - 1, size + k, is_row=True)
            job.reflect(job.rows_from(k + 1, k + 1))
    return job.a, job.taus
