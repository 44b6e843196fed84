"""The functions of `shaders/lib/`, which are linked into any shader that calls them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from pathlib import Path

from wgtensor.errors import error
from wgtensor.gpu import notation

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the folder inside the package; a checkout has it beside the package.
DIRECTORY = _PACKAGE / "shaders" if (_PACKAGE / "shaders").is_dir() else _PACKAGE.parent / "shaders"

FUNCTION = re.compile(r"^fn (\w+)\((?:[^\n]*\}$|.*?^\}$)", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"\b(\w+)\(")
_DEFINITION = re.compile(r"\bfn\s+(\w+)")
_COMMENT = re.compile(r"//.*")
_LOOP = re.compile(r"\b(?:for|while|loop)\b")
# A loop's bound: a number, or one for float32 and one for float64.
_BOUND = re.compile(r"steps_f32\((\d+)u|steps_f64\(\d+u, (\d+)u|<=? (?:\w+\()?(\d+)u\)?;")
_ASSUMED_STEPS = 8  # For a loop that states no bound, because it usually ends early.
_COMPLEX_NAMES = {"c64": "complex64", "c128": "complex128"}


@functools.cache
def _sources(folder: str) -> dict[str, str]:
    files = sorted((DIRECTORY / folder).glob("*.wgsl"))
    return functions_in("\n".join(path.read_text(encoding="utf-8") for path in files))


@functools.lru_cache(maxsize=4096)
def function(name: str, has_float64: bool = False) -> str | None:
    """Its text in plain WGSL. One that is written for its own type comes before a generic one."""
    sources = _sources("lib")
    if text := (has_float64 and _sources("lib/shader_f64").get(name)) or sources.get(name):
        return notation.expanded(text, name)
    stem, _, suffix = name.rpartition("_")
    for letter, suffixes in notation.GENERIC.items():
        if suffix in suffixes and (text := sources.get(f"{stem}_{letter}")):
            return notation.expanded(notation.specialised(text, suffix), name)
    return None


def linked(code: str, has_float64: Callable[[], bool] = lambda: False) -> list[str]:
    """Only the functions that `code` reaches, which keeps compiling quick."""
    known = set(_DEFINITION.findall(code))
    texts = [code]
    for text in texts:
        for name in CALL.findall(_COMMENT.sub("", text)):
            if name not in known:
                known.add(name)
                if found := function(name, name in _sources("lib/shader_f64") and has_float64()):
                    texts.append(found)
                    known.update(_DEFINITION.findall(found))
                else:
                    require_function(name)
    return texts[1:]


def require_function(name: str) -> None:
    """Complex numbers have no order, and many functions are for real ones alone."""
    if (dtype := _COMPLEX_NAMES.get(name.rpartition("_")[2])) and not function(name):
        raise error(TypeError, f"needs real numbers, not {dtype}")


def functions_in(code: str) -> dict[str, str]:
    return {match[1]: match[0] for match in FUNCTION.finditer(code)}


def size_counter(
    text_of: Callable[[str], str | None], repeats_of: Callable[[str], int] = lambda header: 1
) -> Callable[[str], int]:
    """Counts a function's names and numbers once every call is inlined, and blocks are repeated."""

    @functools.cache
    def size(name: str) -> int:
        total, repeats = 0, [1]  # For each open block.
        for line in _COMMENT.sub("", text_of(name) or "").partition("{")[2].splitlines():
            called = sum(size(each) for each in CALL.findall(line) if each != name)
            total += repeats[-1] * (len(re.findall(r"\w+", line)) + called)
            if line.lstrip().startswith("}") and len(repeats) > 1:
                repeats.pop()
            if line.rstrip().endswith("{"):
                repeats.append(repeats[-1] * repeats_of(line))
        return total

    return size


def _text_alone(name: str) -> str | None:
    owner = re.sub(r"_polynomial\d+$", "", name)  # A formula's polynomial is part of its text.
    return functions_in(function(owner) or "").get(name)


def _steps(header: str) -> int:
    if not _LOOP.search(header):
        return 1
    bound = _BOUND.search(header)
    return int(bound[bound.lastindex or 0]) if bound else _ASSUMED_STEPS


inlined_size = size_counter(function)
executed_size = size_counter(_text_alone, _steps)  # With a loop's body as often as it may run.


@functools.cache
def has_loop(name: str) -> bool:
    text = _COMMENT.sub("", "\n".join(linked(f"{name}()")))
    return _LOOP.search(text) is not None
