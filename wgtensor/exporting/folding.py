"""Chooses the fixed values that an export ships. The work behind them is done here, not in a page.

Going forward, each fixed value gets a *cover*: the values that would ship for it. That is the value
itself if it is no larger than its arguments' covers together, and else those. So a mean replaces
its data, whatever lies between the two, and a broadcast of that mean is left to the page.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from wgtensor.core.primitive import MultiPrimitive
from wgtensor.core.value import Typed
from wgtensor.exporting.needs import ALL, Mask, needs
from wgtensor.exporting.nodes import Function, Node, ancestors
from wgtensor.gpu.browser import Browser
from wgtensor.kernels.layout import Layout, row_major
from wgtensor.primitives.views import Strided


class Cut(NamedTuple):
    shipped: list[Node]
    needed: dict[Node, Mask]  # Those, and the nodes that the page needs besides, the last first.


def cut_of(functions: Sequence[Function]) -> Cut:
    roots = dict.fromkeys([root for each in functions for root in each.roots], ALL)
    needed = needs(roots)
    covers = _covers(needed)
    used = [*roots, *[arg for node in needed if not node.is_fixed for arg in node.args]]
    shipped = _views_joined({each for node in used for each in covers.get(node, ())})
    needed = needs(roots, shipped)
    if repeats := _repeats(shipped, needed):
        shipped -= repeats
        needed = needs(roots, shipped)
    return Cut([node for node in reversed(needed) if node in shipped], needed)


def box_of(node: Node, mask: Mask) -> tuple[Layout, Mask]:
    """The smallest block of the node that has all the needed elements, and the mask within it."""
    box = row_major(node.shape)
    for axis in range(mask.ndim):
        if mask.shape[axis] > 1:
            (used,) = np.nonzero(mask.any(tuple(n for n in range(mask.ndim) if n != axis)))
            start, end = int(used[0]), int(used[-1]) + 1
            box, mask = box.narrow(axis, start, end - start), mask.take(range(start, end), axis)
    return box, mask


def _covers(needed: dict[Node, Mask]) -> dict[Node, set[Node]]:
    covers: dict[Node, set[Node]] = {}
    sizes: dict[Node, int] = {}
    for node in [x for x in reversed(needed) if x.is_fixed and x.has_data]:
        sizes[node] = size = box_of(node, needed[node])[0].size
        sources = {each for arg in node.args for each in covers.get(arg, ())}
        nbytes = sum(sizes[x] * x.dtype.itemsize for x in sources)
        # The float mean of a few rows of bytes takes more room than they do, yet it hides them.
        is_summary = any(size < sizes[x] for x in sources)
        is_no_larger = is_summary or size * node.dtype.itemsize <= nbytes
        covers[node] = (
            {node} if not node.args or (is_no_larger and _may_ship(node, sources)) else sources
        )
    return covers


def _may_ship(node: Node, sources: set[Node]) -> bool:
    if type(node.primitive) is Strided and prod(node.shape) >= prod(node.args[0].shape):
        return False  # It only rearranges a value, which may have a name and other uses.
    # Past a browser's largest buffer it needs shards, which is no loss if a source needs them too.
    fits = nbytes_of(node) <= max([Browser.max_buffer, *map(nbytes_of, sources)])
    return fits and not isinstance(node.primitive, MultiPrimitive)


def _views_joined(shipped: set[Node]) -> set[Node]:
    """A base replaces views that add up to its size, such as the three parts of a projection."""
    totals: Counter[Node] = Counter()
    views = [node for node in shipped if type(node.primitive) is Strided]
    for view in views:
        totals[view.args[0]] += prod(view.shape)
    bases = {x for x, total in totals.items() if total >= prod(x.shape)}
    bases = {x for x in bases if x in shipped or nbytes_of(x) <= Browser.max_buffer}
    return shipped.difference([view for view in views if view.args[0] in bases]) | bases


def _repeats(shipped: set[Node], needed: Mapping[Node, Mask]) -> set[Node]:
    """Those that are cheap to make from others which ship whole, as a cast of a tied weight is."""
    whole = {node for node in shipped if node in needed and needed[node].all()}
    repeats, at_hand = set(), set()
    for node in ancestors(shipped):
        is_cheap = bool(node.args) and node.primitive.is_cheap
        fits = type(node.primitive) is Strided or nbytes_of(node) <= Browser.max_buffer
        if is_cheap and fits and all(arg in at_hand for arg in node.args):
            repeats.add(node)
        if node in repeats or node in whole or not node.has_data:
            at_hand.add(node)
    return repeats & shipped


def nbytes_of(node: Typed) -> int:
    return prod(node.shape) * node.dtype.itemsize
