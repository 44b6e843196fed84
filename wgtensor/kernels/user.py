"""Runs a user's WGSL body, with every subscript of a named tensor guarded against its size."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from wgtensor.dtypes import DType, bool_, int32, int64
from wgtensor.errors import OutOfMemoryError, error
from wgtensor.gpu import device as devices
from wgtensor.gpu.shaders import ShaderError, remove_from_dump
from wgtensor.kernels import exact_sums
from wgtensor.kernels.access import Access
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy, fill
from wgtensor.kernels.expression import Expr, converted
from wgtensor.kernels.launch import empty, launch, require_countable
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.kernels.splitting import Limit, capacity, fits, pieces
from wgtensor.kernels.storage import word_type
from wgtensor.kernels.work import FUNCTION, SCATTERED_WORD, arithmetic_factor

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BRACKET = re.compile(r"(?<![\w.])(atomicAdd\s*\(\s*&\s*)?(\w+)[ \t]*\[|\[|\]")
_LOOP = re.compile(r"\b(for|while|loop)\b")
_COOPERATION = re.compile(r"<\s*workgroup\s*>|\b(workgroup|storage)(Barrier|UniformLoad)\b")
_SHARED = re.compile(r"\bvar\s*<\s*workgroup\s*>\s*(\w+)\s*:([^;]+);")
_ARRAY = re.compile(r"array\s*<(.+),([^,]+?),?\s*>", re.DOTALL)
_OWN_I = re.compile(r"\b(let|var|const)\b\s*(<[^>]*>\s*)?i\b")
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
    tile: Shape = ()  # A workgroup's threads along x, y and z. Without it, threads share nothing.
    summed: tuple[str, ...] = ()  # The atomic outputs that are floats.
    has_grid: bool = False  # Whether the body is told its place along x, y and z.
    reports_cut: bool = False  # Whether the last output is a flag for loops that ended early.

    @property
    def workgroup_size(self) -> int:
        return prod(self.tile) if self.tile else 0

    @property
    def code(self) -> str:
        return _COMMENT.sub(" ", f"{self.header}\n{self.body}")

    @property
    def has_loop(self) -> bool:
        return bool(_LOOP.search(self.code))

    @property
    def cooperates(self) -> bool:
        return bool(_COOPERATION.search(self.code))


class _Bound(NamedTuple):
    """A tensor as a kernel sees it. An output has a spare element, for writes out of range."""

    array: Array
    size: int  # What the body knows as `name_size`.
    is_cut: bool = False  # Whether the array has only the elements of the threads that run.


def run(
    source: Source,
    operands: Sequence[Array],
    outputs: Sequence[tuple[Shape, DType]],
    grid: Shape,
    batch: Shape,
) -> list[Expr]:
    """The operands are the inputs, then the scalars. Each has the leading axes `batch`.

    The body writes whole words, so an output of a narrow dtype or of int64 is converted afterwards.
    """
    entries, threads, device = prod(batch), prod(grid), devices.get()
    require_countable((entries, threads))
    needed = len(outputs) + sum(x.buffer is not None for x in operands)
    if needed > (limit := device.max_bindings):
        raise error(
            ValueError, f"{needed} tensors pass the adapter's limit of {limit} for one kernel"
        )
    operands = [x if fits(x) or x.layout.size > capacity(x.dtype) else copy(x) for x in operands]
    words = _words(source, outputs)
    can_bind = all(_can_bind(entries * n, dtype) for n, (_, dtype) in zip(words, outputs))
    if not (can_bind and all(map(fits, operands))):
        if entries > 1:
            return _by_entries(source, operands, outputs, grid, batch)
        return _by_threads(source, operands, outputs, grid, batch)
    inputs = [_Bound(x, prod(x.shape[len(batch) :])) for x in operands]
    written = [
        _Bound(_zeros(entries * count, dtype), prod(shape))
        for count, (shape, dtype) in zip(words, outputs, strict=True)
    ]
    _launch(source, inputs, written, [dtype for _, dtype in outputs], grid, batch)
    return _results(source, [each.array for each in written], outputs, batch)


def _words(source: Source, outputs: Sequence[tuple[Shape, DType]]) -> list[int]:
    """For one batch entry of each output."""
    return [
        prod(shape) * (exact_sums.WORDS if name in source.summed else 1)
        for name, (shape, _) in zip(source.outputs, outputs, strict=True)
    ]


def _results(
    source: Source, written: Sequence[Array], outputs: Sequence[tuple[Shape, DType]], batch: Shape
) -> list[Expr]:
    results = []
    for name, x, (shape, dtype) in zip(source.outputs, written, outputs, strict=True):
        elements = exact_sums.rounded(x, prod(batch + shape)) if name in source.summed else x
        results.append(converted(elements.seen_as(row_major(batch + shape)), dtype))
    return results


def _written_as(dtype: DType) -> DType:
    return dtype.compute if dtype.is_inexact else int32


def _zeros(count: int, dtype: DType) -> Array:
    """Elements for the body to write, and the spare one."""
    return copy(from_bits(0, _written_as(dtype), (count + 1,)))


def _can_bind(count: int, dtype: DType) -> bool:
    return _written_as(dtype).itemsize * (count + 1) <= devices.get().max_binding


def _room(operands: Sequence[Array], outputs: Sequence[tuple[Shape, DType]]) -> int:
    """The elements of any of these that a piece may have."""
    return min(map(capacity, [int64, *[x.dtype for x in operands], *[x for _, x in outputs]]))


def _by_entries(
    source: Source,
    operands: Sequence[Array],
    outputs: Sequence[tuple[Shape, DType]],
    grid: Shape,
    batch: Shape,
) -> list[Expr]:
    """Batch entries share nothing, so any body can run on a few at a time."""
    sizes = [prod(x.shape[len(batch) :]) for x in operands] + [
        x + 1 for x in _words(source, outputs)
    ]
    results = [empty(batch + shape, dtype) for shape, dtype in outputs]
    limit = Limit(range(len(batch)), _room(operands, outputs) // max(sizes))
    for piece in pieces(batch, limits=[limit]):
        parts = run(source, [piece.of(x) for x in operands], outputs, grid, piece.shape)
        for result, part in zip(results, parts, strict=True):
            fill([piece.of(result)], [part])
    return list(results)


def _by_threads(
    source: Source,
    operands: Sequence[Array],
    outputs: Sequence[tuple[Shape, DType]],
    grid: Shape,
    batch: Shape,
) -> list[Expr]:
    """Run a range of `i` at a time. A tensor too large to bind gives only that range of its own."""
    sizes, dtypes = [prod(shape) for shape, _ in outputs], [dtype for _, dtype in outputs]
    words, threads = _words(source, outputs), prod(grid)
    is_cut = [not _can_bind(*each) for each in zip(words, dtypes, strict=True)]
    names = [name for name, x in zip(source.inputs, operands, strict=False) if not fits(x)]
    for name in names + [name for name, cut in zip(source.outputs, is_cut, strict=True) if cut]:
        _require_own_elements(source, name)
    wholes = [x if fits(x) else _flat(x) for x in operands]
    results = [
        copy(from_bits(0, dtype, (count,))) if cut else _zeros(count, dtype)
        for count, dtype, cut in zip(words, dtypes, is_cut, strict=True)
    ]
    # Tiles cover a range of `i` only by whole rows, or whole layers, of the grid.
    last = max([axis for axis, size in enumerate(source.tile) if size > 1], default=0)
    group = max(1, prod(grid[:last]) * prod(source.tile[last:]))
    step = max(1, (_room(operands, outputs) - 1) // group) * group
    for first in range(0, threads, step):
        count = min(step, threads - first)
        inputs = [
            _Bound(x, x.layout.size)
            if fits(original)
            else _Bound(_stretch(x, first, count, batch), x.layout.size, True)
            for x, original in zip(wholes, operands, strict=True)
        ]
        written = [
            _Bound(_zeros(count, result.dtype), size, True) if cut else _Bound(result, size)
            for result, size, cut in zip(results, sizes, is_cut, strict=True)
        ]
        _launch(source, inputs, written, dtypes, grid, batch, (first, count))
        for result, each in zip(results, written, strict=True):
            if each.is_cut:
                target = _stretch(result, first, count)
                fill(
                    [target], [converted(each.array.seen_as(row_major(target.shape)), result.dtype)]
                )
    return _results(source, results, outputs, batch)


def _require_own_elements(source: Source, name: str) -> None:
    if name in source.summed:
        raise error(
            OutOfMemoryError,
            f"the sums of {name} take {int32.itemsize * exact_sums.WORDS} bytes each, and pass the "
            f"adapter's binding limit of {devices.get().max_binding:,} bytes; sum a part at a time",
        )
    body, header = _COMMENT.sub(" ", source.body), _COMMENT.sub(" ", source.header)
    subscript = rf"(?<![\w.]){name}[ \t]*\["
    elsewhere = re.search(subscript + r"(?!\s*i\s*\])", body) or re.search(subscript, header)
    if elsewhere or _OWN_I.search(body):
        raise error(
            OutOfMemoryError,
            f"{name} passes the adapter's binding limit of {devices.get().max_binding:,} bytes, so "
            f"the body may use it only as {name}[i], with the thread's own i. Call the kernel on "
            "slices that fit, or under vmap",
        )


def _flat(x: Array) -> Array:
    x = x if x.layout.is_contiguous() else copy(x)
    return x.seen_as(Layout((x.layout.size,), (1,), x.layout.offset))


def _stretch(vector: Array, first: int, count: int, batch: Shape = ()) -> Array:
    """Those of the elements from `first` on that exist, beneath batch axes of length 1."""
    layout = vector.layout.narrow(0, first, max(0, min(count, vector.shape[0] - first)))
    return vector.seen_as(layout.broadcast(batch + layout.shape))


def _launch(
    source: Source,
    inputs: Sequence[_Bound],
    outputs: Sequence[_Bound],
    dtypes: Sequence[DType],
    grid: Shape,
    batch: Shape,
    piece: tuple[int, int] | None = None,
) -> None:
    """A piece is its first thread, and how many it has."""
    entries, (first, threads) = prod(batch), piece or (None, prod(grid))
    arguments: dict[str, Any] = {"threads_each": threads, "first_thread": first}
    arguments |= zip(("grid_x", "grid_y", "grid_z"), grid, strict=True)
    accessors = []
    for number, (array, size, _) in enumerate(inputs):
        ranks = (len(batch), len(array.shape) - len(batch))
        arguments[f"in{number}_size"] = size
        readable = from_bits(0, array.dtype, array.shape) if 0 in array.shape else array
        accessors.append(Access(f"wt_in{number}", [readable], ranks).reader(arguments))
    for number, (array, size, _) in enumerate(outputs):
        arguments[f"wt_out{number}"] = array.buffer
        arguments |= {f"out{number}_size": size, f"out{number}_spare": array.shape[0] - 1}
    variant: dict[str, Any] = {
        "label": source.name,
        "accessors": "\n".join(accessors),
        "source": _rewritten(source),
        "operand_types": tuple(
            _type(x.array.dtype, n < len(source.inputs)) for n, x in enumerate(inputs)
        ),
        "output_types": tuple(_type(dtype, True) for dtype in dtypes),
        "clearing": _clearing(source),
        "limbs": exact_sums.LIMBS,
        "in_pieces": first is not None,
        "cut_inputs": tuple(x.is_cut for x in inputs),
        "cut_outputs": tuple(x.is_cut for x in outputs),
    }
    try:
        if entries * threads:
            factor = max(map(arithmetic_factor, [*dtypes, *[x.array.dtype for x in inputs]]))
            work = entries * threads * _work(source) * factor
            launch("user", entries * threads, variant, arguments, work, source.workgroup_size)
    except ShaderError as failure:
        remove_from_dump("user", failure.code)
        raise ValueError(_explained(failure, source)) from None


@functools.lru_cache(maxsize=256)
def _work(source: Source) -> int:
    """A guess at one thread's work, from the text alone. It cannot know how long a loop runs."""
    words = source.code.count("[") * (exact_sums.LIMBS if source.summed else 1)
    once = words * SCATTERED_WORD + source.code.count(";") * FUNCTION
    return once * _ASSUMED_ITERATIONS if source.has_loop else once


@functools.lru_cache(maxsize=256)
def _clearing(source: Source) -> tuple[str, ...]:
    """Statements with which a workgroup's members zero its variables."""

    def cleared(place: str, kind: str, depth: int = 0) -> str:
        if array := _ARRAY.fullmatch(kind := kind.strip()):
            at = f"wt_at{depth}"
            start, step = ("0u", 1) if depth else ("wt_member", source.workgroup_size)
            inner = cleared(f"{place}[{at}]", array[1], depth + 1)
            loop = f"for (var {at} = {start}; {at} < u32({array[2]}); {at} += {step}u)"
            return f"{loop} {{ {inner} }}"
        is_atomic = re.match(r"atomic\s*<", kind)
        store = f"atomicStore(&{place}, 0);" if is_atomic else f"{place} = {kind}();"
        return store if depth else f"if wt_member == 0u {{ {store} }}"

    header = _COMMENT.sub(" ", source.header)
    return tuple(cleared(name, kind) for name, kind in _SHARED.findall(header))


def _type(dtype: DType, is_tensor: bool) -> str:
    if dtype.is_wide:
        return word_type(dtype)
    return "u32" if dtype is bool_ and is_tensor else "i32" if dtype is int64 else dtype.wgsl


@functools.lru_cache(maxsize=256)
def _rewritten(source: Source) -> Source:
    """`x[j]` becomes a guarded access. Lines stay where they are, so that errors can name them."""
    openings = {name: (f"wt_read{n}(wt_entry, u32(", "))") for n, name in enumerate(source.inputs)}
    openings |= {
        name: (f"wt_out{n}[wt_place{n}(u32(", "))]") for n, name in enumerate(source.outputs)
    }
    closings: list[str] = []

    def replace(match: re.Match[str]) -> str:
        if match[0] == "]":
            return closings.pop() if closings else "]"
        adding, name = match[1] or "", match[2]
        if name in source.summed:
            if not adding:
                use = f"atomicAdd(&{name}[j], value);"
                raise error(ValueError, f"an atomic float output can be used only in {use}")
            closings.append(")")
            return f"wt_add{source.outputs.index(name)}(u32(" + "\n" * adding.count("\n")
        opening, closing = openings.get(name, (match[0].removeprefix(adding), "]"))
        closings.append(closing)
        return adding + opening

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
