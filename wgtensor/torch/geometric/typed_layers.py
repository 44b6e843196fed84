"""Has PyG's layers with a matrix for each type use `segment_matmul`, on this device alone.

PyG's own switch, `WITH_SEGMM`, would change models on the CPU too. With it `HeteroLinear` chooses
its way by a stopwatch, and `RGCNConv` takes one mean over all relations in place of one for each.
So two methods are replaced instead. TorchScript compiles them, and skips a branch
whose only condition is `not is_scripting()`.
"""

from __future__ import annotations

from typing import Any, Tuple, Union  # noqa: UP035  TorchScript knows these.

import torch
from torch import Tensor
from torch_geometric import backend
from torch_geometric.nn.conv.rgcn_conv import RGCNConv
from torch_geometric.nn.dense.linear import HeteroLinear
from torch_geometric.typing import Adj, OptTensor

from wgtensor.core.export import is_exporting
from wgtensor.dtypes import INT_MAX
from wgtensor.torch import private
from wgtensor.torch.tensors import NAME

# PyG's loop multiplies a row for each node and relation, and this multiplies one for each edge.
MOST_EDGES_PER_ROW = 4
_HOOKED = ("_propagate", "_message", "_aggregate")


def _is_wanted(x: Any) -> bool:
    is_ours = isinstance(x, Tensor) and x.device.type == NAME and x.is_floating_point()
    is_allowed = backend.use_segment_matmul is not False
    return is_ours and x.dim() == 2 and is_allowed and not private.is_transformed()


def _linear(self: Any, x: Tensor, type_ptr: Tensor) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _is_wanted(x):
            return torch.ops.pyg.segment_matmul(x, type_ptr, self.weight).to(x.dtype)
    return self.forward_type_by_type(x, type_ptr)


def _convolution(
    self: Any,
    x: Union[OptTensor, Tuple[OptTensor, Tensor]],  # noqa: UP006, UP007
    edge_index: Adj,
    edge_type: OptTensor = None,
) -> Tensor:
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _is_plain(self, x, edge_index, edge_type):
            return _all_relations(self, x, edge_index, edge_type)
    return self.forward_type_by_type(x, edge_index, edge_type)


def _is_plain(layer: Any, x: Any, edges: Any, types: Any) -> bool:
    """Whether `_all_relations` gives what PyG would, and nothing watches the messages."""
    sides = x if isinstance(x, tuple) else (x, x)
    if not all(_is_wanted(each) for each in sides) or types is None:
        return False
    if type(layer) is not RGCNConv or layer.num_blocks is not None or layer.explain:
        return False
    if layer.aggr not in ("add", "sum", "mean") or layer.flow != "source_to_target":
        return False
    if any(
        name.startswith(_HOOKED) and name.endswith("_hooks") and x
        for name, x in vars(layer).items()
    ):
        return False
    if not isinstance(edges, Tensor) or edges.layout != torch.strided or types.is_cpu:
        return False
    if types.shape != edges.shape[1:]:
        return False
    if is_exporting() or backend.use_segment_matmul:  # The loop costs a page a read per relation.
        return True
    return bool(edges.shape[1] <= MOST_EDGES_PER_ROW * layer.num_relations * sides[1].shape[0])


def _all_relations(layer: Any, x: Any, edges: Tensor, types: Any) -> Tensor:
    sources, targets = x if isinstance(x, tuple) else (x, x)
    relations, nodes, matrices = layer.num_relations, targets.shape[0], layer.weight
    if layer.num_bases is not None:
        matrices = (layer.comp @ matrices.flatten(1)).unflatten(1, matrices.shape[1:])
    dtype = torch.int32 if relations * nodes <= INT_MAX else torch.int64
    starts = torch.arange(relations + 1, dtype=dtype, device=edges.device) * nodes
    # Sorted, a relation's edges lie together, and so do those among them that share a mean.
    keys, order = (starts[:-1].index_select(0, types) + edges[1].to(dtype)).sort(stable=True)
    rows = sources.index_select(0, edges[0].index_select(0, order))
    messages = torch.ops.pyg.segment_matmul(rows, torch.searchsorted(keys, starts), matrices)
    out = torch.zeros(nodes, layer.out_channels, device=targets.device)
    out = out.to(torch.promote_types(out.dtype, messages.dtype))
    messages = messages.to(out.dtype)
    if layer.aggr == "mean":
        counts = torch.searchsorted(keys, keys, right=True) - torch.searchsorted(keys, keys)
        messages = messages / counts.unsqueeze(1)
    out = out.index_add(0, edges[1].index_select(0, order), messages)
    if layer.root is not None:
        out = out + targets @ layer.root
    return out if layer.bias is None else out + layer.bias


def _replace(layer: Any, name: str, method: Any) -> None:
    """TorchScript takes a method's name from its function."""
    original = layer.forward_type_by_type = getattr(layer, name)
    original.__name__, method.__name__ = "forward_type_by_type", name
    method.__doc__ = original.__doc__
    setattr(layer, name, method)


def register(module: Any) -> None:
    _replace(HeteroLinear, "forward_naive", _linear)
    _replace(RGCNConv, "forward", _convolution)
