"""Connects expressions to a shader: the generated function, its buffers and its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wgtensor.kernels.array import Array
from wgtensor.kernels.codegen import Readers, code_for
from wgtensor.kernels.expression import Apply, Expr, Lookup, Position
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.layout_class import Placement, Step, addressing_for
from wgtensor.kernels.splitting import window_onto
from wgtensor.kernels.storage import constant_arguments


class Access:
    """Expressions of one shape, whose axes fall into groups of the given `ranks`."""

    def __init__(
        self,
        name: str,
        exprs: Sequence[Expr],
        ranks: tuple[int, ...],
        vector_group: int = -1,
        written: Sequence[Array] = (),
    ) -> None:
        """A buffer has one binding, so any of `written` is read through the access `sink`."""
        self._written = {x.buffer: place for place, x in enumerate(written)} if written else None
        self._name = name
        self._ranks = ranks
        self._steps: list[Step] = []
        self._placements: list[Placement] = []
        self._numbers: dict[Expr, int] = {}
        self._arguments: dict[str, Any] = {}
        self.fits = True  # If not, the launcher must split its work: see splitting.py.
        self._results = tuple([self._add(expr) for expr in exprs])
        steps, placements = tuple(self._steps), tuple(self._placements)
        self.kind, self._parameters, self.run = addressing_for(
            steps, placements, exprs[0].shape, ranks, vector_group % len(ranks)
        )
        self.work = self.kind.work  # For one element.

    def reader(self, arguments: dict[str, Any], lanes: int = 1, in_stages: bool = False) -> str:
        """The WGSL of `fn name(indices) -> array<u32>`. Adds what it needs to `arguments`."""
        return self._code(arguments, lanes, ((self._name, self._results),), in_stages)

    def readers(
        self, arguments: dict[str, Any], lanes: int, functions: dict[str, Sequence[Expr]]
    ) -> str:
        """A reader for each of several parts of the expressions. They share their bindings."""
        parts = [(name, tuple([self._numbers[x] for x in own])) for name, own in functions.items()]
        return self._code(arguments, lanes, tuple(parts))

    def writer(self, arguments: dict[str, Any], lanes: int = 1) -> str:
        """The WGSL of `fn name(indices, words)`, for expressions that are all arrays."""
        return self._code(arguments, lanes, None)

    def locator(self, arguments: dict[str, Any]) -> str:
        """For one array, `fn name(indices)` that gives a position in the buffer `name_buffer`."""
        ((_, layout, _),) = self._placements
        arguments[f"{self._name}_buffer"] = self._arguments[f"{self._name}_0"]
        return Access(self._name, [Position(layout)], self._ranks).reader(arguments)

    def _code(
        self,
        arguments: dict[str, Any],
        lanes: int,
        readers: Readers | None,
        in_stages: bool = False,
    ) -> str:
        text, names = code_for(self.kind, self._name, lanes, readers, in_stages)
        arguments.update(zip(names, self._parameters))
        arguments.update(self._arguments)
        return text

    def _add(self, expr: Expr) -> int:
        number = self._numbers.get(expr)
        if number is not None:
            return number
        argument: object = None
        layout: Layout | None = None
        indexed: tuple[tuple[int, int], ...] = ()
        step: Step
        if isinstance(expr, Array):
            if expr.buffer is None:
                step, argument = ("constant", expr.dtype, (), 0), expr.bits
                if expr.dtype.words > 1:
                    argument, name = None, f"{self._name}_{len(self._steps)}"
                    self._arguments |= constant_arguments(name, expr.bits, expr.dtype)
            elif self._written and expr.buffer in self._written:
                step = "current", expr.dtype, (), self._written[expr.buffer]
            else:
                step, argument, layout = ("load", expr.dtype, (), 0), expr.buffer, expr.layout
                if expr.buffer.oversized:
                    argument, layout = self._window(expr, ())
        elif isinstance(expr, Apply):
            step = expr.function, expr.dtype, tuple([self._add(x) for x in expr.operands]), 0
        elif isinstance(expr, Lookup):
            (argument, layout), indexed = self._window(expr.table, expr.axis), expr.axis
            step = "lookup", expr.dtype, (self._add(expr.index),), len(indexed)
        elif isinstance(expr, Position):
            step, layout = ("position", expr.dtype, (), 0), expr.layout
        else:
            step = "supplied_lanes" if expr.varies else "supplied", expr.dtype, (), expr.number
        number = self._numbers[expr] = len(self._steps)
        self._steps.append(step)
        if layout is not None:
            self._placements.append((number, layout, indexed))
        if argument is not None:
            self._arguments[f"{self._name}_{number}"] = argument
        return number

    def _window(self, array: Array, axis: tuple[tuple[int, int], ...]) -> tuple[object, Layout]:
        buffer, layout = array.buffer, array.layout
        if buffer is None or not buffer.oversized:
            return buffer, layout
        window = window_onto(array, axis)
        self.fits &= window is not None
        return window or (buffer, layout)


def lanes_for(widest: int, *accesses: Access) -> int:
    """The most elements per invocation that every access can take: `widest`, 4 or 1."""
    remainders = 0
    for access in accesses:
        remainders |= 1 if access.kind.is_wide else access.run
    return 1 if remainders % 4 else 4 if remainders % widest else widest
