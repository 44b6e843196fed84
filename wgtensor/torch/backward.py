"""Run PyTorch's backward pass on the thread that asks for it.

PyTorch would give the device a thread of its own. But the pending index errors, the graph that
`wt.compile` is recording and Ctrl-C all belong to the caller's thread.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from wgtensor.torch.guard import taken_errors

_reports: dict[int, Callable[[Any], None]] = {}  # By thread.


class _Engine:
    """Stands in for PyTorch's engine object, whose own methods cannot be replaced."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        taken_errors.pop(thread := threading.get_ident(), None)
        if thread in _reports:
            _report_leaves(args[0] if args else kwargs["tensors"], _reports[thread])
        try:
            with torch.autograd.set_multithreading_enabled(False):
                return self._engine.run_backward(*args, **kwargs)
        except SystemError:  # The engine failed, and found no error to report.
            if thread not in taken_errors:
                raise
        raise taken_errors.pop(thread)


@contextmanager
def reporting_leaves(report: Callable[[Any], None]) -> Iterator[None]:
    """Tell of each tensor whose `.grad` a pass on this thread is about to reach."""
    try:
        _reports[threading.get_ident()] = report
        yield
    finally:
        _reports.pop(threading.get_ident(), None)


def _report_leaves(roots: Any, report: Callable[[Any], None]) -> None:
    nodes = [x.grad_fn if isinstance(x, torch.Tensor) else x.node for x in roots]
    seen = {None}
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [parent for parent, _ in node.next_functions]
            if hasattr(node, "variable"):
                report(node.variable)


def start_engine_without_threads() -> None:
    """The engine starts a thread for each device that it knows of at its first pass."""
    with torch.inference_mode(False), torch.enable_grad():
        (torch.ones((), device="cpu", requires_grad=True) + 1).backward()


def stay_on_calling_thread() -> None:
    variable = torch.autograd.Variable
    variable._execution_engine = _Engine(variable._execution_engine)
