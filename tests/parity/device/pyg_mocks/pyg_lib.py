"""A mock of pyg-lib 0.9: its schemas, under its dispatch keys. A kernel only says that it ran."""

import sys
from types import SimpleNamespace

import torch

_CLOUDS = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
_WAYS = """bool csc=False, bool replace=False, bool directed=True, bool disjoint=False,
    str temporal_strategy='uniform', bool return_edge_id=True"""
_D = "Dict(str, Tensor)"
SCHEMAS = {
    "CPU": [
        f"knn({_CLOUDS}, int k=1, bool cosine=False, int num_workers=1) -> Tensor",
        f"""radius({_CLOUDS}, float r=1.0, int max_num_neighbors=32, int num_workers=1,
            bool ignore_same_index=False) -> Tensor""",
        f"nearest({_CLOUDS}) -> Tensor",
        "fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True) -> Tensor",
        """random_walk(Tensor rowptr, Tensor col, Tensor seed, int walk_length, float p,
            float q) -> Tensor""",
        "grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None) -> Tensor",
        "graclus_cluster(Tensor rowptr, Tensor col, Tensor? weight=None) -> Tensor",
        "index_sort(Tensor indices, int? max=None) -> (Tensor, Tensor)",
        "grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]",
        f"""neighbor_sample(Tensor rowptr, Tensor col, Tensor seed, int[] num_neighbors,
            Tensor? node_time=None, Tensor? edge_time=None, Tensor? seed_time=None,
            Tensor? edge_weight=None, {_WAYS})
            -> (Tensor, Tensor, Tensor, Tensor?, int[], int[])""",
    ],
    "Autograd": [
        "segment_matmul(Tensor input, Tensor ptr, Tensor other) -> Tensor",
        "softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor",
        """spline_basis(Tensor pseudo, Tensor kernel_size, Tensor is_open_spline,
            int degree=1) -> (Tensor, Tensor)""",
        "spline_weighting(Tensor x, Tensor weight, Tensor basis, Tensor weight_index) -> Tensor",
    ],
    "BackendSelect": [
        f"""hetero_neighbor_sample(str[] node_types, (str, str, str)[] edge_types,
            {_D} rowptr_dict, {_D} col_dict, {_D} seed_dict, Dict(str, int[]) num_neighbors_dict,
            {_D}? node_time_dict=None, {_D}? edge_time_dict=None, {_D}? seed_time_dict=None,
            {_D}? edge_weight_dict=None, {_WAYS})
            -> ({_D}, {_D}, {_D}, {_D}?, Dict(str, int[]), Dict(str, int[]))"""
    ],
}


def _kernel(*args):
    raise RuntimeError("pyg-lib's own kernel ran")


def _define():
    library, functions = torch.library.Library("pyg", "FRAGMENT"), {}
    for key, schemas in SCHEMAS.items():
        for schema in schemas:
            name = library.define(" ".join(schema.split()))
            library.impl(name, _kernel, key)
            functions[name] = getattr(torch.ops.pyg, name)
    return library, SimpleNamespace(**functions)


def _grouped_matmul(inputs, others, biases):
    return [x + bias for x, bias in zip(torch.ops.pyg.grouped_matmul(inputs, others), biases)]


if __name__ == "pyg_lib":  # Under any other name, it is imported for its schemas.
    _library, ops = _define()
    sys.modules["pyg_lib.ops"] = ops
    ops.index_sort = lambda inputs, max_value: torch.ops.pyg.index_sort(inputs, max_value)
    ops.grouped_matmul = _grouped_matmul
    sampler = SimpleNamespace(neighbor_sample=lambda edge_time, edge_weight: None)
