"""Run PyTorch's backward pass on the thread that asks for it.

PyTorch would give the device a thread of its own. But the pending index errors, the graph that
`wt.compile` is building and Ctrl-C all belong to the caller's thread. A pass through a compiled
call is fused, as that call was.
"""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import torch

from wgtensor.cells.cell import Storage, undoing
from wgtensor.compiler.level import LazyGraph
from wgtensor.core.state import state
from wgtensor.torch import private
from wgtensor.torch.guard import taken_errors
from wgtensor.torch.tensors import cell_in, is_on_device, is_plain
from wgtensor.transforms.sweep import as_backward_pass


class _Engine:
    """Stands in for PyTorch's engine object, whose own methods cannot be replaced."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        level, last_compiled = state.base_level, _compiled.last_node
        is_eager = level is None and last_compiled < 0
        roots = args[0] if args else kwargs["tensors"]
        nodes = [] if is_eager else _nodes(roots)
        steps = [node for node in nodes if type(node) is not private.LeafNode]
        leaves = [node.variable for node in nodes if type(node) is private.LeafNode]
        run = partial(self._run, leaves, args, kwargs)
        if level is None and any(private.node_number(each) < last_compiled for each in steps):
            run = partial(LazyGraph().call, run)
        storages = [_storage_of(x) for x in roots if isinstance(x, torch.Tensor)]
        return as_backward_pass([each.data for each in storages if each is not None], run)

    def _run(self, leaves: list[torch.Tensor], args: Any, kwargs: Any) -> Any:
        taken_errors.pop(thread := threading.get_ident(), None)
        # PyTorch adds to a `.grad` in place, which a level hears of. But it makes a new one in C++.
        bare = [leaf for leaf in leaves if leaf.grad is None]
        try:
            with torch.autograd.set_multithreading_enabled(False):
                return self._engine.run_backward(*args, **kwargs)
        except SystemError:  # The engine failed, and found no error to report.
            if thread not in taken_errors:
                raise
        finally:
            if (level := state.base_level) is not None:
                for leaf in bare:
                    level.if_lost(
                        _storage_of(leaf.grad), undoing(leaf, setattr, "grad", None), None
                    )
        raise taken_errors.pop(thread)


class _Compiled(threading.local):
    last_node = -1  # A pass through nodes from before this number may be through a compiled call.


_compiled = _Compiled()


def note_compiled_op() -> None:
    _compiled.last_node = private.next_node_number()


def note_grad(leaf: torch.Tensor) -> None:
    """Before a leaf's `.grad` is replaced or made, tell the running level how to put it back."""
    if state.base_level is not None:
        undo = undoing(leaf, setattr, "grad", leaf.grad)
        state.base_level.if_lost(None, undo, _storage_of(leaf.grad))


def _storage_of(grad: torch.Tensor | None) -> Storage | None:
    if grad is None or not is_on_device(grad):
        return None
    rows = torch.ops.aten._values(grad) if grad.is_sparse else grad
    return cell_in(rows.untyped_storage()).storage if is_plain(rows) else None


def _nodes(roots: Any) -> list[Any]:
    stack = [x.grad_fn if isinstance(x, torch.Tensor) else x.node for x in roots]
    found: dict[Any, None] = {}
    while stack:
        if (node := stack.pop()) is not None and node not in found:
            found[node] = None
            stack += [parent for parent, _ in node.next_functions]
    return list(found)


def start_engine_without_threads() -> None:
    """The engine starts a thread for each device that it knows of at its first pass."""
    with torch.inference_mode(False), torch.enable_grad():
        (torch.ones((), device="cpu", requires_grad=True) + 1).backward()


def stay_on_calling_thread() -> None:
    private.replace(private.ENGINE, lambda x: x if isinstance(x, _Engine) else _Engine(x))
