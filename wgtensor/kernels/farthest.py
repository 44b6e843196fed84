"""Farthest point sampling: one dispatch for each pick, in all clouds at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.dtypes import float64, int32
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import concatenate, copy, packed
from wgtensor.kernels.expression import Expr
from wgtensor.kernels.gather import gather
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.rounds import repeated
from wgtensor.kernels.transfer import upload
from wgtensor.kernels.work import WORD, arithmetic_factor
from wgtensor.symbols import larger, smaller

WIDEST = (
    2**13
)  # The most coordinates that one invocation reads, which keeps it within the loop cap.
LEAST_STEPS = 8


def farthest_points(
    points: Array, bounds: npt.NDArray[Any], counts: npt.NDArray[Any], starts: Array, is_wide: bool
) -> Array:
    """Cloud `n` is the rows from `bounds[n]` to `bounds[n + 1]`, and gives `counts[n]` of them."""
    width, lengths = points.shape[1], np.diff(bounds)
    longest = int(lengths.max())
    team = teams.team_for(longest, LEAST_STEPS, tuning.current().team)
    # Every chunk reads all of its cloud's bests, so the chunks must be few.
    span = team * min(max(LEAST_STEPS, 2 * math.isqrt(longest) // team), WIDEST // width)
    peers = -(-lengths // span)
    cloud = np.repeat(np.arange(len(lengths)), peers)
    first_peer, first_pick = ((x.cumsum() - x)[cloud] for x in (peers, counts))
    first = bounds[cloud] + (np.arange(len(cloud)) - first_peer) * span
    end = np.minimum(first + span, bounds[cloud + 1])
    chunks = [first, end, first_peer, first_peer + peers[cloud], first_pick, counts[cloud]]

    column = (len(cloud), 1)
    starts = packed(starts).seen_as(row_major((len(lengths), 1)))
    own_starts = gather(starts, upload(cloud[:, None], int32), slice(0, 1), False, column)
    table, picks = upload(np.stack(chunks, 1), int32), empty((int(counts.sum()),), int32)
    previous = _first_bests(points, own_starts)
    following = empty(previous.shape, int32)
    run_round = _round_launcher(points, table, picks, team, is_wide, int((peers**2).sum()))
    for turn in range(int(counts.max())):
        run_round(turn, previous, following)
        previous, following = following, previous
    return picks


def span_for(size: int, width: int) -> int:
    """A chunk's length that suits any team, and any clouds of so many points in all."""
    return smaller(2 << larger(size, 1).bit_length() // 2, WIDEST // width)  # type: ignore[no-any-return]


def farthest_in_chunks(
    points: Array, chunks: Array, starts: Array, total: int, rounds: int, is_wide: bool
) -> Array:
    """For chunks of `span_for` that were made on the device, each with its cloud's first pick."""
    span, picks = span_for(*points.shape), empty((total,), int32)
    team = teams.team_for(span, LEAST_STEPS, tuning.current().team)
    peer_reads = chunks.shape[0] * (points.shape[0] // span + 1)
    run_round = _round_launcher(points, packed(chunks), picks, team, is_wide, peer_reads)

    def next_bests(turn: int, previous: Array) -> Array:
        run_round(turn, previous, following := empty(previous.shape, int32))
        return following

    repeated(rounds, next_bests, _first_bests(points, starts))
    return picks


def _first_bests(points: Array, starts: Expr) -> Array:
    """They make the first round pick the start that the column has for each chunk."""
    column, spare = starts.shape, 2 * (points.dtype is float64)
    best = [constant(1, int32, column), starts] + [constant(0, int32, column)] * spare
    return concatenate(best, 1, (column[0], len(best)))


def _round_launcher(
    points: Array, chunks: Array, picks: Array, team: int, is_wide: bool, peer_reads: int
) -> Callable[[int, Array, Array], None]:
    size, width = points.shape
    arguments: dict[str, Any] = {"points": packed(points).buffer, "width": width}
    arguments |= {"chunks": chunks.buffer, "picks": picks.buffer}
    arguments["distances"] = copy(constant(-1, int32, (size, points.dtype.words))).buffer
    variant: dict[str, Any] = {"is_wide": is_wide, "is_double": points.dtype is float64}
    work = (size * (width * (1 + is_wide) + 2) + peer_reads) * 2 * WORD
    work *= arithmetic_factor(points.dtype)

    def run_round(turn: int, previous: Array, following: Array) -> None:
        arguments.update(turn=turn, previous=previous.buffer, following=following.buffer)
        count = chunks.shape[0]
        teams.launch_teams("farthest", count, team, variant, arguments, work, workgroup=8)

    return run_round
