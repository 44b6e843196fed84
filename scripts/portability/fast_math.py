"""macOS: no result may change under fast math, which wgpu leaves on for Metal.

clang stands in for Apple's compiler, which is also built on LLVM. Each of a shader's three kinds of
code gets a test of its own, once for all the shaders that share it:

- A library function runs with and without fast math, and the results must agree.
- Generated code runs fused and one step at a time, both with fast math, and must agree too.
- A template's own code cannot run alone. Optimized, it must hold no constant infinity or NaN, and
  no floating-point test for one.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from scripts.portability import metal, scalar_code
from scripts.portability.common import Run, Verdicts, failure_of, read
from scripts.portability.proxy import CrashError, Proxy, Words
from scripts.portability.scalar_code import Op, Program, Step
from wgtensor.gpu.library import functions_in

Floats = npt.NDArray[np.float32]

# Twice what the tests allow a function against float64, since both sides here are float32.
RELATIVE_ERROR = 2e-5
TINY = np.finfo(np.float32).tiny  # GPUs flush smaller numbers to zero.
# An inlined function's own terms may be regrouped. This is a few last bits of an ordinary input.
FUSION_SLACK = 2**-20
ROWS = 4096
LIBRARY_MODES = ["fast math", "fast math and reciprocals"]
# clang would use a reciprocal only where fused steps share a divisor. A GPU does so fused or not.
FUSION_MODE = "fast math and exact division"

_SIZES = [0, 1e-30, 1e-6, 0.25, 0.5, 1, 2, 2.5, 3, 41, 89, 200, 1e9, 1e30, np.inf, np.nan]
SPECIAL = np.array([*_SIZES, *np.negative(_SIZES)], np.float32).view(np.uint32)

# LLVM prints a float as the bits of a double. `uno` and `ord` are its comparisons for NaN.
_NOT_FINITE = re.compile(r".*(?:\b0x[7F]FF[0-9A-F]{13}\b|fcmp (?:uno|ord)|llvm\.is\.fpclass).*")
_FLOAT = re.compile(r"f32|\d\.\d")

install = metal.install


def check(run: Run, shaders: Sequence[Path]) -> Verdicts:
    ops: dict[Op, list[Path]] = defaultdict(list)
    expressions: dict[Program, list[Path]] = defaultdict(list)
    templates: dict[str, list[Path]] = defaultdict(list)
    skipped = metal.beyond_metal(shaders)
    shaders = [path for path in shaders if path not in skipped]
    for path in shaders:
        code = read(path)
        functions = functions_in(code)
        for op in scalar_code.ops(functions):
            ops[op].append(path)
        for program in scalar_code.expressions(functions):
            expressions[program].append(path)
        if _FLOAT.search(template := scalar_code.template_code(code)):
            templates[template].append(path)

    library = Proxy(run, [op.program for op in ops], ["strict", *LIBRARY_MODES])
    steps = [_alone(step, program) for program in expressions for step in program.steps]
    generated = Proxy(run, [*expressions, *steps], [FUSION_MODE])
    faults = [
        *run.map(lambda op: _unless_crashed(_op_fault, library, op), ops),
        *run.map(lambda each: _unless_crashed(_fusion_fault, generated, each), expressions),
        *_template_faults(run, [paths[0] for paths in templates.values()]),
    ]
    found: dict[Path, list[str]] = {path: [] for path in shaders}
    for fault, paths in zip(faults, [*ops.values(), *expressions.values(), *templates.values()]):
        for path in paths if fault else ():
            found[path].append(fault)
    note = f"{len(ops)} functions, {len(expressions)} expressions, {len(templates)} templates"
    return Verdicts({path: "\n".join(each) for path, each in found.items()}, skipped, note)


def _unless_crashed(test: Callable[..., str], proxy: Proxy, subject: Op | Program) -> str:
    try:
        return test(proxy, subject)
    except CrashError as crash:
        return f"{subject.program if isinstance(subject, Op) else subject}\n  {crash}"


def _op_fault(proxy: Proxy, op: Op) -> str:
    inputs = _operands(op.operand_types)
    expected = proxy.run(op.program, "strict", inputs)
    slack = _rounding_slack(proxy, op.program, inputs, expected)
    for mode in LIBRARY_MODES:
        found = proxy.run(op.program, mode, inputs)
        if fault := _difference(inputs, found, expected, op.result_type == "f32", slack):
            return f"{op.program}\n  with {mode}, {fault}"
    return ""


def _rounding_slack(proxy: Proxy, program: Program, inputs: Words, results: Words) -> Floats:
    """How far the results move when each operand moves by its last bit.

    Where terms cancel, as in `logaddexp` near 0, any rounding is large beside the result. The cap
    keeps a jump, as in `trunc`, from passing for such a place. No complex function jumps so, but a
    power's angle can hang on the last bits of a logarithm. So those get a few bits, and no cap.
    """

    def distance(nudged: Words) -> Floats:
        with np.errstate(all="ignore"):
            moved = proxy.run(program, "strict", nudged)
            return np.abs(moved.view(np.float32) - results.view(np.float32))

    nudges = np.eye(program.inputs, dtype=np.uint32)
    with np.errstate(all="ignore"):
        if len(program.results) == 1:
            total = np.sum([distance(inputs + nudge) for nudge in nudges], 0)
            return 2 * np.minimum(np.nan_to_num(total, posinf=0), np.float32(2**-23))
        may_move = inputs.view(np.float32) != 0  # Zeros have special results.
        moves = [distance(inputs + bits * x * may_move) for x in nudges for bits in (1, 2, 3)]
        return np.asarray(np.nansum(moves, 0).max(1, keepdims=True), np.float32)


def _operands(types: Sequence[str]) -> Words:
    """Every pair of special values, then whole numbers, ordinary ones, and sizes of all kinds."""
    rng = np.random.default_rng(0)
    shape = (ROWS, len(types))
    pairs = np.array(list(itertools.product(SPECIAL, repeat=2)))
    floats = [
        rng.integers(-64, 64, shape),
        rng.uniform(-1, 1, shape),
        rng.uniform(-90, 90, shape),
        rng.choice([-1, 1], shape) * 10 ** rng.uniform(-30, 30, shape),
    ]
    words = np.concatenate(
        [
            np.hstack([pairs, rng.choice(SPECIAL, (len(pairs), len(types)))])[:, : len(types)],
            np.concatenate(floats).astype(np.float32).view(np.uint32),
        ]
    )
    for column, kind in enumerate(types):
        if kind != "f32":
            words[:, column] = rng.integers(0, 2 if kind == "bool" else 2**32, len(words))
    return words


def _alone(step: Step, program: Program) -> Program:
    functions = functions_in("\n".join(program.functions))
    return scalar_code.single_step(step.text, len(step.operands), functions)


def _fusion_fault(proxy: Proxy, program: Program) -> str:
    # One NaN hides all else in a long expression, so rows range from no special value to all.
    rng = np.random.default_rng(0)
    shape = (ROWS, program.inputs)
    ordinary = rng.uniform(-3, 3, shape).astype(np.float32).view(np.uint32)
    is_special = rng.random(shape) < np.linspace(0, 1, ROWS)[:, None] ** 2
    inputs = np.where(is_special, rng.choice(SPECIAL, shape), ordinary)

    values = list(inputs.T)
    for step in program.steps:
        operands = np.stack([values[number] for number in step.operands], 1)
        values.append(proxy.run(_alone(step, program), FUSION_MODE, operands)[:, 0])
    fused = proxy.run(program, FUSION_MODE, inputs)
    for found, number in zip(fused.T, program.results):
        # As floats, the booleans 0 and 1 would be within the tolerance of each other.
        is_float = not program.steps[number - program.inputs].text.startswith("u32(")
        expected = values[number][:, None]
        if fault := _difference(inputs, found[:, None], expected, is_float, FUSION_SLACK):
            return f"{program}\n  fused, {fault}"
    return ""


def _difference(
    inputs: Words, found: Words, expected: Words, is_float: bool, slack: Floats | float
) -> str:
    """Describes the first row that differs. Zeros of either sign count as equal, as do NaNs.

    The two parts of a complex number are each held to a share of the larger finite one.
    """
    kind = np.float32 if is_float else np.int32
    actual, wanted = found.view(kind), expected.view(kind)
    with np.errstate(all="ignore"):
        size = np.nan_to_num(np.abs(wanted), posinf=0).max(1, keepdims=True)
        close = np.abs(actual - wanted) <= RELATIVE_ERROR * size + TINY + slack
        close |= (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    wrong = np.flatnonzero((~close if is_float else actual != wanted).any(1))
    if not len(wrong):
        return ""
    row = wrong[0]
    given, got, right = (
        ", ".join(map(str, x[row])) for x in (inputs.view(np.float32), actual, wanted)
    )
    return f"({given}) gives {got} for {right}; {len(wrong)} inputs differ"


def _template_faults(run: Run, shaders: Sequence[Path]) -> list[str]:
    sources, errors = metal.translate(run, shaders)

    def fault(path: Path) -> str:
        if path in errors:
            return errors[path]
        source = run.new_folder() / "template.cpp"
        source.write_text(sources[path], encoding="utf-8")
        # Without fast math, so that the constants are found before they are folded away.
        optimized = source.with_suffix(".ll")
        if failure := failure_of(
            [*metal.CLANG, "-O1", "-S", "-emit-llvm", source, "-o", optimized]
        ):
            return failure
        line = _NOT_FINITE.search(read(optimized))
        return f"fast math may fold an infinity or NaN in: {line[0].strip()}" if line else ""

    return run.map(fault, shaders)
