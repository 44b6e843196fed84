"""The one table of ops. A row here gives an op its value, gradient, layout and vmap tests."""

from tests.ops.table import (
    creation,
    elementwise,
    graphs,
    indexing,
    linear,
    masks,
    operators,
    ordering,
    reductions,
    scatters,
    segments,
    shapes,
    statistics,
    views,
    windows,
)

_FAMILIES = (
    creation,
    elementwise,
    operators,
    reductions,
    linear,
    views,
    shapes,
    indexing,
    scatters,
    masks,
    segments,
    ordering,
    statistics,
    windows,
    graphs,
)

OPS = [op for family in _FAMILIES for op in family.OPS]
