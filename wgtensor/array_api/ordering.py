"""The standard's sorts, searches and sets."""

from __future__ import annotations

from typing import Any, NamedTuple

import wgtensor as wt
from wgtensor.array_api.elementwise import promoted
from wgtensor.errors import error
from wgtensor.tensor import Tensor

__all__ = [
    *("argsort", "isin", "nonzero", "searchsorted", "sort"),
    *("unique_all", "unique_counts", "unique_inverse", "unique_values"),
]


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    return wt.argsort(x, axis, descending, stable=stable)


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    return wt.sort(x, axis, descending, stable=stable).values


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    if not x.ndim:
        raise error(ValueError, "a 0-d array has no indices")
    return tuple(wt.nonzero(x, as_tuple=True))


def searchsorted(
    x1: Tensor, x2: Any, /, *, side: str = "left", sorter: Tensor | None = None
) -> Tensor:
    return wt.searchsorted(*promoted(x1, x2), side=side, sorter=sorter)


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Tensor:
    return wt.isin(*promoted(x1, x2), invert=invert)


def _unique(x: Tensor, has_inverse: bool, has_counts: bool) -> list[Tensor]:
    """Complex numbers have no order, but the pairs of their parts do."""
    rows = wt.view_as_real(x.resolve_conj().flatten()) if x.is_complex() else x
    found = wt.unique(rows, True, has_inverse, has_counts, 0 if x.is_complex() else None)
    values, *others = found if isinstance(found, tuple) else [found]
    if has_inverse:
        others[0] = others[0].reshape(x.shape)
    return [wt.complex(*values.unbind(1)) if x.is_complex() else values, *others]


def unique_all(x: Tensor, /) -> UniqueAll:
    values, inverse, counts = _unique(x, True, True)
    firsts = wt.segment_min(wt.arange(x.numel()), inverse.flatten(), len(values))
    return UniqueAll(values, firsts, inverse, counts)


def unique_counts(x: Tensor, /) -> UniqueCounts:
    return UniqueCounts(*_unique(x, False, True))


def unique_inverse(x: Tensor, /) -> UniqueInverse:
    return UniqueInverse(*_unique(x, True, False))


def unique_values(x: Tensor, /) -> Tensor:
    return _unique(x, False, False)[0]
