"""Runs a composition of primitives in as few dispatches as possible, without `compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec

from wgtensor.core.primitive import MAX_PENDING_NODES
from wgtensor.core.value import Tracer, Value, state
from wgtensor.gpu import device as devices
from wgtensor.kernels.elementwise import compute
from wgtensor.kernels.expression import Apply, Expr, Lookup, Position, arrays_read, nodes

P = ParamSpec("P")


def can_fuse(values: Sequence[object]) -> bool:
    """A transform must see each primitive, so only concrete values fuse."""
    if state.lazy or state.trace is not None:
        return False
    return not any(isinstance(value, Tracer) for value in values)


@contextmanager
def lazily() -> Iterator[None]:
    """Within it, `bind` may return pending expressions, which `realize_all` must then get."""
    try:
        state.lazy = True
        yield
    finally:
        state.lazy = False


def realize_all(values: Sequence[Any]) -> list[Any]:
    """Compute the pending expressions among the values, those of one shape together."""
    groups: list[list[Expr]] = []
    for expr in {id(x): x for x in values if isinstance(x, (Apply, Lookup, Position))}.values():
        for group in groups:
            joined = [*group, expr]
            if group[0].shape == expr.shape and _share_a_kernel(joined):
                group.append(expr)
                break
        else:
            groups.append([expr])
    done = {id(x): y for group in groups for x, y in zip(group, compute(group), strict=True)}
    return [done.get(id(value), value) for value in values]


def _share_a_kernel(exprs: list[Expr]) -> bool:
    """Worth it only if the last one has something in common with the others."""
    size, limit = len(nodes(exprs)), devices.get().max_bindings
    overlaps = size < len(nodes(exprs[:-1])) + len(nodes(exprs[-1:]))
    return overlaps and size <= MAX_PENDING_NODES and len(arrays_read(exprs)) + len(exprs) <= limit


def fused(function: Callable[P, Value]) -> Callable[P, Value]:
    """For a function that takes all of its values as positional arguments."""

    @functools.wraps(function)
    def _fusing(*args: P.args, **kwargs: P.kwargs) -> Value:
        if not can_fuse(args):
            return function(*args, **kwargs)
        with lazily():
            pending = function(*args, **kwargs)
        result: Value = realize_all([pending])[0]
        return result

    return _fusing
