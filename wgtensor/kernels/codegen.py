"""Writes the WGSL function that reads an expression, or that writes arrays, at an index.

The axes come in groups, such as rows and columns, and the function takes one flat index for each
group. It handles `lanes` neighbouring elements of one group, the vector group. The text depends
on ranks and on how the last axis is strided, and never on a size, a stride or a constant.

Elements travel in an array of words, result by result and lane by lane, as `storage.py` holds
them. An int64 takes two words there.
"""

from __future__ import annotations

import functools
from math import prod
from typing import NamedTuple

from wgtensor.dtypes import WORD_MASK, DType
from wgtensor.gpu import overflow
from wgtensor.kernels.expression import CHECKED
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.storage import Stored, as_bits, rounded, typed, word_type
from wgtensor.kernels.work import AXIS, step_work

# These take and return raw words, so that NaN payloads and denormals pass unchanged.
WORD_FUNCTIONS = {"copy", "select_word", "merge_words", "convert"}
_LEAVES = {"load", "constant", "position", "lookup", "current"}


class Step(NamedTuple):
    """One node of an expression, without its buffer or its constant."""

    kind: str  # "load", "constant", "position", "lookup", "current", or a function's name.
    dtype: DType
    layout: Layout | None = None
    operands: tuple[int, ...] = ()
    axis: tuple[tuple[int, int], ...] = ()
    place: int = 0  # For "current": which of the arrays that the kernel writes it reads.


class Code(NamedTuple):
    text: str
    params: dict[str, int]


class _Dim(NamedTuple):
    group: int
    size: int
    strides: dict[int, int]  # By step.


def _opaque(word: str, times: int) -> str:
    return "opaque(" * times + word + ")" * times


def _vectors(words: list[str], size: int) -> list[str]:
    if size == 1:
        return words
    return [f"vec{size}({', '.join(words[n : n + size])})" for n in range(0, len(words), size)]


class Plan:
    """The steps' axes, merged within each group wherever all their layouts allow."""

    def __init__(
        self, steps: tuple[Step, ...], shape: tuple[int, ...], ranks: tuple[int, ...], vector: int
    ) -> None:
        self.steps = steps
        self.groups = len(ranks)
        layouts = {number: step.layout for number, step in enumerate(steps) if step.layout}
        self.dims: list[_Dim] = []
        first = 0
        for group, rank in enumerate(ranks):
            dims: list[_Dim] = []
            for axis in range(first, first + rank):
                size = shape[axis]
                strides = {number: layout.strides[axis] for number, layout in layouts.items()}
                if dims and all(dims[-1].strides[n] == size * step for n, step in strides.items()):
                    dims[-1] = _Dim(group, dims[-1].size * size, strides)
                elif size != 1:
                    dims.append(_Dim(group, size, strides))
            self.dims += dims or [_Dim(group, 1, dict.fromkeys(layouts, 1))]
            first += rank
        self.last = max(d for d, dim in enumerate(self.dims) if dim.group == vector)
        self.run = self.dims[self.last].size  # Any number of lanes that divides this will do.
        self.has_lookup = any(step.kind == "lookup" for step in steps)
        self.is_checked = any(step.kind in CHECKED for step in steps)
        self.may_overrun = len(self.dims) == 1 and all(
            self.is_uniform(n) or steps[n].kind == "position" or self.is_aligned(n) for n in layouts
        )
        strides = self.dims[self.last].strides
        self.work = AXIS * (len(self.dims) - self.groups) + sum(  # For one element.
            step_work(step.kind, strides.get(number, 0)) for number, step in enumerate(steps)
        )
        self._codes: dict[object, Code] = {}

    def is_uniform(self, number: int) -> bool:
        return self.dims[self.last].strides[number] == 0

    def is_aligned(self, number: int) -> bool:
        """Whether this step's lanes lie in whole 16-byte vectors."""
        step = self.steps[number]
        assert step.layout is not None
        others = [dim.strides[number] for d, dim in enumerate(self.dims) if d != self.last]
        others += [step.layout.offset, *[stride for _, stride in step.axis]]
        return self.dims[self.last].strides[number] == 1 and not any(x % 4 for x in others)

    def code(self, name: str, lanes: int, results: tuple[int, ...] | None) -> Code:
        """`fn name`, which returns the `results`; or, if they are None, which stores each step."""
        key = (name, lanes, results)
        if key not in self._codes:
            writer = _Writer(self, name, lanes)
            text = writer.storing() if results is None else writer.reading(results)
            self._codes[key] = Code(text, writer.params)
        return self._codes[key]


plan_for = functools.lru_cache(maxsize=2048)(Plan)


class _Writer:
    def __init__(self, plan: Plan, name: str, lanes: int) -> None:
        self.plan = plan
        self.name = name
        self.lanes = lanes
        self.params: dict[str, int] = {}
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self.indices = ", ".join(f"index{group}: u32" for group in range(plan.groups))

    def reading(self, results: tuple[int, ...]) -> str:
        function = self._reader(self.name, results, False)
        return "\n".join([*self.declarations, function])

    def storing(self) -> str:
        """Also writes `name_current`, which reads the arrays back through the same bindings."""
        count = len(self.plan.steps)
        current = self._reader(f"{self.name}_current", tuple(range(count)), True)
        self._coordinates()
        place = 0
        for number, step in enumerate(self.plan.steps):
            buffer = Stored(f"{self.name}_{number}", step.dtype, True, self._is_packed(number))
            start, end = self._start(number), place + self.lanes * step.dtype.words
            words = [f"words[{n}]" for n in range(place, end)]
            if buffer.in_fours:
                addresses, values = self._fours(start), _vectors(words, 4)
            else:
                addresses = self._addresses(number, start)
                values = _vectors(words, step.dtype.words)
            self.lines += map(buffer.store, addresses, values)
            place = end
        header = f"fn {self.name}({self.indices}, words: array<u32, {place}>)"
        return "\n".join([*self.declarations, current, self._function(header)])

    def _reader(self, name: str, results: tuple[int, ...], writable: bool) -> str:
        self._coordinates()
        values: list[list[str]] = []  # One name per lane, or one for all lanes.
        for number, step in enumerate(self.plan.steps):
            operands = [values[operand] for operand in step.operands]
            if step.kind == "constant":
                low = f"params.{self.name}_{number}"
                words = [low if step.dtype.words == 1 else f"vec2({low}, {low}_high)"]
            elif step.kind == "position":
                words = self._addresses(number, self._start(number))
            elif step.kind == "load":
                words = self._load(number, self._start(number), writable)
            elif step.kind == "current":
                held = self._let(f"current{number}", "sink_current(index0)")
                words = [f"{held}[{step.place * self.lanes + n}]" for n in range(self.lanes)]
            elif step.kind == "lookup":
                words = self._lookup(number, operands[0])
            else:
                words = self._call(step, operands)
            values.append([self._let(f"v{number}_{lane}", x) for lane, x in enumerate(words)])
        # The kernel's own arithmetic, such as a running total, must stay apart from these too.
        flat = [
            _opaque(values[n][lane % len(values[n])], self._is_computed_float(n)) + part
            for n in results
            for lane in range(self.lanes)
            for part in (("",) if self.plan.steps[n].dtype.words == 1 else (".x", ".y"))
        ]
        self.lines.append(f"return array({', '.join(flat)});")
        return self._function(f"fn {name}({self.indices}) -> array<u32, {len(flat)}>")

    def _function(self, header: str) -> str:
        lines, self.lines = self.lines, []
        return "\n    ".join([header + " {", *lines]) + "\n}"

    def _let(self, name: str, value: str) -> str:
        self.lines.append(f"let {name} = {value};")
        return name

    def _param(self, name: str, value: int) -> str:
        self.params[f"{self.name}_{name}"] = value & WORD_MASK
        return f"params.{self.name}_{name}"

    def _unravel(self, flat: str, sizes: list[int], label: str, owner: str) -> list[str]:
        coordinates = []
        for place in range(len(sizes) - 1, 0, -1):
            size = self._param(f"{owner}_size{place}", sizes[place])
            outer = self._let(f"{label}_outer{place}", f"{flat} / {size}")
            coordinates.append(self._let(f"{label}_{place}", f"{flat} - {outer} * {size}"))
            flat = outer
        return [flat, *reversed(coordinates)]

    def _coordinates(self) -> None:
        self.at: list[str] = []
        for group in range(self.plan.groups):
            sizes = [dim.size for dim in self.plan.dims if dim.group == group]
            self.at += self._unravel(f"index{group}", sizes, f"at{group}", f"group{group}")

    def _stride(self, number: int, dim: int) -> str:
        return self._param(f"{number}_stride{dim}", self.plan.dims[dim].strides[number])

    def _start(self, number: int) -> str:
        layout = self.plan.steps[number].layout
        assert layout is not None
        terms = [self._param(f"{number}_offset", layout.offset)]
        terms += [f"{at} * {self._stride(number, dim)}" for dim, at in enumerate(self.at)]
        return self._let(f"start{number}", " + ".join(terms))

    def _addresses(self, number: int, start: str) -> list[str]:
        if self.lanes == 1 or self.plan.is_uniform(number):
            return [start]
        stride = self._stride(number, self.plan.last)
        return [f"{start} + {lane}u * {stride}" for lane in range(self.lanes)]

    def _is_packed(self, number: int) -> bool:
        is_one_word = self.plan.steps[number].dtype.words == 1
        return self.lanes > 1 and is_one_word and self.plan.is_aligned(number)

    def _fours(self, start: str) -> list[str]:
        return [f"{start} / 4u + {quad}u" for quad in range(self.lanes // 4)]

    def _declare(self, number: int, writable: bool, in_fours: bool) -> Stored:
        buffer = Stored(f"{self.name}_{number}", self.plan.steps[number].dtype, writable, in_fours)
        self.declarations.append(buffer.declaration())
        return buffer

    def _load(self, number: int, start: str, writable: bool) -> list[str]:
        buffer = self._declare(number, writable, self._is_packed(number))
        if not buffer.in_fours:
            return [buffer.load(address) for address in self._addresses(number, start)]
        quads = [
            self._let(f"quad{number}_{quad}", buffer.load(at))
            for quad, at in enumerate(self._fours(start))
        ]
        return [f"{quad}.{component}" for quad in quads for component in "xyzw"]

    def _lookup(self, number: int, indices: list[str]) -> list[str]:
        axis, start = self.plan.steps[number].axis, self._start(number)
        sizes = [size for size, _ in axis]
        limit = self._param(f"{number}_limit", prod(sizes))
        strides = [self._param(f"{number}_step{n}", stride) for n, (_, stride) in enumerate(axis)]
        valid, moves = [], []
        for lane, index in enumerate(indices):
            valid.append(self._let(f"valid{number}_{lane}", f"{index} < {limit}"))
            safe = self._let(f"safe{number}_{lane}", f"select(0u, {index}, {valid[-1]})")
            at = self._unravel(safe, sizes, f"row{number}_{lane}", f"{number}")
            moves.append(" + ".join(f"{a} * {s}" for a, s in zip(at, strides, strict=True)))
        if len(indices) == 1:
            words = self._load(number, self._let(f"moved{number}", f"{start} + {moves[0]}"), False)
        else:
            buffer, starts = self._declare(number, False, False), self._addresses(number, start)
            words = [
                buffer.load(f"{starts[n % len(starts)]} + {move}") for n, move in enumerate(moves)
            ]
        zero = f"{word_type(self.plan.steps[number].dtype)}(0u)"
        return [f"select({zero}, {word}, {valid[n % len(valid)]})" for n, word in enumerate(words)]

    def _call(self, step: Step, operands: list[list[str]]) -> list[str]:
        dtypes = [self.plan.steps[operand].dtype for operand in step.operands]
        function, suffix = CHECKED.get(step.kind, step.kind), dtypes[-1].wgsl
        calls, overflows = [], []
        for lane in range(max(map(len, operands))):
            words = [operand[lane % len(operand)] for operand in operands]
            if function in WORD_FUNCTIONS:
                call = f"{function}{'_pair' * (step.dtype.words == 2)}({', '.join(words)})"
                calls.append(rounded(call, step.dtype) if function == "convert" else call)
                continue
            values = ", ".join(map(typed, self._kept_apart(step, words), dtypes))
            calls.append(rounded(as_bits(f"{function}_{suffix}({values})", step.dtype), step.dtype))
            if step.kind in CHECKED:
                overflows.append(f"({function}_overflows_{suffix}({values}){self._exists(lane)})")
        if overflows:
            self.lines.append(
                f"if {' | '.join(overflows)} {{ atomicStore(&{overflow.FLAG}, 1u); }}"
            )
        return calls

    def _exists(self, lane: int) -> str:
        """A lane that overruns the last element computes with padding, which must not count."""
        if not lane or not self.plan.may_overrun:
            return ""
        return f" & (index0 + {lane}u < {self._param('run', self.plan.run)})"

    def _kept_apart(self, step: Step, words: list[str]) -> list[str]:
        """The step's operands, with each float hidden that a compiler could simplify across.

        Compilers turn `(x + y) - x` into `y`, and `x - x` into 0 even where `x` is NaN. Fused steps
        must give what separate kernels would, so an operand that was computed here, or is used
        twice, goes through `opaque`. Later operands go through it more often, since two operands
        that were hidden in the same way could still be seen to be equal.
        """
        hidden = []
        for place, (number, word) in enumerate(zip(step.operands, words)):
            repeated = (
                self.plan.steps[number].dtype.is_floating_point and number in step.operands[:place]
            )
            is_visible = repeated or self._is_computed_float(number)
            hidden.append(_opaque(word, place + 1 if is_visible else 0))
        return hidden

    def _is_computed_float(self, number: int) -> bool:
        step = self.plan.steps[number]
        return step.dtype.is_floating_point and step.kind not in _LEAVES
