"""Takes a shader's text apart for the fast-math proxy.

A shader has three kinds of code: the library's functions, the accessors that
`wgtensor/kernels/codegen.py` generates, and what is left, which is its template's own.
"""

import re
from typing import NamedTuple

from wgtensor.gpu import library

_SCALAR = "(?:f32|i32|u32|bool|vec2<u32>)"  # The vector is an int64 or a complex64.
# The library names an op's function after its operands' type. The others are its helpers, which
# hold only over part of the range. A generic helper needs a suffix, so it has `_core` before that.
_OP = re.compile(rf"fn \w+_(?:f32|i32|i64|c64|bool)\(((?:\w+: {_SCALAR},? ?)+)\) -> ({_SCALAR})")
_ACCESSOR = re.compile(r"fn \w+\(index0: u32")
_FIRST_LANE = re.compile(r"let (v\d+_0) = (.*);")
_VALUE = re.compile(r"\b(?:v\d+_0|total)\b")
_FROM_WORD = {
    "f32": "bitcast<f32>(WORD)",
    "i32": "bitcast<i32>(WORD)",
    "u32": "WORD",
    "bool": "WORD != 0u",
    "vec2<u32>": "vec2(WORD * 40503u, u32(i32(WORD) >> (WORD % 32u)))",
}
_TO_WORD = {"bool": "u32(%s)", "vec2<u32>": "dot(%s, vec2(1u, 40503u))"}


class Step(NamedTuple):
    """WGSL that gives a word. `{0}`, `{1}` and so on in it stand for the values in `operands`."""

    text: str
    operands: tuple[int, ...]


class Program(NamedTuple):
    """Straight-line code on words. Values are numbered: first the inputs, then the steps."""

    inputs: int
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    functions: tuple[str, ...]  # The text of all that it calls.

    def __str__(self) -> str:
        """Each step as a line of WGSL."""
        return "\n".join(
            f"let v{number} = {step.text.format(*[f'v{n}' for n in step.operands])};"
            for number, step in enumerate(self.steps, self.inputs)
        )


class Op(NamedTuple):
    """A call of one library function. A complex64 counts as two floats."""

    program: Program
    operand_types: tuple[str, ...]
    result_type: str


def ops(functions: dict[str, str]) -> list[Op]:
    """The op functions that work on floats."""
    found = []
    for name, text in functions.items():
        signature = _OP.match(text)
        if (
            signature
            and "_core_" not in name
            and (name.endswith("_c64") or "f32" in signature[1] + signature[2])
        ):
            kinds = re.findall(rf": ({_SCALAR})", signature[1])
            found.append(_op(name, kinds, signature[2], functions))
    return found


def _op(name: str, kinds: list[str], result: str, functions: dict[str, str]) -> Op:
    types: list[str] = []
    operands = []
    for kind in kinds:
        if kind == "vec2<u32>" and name.endswith("_c64"):
            operands.append(f"vec2({{{len(types)}}}, {{{len(types) + 1}}})")
            types += ["f32", "f32"]
        else:
            operands.append(_FROM_WORD[kind].replace("WORD", f"{{{len(types)}}}"))
            types.append(kind)
    call, count = f"{name}({', '.join(operands)})", len(types)
    if result == "vec2<u32>" and (name.endswith("_c64") or "complex_f32(" in functions[name]):
        steps = tuple(Step(f"{call}.{part}", tuple(range(count))) for part in "xy")
        program = Program(count, steps, (count, count + 1), _reached(call, functions))
        return Op(program, tuple(types), "f32")
    call = _TO_WORD.get(result, "bitcast<u32>(%s)") % call
    return Op(single_step(call, count, functions), tuple(types), result)


def single_step(text: str, inputs: int, functions: dict[str, str]) -> Program:
    step = Step(text, tuple(range(inputs)))
    return Program(inputs, (step,), (inputs,), _reached(text, functions))


def expressions(functions: dict[str, str]) -> list[Program]:
    """What each accessor computes for one lane, if floats are involved."""
    accessors = filter(_ACCESSOR.match, functions.values())
    programs = [_program(accessor, functions) for accessor in accessors if "f32" in accessor]
    return [program for program in programs if program.inputs and program.steps]


def _program(accessor: str, functions: dict[str, str]) -> Program:
    """Loads, constants, positions and lookups become the program's inputs.

    A kernel may add what an accessor returns to a total, and a compiler could regroup that addition
    with the accessor's last step. So the program adds its results to one more input.
    """
    lines = _FIRST_LANE.findall(accessor)
    calls = {name: text for name, text in lines if _is_call(text, functions)}
    returned = re.findall(r"return array\((.*)\);", accessor)[-1].split(", ")
    for number, word in enumerate(dict.fromkeys(returned)):
        if any(calls.get(name, "").startswith("bitcast") for name in _VALUE.findall(word)):
            calls[f"sum{number}"] = f"bitcast<u32>(bitcast<f32>(total) + bitcast<f32>({word}))"
    used = dict.fromkeys(_VALUE.findall(" ".join(calls.values())))
    inputs = [name for name in used if name not in calls]
    numbers = {name: number for number, name in enumerate([*inputs, *calls])}
    steps = tuple(_step(text, numbers) for text in calls.values())
    results = tuple(numbers[name] for name in calls if name not in used)
    return Program(len(inputs), steps, results, _reached(" ".join(calls.values()), functions))


def template_code(code: str) -> str:
    """The shader without its accessors, library functions, bindings and comments."""

    def unless_shared(function: re.Match[str]) -> str:
        own = library.function(function[1].partition("_polynomial")[0]) or ""
        shared = function[0] in own or _ACCESSOR.match(function[0])
        return "" if shared else function[0]

    rest = re.sub(r"//.*|@group.*|struct Params .*", "", library.FUNCTION.sub(unless_shared, code))
    return " ".join(rest.split())


def _is_call(text: str, functions: dict[str, str]) -> bool:
    """A step on 64-bit integers does no float arithmetic, so it counts as an input."""
    if not _VALUE.search(text):  # Narrow elements are loaded by a call, but from no other value.
        return False
    signatures = [
        functions[name].split("{")[0] for name in library.CALL.findall(text) if name in functions
    ]
    return bool(signatures) and not any("vec2" in signature for signature in signatures)


def _step(text: str, numbers: dict[str, int]) -> Step:
    """Each use of a value gets a place of its own, so that `x - x` is a step of two operands."""
    operands: list[int] = []

    def place(value: re.Match[str]) -> str:
        operands.append(numbers[value[0]])
        return f"{{{len(operands) - 1}}}"

    return Step(_VALUE.sub(place, text), tuple(operands))


def _reached(text: str, functions: dict[str, str]) -> tuple[str, ...]:
    texts = [text]
    for each in texts:
        called = (functions[name] for name in library.CALL.findall(each) if name in functions)
        texts += [function for function in dict.fromkeys(called) if function not in texts]
    return tuple(sorted(texts[1:]))
