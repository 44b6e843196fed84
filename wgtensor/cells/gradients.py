"""A tensor's side of autograd: `requires_grad`, `.grad`, hooks, and starting a sweep."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from wgtensor.cells.base import TensorBase, View, wrap
from wgtensor.cells.cell import MappedCell, StoredCell, note_in_place, undoing, write_lock
from wgtensor.cells.converted import ConvertedCell
from wgtensor.core.hooks import HookHandle
from wgtensor.core.modes import call_in_grad_mode
from wgtensor.core.state import rank_to_pause_below, state, tapes_paused_below
from wgtensor.core.value import Spec, Typed, Value
from wgtensor.errors import error, named, user_code
from wgtensor.interrupts import uninterrupted
from wgtensor.kernels.array import constant
from wgtensor.primitives.elementwise import add, cast
from wgtensor.primitives.sparse import SparseRows
from wgtensor.primitives.views import place
from wgtensor.transforms.batching import Batched
from wgtensor.transforms.history import claim, detached, rank_of, split
from wgtensor.transforms.sweep import as_backward_pass, reachable, sweep
from wgtensor.transforms.tape import AMBIENT, Node, Tape, Tracked

if TYPE_CHECKING:
    from wgtensor.tensor import Tensor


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
        if not self._dtype.is_inexact:
            raise error(TypeError, f"only floats can require grad, not {self._dtype.name}")
        cell = self._cell
        if isinstance(cell, MappedCell) or rank_of(self._value()) > AMBIENT.rank:
            raise error(RuntimeError, "cannot be used on a transform's tensor; use wt.func.grad")
        leaf = Node()
        leaf.owner, leaf.claimed = weakref.ref(self), True
        history = ((AMBIENT, leaf),) if requires_grad else ()
        with write_lock:
            if self._view is None:
                assert isinstance(cell, StoredCell)
                cell.set_history(history)
            else:  # The leaf is the view itself, so it leaves its base's history behind.
                cell = self._cell = cell.detached()
                self._view = View(self._view.layout, history, cell.epoch, self._view.read_only)
            cell.is_leaf = bool(requires_grad)  # type: ignore[misc]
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
        return self._grad

    @grad.setter
    @named
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, TensorBase) or grad._dtype is not self._dtype:
                found = getattr(grad, "dtype", type(grad).__name__)
                raise error(TypeError, f"must be None or a {self._dtype.name} tensor, not {found}")
            if grad._shape != self._shape:
                raise error(ValueError, f"shape {grad._shape} is not the tensor's, {self._shape}")
        with write_lock:
            if state.base_level is not None:
                note_replacement(self._grad, grad, undoing(self, setattr, "_grad", self._grad))
            self._grad = grad

    def _update_grad(self, grad: Tensor | None) -> None:
        """A `.grad` that is a view, as of one flat buffer for many, is written through."""
        old = self._grad
        is_shared = old is not None and old._view is not None and old._is_writable()
        if old is None or not is_shared or grad is None or grad._history() or old._history():
            self.grad = grad
        else:
            old._assign(grad._value())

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
        """Like `detach()`. Assigning to it shares the other's data, and keeps the history."""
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
        may_convert = cell.is_leaf and new._dtype.is_inexact
        if history and new._dtype is not self._dtype and not may_convert:
            raise error(TypeError, f"a tensor that requires grad cannot take {new._dtype.name}")
        same_type = (new._shape, new._dtype) == (self._shape, self._dtype)
        is_converted = isinstance(cell, ConvertedCell) or isinstance(new._cell, ConvertedCell)
        same_place = new._cell.storage is cell.storage and new._layout() == self._layout()
        if same_type and same_place and not is_converted:
            return
        if same_type and state.levels:
            self._detached()._assign(detached(new._value()))
            return
        shared, grad = new._shared(), self._grad if same_type else None
        own, view = shared._cell, shared._view
        assert isinstance(own, StoredCell)
        own.is_leaf = cell.is_leaf
        if view is None:
            own.history = history
        else:
            view.history = history
            if history and not cell.is_leaf:  # After a write, a view's history is its cell's.
                own.history = claim(split(place(own.data(), view.layout, shared._value()))[1])
        if (level := state.base_level) is not None:
            before = cell, self._view, self._shape, self._dtype, self._grad
            level.if_lost(own.storage, undoing(self, TensorBase._become, *before), cell.storage)
        self._become(own, view, new._shape, new._dtype, grad)
        note_in_place(own.storage)

    def _recorded_node(self) -> Node:
        node = self._node()
        if node is None:
            raise error(RuntimeError, "the tensor does not require grad")
        if isinstance(self._value(), Batched):
            raise error(RuntimeError, "cannot be used on a mapped tensor; use wt.func.grad")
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
            node.hooks = []
        return HookHandle(node.hooks, _on_value)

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


def note_replacement(old: Tensor | None, new: Tensor | None, undo: Callable[[], object]) -> None:
    """One gradient is about to take the place of another. See `BaseLevel.if_lost`."""
    if state.base_level is not None:
        owner, replaced = (None if x is None else x._cell.storage for x in (new, old))
        state.base_level.if_lost(owner, undo, replaced)


def as_sequence(tensors: Any) -> list[Any]:
    return [tensors] if tensors is None or isinstance(tensors, TensorBase) else list(tensors)


def checked_gradient(gradient: object, like: Typed, role: str = "the gradient") -> Value:
    shape = like.shape
    if not isinstance(gradient, TensorBase):
        raise error(TypeError, f"{role} must be a tensor, not {type(gradient).__name__}")
    if gradient._shape != shape:
        raise error(ValueError, f"{role} has shape {gradient._shape}, but must have {shape}")
    if gradient._dtype.is_complex and not like.dtype.is_complex:
        raise error(TypeError, f"{role} is {gradient._dtype.name}, but must be real")
    return cast(gradient._value(), like.dtype)


def checked_seed(gradient: Tensor, output: Typed) -> Value:
    """A real one for a complex output would silently differentiate the real part alone."""
    seed = checked_gradient(gradient, output)
    if output.dtype.is_complex and not gradient._dtype.is_complex:
        raise error(TypeError, f"the gradient is {gradient._dtype.name}, but must be complex")
    return seed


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
        if gradient is None and output._dtype.is_complex:
            raise error(RuntimeError, "a complex output needs a gradient; or take its real or abs")
        if targets is None and tape is not AMBIENT:
            raise error(RuntimeError, "cannot be used within wt.func.grad")
        like = Spec(output._shape, output._dtype)
        seed = (
            constant(1, like.dtype, like.shape)
            if gradient is None
            else checked_seed(gradient, like)
        )
        seeds.append((node, seed if create_graph else tape.unwrap(seed)[0]))
    if required:  # Checked first, so that the error does not cost the graph.
        reached = set(reachable([node for node, _ in seeds]))
        for number, node in enumerate(required):
            if node not in reached:
                raise error(RuntimeError, f"input {number} is not used; give allow_unused=True")
    retain = create_graph if retain_graph is None else retain_graph
    run = partial(call_in_grad_mode, create_graph, sweep, seeds, targets, retain, create_graph)
    return as_backward_pass([output._cell.storage.data for output in outputs], run)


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
    with write_lock, uninterrupted(), tapes_paused_below(rank_to_pause_below(create_graph)):
        for node in list(results):
            g = results.pop(node)
            owner = owners[node] if owners else node.owner and node.owner()
            if rank_of(g) > AMBIENT.rank:
                raise error(RuntimeError, "cannot be used within vmap; use wt.func.grad")
            if owner is not None:
                before = owner.grad
                sums.append((owner, wrap(g if before is None else add(before._value(), g))))
        for owner, total in sums:
            owner._update_grad(total)
