"""The cells behind complex views, such as `z.real` and `z.conj()`.

Each shows another cell, its base, through a conversion, and keeps no value or history of its own.
Its tensors are all views, so it converts only the elements that one of them reads or writes.
"""

from __future__ import annotations

import copy
from math import prod
from typing import Self

from wgtensor.cells.cell import Cell, Storage
from wgtensor.core.state import state
from wgtensor.core.value import Value
from wgtensor.kernels.array import Array
from wgtensor.kernels.layout import Layout, Shape, row_major
from wgtensor.primitives.elementwise import apply
from wgtensor.primitives.pairs import as_complex, as_real, of_owners, of_pairs, of_parts, part
from wgtensor.primitives.views import broadcast, strided
from wgtensor.transforms.history import History, detached


class ConvertedCell(Cell):
    __slots__ = ("base",)

    def __init__(self, base: Cell) -> None:
        self.base = base

    @property
    def storage(self) -> Storage:  # type: ignore[override]
        return self.base.storage

    @property
    def history(self) -> History:  # type: ignore[override]
        """The base's, which serves only to tell whether there is any."""
        return self.base.history

    @property
    def epoch(self) -> int:  # type: ignore[override]
        return self.base.epoch

    @property
    def is_leaf(self) -> bool:
        return self.base.is_leaf

    @is_leaf.setter
    def is_leaf(self, is_leaf: bool) -> None:
        self.base.is_leaf = is_leaf  # type: ignore[misc]

    def data(self) -> Value:
        return self.data_at(row_major(self.shape))

    def read(self) -> Value:
        return self.read_at(row_major(self.shape))

    def write(self, value: Value) -> None:
        self.write_at(row_major(self.shape), value)

    def detached(self) -> Self:
        twin = copy.copy(self)
        twin.base = self.base.detached()
        return twin


class PartsCell(ConvertedCell):
    """A cell of complex numbers, as real ones with one more axis."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return (*self.base.shape, 2)

    def stored_at(self, layout: Layout) -> tuple[Cell, Layout | None]:
        if layout.shape[-1:] == (2,) and (whole := of_pairs(layout)) is not None:
            return self.base.stored_at(whole)
        return self.base.stored_at(row_major(self.base.shape))[0], None

    def data_at(self, layout: Layout) -> Value:
        if (owners := of_owners(layout)) is None:
            return strided(as_real(self.base.data()), layout)
        return part(self.base.data_at(owners), layout.offset % 2)

    def read(self) -> Value:
        return as_real(self.base.read())

    def write(self, value: Value) -> None:
        self.base.write(as_complex(value))


class PairsCell(ConvertedCell):
    """A cell of real numbers, as a row of half as many complex ones."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return (prod(self.base.shape) // 2,)

    def stored_at(self, layout: Layout) -> tuple[Cell, Layout | None]:
        return self.base.stored_at(of_parts(layout))

    def data_at(self, layout: Layout) -> Value:
        return as_complex(self.base.data_at(of_parts(layout)))

    def read_at(self, layout: Layout) -> Value:
        return as_complex(self.base.read_at(of_parts(layout)))

    def write_at(self, layout: Layout, value: Value) -> None:
        self.base.write_at(of_parts(layout), as_real(value))


class MirrorCell(ConvertedCell):
    """A cell's conjugates, or its negatives, as the imaginary parts of conjugates are.

    A read has to compute them. So it keeps the result for `region`, its first tensor's layout.
    """

    __slots__ = ("_last", "_region", "function")

    def __init__(self, base: Cell, function: str, region: Layout) -> None:
        super().__init__(base)
        self.function, self._region = function, region
        self._last: tuple[Value, Array] | None = None  # The storage's data, and the result.

    @property
    def shape(self) -> Shape:
        return self.base.shape

    def stored_at(self, layout: Layout) -> tuple[Cell, Layout | None]:
        return self.base.stored_at(layout)

    def mirrored(self, shown: Value, layout: Layout) -> Value:
        """`shown` is the base's value at the layout. What that repeats is computed once."""
        source = self.storage.data
        if layout.expanded_axes() and detached(shown) is shown:
            shown = strided(
                shown, row_major(layout.shape)._replace(shape=layout.unexpanded().shape)
            )
        value = broadcast(apply(self.function, shown), layout.shape)
        if layout == self._region and type(data := detached(value)) is Array:
            self._last = source, data
        return value

    def data_at(self, layout: Layout) -> Value:
        region, last = self._region, self._last
        if layout != region and _rearranges(layout, region):
            return strided(
                self.data_at(region), layout._replace(offset=layout.offset - region.offset)
            )
        is_kept = last is not None and last[0] is self.storage.data and state.export_read is None
        if last is not None and is_kept and layout == region and not last[1].is_in_doubt():
            return last[1]
        return self.mirrored(self.base.data_at(layout), layout)

    def read_at(self, layout: Layout) -> Value:
        return self.mirrored(self.base.read_at(layout), layout)

    def write_at(self, layout: Layout, value: Value) -> None:
        self._last = None  # It refers to the base's data, which then could not be donated.
        self.base.write_at(layout, apply(self.function, value))


def _rearranges(layout: Layout, region: Layout) -> bool:
    """Whether it is, say, the transpose of a contiguous region."""
    is_as_large = 0 < region.size <= layout.size
    return is_as_large and region.is_contiguous() and layout.span() == region.span()
