"""All that the layers beneath `wgtensor.compiler` know of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from wgtensor.errors import error

if TYPE_CHECKING:
    from wgtensor.cells.base import TensorBase
    from wgtensor.cells.cell import StoredCell
    from wgtensor.core.value import Value
    from wgtensor.dtypes import DType
    from wgtensor.tensor import Tensor
    from wgtensor.transforms.tape import Node


class Capture(Protocol):
    """A function that `compile` is running once, to replay it later.

    Nothing outside the function may change meanwhile, and nothing that it reads from outside may be
    frozen by accident. So every access to mutable state goes through these methods.
    """

    first_serial: int  # Nodes of the tape with a lower serial were recorded outside the function.

    def read(self, cell: StoredCell) -> Value:
        """The cell's data, as the function has left it so far."""

    def write(self, cell: StoredCell, data: Value) -> None: ...

    def read_grad(self, tensor: TensorBase) -> Tensor | None: ...

    def write_grad(self, tensor: TensorBase, grad: Tensor | None) -> None: ...

    def late_words(
        self, read: Callable[[], Sequence[int]], count: int, dtype: DType
    ) -> tuple[Value, ...]:
        """`count` 0-d values, whose bits each call of the compiled function gets from `read`."""

    def add_host_effect(self, effect: Callable[[], object]) -> None:
        """Have each call run `effect`, in program order among the reads of late words."""

    def add_guard(self, read: Callable[[], object], value: object) -> None:
        """Let this capture apply only while `read()` equals `value`."""

    def require_leaves(self, reached: Sequence[Node]) -> None:
        """Raise if a backward pass that reaches these nodes would go on outside the function."""


def escaped_error() -> RuntimeError:
    return error(
        RuntimeError,
        "a tensor from inside a compiled function was used outside it; return it instead",
    )
