"""`torch.compile(backend="wgtensor")`: each forward and backward graph runs fused."""

from __future__ import annotations

from typing import Any

import torch

from wgtensor.compiler import fuse
from wgtensor.compiler.function import Compiled
from wgtensor.torch import private

# PyTorch's tracer replaces these by its Python decompositions, which give other results.
_MISTRACED = ("interpolate", "upsample", "margin_loss")


def _fused(graph: Any) -> Any:
    # The trace guessed each result's strides. Its graph has no writes, so a copy may stand in for
    # a view wherever the guess was wrong.
    for node in graph.graph.nodes:
        if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            node.target = torch.ops.aten.reshape.default
    graph.recompile()
    return fuse(graph.forward)


def backend(graph: Any, example_inputs: Any) -> Any:
    parts = [each for each in graph.modules() if isinstance(each, torch.fx.GraphModule)]
    names = [getattr(node.target, "__name__", "") for each in parts for node in each.graph.nodes]
    if any(word in name for name in names for word in _MISTRACED):
        return Compiled(graph.forward)
    return private.aot_backend(_fused)(graph, example_inputs)


def register(dynamo: Any) -> None:
    dynamo.register_backend(backend, name="wgtensor")
