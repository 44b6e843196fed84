"""Lets `wt.export` take PyTorch's tensors, modules and optimizers."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from wgtensor.core.export import Unexportable, is_exporting, refuse_export
from wgtensor.exporting.guests import Guest
from wgtensor.tensor import Tensor
from wgtensor.torch import backward, private, tensors
from wgtensor.torch.geometric import exporting as geometric
from wgtensor.torch.symbolic_ops import SizedOps, resizing, with_sized_matmul
from wgtensor.torch.symbolic_sizes import SizedTensor, passing_for_numbers, their_tensor


class PyTorchGuest(Guest):
    kinds = Tensor, SizedTensor

    def __init__(self) -> None:
        # The first op would import it while `len` is patched, and it would never know the real one.
        importlib.import_module(private.DYNAMO)
        self._states: dict[Any, dict[Any, Any]] = {}  # Each optimizer's, as it was at first.

    def own(self, value: Any) -> Tensor | None:
        if isinstance(value, SizedTensor):
            return value.own
        with private.without_torch_function():  # A lazy parameter refuses most questions.
            is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
            if not is_dense or not tensors.is_on_device(value) or _wraps_another(value):
                return super().own(value)
            return tensors.unwrapped(value)

    def like(self, tensor: Tensor, model: Any) -> Any:
        if not isinstance(model, torch.Tensor):
            return tensor
        return their_tensor(tensor).requires_grad_(model.requires_grad)

    def record(self, value: Any, shapes: Any) -> Any:
        return geometric.record(value, shapes)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        draws = torch.get_rng_state()
        with ExitStack() as stack:
            stack.callback(torch.set_rng_state, draws)
            stack.callback(self._restore_optimizers)
            for hook in self._hooks():
                stack.enter_context(hook)
            try:
                yield
            except Unexportable:
                _require_no_draws(draws)  # They would be the cause of calls that differ.
                raise
            _require_no_draws(draws)

    def _hooks(self) -> Iterator[Any]:
        yield torch.nn.modules.module.register_module_forward_pre_hook(_refuse_lazy_module)
        yield SizedOps()
        yield with_sized_matmul()
        yield from resizing()
        yield from passing_for_numbers()
        yield geometric.keeping_sizes()
        yield register_optimizer_step_pre_hook(self._note_optimizer)
        grad = torch.Tensor.grad
        setter = _preceded(grad.__set__, backward.note_grad)
        yield mock.patch.object(torch.Tensor, "grad", property(grad.__get__, setter))
        # A schedule may keep its rate for many steps, so two calls need not show it.
        for schedule in _subclasses(torch.optim.lr_scheduler.LRScheduler):
            if "step" in vars(schedule):
                yield mock.patch.object(
                    schedule, "step", _preceded(schedule.step, _refuse_schedule)
                )
        # transformers skips its optional reads of a mask while a CUDA graph is being captured.
        yield mock.patch.object(torch.cuda, "is_current_stream_capturing", is_exporting)

    def _note_optimizer(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not is_exporting():
            return
        counts = [each["step"] for each in optimizer.state.values() if "step" in each]
        is_capturable = all(
            x.get("capturable", True) or x.get("fused") for x in optimizer.param_groups
        )
        if not is_capturable or any(self.own(count) is None for count in counts):
            refuse_export("its optimizer counts steps on the CPU; use one with capturable=True")
        self._states.setdefault(optimizer, {key: dict(x) for key, x in optimizer.state.items()})

    def _restore_optimizers(self) -> None:
        """A first step makes moments, which would otherwise stay as the examples left them."""
        for optimizer, saved in self._states.items():
            optimizer.state.clear()
            optimizer.state.update(saved)


def _preceded(function: Callable[..., Any], notice: Callable[[Any], object]) -> Any:
    def noticed(instance: Any, *args: Any, **kwargs: Any) -> Any:
        notice(instance)
        return function(instance, *args, **kwargs)

    return noticed


def _require_no_draws(before: torch.Tensor) -> None:
    if not torch.equal(torch.get_rng_state(), before):
        raise Unexportable("it draws numbers on the CPU, or sets a seed")


def _refuse_lazy_module(module: Any, args: Any) -> None:
    if any(map(torch.nn.parameter.is_lazy, module.parameters(recurse=False))):
        refuse_export("it has lazy parameters; call it once before you export it")


def _refuse_schedule(schedule: Any) -> None:
    refuse_export("it needs Python in every call, for a schedule")


def _wraps_another(tensor: torch.Tensor) -> bool:
    return tensor.is_neg() or tensor.is_conj() or private.is_subclass_in_python(tensor)


def _subclasses(kind: Any) -> set[Any]:
    return {kind, *[each for child in kind.__subclasses__() for each in _subclasses(child)]}
