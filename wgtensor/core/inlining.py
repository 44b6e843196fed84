"""Decides which pending expressions a kernel takes inline, and which are computed together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.elementwise import compute, realize
from wgtensor.kernels.expression import Expr, bindings_needed, has_loop, nodes

if TYPE_CHECKING:
    from wgtensor.core.primitive import Operation

MAX_PENDING_NODES = 96  # Larger expressions cost more to compile than they save.


def inlinable(primitive: Operation, args: Sequence[Expr]) -> list[Expr]:
    """The arguments for the primitive's `run`, with only those computed that it cannot inline."""
    args = [arg if primitive.inlines(n) else realize(arg) for n, arg in enumerate(args)]
    if not primitive.is_cheap:
        args = [realize(arg) if has_loop(arg) else arg for arg in args]
    inlined = [n for n in range(len(args)) if primitive.inlines(n)]
    room = devices.get().max_bindings - primitive.reserved_bindings()
    for position in sorted(inlined, key=lambda n: -len(nodes([args[n]]))):
        pending = [args[n] for n in inlined]
        if bindings_needed(pending) <= room and len(nodes(pending)) <= MAX_PENDING_NODES:
            break
        args[position] = realize(args[position])
    return args


def realize_all(exprs: Sequence[Expr]) -> list[Array]:
    """Compute the expressions, those of one shape together."""
    groups: list[list[Expr]] = []
    for expr in {id(x): x for x in exprs if not isinstance(x, Array)}.values():
        for group in groups:
            joined = [*group, expr]
            if group[0].shape == expr.shape and _share_a_kernel(joined):
                group.append(expr)
                break
        else:
            groups.append([expr])
    done = {id(x): y for group in groups for x, y in zip(group, compute(group), strict=True)}
    return [x if isinstance(x, Array) else done[id(x)] for x in exprs]


def _share_a_kernel(exprs: list[Expr]) -> bool:
    """Worth it only if the last one has something in common with the others."""
    size, limit = len(nodes(exprs)), devices.get().max_bindings
    overlaps = size < len(nodes(exprs[:-1])) + len(nodes(exprs[-1:]))
    return overlaps and size <= MAX_PENDING_NODES and bindings_needed(exprs) + len(exprs) <= limit
