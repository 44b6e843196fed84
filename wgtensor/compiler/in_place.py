"""Lets a graph's kernels write over buffers that nothing will read again.

An optimizer's new parameters, or a few new rows of a cache, then need no memory of their own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from math import inf, prod
from typing import Any

from wgtensor.core.inlining import kernel_groups
from wgtensor.gpu.buffer import Buffer
from wgtensor.gpu.plan import Placeholder, Recording
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Expr, Lookup, nodes
from wgtensor.kernels.launch import empty
from wgtensor.kernels.many import Group, fill_groups
from wgtensor.symbols import preferences

SMALL_UPDATE = 4  # Storing operands this many times smaller than a base beats copying that.
_UNSAFE = -1  # In place of a group's number, for a buffer that must stay as it is.


def _may_write(array: Any, recording: Recording) -> bool:
    is_planned = type(array) is Array and type(array.buffer) is Placeholder
    return is_planned and array.buffer not in recording.read_only


def buffers_read(value: Any) -> list[Buffer | None]:
    """Of an expression, or of the several arrays of one op."""
    if type(value) is Array:
        return [value.buffer]
    parts = nodes(value if isinstance(value, list) else [value])
    arrays = [x.table if type(x) is Lookup else x for x in parts]
    return [x.buffer for x in arrays if type(x) is Array]


@preferences
def free_base(
    args: list[Any], later: dict[int, Any], last_writes: dict[Any, int], recording: Recording
) -> bool:
    """Whether an update may write to its base, the first of `args`.

    Its operands and the `later` values may still have to read there. If they are few rows, they
    are stored first, and replaced in both collections.
    """
    base = args[0]
    if not _may_write(base, recording) or base.layout.may_overlap():
        return False
    # The last write to this buffer left it no readers, so only newer values can be any.
    start = last_writes.get(base.buffer, -inf)
    recent = dict(takewhile(lambda item: item[0] >= start, reversed(later.items())))
    readers = {id(x): x for x in (*args[1:], *recent.values()) if base.buffer in buffers_read(x)}
    if any(isinstance(x, list) for x in readers.values()):
        return False
    if SMALL_UPDATE * sum(prod(x.shape) for x in readers.values()) > prod(base.shape):
        return False
    stored = {key: copy(reader) for key, reader in readers.items()}
    args[1:] = [stored.get(id(x), x) for x in args[1:]]
    later.update({number: stored[id(x)] for number, x in recent.items() if id(x) in stored})
    recording.overwrite(base.buffer)
    return True


def free_buffers(olds: Sequence[Any], readers: Sequence[Any], recording: Recording) -> set[Buffer]:
    """Those that are all of an old value, and that no other of the `readers` reads."""
    reads = Counter([x.buffer for x in readers if type(x) is Array])
    reads.update([y for x in readers if type(x) is not Array for y in buffers_read(x)])
    return {
        x.buffer for x in olds if reads[x.buffer] == 1 and _may_write(x, recording) and x.is_whole()
    }


def realize_over(exprs: Sequence[Expr], recording: Recording) -> list[Array]:
    """`realize_all` for a graph's results, which take the buffers of inputs where they can.

    An invocation reads an element before it writes it. So this is safe wherever an input is read
    only at the positions written, and only by the kernel that writes it.
    """
    groups = kernel_groups(exprs)
    parts = [nodes(group) for group in groups]
    readers: dict[object, int] = {x.buffer: _UNSAFE for x in exprs if isinstance(x, Array)}
    for number, own in enumerate(parts):
        for node in own:
            if isinstance(node, Lookup):
                readers[node.table.buffer] = _UNSAFE
            elif isinstance(node, Array):
                is_safe = node.is_whole() and readers.get(node.buffer, number) == number
                readers[node.buffer] = number if is_safe else _UNSAFE
    results: dict[int, Array] = {}
    filled = []
    for number, (group, own) in enumerate(zip(groups, parts, strict=True)):
        free: dict[Any, Array] = {}
        dtype = group[0].dtype
        if dtype.is_inexact and not dtype.is_half and all(expr.dtype is dtype for expr in group):
            arrays = [x for x in own if type(x) is Array and x.dtype is dtype]
            inputs = [
                x for x in arrays if x.buffer in recording.inputs and _may_write(x, recording)
            ]
            free = {x.buffer: x for x in inputs if readers[x.buffer] == number}
        taken = list(free.items())[: len(group)]
        for buffer, _ in taken:
            recording.overwrite(buffer)
        targets = [x for _, x in taken] + [empty(x.shape, x.dtype) for x in group[len(taken) :]]
        results.update(zip(map(id, group), targets, strict=True))
        filled.append(Group(targets, group, in_place=bool(taken)))
    fill_groups(filled)
    return [x if isinstance(x, Array) else results[id(x)] for x in exprs]
