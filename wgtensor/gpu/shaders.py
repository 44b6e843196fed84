"""Turns the templates in `shaders/` into complete WGSL.

A shader declares its buffers without binding numbers, reads `params.name` without declaring it,
and calls any function of `shaders/lib/`. This module supplies the rest.

If `WGTENSOR_SHADER_DUMP` names a folder, each shader is also written there, for `make portability`.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wgtensor.gpu import library, notation

if TYPE_CHECKING:
    import jinja2

# The two ways to declare the parameters.
IMMEDIATE = "var<immediate>"
UNIFORM = "@group(1) @binding(0) var<uniform>"

_BUFFER = re.compile(r"^var<storage, (read|read_write)> (\w+)", re.MULTILINE)
_PARAM = re.compile(r"(?<![\w.])params\.(\w+)")


class ShaderError(ValueError):
    """WGSL that did not compile. `code` is the text to which the message's line numbers refer."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Shader(NamedTuple):
    code: str
    buffers: tuple[str, ...]
    writable: tuple[bool, ...]
    params: tuple[str, ...]
    immediate: bool


def build(
    name: str, variant: Mapping[str, object], immediate_bytes: int, has_float64: Callable[[], bool]
) -> Shader:
    """Parameters travel as immediates where they fit `immediate_bytes`, else as uniforms.

    A template whose variant has a `number` is generic: see `notation.specialised`.
    """
    code = _environment().get_template(f"{name}.wgsl").render(variant)
    if "number" in variant:
        code = notation.expanded(notation.specialised(code, str(variant["number"])), name)
    code += "\n" + "\n".join(library.linked(code, has_float64))
    declared = _BUFFER.findall(code)
    numbers = itertools.count()
    code = _BUFFER.sub(lambda match: f"@group(0) @binding({next(numbers)}) {match[0]}", code)
    params = tuple(dict.fromkeys(_PARAM.findall(code)))
    immediate = 4 * len(params) <= immediate_bytes
    space = IMMEDIATE if immediate else UNIFORM
    fields = ", ".join(f"{param}: u32" for param in params)
    code += f"\nstruct Params {{ {fields} }}\n{space} params: Params;\n"
    buffers = tuple(buffer for _, buffer in declared)
    writable = tuple(access == "read_write" for access, _ in declared)
    if path := _dump_path(name, code):
        # Several processes may write the same shader, and any of them may be killed meanwhile.
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text(code, encoding="utf-8")
        partial.replace(path)
    return Shader(code, buffers, writable, params, immediate)


def remove_from_dump(name: str, code: str) -> None:
    """For a shader that failed to compile through its user's mistake."""
    if path := _dump_path(name, code):
        path.unlink(missing_ok=True)


def _dump_path(name: str, code: str) -> Path | None:
    folder = os.environ.get("WGTENSOR_SHADER_DUMP")
    if not folder:
        return None
    import hashlib

    return Path(folder, f"{name}-{hashlib.sha256(code.encode()).hexdigest()[:16]}.wgsl")


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(library.DIRECTORY),
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
