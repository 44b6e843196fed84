"""macOS: naga's Metal output must type-check as C++, against a stand-in for Metal's library."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from scripts import apt, drivers
from scripts.portability.common import (
    HERE,
    Run,
    Verdicts,
    batches,
    compile_in_workers,
    failure_of,
    read,
    tools_folder,
)
from scripts.portability.worker import FEATURES, missing_feature

NAGA = "naga-wasm@30.1.0"  # The version of naga inside wgpu 0.33.
CLANG: list[str | Path] = [
    "clang++-19",  # Under fast math, 16 leaves alone constants that 19 folds.
    "-std=c++20",
    "-w",
    "-cl-single-precision-constant",  # Metal has no double.
    *("-include", HERE / "native/metal_stdlib.h"),
]
BATCH = 50  # Shaders in one run of clang, which takes longer to start than to check one.


def install() -> None:
    apt.install_missing(["clang-19"], "clang 19 is missing.")
    node = _node_folder()
    if not (node / "bin/npm").exists():
        drivers.conda_create(node, "nodejs=24")  # Debian's is too old for naga-wasm.
    if not _naga_module().exists():
        environment = os.environ | {"PATH": f"{node / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
        command = [node / "bin/npm", "install", *options, "--prefix", tools_folder() / NAGA, NAGA]
        apt.run(command, env=environment)


def beyond_metal(shaders: Sequence[Path]) -> dict[Path, str]:
    """The shaders that Metal never gets, each with the feature that it lacks."""
    offered = FEATURES.keys() - {"shader-f64"}
    return {path: x for path in shaders if (x := missing_feature(path, read(path), offered))}


def check(run: Run, shaders: Sequence[Path]) -> Verdicts:
    skipped = beyond_metal(shaders)
    sources, errors = translate(run, [path for path in shaders if path not in skipped])

    def type_check(batch: Sequence[Path]) -> None:
        unit = run.new_folder() / "batch.cpp"
        parts = (
            f'namespace shader{number} {{\n#line 1 "{path.stem}.metal"\n{sources[path]}\n}}\n'
            for number, path in enumerate(batch)
        )
        unit.write_text("".join(parts), encoding="utf-8")
        failure = failure_of([*CLANG, "-fsyntax-only", unit])
        if failure and len(batch) > 1:
            for half in batches(batch, -(-len(batch) // 2)):
                type_check(half)
        else:
            errors.update(dict.fromkeys(batch, failure))

    run.map(type_check, batches(list(sources), BATCH))
    return Verdicts(errors, skipped)


def translate(run: Run, shaders: Sequence[Path]) -> tuple[dict[Path, str], dict[Path, str]]:
    """Each shader as C++ for the stand-in library, and naga's errors for those that it refuses."""
    folder = run.new_folder()
    copies = {folder / f"{number}.wgsl": path for number, path in enumerate(shaders)}
    for copy, path in copies.items():
        shutil.copy(path, copy)
    command = [_node_folder() / "bin/node", HERE / "native/translate.mjs", _naga_module()]
    errors = compile_in_workers(run, command, None, list(copies)).errors
    sources = {
        path: _as_cpp(read(copy.with_suffix(".metal")))
        for copy, path in copies.items()
        if not errors[copy]
    }
    return sources, {copies[copy]: error for copy, error in errors.items() if error}


def _as_cpp(metal: str) -> str:
    """Drops the includes, and turns swizzles, which C++ lacks, into calls."""

    def as_call(swizzle: re.Match[str]) -> str:
        return f".swizzle<{', '.join(str('xyzw'.index(name)) for name in swizzle[1])}>()"

    return re.sub(r"\.([xyzw]{2,4})\b", as_call, re.sub(r"(?m)^#include .*", "", metal))


def _node_folder() -> Path:
    return tools_folder() / "node"


def _naga_module() -> Path:
    return tools_folder() / NAGA / "node_modules/naga-wasm/dist/node.js"
