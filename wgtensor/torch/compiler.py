"""`torch.compile` on the device, with its default backend or with `backend="wgtensor"`."""

from __future__ import annotations

import functools
from typing import Any

import torch

from wgtensor.compiler.function import Compiled
from wgtensor.torch import private, tensors
from wgtensor.torch.generators import DeviceGenerator
from wgtensor.torch.graphs import PlannedGraph
from wgtensor.torch.private import trees

# PyTorch's tracer replaces these by its Python decompositions, which give other results.
_MISTRACED = ("interpolate", "upsample", "margin_loss")


def _nodes(graph: Any) -> list[Any]:
    parts = [each for each in graph.modules() if isinstance(each, torch.fx.GraphModule)]
    return [node for each in parts for node in each.graph.nodes]


def backend(graph: Any, example_inputs: Any, **inductor_options: Any) -> Any:
    names = [getattr(node.target, "__name__", "") for node in _nodes(graph)]
    if any(word in name for name in names for word in _MISTRACED):
        return Compiled(graph.forward)
    return private.aot_backend(PlannedGraph)(graph, example_inputs)


def _unless_on_device(inductor: Any) -> Any:
    """Inductor has no code for the device, so it gets only the graphs that do not touch it."""

    @functools.wraps(inductor)
    def compile_graph(self: Any, graph: Any, example_inputs: Any, **options: Any) -> Any:
        values = trees.tree_leaves([node.meta.get("example_value") for node in _nodes(graph)])
        if any(isinstance(x, torch.Tensor) and x.device.type == tensors.NAME for x in values):
            return backend(graph, example_inputs)
        return inductor(self, graph, example_inputs, **options)

    return compile_graph


def register(dynamo: Any) -> None:
    dynamo.register_backend(backend, name="wgtensor")
    private.replace(private.INDUCTOR, _unless_on_device)
    private.trace_as_plain_object(DeviceGenerator)
