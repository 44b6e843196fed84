"""Divides a kernel's expressions into what decides its code and the numbers that it is given.

The axes come in groups, such as rows and columns, and a kernel has one flat index for each group.
Within a group, neighbouring axes are merged wherever all the layouts allow. What is left of the
layouts is then a *layout class*: the ranks, and how each operand steps along the last axis. Code is
written once for a class. Sizes, strides and offsets are parameters, so new ones cost little.
"""

from __future__ import annotations

import functools
from math import prod
from typing import NamedTuple

from wgtensor.dtypes import WORD_MASK, DType
from wgtensor.kernels.layout import Layout, Shape
from wgtensor.kernels.work import AXIS, HEAVY_FUNCTION, function_work, leaf_work
from wgtensor.symbols import cached_by_sizes, shortcuts

# How a step's neighbouring elements lie: all in one place, in whole 16-byte vectors, side by side
# but not aligned, or apart.
UNIFORM, ALIGNED, ADJACENT, APART = range(4)

# A node of an expression without its buffer, layout or constant: its kind, its dtype, its operands'
# numbers, and a count. The kind is "load", "constant", "position", "lookup", "current",
# "supplied", "supplied_lanes" or a function's name. The count is a lookup's number of indexed
# axes, and for "current" and the supplied kinds it says which value is meant.
Step = tuple[str, DType, tuple[int, ...], int]
# A step's number, its layout, and the sizes and strides of a lookup's indexed axes.
Placement = tuple[int, Layout, tuple[tuple[int, int], ...]]


class LayoutClass:
    def __init__(
        self,
        steps: tuple[Step, ...],
        groups: tuple[int, ...],
        last: int,
        spacings: tuple[tuple[int, int], ...],
    ) -> None:
        self.steps = steps
        self.groups = groups  # For each merged axis, its group.
        self.last = last  # The merged axis along which an invocation's lanes lie.
        self.spacings = dict(spacings)  # By the numbers of the steps that have a layout.
        kinds = [step[0] for step in steps]
        self.has_lookup = "lookup" in kinds
        prices = [
            function_work(f"{kind}_{steps[operands[-1]][1].wgsl}")
            if operands and kind != "lookup"
            else leaf_work(kind, dtype, self.spacings.get(n) == APART)
            for n, (kind, dtype, operands, _) in enumerate(steps)
        ]
        # Each lane would repeat the long code of float64, complex numbers or a special function.
        self.is_wide = any(step[1].is_wide for step in steps) or max(prices) >= HEAVY_FUNCTION
        self.may_overrun = (len(groups) == 1 and not self.is_wide) and all(
            spacing in (UNIFORM, ALIGNED) or kinds[n] == "position" for n, spacing in spacings
        )
        self.work = AXIS * (len(groups) - len(set(groups))) + sum(prices)  # For one element.
        self.codes: dict[object, tuple[str, list[str]]] = {}  # Kept here by `codegen.py`.

    def parameter_names(self, prefix: str) -> list[str]:
        """In the order of `Addressing.numbers`."""
        dims = range(len(self.groups))
        names = [f"size{dim}" for dim in dims]
        for n in self.spacings:
            names += [f"{n}_offset", *[f"{n}_stride{dim}" for dim in dims]]
            if self.steps[n][0] == "lookup":
                names.append(f"{n}_limit")
                for axis in range(self.steps[n][3]):
                    names += [f"{n}_size{axis}", f"{n}_step{axis}"]
        return [f"{prefix}_{name}" for name in names]


_layout_class = functools.lru_cache(maxsize=4096)(LayoutClass)


class Addressing(NamedTuple):
    kind: LayoutClass
    numbers: list[int]
    run: int  # The length of the last axis. Any number of lanes that divides it will do.


@cached_by_sizes(2048)
@shortcuts
def addressing_for(
    steps: tuple[Step, ...],
    placements: tuple[Placement, ...],
    shape: Shape,
    ranks: tuple[int, ...],
    vector_group: int,
) -> Addressing:
    by_axis = list(zip(*[layout.strides for _, layout, _ in placements])) or [()] * len(shape)
    groups: list[int] = []
    sizes: list[int] = []
    strides: list[tuple[int, ...]] = []  # For each merged axis, every placement's.
    end = last = 0
    for group, rank in enumerate(ranks):
        first, start, end = len(sizes), end, end + rank
        for size, own in zip(shape[start:end], by_axis[start:end]):
            if size == 1:
                continue
            if len(sizes) > first and strides[-1] == tuple([size * step for step in own]):
                sizes[-1] *= size
                strides[-1] = own
            else:
                sizes.append(size)
                strides.append(own)
        if len(sizes) == first:  # Its index is always 0, so it must not spoil an alignment.
            sizes.append(1)
            strides.append((int(group == vector_group),) * len(placements))
        groups += [group] * (len(sizes) - first)
        if group == vector_group:
            last = len(sizes) - 1
    numbers, spacings = list(sizes), []
    for (number, layout, indexed), own in zip(placements, zip(*strides)):
        numbers.append(layout.offset)
        numbers += own
        remainders = layout.offset
        if indexed:
            numbers.append(prod([size for size, _ in indexed]))
            for pair in indexed:
                numbers += pair
                remainders |= pair[1]
        step = own[last]
        for dim, stride in enumerate(own):
            if dim != last:
                remainders |= stride
        spacing = UNIFORM if not step else ADJACENT if abs(step) == 1 else APART
        spacings.append((number, ALIGNED if step == 1 and not remainders & 3 else spacing))
    kind = _layout_class(steps, tuple(groups), last, tuple(spacings))
    return Addressing(kind, [number & WORD_MASK for number in numbers], sizes[last])
