"""The order of a result's axes in memory. It decides whether a later `view` is allowed."""

from __future__ import annotations

from collections.abc import Sequence

import torch


def elementwise_order(operands: Sequence[torch.Tensor], rank: int) -> list[int]:
    """From the outermost axis. For each pair of axes, the first operand that can tell decides."""
    known = [
        [*[0] * (rank - x.dim()), *[step * (size > 1) for size, step in zip(x.size(), x.stride())]]
        for x in operands
    ]

    def difference(first: int, second: int) -> int:
        return next((own[first] - own[second] for own in known if own[first] * own[second]), 0)

    inside_out = list(reversed(range(rank)))
    for start in range(1, rank):
        moving = start
        for place in reversed(range(start)):
            if (found := difference(inside_out[place], inside_out[moving])) < 0:
                break
            if found:
                inside_out[place], inside_out[moving] = inside_out[moving], inside_out[place]
                moving = place
    return inside_out[::-1]


def is_channels_last(x: torch.Tensor) -> bool:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return x.dim() in formats and bool(x.is_contiguous(memory_format=formats[x.dim()]))
