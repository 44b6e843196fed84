"""Lets `wt.export` take PyTorch's tensors, modules and optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from wgtensor.compiler.holders import Holder, Slot
from wgtensor.compiler.records import Change, Policy
from wgtensor.compiler.watch import Watch
from wgtensor.core.late import refuse_capture
from wgtensor.core.state import state
from wgtensor.tensor import Tensor
from wgtensor.torch import backward, tensors


class PyTorchGuest:
    """Implements `wgtensor.exporting.guests.Guest`, whose members are described there."""

    def __init__(self) -> None:
        self.was_used = self.differentiates = False
        self.names: list[tuple[str, Any]] = []
        self.replaced: list[Change] = []
        self._leaves: dict[Any, tuple[Any, Any, bool]] = {}  # As each was at first.
        # How the trace before this one left them.
        self._ends_with_gradient: dict[Any, bool] = {}
        self._ends_requiring_grad: dict[Any, bool] = {}
        self._new_modules: dict[int, Any] = {}

    def inward(self, value: Any) -> Tensor | None:
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not is_dense or not tensors.is_on_device(value) or _wraps_another(value):
            return None
        with torch._C.DisableTorchFunction():
            return tensors.unwrapped(value)

    def outward(self, tensor: Tensor, like: Any) -> Any:
        self.was_used = True
        return tensors.tensor_on(tensor._cell, tensor._dtype).requires_grad_(like.requires_grad)

    @contextmanager
    def tracing(self, watch: Watch) -> Iterator[None]:
        self._watch, self._capture = watch, state.capture
        # A second trace starts with the gradients that a second call would find.
        for leaf, has_gradient in self._ends_with_gradient.items():
            self._note_leaf(leaf)
            leaf.grad = torch.ones_like(leaf) if has_gradient else None
        for leaf, requires_grad in self._ends_requiring_grad.items():
            self._note_leaf(leaf)
            leaf.requires_grad = requires_grad
        draws = torch.get_rng_state()
        with ExitStack() as stack:
            stack.callback(torch.set_rng_state, draws)
            stack.callback(self._restore_leaves)
            for hook in self._hooks():
                stack.enter_context(hook)
            yield
            if not torch.equal(torch.get_rng_state(), draws):
                refuse_capture("it draws numbers on the CPU, or sets a seed")

    def _hooks(self) -> Iterator[Any]:
        """The watch does not read PyTorch's code, so each write is announced to it beforehand."""
        yield torch.nn.modules.module.register_module_forward_pre_hook(self._note_call)
        yield register_optimizer_step_pre_hook(self._note_optimizer)
        yield backward.reporting_leaves(self._note_leaf)
        yield _preceded(torch.nn.Module, "__init__", lambda x: self._new_modules.update({id(x): x}))
        for name in ("__setattr__", "__delattr__", "register_buffer", "register_parameter"):
            yield _preceded(torch.nn.Module, name, self._note_module)
        for name in ("data", "grad", "requires_grad", "requires_grad_"):
            yield _preceded(torch.Tensor, name, self._note_leaf)
        for name in ("backward", "grad"):
            yield _preceded(torch.autograd, name, lambda *_: setattr(self, "differentiates", True))
        for schedule in _subclasses(torch.optim.lr_scheduler.LRScheduler):
            if "step" in vars(schedule):
                yield _preceded(schedule, "step", _refuse_schedule)
        # transformers skips its optional reads of a mask while a CUDA graph is being captured.
        yield mock.patch.object(torch.cuda, "is_current_stream_capturing", self._is_tracing)

    def _is_tracing(self) -> bool:
        return state.capture is self._capture

    def _note_leaf(self, leaf: Any) -> None:
        if self._is_tracing() and self.inward(leaf) is not None and leaf not in self._leaves:
            self.was_used = True
            self._leaves[leaf] = leaf.data, leaf.grad if leaf.is_leaf else None, leaf.requires_grad

    def _restore_leaves(self) -> None:
        self._ends_with_gradient, self._ends_requiring_grad = {}, {}
        for leaf, (data, grad, requires_grad) in self._leaves.items():
            if data.untyped_storage().cell.capture is self._capture:  # The function made it.
                continue
            if leaf.untyped_storage() is not data.untyped_storage():
                slot, label = Slot(_Data(leaf), None), "a tensor's .data"
                self.replaced.append(Change(slot, label, data, leaf.data, Policy.FOLLOWED, True))
                leaf.data = data
            if leaf.is_leaf:
                if leaf.grad is not grad:
                    self._ends_with_gradient[leaf] = leaf.grad is not None
                if leaf.requires_grad != requires_grad:
                    self._ends_requiring_grad[leaf] = leaf.requires_grad
                leaf.grad, leaf.requires_grad = grad, requires_grad
        self._leaves, self._new_modules = {}, {}

    def _note_module(self, module: Any) -> None:
        if self._is_tracing() and id(module) not in self._new_modules:
            self.was_used = True
            for entries in (vars(module), module._parameters, module._buffers):
                self._watch.note_entries(entries, type(module).__name__)

    def _note_call(self, root: Any, args: Any) -> None:
        if not self._is_tracing():
            return
        with self._watch.paused():
            if any(map(torch.nn.parameter.is_lazy, root.parameters())):
                refuse_capture("it has lazy parameters; call it once before you export it")
            for module in root.modules():
                self._note_module(module)
            for name, tensor in (*root.named_parameters(), *root.named_buffers()):
                if (own := self.inward(tensor)) is not None and own._cell.storage.capture is None:
                    self.names.append((name, tensor))

    def _note_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not self._is_tracing():
            return
        counts = [each["step"] for each in optimizer.state.values() if "step" in each]
        is_capturable = all(
            x.get("capturable", True) or x.get("fused") for x in optimizer.param_groups
        )
        if not is_capturable or any(self.inward(count) is None for count in counts):
            refuse_capture("its optimizer counts steps on the CPU; use one with capturable=True")
        for entries in (optimizer.state, *optimizer.state.values(), *optimizer.param_groups):
            self._watch.note_entries(entries, f"{type(optimizer).__name__}'s state")
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                self._note_leaf(parameter)


class _Data(Holder):
    """A tensor's `.data`. Its one key is None."""

    def entries(self) -> dict[Any, Any]:
        return {None: self.target.data}

    def store(self, key: Any, value: Any) -> None:
        self.target.data = value


def _preceded(kind: Any, name: str, notice: Callable[..., object]) -> Any:
    """A patch that calls `notice(instance)` before a method, or before an assignment."""
    original = getattr(kind, name)

    def noticed(*args: Any, **kwargs: Any) -> Any:
        notice(*args[:1])
        return (original if callable(original) else original.__set__)(*args, **kwargs)

    patch = noticed if callable(original) else property(original.__get__, noticed)
    return mock.patch.object(kind, name, patch)


def _refuse_schedule(schedule: Any) -> None:
    refuse_capture("it needs Python in every call, for a schedule")


def _wraps_another(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_neg() or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python))


def _subclasses(kind: Any) -> set[Any]:
    return {kind, *[each for child in kind.__subclasses__() for each in _subclasses(child)]}
