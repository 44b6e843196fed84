"""PyG's loaders know only some devices by name, and would leave tensors on the CPU."""

from __future__ import annotations

from typing import Any

import torch
import wrapt

from wgtensor.torch.private import trees
from wgtensor.torch.tensors import NAME, is_on_device


def _collated(collate: Any, owner: Any, args: Any, kwargs: Any) -> Any:
    batch = collate(*args, **kwargs)
    for store in batch.stores:
        own = {key: x for key, x in store.items() if isinstance(x, torch.Tensor)}
        if any(map(is_on_device, own.values())):
            for key, x in own.items():
                if key.rpartition("_")[2] in ("batch", "ptr"):
                    store[key] = x.to(NAME)
    return batch


def _transferred(transfer: Any, loader: Any, args: Any, kwargs: Any) -> Any:
    if loader.device_helper.device.type != NAME:
        return transfer(*args, **kwargs)
    return trees.tree_map(lambda x: x.to(NAME), args[0])


def register(loaders: Any) -> None:
    """`loaders` is the module `torch_geometric.loader`."""
    wrapt.wrap_function_wrapper("torch_geometric.data.batch", "Batch.from_data_list", _collated)
    wrapt.wrap_function_wrapper(loaders.PrefetchLoader, "non_blocking_transfer", _transferred)
