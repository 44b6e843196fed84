"""What an export needs of PyG: its `Data` as an argument, and sizes that stay sizes."""

from __future__ import annotations

import builtins
import copy
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

import wgtensor as wt
from wgtensor.core.export import is_exporting
from wgtensor.errors import error
from wgtensor.graph.arguments import check_batch
from wgtensor.ops.arguments import index_of
from wgtensor.tensor import Tensor
from wgtensor.torch.geometric.serving import served
from wgtensor.torch.symbolic_sizes import own_number

_PACKAGE = "torch_geometric"
# What a `Batch` remembers of the graphs that it was made from.
_COLLATED = "_num_graphs", "_slice_dict", "_inc_dict"


def record(value: Any, shapes: Any) -> tuple[dict[Any, Any], Callable[..., Any]] | None:
    data = sys.modules.get(f"{_PACKAGE}.data")
    if data is None or not isinstance(value, (data.Data, data.HeteroData)):
        return None
    template, is_typed = copy.copy(value), isinstance(value, data.HeteroData)
    stores = dict([*template.node_items(), *template.edge_items()]) if is_typed else {}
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


def _truth(x: torch.Tensor, usual: Callable[[Any], bool] = torch.Tensor.__bool__) -> bool:
    """PyG branches on data, as `coalesce` does on duplicates. The page reads that as a size."""
    caller: Any = inspect.currentframe().f_back  # type: ignore[union-attr]
    is_theirs = caller.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE
    if is_theirs and is_exporting() and x.dtype is torch.bool and x.numel() == 1:
        return bool(x.int().item() > 0)
    return usual(x)


def _checked_pointers(index: Tensor, size: int) -> Tensor:
    check_batch(index_of(index), "the index", size)
    bounds = wt.arange(size + 1, dtype=index.dtype)
    return wt.searchsorted(index, bounds, out_int32=index.dtype is not wt.int64)


def _with_sized_pointers(modules: list[Any]) -> ExitStack:
    """PyG's `index2ptr` calls an op that takes only a plain size, and does not check the order."""
    theirs: Any = getattr(sys.modules.get(f"{_PACKAGE}.index"), "index2ptr", None)

    def index2ptr(index: torch.Tensor, size: Any = None) -> Any:
        if not is_exporting() or index.is_cpu:
            return theirs(index, size)
        if size is None:
            size = _Int(index.max()) + 1 if index.numel() > 0 else 0
        own = own_number(size) if isinstance(size, torch.SymInt) else size
        return served("index2ptr", _checked_pointers)(index, own)

    stack = ExitStack()
    for module in modules:
        if theirs and vars(module).get("index2ptr") is theirs:
            stack.enter_context(mock.patch.object(module, "index2ptr", index2ptr))
    return stack


@contextmanager
def keeping_sizes() -> Iterator[None]:
    """PyG finds sizes by `int(index.max()) + 1`, and tells them from tensors by `isinstance`."""
    modules = [x for name, x in list(sys.modules.items()) if name.partition(".")[0] == _PACKAGE]
    names = [vars(module) for module in modules if "int" not in vars(module)]
    try:
        for each in names:
            each["int"] = _Int
        with _with_sized_pointers(modules) as stack:
            if modules:
                stack.enter_context(mock.patch.object(torch.Tensor, "__bool__", _truth))
            yield
    finally:
        for each in names:
            each.pop("int", None)
