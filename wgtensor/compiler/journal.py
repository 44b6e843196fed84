"""What to put back if a graph cannot run, so that a failure leaves every tensor readable."""

from __future__ import annotations

import weakref
from collections.abc import Callable

from wgtensor.cells.cell import Storage
from wgtensor.compiler.graph import finished, waiting_parts
from wgtensor.core.value import Value


class Journal:
    """It keeps no storage alive, since a live one would have to be computed."""

    def __init__(self) -> None:
        self.last_values: dict[weakref.ref[Storage], Value] = {}
        self.undos: dict[weakref.ref[Storage], list[Callable[[], object]]] = {}

    def owners(self) -> list[Storage]:
        return [owner for ref in (*self.last_values, *self.undos) if (owner := ref())]

    def written(self) -> list[Storage]:
        return [owner for ref in self.last_values if (owner := ref())]

    def note_write(self, owner: Storage) -> None:
        if not waiting_parts(owner.data):
            self.last_values[weakref.ref(owner)] = finished(owner.data)

    def if_lost(self, owner: Storage, undo: Callable[[], object], replaced: Storage | None) -> None:
        """See `BaseLevel.if_lost`. A chain of pending replacements goes back to its start."""
        earlier = None
        if replaced is not None and replaced is not owner and waiting_parts(replaced.data):
            earlier = self.undos.get(weakref.ref(replaced))
        self.undos.setdefault(weakref.ref(owner), []).extend(earlier or [undo])

    def forget_computed(self) -> None:
        for entries in (self.last_values, self.undos):
            for ref in list(entries):
                if (owner := ref()) is None or not waiting_parts(owner.data):
                    del entries[ref]

    def roll_back(self) -> None:
        self.forget_computed()
        written = [(ref(), value) for ref, value in self.last_values.items()]
        for undos in self.undos.values():
            for undo in reversed(undos):
                undo()
        for owner, value in written:
            owner.data = value  # type: ignore[union-attr]
        self.last_values, self.undos = {}, {}
