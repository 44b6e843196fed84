"""The order of a result's axes in memory. It decides whether a later `view` is allowed."""

from __future__ import annotations

from collections.abc import Sequence

from wgtensor.kernels.layout import Layout


def elementwise_order(operands: Sequence[Layout], rank: int) -> list[int]:
    """From the outermost axis. For each pair of axes, the first operand that can tell decides."""
    known = [
        [*[0] * (rank - len(x.shape)), *[step * (size > 1) for size, step in x.dims()]]
        for x in operands
    ]

    def difference(first: int, second: int) -> int:
        return next((own[first] - own[second] for own in known if own[first] and own[second]), 0)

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


def is_channels_last(x: Layout) -> bool:
    rank = len(x.shape)
    return rank in (4, 5) and x.permute((0, *range(2, rank), 1)).is_contiguous()


def order_like(operands: Sequence[Layout], rank: int) -> list[int] | None:
    """`elementwise_order`, or None where all the operands are contiguous."""
    known = [x for x in operands if len(x.shape) <= rank]
    return None if all(x.is_contiguous() for x in known) else elementwise_order(known, rank)
