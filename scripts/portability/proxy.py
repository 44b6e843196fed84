"""Builds scalar programs from WGSL, through naga's Metal output, for this machine's CPU."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from scripts.portability import metal
from scripts.portability.common import HERE, Run, ToolError, batches, failure_of
from scripts.portability.scalar_code import Program
from wgtensor.gpu.library import functions_in

Words = npt.NDArray[np.uint32]

# GPUs have no vector units within an invocation, and x86's estimates of 1 / x are not theirs.
_OPTIMIZED = ["-O2", "-fno-vectorize", "-fno-slp-vectorize", "-march=native", "-mrecip=none"]
MODES = {
    "strict": ["-O1", "-ffp-contract=off"],
    "fast math": [*_OPTIMIZED, "-ffast-math"],
    "fast math and reciprocals": [*_OPTIMIZED, "-ffast-math", "-DRECIPROCALS"],
    "fast math and exact division": [*_OPTIMIZED, "-ffast-math", "-fno-reciprocal-math"],
}
BATCH = 100  # Programs in one executable.
HANG_SECONDS = 60

_FRAME = """
struct Params { zero: u32, row: u32 }
@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> inputs: array<u32>;
@group(0) @binding(2) var<storage, read_write> outputs: array<u32>;
"""


class CrashError(Exception):
    """A program did not finish. Fast math lets the compiler drop code that meets a constant NaN."""


class Proxy:
    """The programs, compiled in each of `modes`."""

    def __init__(self, run: Run, programs: Iterable[Program], modes: Sequence[str]) -> None:
        folder = run.new_folder()
        self._places: dict[Program, tuple[Path, int]] = {}
        modules = []
        for number, batch in enumerate(_without_clashes(list(dict.fromkeys(programs)))):
            modules.append(folder / f"programs{number}.wgsl")
            modules[-1].write_text(_module(batch), encoding="utf-8")
            self._places |= {program: (modules[-1], n) for n, program in enumerate(batch)}
        sources, errors = metal.translate(run, modules)
        if errors:
            raise ToolError(f"naga refused the proxy's code: {next(iter(errors.values()))}")

        def build(job: tuple[Path, str]) -> None:
            module, mode = job
            executable = _executable(module, mode)
            source = executable.with_suffix(".cpp")
            source.write_text(_with_main(sources[module]), encoding="utf-8")
            command = [*metal.CLANG, *MODES[mode], "-include", HERE / "native/proxy.h"]
            if failure := failure_of([*command, source, "-o", executable]):
                raise ToolError(f"clang refused the proxy's code: {failure}")

        run.map(build, [(module, mode) for module in modules for mode in modes])

    def run(self, program: Program, mode: str, inputs: Words) -> Words:
        """The results for each row of `inputs`."""
        module, number = self._places[program]
        counts = (number, len(inputs), program.inputs, len(program.results))
        command = [str(_executable(module, mode)), *map(str, counts)]
        try:
            done = subprocess.run(
                command, input=inputs.tobytes(), capture_output=True, timeout=HANG_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise CrashError(f"with {mode}, it never finishes") from None
        if done.returncode:
            raise CrashError(f"with {mode}, it crashes (exit status {done.returncode})")
        return np.frombuffer(done.stdout, np.uint32).reshape(len(inputs), -1)


def _executable(module: Path, mode: str) -> Path:
    return module.with_name(f"{module.stem}-{mode.replace(' ', '-')}")


def _without_clashes(programs: Sequence[Program]) -> list[Sequence[Program]]:
    """Batches in which no name stands for two functions, as a user's and the library's might."""
    groups: list[tuple[dict[str, str], list[Program]]] = []
    for program in programs:
        needed = functions_in("\n".join(program.functions))
        for defined, members in groups:
            if all(defined.get(name, text) == text for name, text in needed.items()):
                defined |= needed
                members.append(program)
                break
        else:
            groups.append((needed, [program]))
    return [batch for _, members in groups for batch in batches(members, BATCH)]


def _module(programs: Sequence[Program]) -> str:
    """An entry point for each program, which computes one row. Words go in and out, as in ops."""
    lines = [_FRAME, *dict.fromkeys(text for each in programs for text in each.functions)]
    for number, program in enumerate(programs):
        width = len(program.results)
        lines += [
            f"@compute @workgroup_size(1) fn program{number}x() {{",
            *[
                f"let v{n} = inputs[params.row * {program.inputs}u + {n}u];"
                for n in range(program.inputs)
            ],
            str(program),
            *[
                f"outputs[params.row * {width}u + {n}u] = v{value};"
                for n, value in enumerate(program.results)
            ],
            "}",
        ]
    return "\n".join(lines)


def _with_main(source: str) -> str:
    entries = ", ".join(re.findall(r"kernel void (program\d+x)\(", source))
    source = re.sub(r"(?m)^(?!//)(.*)", lambda line: line[1].replace(" / ", " DIVIDED_BY "), source)
    return f"{source}\nint main(int, char** arguments) {{ return serve(arguments, {entries}); }}\n"
