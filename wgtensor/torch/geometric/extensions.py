"""Registers our kernels under the extensions' schemas.

The dispatcher leaves out last arguments that have their defaults, so each kernel repeats those.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from wgtensor.torch import symbolic_ops, tensors
from wgtensor.torch.geometric import (
    clusters,
    sampling,
    scatters,
    searches,
    segment_products,
    splines,
    walks,
)

_PYG = torch.library.Library("pyg", "FRAGMENT")
_SCATTER = torch.library.Library("torch_scatter", "FRAGMENT")
_registered: set[str] = set()

_CLOUDS = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_GRAPH = "Tensor rowptr, Tensor col"
_WAYS = (
    "bool csc=False, bool replace=False, bool directed=True, bool disjoint=False, "
    "str temporal_strategy='uniform', bool return_edge_id=True"
)
_EXTRAS = "node_time", "edge_time", "seed_time", "edge_weight"
_TENSORS, _COUNTS = "Dict(str, Tensor)", "Dict(str, int[])"
_HETERO_SAMPLE = (
    f"hetero_neighbor_sample(str[] node_types, (str, str, str)[] edge_types, "
    f"{_TENSORS} rowptr_dict, {_TENSORS} col_dict, {_TENSORS} seed_dict, "
    f"{_COUNTS} num_neighbors_dict, "
    f"{''.join(f'{_TENSORS}? {name}_dict=None, ' for name in _EXTRAS)}{_WAYS}) "
    f"-> ({_TENSORS}, {_TENSORS}, {_TENSORS}, {_TENSORS}?, {_COUNTS}, {_COUNTS})"
)
Kernels = dict[str, Callable[..., Any]]
# These give indices, so they have no gradient.
_KERNELS: Kernels = {
    f"knn({_CLOUDS}, int k=1, bool cosine=False, int num_workers=1) -> Tensor": searches.knn,
    f"radius({_CLOUDS}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
    "bool ignore_same_index=False) -> Tensor": searches.radius,
    f"nearest({_CLOUDS}) -> Tensor": searches.nearest,
    "fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True) -> Tensor": searches.fps,
    f"random_walk({_GRAPH}, Tensor seed, int walk_length, float p, float q) "
    "-> Tensor": walks.random_walk,
    "grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None) "
    "-> Tensor": clusters.grid_cluster,
    f"graclus_cluster({_GRAPH}, Tensor? weight=None) -> Tensor": clusters.graclus_cluster,
    "index_sort(Tensor indices, int? max=None) -> (Tensor, Tensor)": (
        lambda indices, _=None: tuple(indices.sort(stable=True))
    ),
    f"neighbor_sample({_GRAPH}, Tensor seed, int[] num_neighbors, "
    f"{''.join(f'Tensor? {name}=None, ' for name in _EXTRAS)}{_WAYS}) "
    "-> (Tensor, Tensor, Tensor, Tensor?, int[], int[])": sampling.neighbor_sample,
}
# These get their gradients from the ops that they call.
_COMPOSITES: Kernels = {
    "segment_matmul(Tensor input, Tensor ptr, Tensor other) "
    "-> Tensor": segment_products.segment_matmul,
    "grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]": segment_products.grouped_matmul,
    "softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor": scatters.softmax_csr,
    "spline_basis(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree=1) "
    "-> (Tensor, Tensor)": splines.spline_basis,
    "spline_weighting(Tensor x, Tensor weight, Tensor basis, Tensor weight_index) "
    "-> Tensor": splines.spline_weighting,
}


def _add_composite(library: Any, name: str, kernel: Callable[..., Any]) -> None:
    """It goes before the extension's own gradient, whose code cannot reach the device."""
    for key in (f"Autograd{tensors.KEY}", tensors.KEY):
        library.impl(name, kernel, key)


def _add_scatters(library: Any) -> None:
    for name, kernel in scatters.KERNELS.items():
        if hasattr(getattr(torch.ops, library.ns), name):
            _add_composite(library, name, kernel)


def _route_hetero_sampler() -> None:
    """The dispatcher cannot see tensors in dicts, and would hand ours to pyg-lib's CPU kernel."""
    theirs: Any = torch.ops.pyg.hetero_neighbor_sample

    def sample(*args: Any, **kwargs: Any) -> Any:
        dicts = [each for each in (*args, *kwargs.values()) if isinstance(each, dict)]
        found = [x for each in dicts for x in each.values() if isinstance(x, torch.Tensor)]
        is_ours = any(map(tensors.is_on_device, found))
        return (sampling.hetero_neighbor_sample if is_ours else theirs)(*args, **kwargs)

    setattr(torch.ops.pyg, "hetero_neighbor_sample", sample)  # noqa: B010


def register_pyg_lib(module: Any) -> None:
    if _registered:
        return
    for schema, kernel in (_KERNELS | _COMPOSITES).items():
        _registered.add(name := schema.partition("(")[0])
        is_theirs = hasattr(torch.ops.pyg, name)
        if schema in _KERNELS:
            if not is_theirs:
                _PYG.impl(_PYG.define(schema), kernel, "CPU")
            _PYG.impl(name, kernel, tensors.KEY)
            if kernel.__module__ == searches.__name__:
                symbolic_ops.TAKING_SIZES[getattr(torch.ops.pyg, name).default] = kernel
        elif is_theirs:
            _add_composite(_PYG, name, kernel)
        else:
            _PYG.impl(_PYG.define(schema), kernel, "CompositeImplicitAutograd")
    if hasattr(torch.ops.pyg, "hetero_neighbor_sample"):
        _route_hetero_sampler()
    else:
        name = _PYG.define(_HETERO_SAMPLE)
        _PYG.impl(name, sampling.hetero_neighbor_sample, "CompositeExplicitAutograd")
    _add_scatters(_PYG)


def register_torch_scatter(module: Any) -> None:
    _add_scatters(_SCATTER)
