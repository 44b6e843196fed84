"""All that the layers beneath `wgtensor.compiler` know of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol, TypeVar

from wgtensor.errors import error

if TYPE_CHECKING:
    from wgtensor.cells.base import TensorBase
    from wgtensor.cells.cell import Cell, Storage, StoredCell
    from wgtensor.core.value import Value
    from wgtensor.dtypes import DType
    from wgtensor.tensor import Tensor
    from wgtensor.transforms.tape import Node

T = TypeVar("T")


class Unreplayable(BaseException):
    """Ends a capture whose replays could not be right. The call then runs the function's Python.

    The message completes "the function runs eagerly, since". Like Ctrl-C, it must pass through the
    function's own `except Exception`.
    """


class Capture(Protocol):
    """A function that `compile` is running once, to replay it later.

    Nothing outside the function may change meanwhile, and nothing that it reads from outside may be
    frozen by accident. So every access to mutable state goes through these methods.
    """

    first_serial: int  # Nodes of the tape with a lower serial were recorded outside the function.
    is_export: bool

    def read(self, cell: StoredCell) -> Value:
        """The cell's data, as the function has left it so far."""

    def write(self, cell: StoredCell, data: Value) -> None: ...

    def storage_of(self, cell: Cell) -> Storage:
        """The cell's storage, as the function has left it so far."""

    def rebind(self, cell: StoredCell, storage: Storage) -> None:
        """Give the cell another storage, as assigning to `.data` does."""

    def note_layout_read(self, of_base: bool = False) -> None:
        """The function's course may depend on its arguments' strides, or even on their bases."""

    def note_host_read(self) -> None:
        """The function is about to get an error for reading a value, which it may catch."""

    def read_grad(self, tensor: TensorBase) -> Tensor | None: ...

    def write_grad(self, tensor: TensorBase, grad: Tensor | None) -> None: ...

    def note_host_work(self, source: object) -> None:
        """Late words are about to be read from the source, or it is about to become an effect."""

    def late_words(
        self, read: Callable[[], Sequence[int]], count: int, dtype: DType
    ) -> tuple[Value, ...]:
        """`count` 0-d values, whose bits each call of the compiled function gets from `read`."""

    def add_host_effect(
        self, effect: Callable[[], object], changes: Iterable[tuple[object, str]] = ()
    ) -> None:
        """Have each call run `effect`, in program order among the reads of late words.

        It has not run while the function is captured, so the function's own Python must not use
        what it `changes`: pairs of a dict and a key, or of an object and an attribute.
        """

    def follow(self, owner: object, attributes: Collection[str] = ()) -> None:
        """Make replays follow changes to one of wgtensor's objects, which the function is using."""

    def ignore(self, owner: object) -> None:
        """Say that the function itself has made the object, so there is nothing to follow."""

    def guard(self, read: Callable[[], T]) -> T:
        """`read()`. This capture applies only for as long as that gives an equal value."""

    def unwatched(self) -> AbstractContextManager[None]:
        """What the block changes counts as having been so before the function was called."""

    def note_sweep(self, reached: Sequence[Node]) -> None:
        """A backward pass is about to visit these nodes, and run their hooks."""

    def note_new_shape(self, tensor: TensorBase) -> None:
        """The tensor is about to become another view of its data."""

    def note_hook(self, node: Node) -> None:
        """The function is about to give the node a hook, or an owner for its `.grad`."""

    def require_leaves(self, reached: Sequence[Node]) -> None:
        """Raise if a backward pass that reaches these nodes would go on outside the function."""


def escaped_error() -> RuntimeError:
    return error(
        RuntimeError,
        "a tensor from inside a compiled function was used outside it; return it instead",
    )
