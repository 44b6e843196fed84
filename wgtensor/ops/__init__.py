"""PyTorch's surface, in a folder for each family. Importing a module declares its ops."""

from wgtensor.ops.conversion import Size, device
from wgtensor.ops.declaration import EXPORTS
from wgtensor.ops.elementwise import arithmetic, complex_numbers, logic, transcendental, unary
from wgtensor.ops.elementwise import special as _special
from wgtensor.ops.factories import creation, generator, random, ranges, samplers
from wgtensor.ops.factories.generator import Generator
from wgtensor.ops.indexing import (
    checks,
    gathers,
    masks,
    ragged,
    scatters,
    segment_order,
    segments,
    sparse,
    subscripts,
)
from wgtensor.ops.limits import e, finfo, iinfo, inf, nan, pi
from wgtensor.ops.linear_algebra import einsum as _einsum
from wgtensor.ops.linear_algebra import products, reflections, solvers
from wgtensor.ops.linear_algebra import segments as _segment_products
from wgtensor.ops.ordering import quantiles, sorting, uniqueness
from wgtensor.ops.reduction import extremes, moments, scans, sums
from wgtensor.ops.shapes import complex_views, diagonals, joining, rearrange, splitting, views
from wgtensor.ops.signals import short_time, windows

# ruff: noqa: F401

globals().update(EXPORTS)

_NOT_OPS = ["Generator", "Size", "device", "e", "finfo", "iinfo", "inf", "nan", "pi"]
__all__ = sorted([*_NOT_OPS, *EXPORTS])
