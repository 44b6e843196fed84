"""Sets Python's state as a later call would find it, so that one trace can stand for every call.

At first a variable may share its tensor with others, and a step count is a plain number. Once the
function has replaced the tensor and advanced the count, neither holds. Each function here changes
one thing for the length of a trace.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from wgtensor import trees
from wgtensor.cells.cell import Storage, StoredCell
from wgtensor.compiler.holders import Slot
from wgtensor.core.capture import Unreplayable


@contextmanager
def own_tensors(slot: Slot) -> Iterator[None]:
    """The slot holds copies of its tensors, which nothing else shares."""
    before = slot.holder.get(slot.key)
    olds, structure = trees.flatten(before)
    slot.holder.store(slot.key, trees.unflatten(structure, list(map(_twin, olds))))
    try:
        yield
    finally:
        slot.holder.store(slot.key, before)


def _twin(old: Any) -> Any:
    """Of a tensor of wgtensor's or of PyTorch's."""
    twin = old.detach().clone().contiguous()
    if type(old).__name__ == "Parameter":
        twin = type(old)(twin, False)
    return twin.requires_grad_(old.requires_grad and old.is_leaf)


@contextmanager
def own_storage(cell: StoredCell) -> Iterator[None]:
    """For a tensor whose `.data` is assigned, which its detached views do not follow."""
    shared, cell.storage = cell.storage, Storage(cell.storage.data)
    try:
        yield
    finally:
        cell.storage = shared


class HiddenCount:
    """Stands for an optimizer's count of steps, which only the page's formulas may follow."""

    def __init__(self, count: int) -> None:
        self.count = count

    def _refuse(self, *_: object) -> NoReturn:
        raise Unreplayable("it reads an optimizer's step count; count in a tensor of your own")


for _name in "add sub mul truediv floordiv mod pow".split():  # noqa: SIM905
    setattr(HiddenCount, f"__{_name}__", HiddenCount._refuse)
    setattr(HiddenCount, f"__r{_name}__", HiddenCount._refuse)
for _name in "bool index float neg eq ne lt le gt ge".split():  # noqa: SIM905
    setattr(HiddenCount, f"__{_name}__", HiddenCount._refuse)


@contextmanager
def hidden_count(state: dict[str, Any]) -> Iterator[None]:
    state["step"] = HiddenCount(count := state["step"])
    try:
        yield
    finally:
        state["step"] = count
