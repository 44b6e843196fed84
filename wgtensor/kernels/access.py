"""Connects expressions to a shader: the generated function, its buffers and its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from wgtensor.dtypes import WORD_MASK, int64
from wgtensor.gpu import device as devices
from wgtensor.gpu import overflow
from wgtensor.kernels.array import Array
from wgtensor.kernels.codegen import Step, plan_for
from wgtensor.kernels.expression import Apply, Expr, Lookup, Position
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.splitting import window_onto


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
        self._numbers: dict[int, int] = {}
        self._arguments: dict[str, Any] = {}
        self.fits = True  # If not, the launcher must split its work: see splitting.py.
        self._results = tuple([self._add(expr) for expr in exprs])
        self.plan = plan_for(tuple(self._steps), exprs[0].shape, ranks, vector_group % len(ranks))

    def reader(self, arguments: dict[str, Any], lanes: int = 1) -> str:
        """The WGSL of `fn name(indices) -> array<u32>`. Adds what it needs to `arguments`."""
        return self._code(arguments, lanes, self._results)

    def writer(self, arguments: dict[str, Any], lanes: int = 1) -> str:
        """The WGSL of `fn name(indices, words)`, for expressions that are all arrays."""
        return self._code(arguments, lanes, None)

    def locator(self, arguments: dict[str, Any]) -> str:
        """For one array, `fn name(indices)` that gives a position in the buffer `name_buffer`."""
        (step,) = self._steps
        assert step.layout is not None
        arguments[f"{self._name}_buffer"] = self._arguments[f"{self._name}_0"]
        return Access(self._name, [Position(step.layout)], self._ranks).reader(arguments)

    def _code(self, arguments: dict[str, Any], lanes: int, results: tuple[int, ...] | None) -> str:
        code = self.plan.code(self._name, lanes, results)
        if self.plan.is_checked:
            arguments[overflow.FLAG] = devices.get().overflow.binding()
        arguments.update(code.params)
        arguments.update(self._arguments)
        return code.text

    def _add(self, expr: Expr) -> int:
        number = self._numbers.get(id(expr))
        if number is not None:
            return number
        argument: object = None
        if isinstance(expr, Array):
            if expr.buffer is None:
                step, argument = Step("constant", expr.dtype), expr.bits
                if expr.dtype is int64:
                    argument = expr.bits & WORD_MASK
                    self._arguments[f"{self._name}_{len(self._steps)}_high"] = expr.bits >> 32
            elif self._written and expr.buffer in self._written:
                step = Step("current", expr.dtype, place=self._written[expr.buffer])
            else:
                argument, layout = self._bind(expr, ())
                step = Step("load", expr.dtype, layout)
        elif isinstance(expr, Apply):
            operands = tuple([self._add(operand) for operand in expr.operands])
            step = Step(expr.function, expr.dtype, None, operands)
        elif isinstance(expr, Lookup):
            argument, layout = self._bind(expr.table, expr.axis)
            step = Step("lookup", expr.dtype, layout, (self._add(expr.index),), expr.axis)
        else:
            assert isinstance(expr, Position)
            step = Step("position", expr.dtype, expr.layout)
        number = self._numbers[id(expr)] = len(self._steps)
        self._steps.append(step)
        if argument is not None:
            self._arguments[f"{self._name}_{number}"] = argument
        return number

    def _bind(self, array: Array, axis: tuple[tuple[int, int], ...]) -> tuple[object, Layout]:
        buffer, layout = array.buffer, array.layout
        if buffer is None or not buffer.oversized:
            return buffer, layout
        window = window_onto(array, axis)
        self.fits &= window is not None
        return window or (buffer, layout)


def lanes_for(widest: int, *accesses: Access) -> int:
    """The most elements per invocation that every access can take: `widest`, 4 or 1."""
    for lanes in (widest, 4):
        if not any(access.plan.run % lanes for access in accesses):
            return lanes
    return 1
