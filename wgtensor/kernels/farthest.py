"""Farthest point sampling: one dispatch for each pick, in all clouds at once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.dtypes import float64, int32
from wgtensor.kernels import teams, tuning
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.elementwise import concatenate, copy, packed
from wgtensor.kernels.gather import gather
from wgtensor.kernels.launch import empty
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.transfer import upload
from wgtensor.kernels.work import WORD, arithmetic_factor

WIDEST = (
    2**13
)  # The most coordinates that one invocation reads, which keeps it within the loop cap.
LEAST_STEPS = 8


def farthest_points(
    points: Array, bounds: npt.NDArray[Any], counts: npt.NDArray[Any], starts: Array, is_wide: bool
) -> Array:
    """Cloud `n` is the rows from `bounds[n]` to `bounds[n + 1]`, and gives `counts[n]` of them."""
    (size, width), lengths = points.shape, np.diff(bounds)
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
    is_double = points.dtype is float64
    best = [constant(1, int32, column), own_starts] + [constant(0, int32, column)] * 2 * is_double
    previous = concatenate(best, 1, (len(cloud), len(best)))
    following, picks = empty(previous.shape, int32), empty((int(counts.sum()),), int32)
    arguments: dict[str, Any] = {"points": packed(points).buffer, "width": width}
    arguments |= {"chunks": upload(np.stack(chunks, 1), int32).buffer, "picks": picks.buffer}
    arguments["distances"] = copy(constant(-1, int32, (size, points.dtype.words))).buffer
    variant: dict[str, Any] = {"is_wide": is_wide, "is_double": is_double}
    work = (size * (width * (1 + is_wide) + 2) + int((peers**2).sum())) * 2 * WORD
    work *= arithmetic_factor(points.dtype)
    for turn in range(int(counts.max())):
        arguments |= {"turn": turn, "previous": previous.buffer, "following": following.buffer}
        teams.launch_teams("farthest", len(cloud), team, variant, arguments, work, workgroup=8)
        previous, following = following, previous
    return picks
