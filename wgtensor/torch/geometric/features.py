"""Tells PyG which of pyg-lib's features it has."""

from __future__ import annotations

from typing import Any

import torch
import wrapt

from wgtensor.torch.geometric.extensions import register_pyg_lib

_FEATURES = (
    *("PYG_LIB", "KNN", "RADIUS", "NEAREST", "FPS", "GRID_CLUSTER", "GRACLUS"),
    *("EDGE_TIME_NEIGHBOR_SAMPLE", "WEIGHTED_NEIGHBOR_SAMPLE"),
)


def register(flags: Any) -> None:
    """`flags` is the module `torch_geometric.typing`."""
    register_pyg_lib(None)
    if not flags.WITH_PYG_LIB:
        wrapt.register_post_import_hook(_tell_node2vec, "torch_geometric.nn.models.node2vec")
        wrapt.register_post_import_hook(_keep_plain_linear, "torch_geometric.nn.to_hetero_module")
    if not flags.WITH_SPLINE:
        wrapt.register_post_import_hook(_give_splines, "torch_geometric.nn.conv.spline_conv")
    for name in _FEATURES:
        setattr(flags, f"WITH_{name}", True)


def _tell_node2vec(module: Any) -> None:
    module.WITH_PYG_LIB = True  # It copies the flag as it is imported.


def _keep_plain_linear(module: Any) -> None:
    """With pyg-lib it would switch to a grouped product, and results on the CPU would change."""
    module.is_compiling = lambda: True


def _give_splines(module: Any) -> None:
    """With the flag set, it would import these from pyg-lib."""
    module.spline_basis = torch.ops.pyg.spline_basis
    module.spline_weighting = torch.ops.pyg.spline_weighting
