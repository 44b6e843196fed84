"""What an export needs of PyG: its `Data` as an argument, and sizes that stay sizes."""

from __future__ import annotations

import builtins
import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from wgtensor.errors import error

_PACKAGE = "torch_geometric"
# What a `Batch` remembers of the graphs that it was made from.
_COLLATED = "_num_graphs", "_slice_dict", "_inc_dict"


def record(value: Any, shapes: Any) -> tuple[dict[Any, Any], Callable[..., Any]] | None:
    data = sys.modules.get(f"{_PACKAGE}.data")
    if data is None or not isinstance(value, (data.Data, data.HeteroData)):
        return None
    template, is_typed = copy.copy(value), isinstance(value, data.HeteroData)
    stores = {**template._node_store_dict, **template._edge_store_dict} if is_typed else {}
    if isinstance(shapes, dict) and shapes:
        for name in _COLLATED:
            template.stores[0].__dict__.pop(name, None)
        for key, store in [(None, template.stores[0]), *stores.items()]:
            _forget_sizes(store, (shapes if key is None else shapes.get(key)) or {})

    def rebuilt(fields: dict[Any, Any]) -> Any:
        result = copy.copy(template)
        for key, field in fields.items():
            if key in stores:
                result[key].update(field)
            else:
                result.stores[0][key] = field
        return result

    return {**template.stores[0], **{key: dict(x) for key, x in stores.items()}}, rebuilt


def _forget_sizes(store: Any, shapes: Any) -> None:
    """The example's counts must not stand in for those of the page's graph."""
    if "ptr" in store and "batch" in store and "ptr" not in shapes:
        del store["ptr"]
    if "num_nodes" in store and shapes:
        del store["num_nodes"]
        if not any(store.is_node_attr(key) and key != "batch" for key in shapes if key in store):
            raise error(
                ValueError, "num_nodes is fixed; give the data a tensor with a row for each"
            )


class _AsInt(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        x = args[0] if len(args) == 1 and not kwargs else None
        if isinstance(x, torch.Tensor) and not x.is_floating_point():
            x = x.item()
        return x if isinstance(x, torch.SymInt) else builtins.int(*args, **kwargs)

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, (builtins.int, torch.SymInt))


class _Int(int, metaclass=_AsInt):
    """Stands for `int`, which can give only a plain number."""


@contextmanager
def keeping_sizes() -> Iterator[None]:
    """PyG finds sizes by `int(index.max()) + 1`, and tells them from tensors by `isinstance`."""
    modules = [x for name, x in list(sys.modules.items()) if name.partition(".")[0] == _PACKAGE]
    names = [vars(module) for module in modules if "int" not in vars(module)]
    try:
        for each in names:
            each["int"] = _Int
        yield
    finally:
        for each in names:
            each.pop("int", None)
