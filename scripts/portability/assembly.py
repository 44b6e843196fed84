"""Compile the GPU kernels with RADV, AMD's Vulkan driver, and report on the code that it writes.

It needs no GPU. The exit status is 1 if a kernel spills registers, or if too little of the main
loop of a tiled matrix product that loads vectors is multiply-adds.
"""

import argparse
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scripts import apt, drivers
from scripts.portability.common import (
    HERE,
    Run,
    ToolError,
    batches,
    compile_in_workers,
    failure_of,
    read,
)

FAMILIES = ("navi21", "polaris10")  # RDNA 2, and the older GCN.
PACKAGES = ["gcc", "libc6-dev", "libvulkan-dev", *drivers.LAVAPIPE_PACKAGES]
# By what a product loads. A convolution's windows cost divisions, and tests for the padding.
LEAST_MULTIPLY_ADDS = {"vectors": 0.6, "windows": 0.4, "scalars": 0}
_MULTIPLY_ADD = re.compile(r"v_(fma|fmac|mac|mad)_f32")


class Kernel(NamedTuple):
    registers: int
    spills: int  # Registers, and bytes of scratch memory.
    multiply_adds: float  # Their share of the loop that has the most of them.
    source: str


def parse(report: str, source: str) -> Kernel:
    figures = {name: int(value) for name, value in re.findall(r"(?m)^= (.*): (\d+)$", report)}
    spills = figures["Spilled SGPRs"] + figures["Spilled VGPRs"] + figures["Scratch size"]
    labels: dict[str, int] = {}
    instructions: list[str] = []
    loops = []
    for line in report.splitlines():
        if label := re.match(r"(BB\d+):", line):
            labels[label[1]] = len(instructions)
        elif line.startswith("\t"):
            instructions.append(line.strip())
            if (jump := re.match(r"\ts_c?branch\w* (BB\d+)", line)) and jump[1] in labels:
                loops.append(instructions[labels[jump[1]] :])
    counts = [(sum(bool(_MULTIPLY_ADD.match(x)) for x in loop), len(loop)) for loop in loops]
    most, length = max(counts, default=(0, 1))
    return Kernel(figures["VGPRs"], spills, most / length, source)


def dump_kernels(folder: Path) -> None:
    """The self-check runs every template."""
    environment = drivers.system_lavapipe().environment(
        WGTENSOR_TUNING="hardware", WGTENSOR_SHADER_DUMP=str(folder), PYTHONPATH=str(drivers.ROOT)
    )
    if failure := failure_of([sys.executable, "-m", "wgtensor", "--check"], environment):
        raise ToolError(failure)


def to_spirv(run: Run, shaders: Sequence[Path]) -> list[Path]:
    folder = run.new_folder()
    # RADV aborts on a float atomic, which these GPUs lack and so are never given.
    copies = [Path(shutil.copy(x, folder)) for x in shaders if "atomic<f32>" not in read(x)]
    environment = drivers.mesa26().environment(PYTHONPATH=str(drivers.ROOT))
    command = [sys.executable, "-P", HERE / "worker.py", "spirv"]
    verdicts = compile_in_workers(run, command, environment | {"KEEP_SPIRV": "1"}, copies)
    if errors := [f"{path.name}: {error}" for path, error in verdicts.errors.items() if error]:
        raise ToolError(errors[0])
    return [path.with_suffix(".spv") for path in copies]


def compiled_for(family: str, run: Run, modules: Sequence[Path]) -> dict[str, list[Kernel]]:
    """The kernels, by their template's name."""
    program = run.new_folder() / "radv_report"
    apt.run(["gcc", HERE / "native/radv_report.c", "-o", program, "-lvulkan"])
    manifest = f"/usr/share/vulkan/icd.d/radeon_icd.{os.uname().machine}.json"
    variables = {"VK_ICD_FILENAMES": manifest, "RADV_FORCE_FAMILY": family}
    environment = drivers.Driver(variables, ()).environment()
    failures = run.map(lambda x: failure_of([program, *x], environment), batches(modules, 50))
    if any(failures):
        raise ToolError(max(failures))
    kernels = defaultdict(list)
    for module in modules:
        kernel = parse(read(Path(f"{module}.txt")), read(module.with_suffix(".wgsl")))
        kernels[module.stem.rpartition("-")[0]].append(kernel)
    return dict(sorted(kernels.items()))


def report(family: str, kernels: dict[str, list[Kernel]]) -> bool:
    """Print the table, and return whether the kernels pass."""
    print(f"\n{family:20} shaders  most registers  that spill")
    for name, own in kernels.items():
        registers, spilling = max(x.registers for x in own), sum(x.spills > 0 for x in own)
        print(f"{name:20} {len(own):7} {registers:15} {spilling:11}")
    shares = defaultdict(list)
    for kernel in kernels.get("matmul_tiled", []):
        if kernel.multiply_adds:  # An integer product has none.
            tile = re.findall(r"owns a (\d+) x", kernel.source)[0]
            shares[_loads(kernel.source), tile].append(kernel.multiply_adds)
    for (loads, tile), own in sorted(shares.items()):
        kind = f"{tile}x{tile} tile, loading {loads}"
        print(f"multiply-adds in the main loop, {kind}:", *[f"{x:.0%}" for x in sorted(own)])
    is_dense = all(min(own) >= LEAST_MULTIPLY_ADDS[loads] for (loads, _), own in shares.items())
    spills = any(x.spills for own in kernels.values() for x in own)
    return bool(shares) and is_dense and not spills


def _loads(source: str) -> str:
    if re.search(r"Vectors along:.*nothing", source):
        return "scalars"
    return "windows" if "at2_outer" in source else "vectors"  # Its depth has several axes.


def main() -> int:
    parser = argparse.ArgumentParser(prog="make assembly", description=__doc__)
    parser.add_argument("--shaders", type=Path, metavar="DIR", help="default: the self-check's")
    parser.add_argument("--family", action="append", help=f"default: {', '.join(FAMILIES)}")
    parser.add_argument("-n", "--workers", type=int, default=2, help="processes (default: 2)")
    options = parser.parse_args()
    if options.shaders and not any(options.shaders.glob("*.wgsl")):
        parser.error(f"there is no .wgsl file in {options.shaders}")
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(Path(scratch), options.workers)
        try:
            apt.install_missing([*PACKAGES, "spirv-tools"], "RADV or a compiler is missing.")
            if not (folder := options.shaders):
                dump_kernels(folder := run.new_folder())
            modules = to_spirv(run, sorted(folder.glob("*.wgsl")))
            families = options.family or FAMILIES
            passed = [report(each, compiled_for(each, run, modules)) for each in families]
        except (apt.InstallError, ToolError) as problem:
            sys.exit(f"make assembly: {problem}")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
