"""Computes elementwise results over the arrays that they replace, where those were donated.

An optimizer's new parameters and moments then need no memory of their own. An invocation reads an
element before it writes it, so this is safe wherever the array is read only at the same positions,
and only by the kernel that writes it.
"""

from __future__ import annotations

from collections.abc import Sequence

from wgtensor.core.inlining import kernel_groups
from wgtensor.dtypes import float32
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Expr, Lookup, nodes
from wgtensor.kernels.launch import empty
from wgtensor.kernels.many import Group, fill_groups

_UNSAFE = -1  # In place of a group's number, for a buffer that must stay as it is.


def realize_over(exprs: Sequence[Expr], donated: Sequence[Array | None]) -> list[Array]:
    """`realize_all`. If it runs out of memory, it has written nothing."""
    groups = kernel_groups(exprs)
    readers: dict[object, int] = {x.buffer: _UNSAFE for x in exprs if isinstance(x, Array)}
    for number, group in enumerate(groups):
        for node in nodes(group):
            if isinstance(node, Lookup):
                readers[node.table.buffer] = _UNSAFE
            elif isinstance(node, Array):
                is_safe = node.is_whole() and readers.get(node.buffer, number) == number
                readers[node.buffer] = number if is_safe else _UNSAFE
    offered = {id(expr): array for expr, array in zip(exprs, donated, strict=True) if array}
    results: dict[int, Array] = {}
    in_place = set()
    for number, group in enumerate(groups):
        is_float = all(expr.dtype is float32 for expr in group)
        for expr in group:
            old = offered.get(id(expr)) if is_float else None
            if old and old.is_whole() and readers.get(old.buffer, number) == number:
                results[id(expr)] = old
                in_place.add(number)
            else:
                results[id(expr)] = empty(expr.shape, expr.dtype)
    targets = [[results[id(x)] for x in group] for group in groups]
    fill_groups([Group(targets[n], group, n in in_place) for n, group in enumerate(groups)])
    return [x if isinstance(x, Array) else results[id(x)] for x in exprs]
