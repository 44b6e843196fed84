"""Decides which pending expressions a kernel takes inline, and which are computed together."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from wgtensor.gpu import device as devices
from wgtensor.kernels.array import Array
from wgtensor.kernels.code_size import fits_one_shader
from wgtensor.kernels.elementwise import realize
from wgtensor.kernels.expression import Expr, bindings_of, has_loop, nodes
from wgtensor.kernels.launch import empty
from wgtensor.kernels.many import Group, fill_groups
from wgtensor.symbols import shortcuts

if TYPE_CHECKING:
    from wgtensor.core.primitive import Operation

MAX_PENDING_NODES = 96  # Larger expressions cost more to compile than they save.


def inlinable(primitive: Operation, args: Sequence[Expr]) -> list[Expr]:
    """The arguments for the primitive's `run`, with only those computed that it cannot inline."""
    for arg in args:
        if type(arg) is not Array:
            break
    else:
        return list(args)
    args = [arg if n in primitive.inlined else realize(arg) for n, arg in enumerate(args)]
    if not primitive.is_cheap:
        args = [realize(arg) if has_loop(arg) else arg for arg in args]
    inlined = [n for n in range(len(args)) if n in primitive.inlined]
    room, extra = devices.get().max_bindings - primitive.reserved_bindings, primitive.code_size()
    while not fits_one_kernel(nodes([args[n] for n in inlined]), room, extra):
        pending = [n for n in inlined if not isinstance(args[n], Array)]
        if not pending:
            break
        largest = max(pending, key=lambda n: len(nodes([args[n]])))
        array = realize(args[largest])
        args = [array if arg is args[largest] else arg for arg in args]
    return args


def fits_one_kernel(parts: Collection[Expr], bindings: int, extra_code: int = 0) -> bool:
    """Whether one kernel can take these distinct nodes."""
    return (
        len(parts) <= MAX_PENDING_NODES
        and bindings_of(parts) <= bindings
        and fits_one_shader(parts, extra_code)
    )


def realize_all(exprs: Sequence[Expr]) -> list[Array]:
    groups = [Group([empty(x.shape, x.dtype) for x in own], own) for own in kernel_groups(exprs)]
    fill_groups(groups)
    done = {id(x): y for targets, own, _ in groups for x, y in zip(own, targets, strict=True)}
    return [x if isinstance(x, Array) else done[id(x)] for x in exprs]


@shortcuts
def kernel_groups(exprs: Sequence[Expr]) -> list[list[Expr]]:
    """The distinct pending ones. Those of one shape that have a node in common share a kernel."""
    pending: list[Expr] = list({id(x): x for x in exprs if not isinstance(x, Array)}.values())
    if len(pending) < 2:
        return [pending] if pending else []
    limit = devices.get().max_bindings
    groups: list[list[Expr]] = []
    users: dict[Expr, list[tuple[list[Expr], set[Expr]]]] = {}  # Groups, each with all its nodes.
    for expr in pending:
        own = nodes([expr])
        for group, parts in [each for node in own for each in users.get(node, ())]:
            if group[0].shape == expr.shape and fits_one_kernel(
                parts.union(own), limit - len(group) - 1
            ):
                break
        else:
            group, parts = [], set()
            groups.append(group)
        group.append(expr)
        for node in own:
            if node not in parts:
                parts.add(node)
                users.setdefault(node, []).append((group, parts))
    return groups
