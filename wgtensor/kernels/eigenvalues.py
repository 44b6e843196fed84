"""The iterations that find eigenvalues and singular values. Arrays are (batch, rows, columns).

Each launches enough dispatches for the most steps that it allows, and those return at once for a
matrix that has converged. So nothing is read back, and `info` is 1 for one that never did.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from wgtensor.dtypes import float32, int32
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy, packed
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.work import FUNCTION, WORD, serial_work

LOOP_BUDGET = 30_000  # Iterations for one invocation: see "The loop cap" in docs/drivers.md.
JACOBI_SIZE = 16  # The most rows. Jacobi's rounding errors grow faster with size than LAPACK's.
JACOBI_SWEEPS = 25
SECULAR_SIZE = 8192  # The most rows in a block, each of which an invocation visits twice.
BALANCING_SWEEPS = 16  # At least. A scale spreads slowly along a chain, so each row asks for two.
SCHUR_SIZE = 128  # An eigenvector takes 1.5 n² iterations.


def _shares(steps: int, iterations: int) -> Iterator[tuple[int, dict[str, int]]]:
    """For each dispatch, how many of the steps it takes if each has so many iterations."""
    most = LOOP_BUDGET // iterations
    count = -(-steps // most)
    for number in range(count):
        yield -(-steps // count), {"is_first": int(not number), "is_last": int(number + 1 == count)}


def jacobi(matrices: Expr, is_hermitian: bool, has_vectors: bool) -> tuple[Array, Array, Array]:
    """Values, vectors and `info`, for small matrices that are not wide.

    A Hermitian one is read from its lower triangle. For any other, the vectors are a multiple of
    `U S` on top of `V`.
    """
    (batch, m, n), dtype = matrices.shape, matrices.dtype
    height = m + n * has_vectors
    kept = 0 if not has_vectors else n if is_hermitian else height
    values, info = empty((batch, n), dtype.real), empty((batch,), int32)
    out = empty((batch, kept, n), dtype)
    arguments: dict[str, Any] = {"m": m, "n": n, "height": height, "kept": kept}
    arguments |= {"source": packed(matrices).buffer, "values": values.buffer, "info": info.buffer}
    arguments["work"] = empty((batch, height, n), dtype).buffer
    arguments["out"] = out.buffer or empty((1,), dtype).buffer
    sweep = n * (n - 1) // 2 * (m + height + 1) + 1
    for sweeps, place in _shares(JACOBI_SWEEPS, sweep):
        variant: dict[str, Any] = {"number": dtype.wgsl, "is_hermitian": is_hermitian}
        work = serial_work(batch, sweeps * sweep * 4 * WORD, dtype)
        launch("jacobi", batch, variant, arguments | place | {"sweeps": sweeps}, work)
    return values, out, info


def merge_halves(
    values: Array, vectors: Expr, couplings: Array, info: Array, has_mixes: bool
) -> tuple[Array, Array]:
    """Joins each two neighbouring blocks of a tridiagonal matrix: see shaders/secular.wgsl.

    `vectors` needs only each block's first and last rows, and `info`, which is written, has an
    element for each of the smallest blocks. This gives the joined blocks' eigenvalues, and their
    eigenvectors in terms of the halves'.
    """
    (halves, span), dtype = values.shape, values.dtype
    blocks, size, rows = halves // 2, 2 * span, halves * span
    joined, mixes = empty((blocks, size), dtype), empty((blocks, size, size * has_mixes), dtype)
    arguments: dict[str, Any] = {
        "couplings": couplings.buffer,
        "half_values": values.buffer,
        "half_vectors": packed(vectors).buffer,
        "entries": empty((rows, 8 * dtype.words + 6), int32).buffer,
        "values": joined.buffer,
        "mixes": mixes.buffer or empty((1,), dtype).buffer,
        "info": info.buffer,
        "size": size,
        "rows": vectors.shape[1],
        "leaf": rows // info.shape[0],
    }

    def run(stage: str, threads: int = rows, turns: int = 1) -> None:
        work = serial_work(threads, turns * size * 2 * FUNCTION, dtype)
        variant: dict[str, Any] = {"number": dtype.wgsl, "stage": stage}
        launch("secular", threads, variant, arguments | {"turns": turns}, work)

    run("sort_poles")
    run("deflate", blocks)
    # A root takes about five steps, but beside a pole of tiny weight each may gain only one bit.
    for turns, _ in _shares(16 + 32 * dtype.words, size + 1):
        run("find_root", turns=turns)
    run("sort_roots")
    if has_mixes:
        run("write_vector")
    return joined, mixes


def balanced(matrices: Expr, has_basis: bool) -> Array:
    """Similar matrices, each on top of its basis if it has one."""
    (batch, n, _), dtype = matrices.shape, matrices.dtype
    out = empty((batch, n + n * has_basis, n), dtype)
    rounds = max(BALANCING_SWEEPS, 2 * n) + 3
    arguments: dict[str, Any] = {"n": n, "height": out.shape[1], "rounds": rounds}
    arguments |= {"source": packed(matrices).buffer, "out": out.buffer}
    arguments["rows"] = empty((batch, n, 5), int32).buffer
    arguments["most_twos"] = 100 if dtype.real is float32 else 900  # The basis must hold them.
    total, most = rounds * n, LOOP_BUDGET // (2 * n + 5)
    for first in range(0, total, most):
        turns = {"first_turn": first, "end_turn": min(first + most, total)}
        work = serial_work(batch, min(most, total) * n * 4 * WORD, dtype)
        launch("balance", batch, {"number": dtype.wgsl}, arguments | turns, work)
    return out


def schur(hessenberg: Expr, is_real: bool) -> tuple[Array, Array]:
    """The triangular form and `info`. Any rows below the complex matrix are a basis to rotate."""
    (batch, height, n), dtype = hessenberg.shape, hessenberg.dtype
    result, info = copy(hessenberg), empty((batch,), int32)
    arguments: dict[str, Any] = {"n": n, "height": height, "is_real": int(is_real)}
    arguments |= {"work": result.buffer, "info": info.buffer}
    arguments["places"] = empty((batch, 3 * dtype.words + 8), int32).buffer
    turn = n + height + (8 if dtype.real is float32 else 56)
    # Most matrices take about 2 n² rotations, and a defective one many sweeps for its first split.
    for turns, place in _shares(8 * n * n + 300 * n, turn):
        work = serial_work(batch, turns * turn * 4 * WORD, dtype)
        launch("schur", batch, {"number": dtype.wgsl}, arguments | place | {"turns": turns}, work)
    return result, info


def schur_vectors(form: Array, is_real: bool) -> Array:
    """The eigenvectors, from what `schur` gave for matrices with their bases."""
    (batch, _, n), dtype = form.shape, form.dtype
    out = empty(form.shape, dtype)
    arguments = {"work": form.buffer, "out": out.buffer, "n": n, "is_real": int(is_real)}
    work = serial_work(batch * n, n * n * 3 * WORD, dtype)
    launch("schur_vectors", batch * n, {"number": dtype.wgsl}, arguments, work)
    return out.seen_as(out.layout.narrow(1, n, n))
