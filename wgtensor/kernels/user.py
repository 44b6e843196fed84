"""Runs a user's WGSL body, with every subscript of a named tensor guarded against its size."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from wgtensor.dtypes import DType, bool_, float32, int32, int64
from wgtensor.errors import error
from wgtensor.gpu import device as devices
from wgtensor.gpu.shaders import ShaderError, remove_from_dump
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Expr, converted
from wgtensor.kernels.launch import launch, require_countable
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BRACKET = re.compile(r"(?<![\w.])(\w+)[ \t]*\[|\[|\]")
_LOOP = re.compile(r"\b(for|while|loop)\b")
_ASSUMED_ITERATIONS = 256
_LOCATION = re.compile(r"┌─ [^\n]*?:(\d+):\d+")


class Source(NamedTuple):
    name: str
    body: str
    header: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    scalars: tuple[str, ...]
    atomic: tuple[str, ...]


def run(
    source: Source,
    operands: Sequence[Array],
    outputs: Sequence[tuple[Shape, DType]],
    threads: int,
    batch: Shape,
) -> list[Expr]:
    """The operands are the inputs, then the scalars. Each has the leading axes `batch`.

    The body writes whole words, so an output of another width is converted afterwards.
    """
    entries = prod(batch)
    require_countable((entries, threads))
    arguments: dict[str, Any] = {"threads_each": threads}
    accessors = []
    results: list[Expr] = []
    for number, operand in enumerate(operands):
        ranks = (len(batch), len(operand.shape) - len(batch))
        arguments[f"in{number}_size"] = prod(operand.shape[len(batch) :])
        readable = from_bits(0, operand.dtype, operand.shape) if 0 in operand.shape else operand
        accessors.append(Access(f"wt_in{number}", [readable], ranks).reader(arguments))
    for number, (shape, dtype) in enumerate(outputs):
        # One spare element takes the writes that are out of range.
        written = float32 if dtype.is_floating_point else int32
        padded = copy(from_bits(0, written, (entries * prod(shape) + 1,)))
        arguments[f"wt_out{number}"] = padded.buffer
        arguments[f"out{number}_size"], arguments[f"out{number}_spare"] = (
            prod(shape),
            entries * prod(shape),
        )
        results.append(converted(padded.seen_as(row_major(batch + shape)), dtype))
    needed, limit = (
        len(outputs) + sum(x.buffer is not None for x in operands),
        devices.get().max_bindings,
    )
    if needed > limit:
        raise error(
            ValueError, f"{needed} tensors pass the adapter's limit of {limit} for one kernel"
        )
    variant: dict[str, Any] = {
        "label": source.name,
        "accessors": "\n".join(accessors),
        "source": _rewritten(source),
        "operand_types": tuple(
            _type(x.dtype, n < len(source.inputs)) for n, x in enumerate(operands)
        ),
        "output_types": tuple(_type(dtype, True) for _, dtype in outputs),
    }
    try:
        if entries * threads:
            launch("user", entries * threads, variant, arguments, entries * threads * _work(source))
    except ShaderError as failure:
        remove_from_dump("user", failure.code)
        raise ValueError(_explained(failure, source)) from None
    return results


@functools.lru_cache(maxsize=256)
def _work(source: Source) -> int:
    """A guess at one thread's work, from the text alone. It cannot know how long a loop runs."""
    text = _COMMENT.sub(" ", f"{source.header}\n{source.body}")
    once = text.count("[") * SCATTERED_WORD + text.count(";") * FUNCTION
    return once * _ASSUMED_ITERATIONS if _LOOP.search(text) else once


def _type(dtype: DType, is_tensor: bool) -> str:
    return "u32" if dtype is bool_ and is_tensor else "i32" if dtype is int64 else dtype.wgsl


@functools.lru_cache(maxsize=256)
def _rewritten(source: Source) -> Source:
    """`x[j]` becomes a guarded access. Lines stay where they are, so that errors can name them."""
    openings = {name: (f"wt_read{n}(u32(", "))") for n, name in enumerate(source.inputs)}
    openings |= {
        name: (f"wt_out{n}[wt_place{n}(u32(", "))]") for n, name in enumerate(source.outputs)
    }
    closings: list[str] = []

    def replace(match: re.Match[str]) -> str:
        if match[0] == "]":
            return closings.pop() if closings else "]"
        opening, closing = openings.get(match[1], (match[0], "]"))
        closings.append(closing)
        return opening

    def rewrite(text: str) -> str:
        return _BRACKET.sub(replace, _COMMENT.sub(lambda m: " " + "\n" * m[0].count("\n"), text))

    return source._replace(header=rewrite(source.header), body=rewrite(source.body))


def _explained(failure: ShaderError, source: Source) -> str:
    message, lines = str(failure), failure.code.split("\n")
    summary = re.search(r"error: ([^\n]*)", message)
    problem = summary[1] if summary else message.strip()
    notes = "".join(f"\n  {note}" for note in re.findall(r"^\s*= ([^\n]*)", message, re.MULTILINE))
    # A validation error marks the whole function first, and the line at fault last.
    marked = [
        int(n) for n in re.findall(r"^\s*(\d+) │[^\n]*\n\s*[│·][ │]*[\^-]+", message, re.MULTILINE)
    ]
    for number in [*reversed(marked), *map(int, _LOCATION.findall(message))]:
        for part in ("body", "header"):
            own = getattr(source, part).split("\n")
            start = next(
                n for n, line in enumerate(lines, 1) if line.strip() == f"// The user's {part}."
            )
            line = number - start
            if part == "body" and line == len(own) + 1:  # The error shows at the closing brace.
                line = len(source.body.rstrip().split("\n"))
            if 1 <= line <= len(own):
                place = f"{source.name}: WGSL error in line {line} of the {part}"
                return f"{place}: {problem}\n    {own[line - 1].strip()}{notes}"
    return f"{source.name}: WGSL error: {problem}{notes}"
