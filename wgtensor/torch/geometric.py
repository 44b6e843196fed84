"""Stand in for pyg-lib, the compiled extension of PyTorch Geometric, where it is absent.

PyG keeps the graph of a sampler on the CPU. So these ops take tensors on either device, work on
this one, and answer on the device that they were asked on.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import wrapt
from torch.utils.weak import WeakIdKeyDictionary

import wgtensor as wt
from wgtensor.cells.base import wrap
from wgtensor.errors import named_as
from wgtensor.graph.searches import PointSearch
from wgtensor.kernels.grid_search import Ball
from wgtensor.ops.arguments import long_tensor
from wgtensor.tensor import Tensor
from wgtensor.torch import private, sampling, segment_products, tensors
from wgtensor.torch.dispatch import as_kernel
from wgtensor.torch.private import trees
from wgtensor.torch.randomness import GENERATOR
from wgtensor.torch.transfers import downloaded, uploaded

_libraries: list[Any] = []  # An op is gone once its library is.
_uploads = WeakIdKeyDictionary()  # So that a sampler's graph crosses once, not for each batch.
# Where each op takes that graph. PyG makes it for the purpose, so nothing writes to it unseen.
_GRAPHS = {"random_walk": (0, 1), "neighbor_sample": (0, 1), "hetero_neighbor_sample": (2, 3)}


def _on_device(is_kept: bool, x: torch.Tensor) -> Tensor:
    if tensors.is_on_device(x):
        return tensors.unwrapped(x)
    is_kept &= not x.is_inference()
    version, found = _uploads.get(x, (None, None))
    if not is_kept or version != (private.version_of(x), x.data_ptr()):
        found = wrap(uploaded(x, tensors.own_dtype(x.dtype)))
        if is_kept:
            _uploads[x] = (private.version_of(x), x.data_ptr()), found
    return found  # type: ignore[no-any-return]


def _served(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def serve(*args: Any) -> Any:
        given = [x for x in trees.tree_leaves(args) if isinstance(x, torch.Tensor)]
        back = tensors.wrapped if tensors.is_on_device(given[0]) else downloaded
        own = [
            trees.tree_map_only(
                torch.Tensor, partial(_on_device, place in _GRAPHS.get(name, ())), x
            )
            for place, x in enumerate(args)
        ]
        results = named_as(name)(function)(*own)
        return trees.tree_map_only(Tensor, lambda x: back(x._value()), results)

    return as_kernel(serve)


def _runs(pointers: Tensor | None, rows: Tensor) -> Tensor:
    """The number of each row's run, from where the runs start."""
    if pointers is None:
        return wt.zeros(len(rows), dtype=wt.long)
    return wt.searchsorted(pointers, wt.arange(len(rows), dtype=pointers.dtype), right=True) - 1


def _search(x: Tensor, y: Tensor, ptr_x: Tensor | None, ptr_y: Tensor | None) -> PointSearch:
    if ptr_x is None and ptr_y is None:
        return PointSearch.between(x, y, None, None, None)
    return PointSearch.between(x, y, _runs(ptr_x, x), _runs(ptr_y, y), None)


def _knn(
    x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, k: int, cosine: bool, workers: int
) -> Tensor:
    return long_tensor(_search(x, y, ptr_x, ptr_y).nearest(k, cosine))


def _radius(
    x: Tensor,
    y: Tensor,
    ptr_x: Any,
    ptr_y: Any,
    r: float,
    most: int,
    workers: int,
    skips_self: bool,
) -> Tensor:
    """pyg-lib leaves out a point at exactly `r`."""
    search = _search(x, y, ptr_x, ptr_y)._replace(skips_self=skips_self)
    return long_tensor(search.within(Ball(r, is_open=True), most))


def _nearest(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any) -> Tensor:
    found = _knn(y, x, ptr_y, ptr_x, 1, False, 1)[1]
    if len(found) != len(x):
        raise ValueError("nearest: an example has points in x, but none in y")
    return found


def _fps(x: Tensor, pointers: Tensor, ratio: float, random_start: bool) -> Tensor:
    return wt.graph.fps(x, _runs(pointers, x), ratio, random_start, generator=GENERATOR)


def _random_walk(
    pointers: Tensor, targets: Tensor, start: Tensor, length: int, p: float, q: float
) -> Any:
    edges = sampling.edges_from_pointers(pointers, targets)
    count = len(pointers) - 1
    return wt.graph.random_walk(edges, start, length, p, q, num_nodes=count, generator=GENERATOR)


_CLOUDS = "Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y"
_OPS: dict[str, Callable[..., Any]] = {
    f"knn({_CLOUDS}, int k, bool cosine, int num_workers)": _knn,
    f"radius({_CLOUDS}, float r, int most, int num_workers, bool skips_self)": _radius,
    f"nearest({_CLOUDS})": _nearest,
    "fps(Tensor src, Tensor ptr, float ratio, bool random_start)": _fps,
    "random_walk(Tensor ptr, Tensor col, Tensor seed, int length, float p, float q)": _random_walk,
}


def register(flags: Any) -> None:
    """`flags` is the module `torch_geometric.typing`."""
    if flags.WITH_PYG_LIB:
        return
    _libraries.append(library := torch.library.Library("pyg", "FRAGMENT"))
    for schema, function in _OPS.items():
        name = library.define(f"{schema} -> Tensor")
        library.impl(name, _served(name, function), "CompositeExplicitAutograd")
    segment_products.define(library, _served)
    # The dispatcher cannot see tensors in dicts, and no script calls a sampler.
    for name in ("neighbor_sample", "hetero_neighbor_sample"):
        setattr(torch.ops.pyg, name, _served(name, getattr(sampling, name)))
    for name in ("PYG_LIB", "KNN", "RADIUS", "NEAREST", "FPS"):
        setattr(flags, f"WITH_{name}", True)
    wrapt.register_post_import_hook("wgtensor.torch.typed_layers:register", "torch_geometric.nn")
    wrapt.register_post_import_hook(_tell_node2vec, "torch_geometric.nn.models.node2vec")
    wrapt.register_post_import_hook(_keep_plain_linear, "torch_geometric.nn.to_hetero_module")


def _tell_node2vec(module: Any) -> None:
    module.WITH_PYG_LIB = True  # It copies the flag as it is imported.


def _keep_plain_linear(module: Any) -> None:
    """With pyg-lib it would switch to a grouped product, and results on the CPU would change."""
    module.is_compiling = lambda: True
