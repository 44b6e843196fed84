"""PyG's loaders know only some devices by name, and would leave tensors and work on the CPU."""

from __future__ import annotations

import copy
from typing import Any
from weakref import WeakKeyDictionary

import torch
import wrapt
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NeighborSampler

from wgtensor.torch.private import trees
from wgtensor.torch.tensors import NAME, is_on_device

_EXTRAS = "node_time", "edge_time", "edge_weight"
_GRAPH = "colptr", "row", "colptr_dict", "row_dict", *_EXTRAS
# For each sampler whose edges were on the device: its copy of them there, made on first use.
_graphs: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def _holds_ours(stores: Any, keys: Any = None) -> bool:
    found = [x for store in stores for key, x in store.items() if keys is None or key in keys]
    return any(isinstance(x, torch.Tensor) and is_on_device(x) for x in found)


def _moved(owner: Any, names: Any, device: str) -> dict[str, Any]:
    found = {name: x for name, x in vars(owner).items() if name in names}
    return dict(trees.tree_map_only(torch.Tensor, lambda x: x.to(device), found))


def _collated(collate: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    batch = collate(*args, **kwargs)
    for store in batch.stores:
        if _holds_ours([store]):
            for key, x in list(store.items()):
                if isinstance(x, torch.Tensor) and key.rpartition("_")[2] in ("batch", "ptr"):
                    store[key] = x.to(NAME)
    return batch


def _transferred(transfer: Any, loader: Any, args: Any, kwargs: Any) -> Any:
    if loader.device_helper.device.type != NAME:
        return transfer(*args, **kwargs)
    return trees.tree_map(lambda x: x.to(NAME), args[0])


def _filters_in_workers(infer: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """As with CUDA, features on the device are gathered by the main process."""
    (data,) = args
    return not (isinstance(data, Data | HeteroData) and _holds_ours(data.stores)) and infer(data)


def _made_sampler(make: Any, sampler: Any, args: Any, kwargs: Any) -> None:
    """PyG moves the edges to the CPU, where workers can sample them. Times and weights follow."""
    make(*args, **kwargs)
    data = args[0] if args else kwargs["data"]
    if isinstance(data, Data | HeteroData) and _holds_ours(data.stores):
        vars(sampler).update(_moved(sampler, _EXTRAS, "cpu"))
        if _holds_ours(data.edge_stores, ["edge_index"]):
            _graphs[sampler] = {}


def _sampled(sample: Any, sampler: Any, args: Any, kwargs: Any) -> Any:
    """The main process samples on the device. The rest of PyG's work expects CPU indices."""
    graph, is_worker = _graphs.get(sampler), torch.utils.data.get_worker_info() is not None
    if graph is None or is_worker or sampler.subgraph_type.value == "induced":
        return sample(*args, **kwargs)
    if not graph:
        graph.update(_moved(sampler, _GRAPH, NAME))
    twin = copy.copy(sampler)
    vars(twin).update(graph)
    out = sample.__func__(twin, *args, **kwargs)
    vars(out).update(_moved(out, ("node", "row", "col", "edge", "batch"), "cpu"))
    return out


def register(loaders: Any) -> None:
    """`loaders` is the module `torch_geometric.loader`."""
    wrap = wrapt.wrap_function_wrapper
    wrap("torch_geometric.data.batch", "Batch.from_data_list", _collated)
    wrap(loaders.PrefetchLoader, "non_blocking_transfer", _transferred)
    wrap(NeighborSampler, "__init__", _made_sampler)
    wrap(NeighborSampler, "_sample", _sampled)
    for module in (loaders.node_loader, loaders.link_loader, loaders.zip_loader):
        wrap(module, "infer_filter_per_worker", _filters_in_workers)
