"""A tensor's side of autograd: `requires_grad`, `.grad`, hooks, and starting a sweep."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

from wgtensor.cells.base import TensorBase, View, cell_of, wrap
from wgtensor.cells.cell import StoredCell, write_lock
from wgtensor.core.late import refuse_capture
from wgtensor.core.modes import call_in_grad_mode
from wgtensor.core.state import grad_mode, state
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.errors import error, named, user_code
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import constant
from wgtensor.primitives.elementwise import add, cast
from wgtensor.primitives.sparse import SparseRows
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.history import detached, rank_of
from wgtensor.transforms.sweep import reachable, sweep
from wgtensor.transforms.tape import AMBIENT, Node, Tape, Tracked

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


class HookHandle:
    """What `register_hook` returns."""

    def __init__(self, hooks: dict[object, Any]) -> None:
        self._hooks = hooks

    def remove(self) -> None:
        self._hooks.pop(self, None)


class GradientMethods(TensorBase):
    __slots__ = ()

    def _node(self) -> Node | None:
        history = self._history()
        return history[0][1] if history else None

    @property
    @named
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded for a backward pass."""
        return bool(self._history())

    @requires_grad.setter
    @named
    def requires_grad(self, wanted: bool) -> None:
        self.requires_grad_(wanted)

    @named
    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Make this tensor a leaf that gets a `.grad`, or stop that.

        >>> wt.ones(2).requires_grad_().requires_grad
        True
        """
        node = self._node()
        if bool(requires_grad) == (node is not None):
            return self
        if node is not None and node.parents:
            raise error(RuntimeError, "only a leaf can stop requiring grad; use detach()")
        if not self._dtype.is_floating_point:
            raise error(TypeError, f"only floats can require grad, not {self._dtype.name}")
        cell = self._cell
        if not isinstance(cell, StoredCell) or rank_of(self._value()) > AMBIENT.rank:
            raise error(RuntimeError, "cannot be used on a transform's tensor; use wt.func.grad")
        leaf = Node()
        leaf.owner, leaf.claimed = weakref.ref(self), True
        history = ((AMBIENT, leaf),) if requires_grad else ()
        with write_lock:
            if self._view is None:
                cell.set_history(history)
            else:  # The leaf is the view itself, so it leaves its base's history behind.
                cell.note_departure()
                cell = self._cell = cell.detached()
                self._view = View(self._view.layout, history, cell.epoch, self._view.read_only)
            cell.is_leaf = bool(requires_grad)
        return self

    @property
    @named
    def is_sparse(self) -> bool:
        """Whether it is a gradient that keeps only its rows that may not be zero."""
        return self._view is None and isinstance(self._cell.data(), SparseRows)

    @property
    @named
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor."""
        return self.grad_fn is None

    @property
    @named
    def grad_fn(self) -> Node | None:
        """The recorded step that made this tensor, if any."""
        node = self._node()
        return node if node is not None and node.parents else None

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has accumulated. Each pass reassigns it."""
        return self._grad if state.capture is None else state.capture.read_grad(self)

    @grad.setter
    @named
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, TensorBase) or grad._dtype is not self._dtype:
                found = getattr(grad, "dtype", type(grad).__name__)
                raise error(TypeError, f"must be None or a {self._dtype.name} tensor, not {found}")
            if grad._shape != self._shape:
                raise error(ValueError, f"shape {grad._shape} is not the tensor's, {self._shape}")
        if state.capture is None:
            with write_lock:
                self._grad = grad
        else:
            state.capture.write_grad(self, grad)

    def detach(self) -> Tensor:
        """A view without history. A write to it changes this tensor's value, not its history.

        >>> wt.ones(2, requires_grad=True).detach().requires_grad
        False
        """
        return self._detached()

    @named
    def detach_(self) -> Self:
        """Cut this tensor, which must not be a view, off from its history."""
        cell = self._cell
        if self._view is not None or not isinstance(cell, StoredCell):
            raise error(RuntimeError, "cannot detach a view in place; use detach()")
        with write_lock:
            if cell.history:
                cell.set_history(())
            cell.is_leaf = False
        return self

    @property
    def data(self) -> Tensor:
        """Like `detach()`. Assigning to it gives the tensor new data and keeps its history."""
        return self._detached()

    @data.setter
    @named
    def data(self, new: Tensor) -> None:
        if not isinstance(new, TensorBase):
            raise error(TypeError, f"must be a tensor, not {type(new).__name__}")
        with write_lock:
            self._replace_data(new)

    def _replace_data(self, new: Tensor) -> None:
        cell, history = self._cell, self._history()
        may_convert = cell.is_leaf and new._dtype.is_floating_point
        if history and new._dtype is not self._dtype and not may_convert:
            raise error(TypeError, f"a tensor that requires grad cannot take {new._dtype.name}")
        same_type = (new._shape, new._dtype) == (self._shape, self._dtype)
        storage_of = state.capture.storage_of if state.capture else attrgetter("storage")
        is_shared = storage_of(new._cell) is storage_of(cell)
        if same_type and is_shared and new._layout() == self._layout():
            return
        fresh = cell_of(detached(new._value()))
        if same_type and state.levels:
            self._detached()._assign(fresh.read())
        elif same_type and self._view is None and isinstance(cell, StoredCell):
            cell.rebind(fresh.storage)
        else:
            refuse_capture("it assigns to the .data of a view, or data of another shape or dtype")
            if isinstance(cell, StoredCell):
                cell.note_departure()
            fresh.history, fresh.is_leaf = history, cell.is_leaf
            self._become(fresh, None, new._shape, new._dtype)

    def _recorded_node(self) -> Node:
        node = self._node()
        if node is None:
            raise error(RuntimeError, "the tensor does not require grad")
        if isinstance(self._value(), Batched):
            raise error(RuntimeError, "cannot be used on a mapped tensor; use wt.func.grad")
        if state.capture is not None:
            state.capture.note_hook(node)
        return node

    @named
    def retain_grad(self) -> None:
        """Give this tensor a `.grad` in `backward`, though it is not a leaf."""
        self._recorded_node().owner = weakref.ref(self)

    @named
    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Call `hook` with this tensor's gradient. What it returns, if anything, replaces that.

        >>> x = wt.ones(2, requires_grad=True)
        >>> handle = x.register_hook(lambda grad: 3 * grad)
        >>> x.sum().backward()
        >>> x.grad.tolist()
        [3.0, 3.0]
        """

        def _on_value(g: Value) -> Value:
            given = wrap(g)
            returned = user_code(hook)(given)
            return checked_gradient(given if returned is None else returned, g)

        node = self._recorded_node()
        if node.hooks is None:
            node.hooks = {}
        handle = HookHandle(node.hooks)
        node.hooks[handle] = _on_value
        return handle

    @named
    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Sequence[Tensor] | Tensor | None = None,
    ) -> None:
        """Add this tensor's gradient to the `.grad` of each leaf, or only of the `inputs`.

        >>> x = wt.tensor([1.0, 2.0], requires_grad=True)
        >>> (x * x).sum().backward()
        >>> x.grad.tolist()
        [2.0, 4.0]
        """
        accumulate_grads([self], [gradient], retain_graph, create_graph, inputs)


def as_sequence(tensors: Any) -> list[Any]:
    return [tensors] if tensors is None or isinstance(tensors, TensorBase) else list(tensors)


def checked_gradient(gradient: object, like: Typed, role: str = "the gradient") -> Value:
    shape = like.shape
    if not isinstance(gradient, TensorBase):
        raise error(TypeError, f"{role} must be a tensor, not {type(gradient).__name__}")
    if gradient._shape != shape:
        raise error(ValueError, f"{role} has shape {gradient._shape}, but must have {shape}")
    return cast(gradient._value(), like.dtype)


def tape_and_node(tensor: object, role: str) -> tuple[Tape, Node]:
    if not isinstance(tensor, TensorBase):
        raise error(TypeError, f"{role} must be a tensor, not {type(tensor).__name__}")
    value = tensor._value()
    if isinstance(value, Batched):
        raise error(RuntimeError, f"{role} is mapped by vmap; use vmap(wt.func.grad(...))")
    if not isinstance(value, Tracked) or not isinstance(value.level, Tape):
        raise error(RuntimeError, f"{role} does not require grad")
    return value.level, value.node


def run_sweep(
    outputs: Sequence[TensorBase],
    gradients: Sequence[Tensor | None],
    targets: set[Node] | None,
    retain_graph: bool | None,
    create_graph: bool,
    required: Sequence[Node] = (),
) -> dict[Node, Value]:
    if len(outputs) != len(gradients):
        raise error(ValueError, f"got {len(gradients)} gradients for {len(outputs)} outputs")
    seeds = []
    for output, gradient in zip(outputs, gradients, strict=True):
        tape, node = tape_and_node(output, "the output")
        if gradient is None and output._layout().size != 1:
            raise error(RuntimeError, f"an output of shape {output._shape} needs a gradient")
        if targets is None and tape is not AMBIENT:
            raise error(RuntimeError, "cannot be used within wt.func.grad")
        like = Spec(output._shape, output._dtype)
        seed = (
            constant(1, like.dtype, like.shape)
            if gradient is None
            else checked_gradient(gradient, like)
        )
        seeds.append((node, seed if create_graph else tape.unwrap(seed)[0]))
    if required:  # Checked first, so that the error does not cost the graph.
        reached = set(reachable([node for node, _ in seeds]))
        for number, node in enumerate(required):
            if node not in reached:
                raise error(RuntimeError, f"input {number} is not used; give allow_unused=True")
    retain = create_graph if retain_graph is None else retain_graph
    return call_in_grad_mode(create_graph, sweep, seeds, targets, retain, create_graph)


def accumulate_grads(
    outputs: Sequence[TensorBase],
    gradients: Sequence[Tensor | None],
    retain_graph: bool | None,
    create_graph: bool,
    inputs: Sequence[Tensor] | Tensor | None,
) -> None:
    owners = None
    if inputs is not None:
        owners = {tape_and_node(each, "an input")[1]: each for each in as_sequence(inputs)}
    targets = None if owners is None else set(owners)
    results = run_sweep(outputs, gradients, targets, retain_graph, create_graph)
    # All sums come first, so that an error among them leaves every `.grad` as it was.
    sums = []
    with write_lock, uninterrupted(), grad_mode(create_graph):
        for node in list(results):
            g = results.pop(node)
            owner = owners[node] if owners else node.owner and node.owner()
            if rank_of(g) > AMBIENT.rank:
                raise error(RuntimeError, "cannot be used within vmap; use wt.func.grad")
            if owner is not None:
                before = owner.grad
                sums.append((owner, wrap(g if before is None else add(before._value(), g))))
        for owner, total in sums:
            owner.grad = total
