"""`GradientStore`: gradients kept apart from their tensors."""

from __future__ import annotations

from collections.abc import Iterator

from wgtensor.cells.base import wrap
from wgtensor.cells.cell import undoing, write_lock
from wgtensor.cells.gradients import note_replacement
from wgtensor.core.value import Value
from wgtensor.errors import error, named
from wgtensor.primitives.elementwise import add
from wgtensor.tensor import Tensor


class GradientStore:
    """Gradients, keyed by the identity of their tensors. An entry is only ever reassigned.

    >>> x, store = wt.zeros(2), wt.GradientStore()
    >>> store.accumulate(x, wt.ones(2))
    >>> first = store[x]
    >>> store.accumulate(x, wt.ones(2))
    >>> first.tolist(), store[x].tolist()
    ([1.0, 1.0], [2.0, 2.0])
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Tensor, Tensor]] = {}  # Holding the key keeps its id unique.

    def _replace(self, tensor: Tensor, gradient: Tensor | None) -> Tensor | None:
        before = self.get(tensor)
        note_replacement(before, gradient, undoing(self, GradientStore._set, tensor, before))
        self._set(tensor, gradient)
        return before

    def _set(self, tensor: Tensor, gradient: Tensor | None) -> None:
        if gradient is None:
            self._entries.pop(id(tensor), None)
        else:
            self._entries[id(tensor)] = tensor, gradient

    @named
    def accumulate(self, tensor: Tensor, gradient: Tensor) -> None:
        """The entry shares the first gradient's buffer. Later ones are summed into a new one."""
        with write_lock:
            value, before = _checked(tensor, gradient), self.get(tensor)
            total = value if before is None else add(before._value(), value)
            self._replace(tensor, wrap(total))

    @named
    def replace(self, tensor: Tensor, gradient: Tensor) -> None:
        """Set the entry, whether or not there was one."""
        with write_lock:
            self._replace(tensor, wrap(_checked(tensor, gradient)))

    def get(self, tensor: Tensor) -> Tensor | None:
        """The entry, or None."""
        return self._entries.get(id(tensor), (None, None))[1]

    def remove(self, tensor: Tensor) -> Tensor | None:
        """Take the entry out and return it, or None."""
        with write_lock:
            return self._replace(tensor, None)

    def items(self) -> list[tuple[Tensor, Tensor]]:
        """The (tensor, gradient) pairs, as a list that stays valid while entries change."""
        return list(self._entries.values())

    def __getitem__(self, tensor: Tensor) -> Tensor:
        gradient = self.get(tensor)
        if gradient is None:
            raise KeyError(f"no gradient for this tensor of shape {getattr(tensor, 'shape', '?')}")
        return gradient

    def __contains__(self, tensor: object) -> bool:
        return id(tensor) in self._entries

    def __iter__(self) -> Iterator[Tensor]:
        return (tensor for tensor, _ in self.items())

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"GradientStore({len(self)} entries)"


def _checked(tensor: Tensor, gradient: Tensor) -> Value:
    for each in (tensor, gradient):
        if not isinstance(each, Tensor):
            raise error(TypeError, f"needs tensors, not {type(each).__name__}")
    if gradient.shape != tensor.shape:
        raise error(ValueError, f"a gradient of shape {gradient.shape} does not fit {tensor.shape}")
    if gradient.dtype is not tensor.dtype:
        raise error(TypeError, f"a {gradient.dtype.name} gradient does not fit {tensor.dtype.name}")
    return gradient._value()
