"""Writes the WGSL function that reads an expression, or that writes arrays, at an index.

The function takes one flat index for each group of axes, and handles `lanes` neighbouring elements
of one of them. Its text follows from the layout class of `plan.py`, and never from a size, a stride
or a constant.

Elements travel in an array of words, result by result and lane by lane, as `storage.py` holds
them. A wider element takes several words there.
"""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.dtypes import DType
from wgtensor.kernels.expression import WORD_FUNCTIONS
from wgtensor.kernels.layout_class import ALIGNED, UNIFORM, LayoutClass
from wgtensor.kernels.storage import Stored, as_bits, rounded, typed, word_names, word_type

_LEAVES = {"load", "constant", "position", "lookup", "current"}
_PARTS = {1: ("",), 2: (".x", ".y"), 4: (".x", ".y", ".z", ".w")}
_WIDTHS = {1: "", 2: "_pair", 4: "_quad"}  # These end the names of the functions on raw words.

Readers = tuple[tuple[str, tuple[int, ...]], ...]  # Each function's name, and the steps it returns.


class _Step(NamedTuple):
    kind: str
    dtype: DType
    operands: tuple[int, ...]
    place: int


def code_for(
    kind: LayoutClass, name: str, lanes: int, readers: Readers | None, in_stages: bool = False
) -> tuple[str, list[str]]:
    """The readers or, without any, `fn name` that stores each step; and the parameters' names.

    `in_stages` is for a loop over the last group, out of which not every compiler moves the other
    groups' arithmetic. `name_origin` then takes their indices, and gives `origin_words` words. A
    reader takes the last group's index and those.
    """
    code = kind.codes.get((name, lanes, readers, in_stages))
    if code is None:
        writer = _Writer(kind, name, lanes, in_stages)
        text = writer.storing() if readers is None else writer.reading(readers)
        code = kind.codes[name, lanes, readers, in_stages] = text, kind.parameter_names(name)
    return code


def origin_words(kind: LayoutClass) -> int:
    """One for each layout. WGSL has no empty array."""
    return max(1, len(kind.spacings))


def _vectors(words: list[str], size: int) -> list[str]:
    if size == 1:
        return words
    return [f"vec{size}({', '.join(words[n : n + size])})" for n in range(0, len(words), size)]


class _Writer:
    def __init__(self, kind: LayoutClass, name: str, lanes: int, in_stages: bool) -> None:
        self.kind = kind
        self.steps = [_Step(*step) for step in kind.steps]
        self.name = name
        self.lanes = lanes
        self.declarations: dict[str, None] = {}
        self.lines: list[str] = []
        self.in_stages = in_stages
        self.groups = range(kind.groups[-1] + 1)  # Those whose indices the function takes.
        self.has_origin = False

    def reading(self, readers: Readers) -> str:
        functions = [self._origin()] if self.in_stages else []
        functions += [self._reader(name, results, False) for name, results in readers]
        return "\n".join([*self.declarations, *functions])

    def _origin(self) -> str:
        """Leaves only the last group to the functions that are written after it."""
        self.groups, last = self.groups[:-1], self.groups[-1:]
        self._coordinates()
        starts = [self._start(number) for number in self.kind.spacings] or ["0u"]
        self.lines.append(f"return array({', '.join(starts)});")
        header = f"fn {self.name}_origin({self._indices()}) -> array<u32, {len(starts)}>"
        self.groups, self.has_origin = last, True
        return self._function(header)

    def _indices(self) -> str:
        origin = [f"origin: array<u32, {origin_words(self.kind)}>"] * self.has_origin
        return ", ".join([*[f"index{n}: u32" for n in range(len(self.groups))], *origin])

    def storing(self) -> str:
        """Also writes `name_current`, which reads the arrays back through the same bindings."""
        count = len(self.steps)
        current = self._reader(f"{self.name}_current", tuple(range(count)), True)
        self._coordinates()
        place = 0
        for number, step in enumerate(self.steps):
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
        header = f"fn {self.name}({self._indices()}, words: array<u32, {place}>)"
        return "\n".join([*self.declarations, current, self._function(header)])

    def _reader(self, name: str, results: tuple[int, ...], writable: bool) -> str:
        self._coordinates()
        needed = set(results)
        for number in reversed(range(len(self.steps))):
            needed.update(self.steps[number].operands if number in needed else ())
        values: dict[int, list[str]] = {}  # One name per lane, or one for all lanes.
        for number in sorted(needed):
            step = self.steps[number]
            operands = [values[operand] for operand in step.operands]
            if step.kind == "constant":
                names = word_names(self._param(str(number)), step.dtype)
                words = _vectors(names, step.dtype.words)
            elif step.kind == "position":
                words = self._addresses(number, self._start(number))
            elif step.kind == "load":
                words = self._load(number, self._start(number), writable)
            elif step.kind == "current":
                held = self._let(f"current{number}", "sink_current(index0)")
                count = self.lanes * step.dtype.words
                words = [f"{held}[{step.place * count + n}]" for n in range(count)]
                words = _vectors(words, step.dtype.words)
            elif step.kind == "supplied":
                words = [f"supplied{step.place}"]
            elif step.kind == "supplied_lanes":
                words = [f"supplied{step.place}.{lane}" for lane in "xyzw"[: self.lanes]]
            elif step.kind == "lookup":
                words = self._lookup(number, operands[0])
            else:
                words = self._call(step, operands)
            values[number] = [self._let(f"v{number}_{lane}", x) for lane, x in enumerate(words)]
        # The kernel's own arithmetic, such as a running total, must stay apart from these too.
        flat = [
            self._hidden(n, values[n][lane % len(values[n])], self._is_computed_float(n)) + part
            for n in results
            for lane in range(self.lanes)
            for part in _PARTS[self.steps[n].dtype.words]
        ]
        self.lines.append(f"return array({', '.join(flat)});")
        return self._function(f"fn {name}({self._indices()}) -> array<u32, {len(flat)}>")

    def _function(self, header: str) -> str:
        lines, self.lines = self.lines, []
        return "\n    ".join([header + " {", *lines]) + "\n}"

    def _let(self, name: str, value: str) -> str:
        self.lines.append(f"let {name} = {value};")
        return name

    def _param(self, name: str) -> str:
        return f"params.{self.name}_{name}"

    def _unravel(self, flat: str, sizes: list[str], label: str) -> list[str]:
        coordinates = []
        for place in range(len(sizes) - 1, 0, -1):
            size = self._param(sizes[place])
            outer = self._let(f"{label}_outer{place}", f"{flat} / {size}")
            coordinates.append(self._let(f"{label}_{place}", f"{flat} - {outer} * {size}"))
            flat = outer
        return [flat, *reversed(coordinates)]

    def _coordinates(self) -> None:
        self.at: dict[int, str] = {}  # By merged axis.
        for place, group in enumerate(self.groups):
            dims = [dim for dim, own in enumerate(self.kind.groups) if own == group]
            sizes = [f"size{dim}" for dim in dims]
            self.at.update(zip(dims, self._unravel(f"index{place}", sizes, f"at{group}")))

    def _stride(self, number: int, dim: int) -> str:
        return self._param(f"{number}_stride{dim}")

    def _start(self, number: int) -> str:
        terms = [self._param(f"{number}_offset")]
        if self.has_origin:
            terms = [f"origin[{list(self.kind.spacings).index(number)}]"]
        terms += [f"{at} * {self._stride(number, dim)}" for dim, at in self.at.items()]
        return self._let(f"start{number}", " + ".join(terms))

    def _addresses(self, number: int, start: str) -> list[str]:
        if self.lanes == 1 or self.kind.spacings[number] == UNIFORM:
            return [start]
        stride = self._stride(number, self.kind.last)
        return [f"{start} + {lane}u * {stride}" for lane in range(self.lanes)]

    def _is_packed(self, number: int) -> bool:
        is_one_word = self.steps[number].dtype.words == 1
        return self.lanes > 1 and is_one_word and self.kind.spacings[number] == ALIGNED

    def _fours(self, start: str) -> list[str]:
        return [f"{start} / 4u + {quad}u" for quad in range(self.lanes // 4)]

    def _declare(self, number: int, writable: bool, in_fours: bool) -> Stored:
        buffer = Stored(f"{self.name}_{number}", self.steps[number].dtype, writable, in_fours)
        self.declarations[buffer.declaration()] = None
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
        axes, start = range(self.steps[number].place), self._start(number)
        sizes = [f"{number}_size{axis}" for axis in axes]
        limit = self._param(f"{number}_limit")
        strides = [self._param(f"{number}_step{axis}") for axis in axes]
        valid, moves = [], []
        for lane, index in enumerate(indices):
            valid.append(self._let(f"valid{number}_{lane}", f"{index} < {limit}"))
            safe = self._let(f"safe{number}_{lane}", f"select(0u, {index}, {valid[-1]})")
            at = self._unravel(safe, sizes, f"row{number}_{lane}")
            moves.append(" + ".join(f"{a} * {s}" for a, s in zip(at, strides, strict=True)))
        if len(indices) == 1:
            words = self._load(number, self._let(f"moved{number}", f"{start} + {moves[0]}"), False)
        else:
            buffer, starts = self._declare(number, False, False), self._addresses(number, start)
            words = [
                buffer.load(f"{starts[n % len(starts)]} + {move}") for n, move in enumerate(moves)
            ]
        zero = f"{word_type(self.steps[number].dtype)}(0u)"
        return [f"select({zero}, {word}, {valid[n % len(valid)]})" for n, word in enumerate(words)]

    def _call(self, step: _Step, operands: list[list[str]]) -> list[str]:
        dtypes = [self.steps[operand].dtype for operand in step.operands]
        function, suffix = step.kind, dtypes[-1].wgsl
        calls = []
        for lane in range(max(map(len, operands))):
            words = [operand[lane % len(operand)] for operand in operands]
            if function in WORD_FUNCTIONS:
                call = f"{function}{_WIDTHS[step.dtype.words]}({', '.join(words)})"
                calls.append(rounded(call, step.dtype) if function == "convert" else call)
                continue
            values = ", ".join(map(typed, self._kept_apart(step, words), dtypes))
            calls.append(rounded(as_bits(f"{function}_{suffix}({values})", step.dtype), step.dtype))
        return calls

    def _kept_apart(self, step: _Step, words: list[str]) -> list[str]:
        """The step's operands, with each float hidden that a compiler could simplify across.

        Compilers turn `(x + y) - x` into `y`, and `x - x` into 0 even where `x` is NaN. Fused steps
        must give what separate kernels would, so an operand that was computed here, or is used
        twice, goes through `opaque`. Later operands go through it more often, since two operands
        that were hidden in the same way could still be seen to be equal.
        """
        hidden = []
        for place, (number, word) in enumerate(zip(step.operands, words)):
            repeated = self._holds_f32(number) and number in step.operands[:place]
            is_visible = repeated or self._is_computed_float(number)
            hidden.append(self._hidden(number, word, place + 1 if is_visible else 0))
        return hidden

    def _hidden(self, number: int, word: str, times: int) -> str:
        return f"opaque{_WIDTHS[self.steps[number].dtype.words]}(" * times + word + ")" * times

    def _holds_f32(self, number: int) -> bool:
        """The functions of float64 hide their own operands, where there is a need."""
        return self.steps[number].dtype.real.wgsl == "f32"

    def _is_computed_float(self, number: int) -> bool:
        return self._holds_f32(number) and self.steps[number].kind not in _LEAVES
