"""Max pooling over the last axes. A winner is named by its row-major place within those axes."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from wgtensor.dtypes import INT_MAX, bool_, identity, int32
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Apply, Expr, Position, positions, relayout, with_ints
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.kernels.reduce import reduce_in_pieces
from wgtensor.kernels.windows import Slide, windows


def _over_taps(combine: str, terms: Expr, rank: int) -> Array:
    if 0 in terms.shape:
        return from_bits(0, terms.dtype, terms.shape[:-rank])
    return reduce_in_pieces(combine, terms, tuple(range(len(terms.shape))[-rank:]), terms.dtype)


def maxima(x: Array, slides: Sequence[Slide]) -> Array:
    return _over_taps("maximum", windows(x, slides, identity("maximum", x.dtype)), len(slides))


def winners(x: Array, largest: Array, slides: Sequence[Slide]) -> Array:
    """The first place in each window that holds its maximum; INT_MAX if it is all padding."""
    rank, values = len(slides), windows(x, slides, identity("maximum", x.dtype))
    places = windows(copy(positions(x.shape[-rank:])), slides, INT_MAX)
    places = places.seen_as(places.layout.broadcast(values.shape))
    _, strides, offset = largest.layout
    wins = Apply(
        "same", bool_, values, largest.seen_as(Layout(values.shape, strides + (0,) * rank, offset))
    )
    return _over_taps("minimum", with_ints("select_word", int32, wins, places, INT_MAX), rank)


def windows_per_element(slides: Sequence[Slide]) -> int:
    """How many windows `spread` looks at for each element."""
    return prod(-(-s.reach // s.stride) for s in slides)


def spread(g: Array, won: Array, slides: Sequence[Slide]) -> Array:
    """Each window's value, added at its winner's place.

    Only a few windows cover an element, so it asks each whether it won there, which needs no sort.
    The padded input is cut into blocks of one stride, all of whose elements ask the same windows.
    """
    rank, outer = len(slides), g.shape[: -len(slides)]
    asked = [-(-s.reach // s.stride) for s in slides]
    blocks = [-(-(s.length + s.padding) // s.stride) for s in slides]
    back = [Slide(s.windows, n, count, 1, 1, n - 1) for s, n, count in zip(slides, asked, blocks)]
    within = [n for s, count in zip(slides, blocks) for n in (count, s.stride)]
    shape = (*outer, *within, *asked)

    def by_element(layout: Layout) -> Layout:
        strides, first = layout.strides, len(outer)
        paired = [n for step in strides[first:-rank] for n in (step, 0)]
        return Layout(shape, (*strides[:first], *paired, *strides[-rank:]), layout.offset)

    steps = row_major(tuple(s.length for s in slides)).strides
    moves = [n for s, step in zip(slides, steps) for n in (s.stride * step, step)]
    first = -sum(s.padding * step for s, step in zip(slides, steps))
    own = Position(Layout(shape, (*[0] * len(outer), *moves, *[0] * rank), first))
    wins = Apply("eq", bool_, relayout(windows(won, back, INT_MAX), by_element), own)
    values = relayout(windows(g, back), by_element)
    terms = Apply("select_word", g.dtype, wins, values, from_bits(0, g.dtype, shape))
    totals = _over_taps("add", terms, rank)
    layout = row_major((*outer, *[count * s.stride for s, count in zip(slides, blocks)]))
    for axis, along in enumerate(slides, len(outer)):
        layout = layout.narrow(axis, along.padding, along.length)
    return totals.seen_as(layout)
