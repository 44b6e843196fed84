"""`torch.compile(backend="wgtensor")`: each forward and backward graph runs fused."""

from __future__ import annotations

from typing import Any

import torch

from wgtensor.torch.aten.table import as_one_graph


def _fused(graph: Any, example_inputs: Any) -> Any:
    from torch._functorch.aot_autograd import make_boxed_func

    # The trace guessed each result's strides. Its graph has no writes, so a copy may stand in for
    # a view wherever the guess was wrong.
    for node in graph.graph.nodes:
        if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            node.target = torch.ops.aten.reshape.default
    graph.recompile()
    return make_boxed_func(as_one_graph(graph.forward))


def backend(graph: Any, example_inputs: Any) -> Any:
    from torch._dynamo.backends.common import aot_autograd

    return aot_autograd(fw_compiler=_fused, bw_compiler=_fused)(graph, example_inputs)


def register(dynamo: Any) -> None:
    dynamo.register_backend(backend, name="wgtensor")
