"""pyg-lib's ops for `SplineConv`, which weighs a few of its matrices for each edge by B-splines."""

from __future__ import annotations

import torch
from torch import Tensor

from wgtensor.torch.geometric.segment_products import segment_matmul


def _pieces(t: Tensor, degree: int) -> Tensor:
    """The uniform B-splines that cover a knot interval, at `t`, by Cox and de Boor's rule."""
    pieces = [torch.ones_like(t)]
    for n in range(1, degree + 1):
        padded = [0, *pieces, 0]
        pieces = [
            ((t + (n - i)) * padded[i] + (i + 1 - t) * padded[i + 1]) / n for i in range(n + 1)
        ]
    return torch.stack(pieces, -1)


def spline_basis(
    pseudo: Tensor, kernel_size: Tensor, is_open_spline: Tensor, degree: int = 1
) -> tuple[Tensor, Tensor]:
    """For each edge, the weights of `(degree + 1) ** dims` matrices, and their indices."""
    scaled = pseudo * (kernel_size - degree * is_open_spline.long())
    knots = scaled.detach().floor()
    pieces = _pieces(scaled - knots, degree)
    offsets = torch.arange(degree + 1, device=pseudo.device)
    places = (knots.long()[..., None] + offsets) % kernel_size[:, None]
    basis, index = pieces[:, -1], places[:, -1]
    for dim in reversed(range(pseudo.shape[1] - 1)):  # The first dim counts fastest.
        basis = (basis[..., None] * pieces[:, None, dim]).flatten(1)
        index = (index[..., None] * kernel_size[dim] + places[:, None, dim]).flatten(1)
    return basis, index


def spline_weighting(x: Tensor, weight: Tensor, basis: Tensor, weight_index: Tensor) -> Tensor:
    """The rows are sorted by their matrix, so that no matrix is copied for each edge."""
    index, order = weight_index.flatten().sort(stable=True)
    counts = index.new_zeros(len(weight)).index_add(0, index, torch.ones_like(index))
    pointers = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    edges = order // basis.shape[1]
    products = segment_matmul(x.index_select(0, edges), pointers, weight)
    products = products * basis.flatten().index_select(0, order)[:, None]
    return products.new_zeros((len(x), weight.shape[2])).index_add(0, edges, products)
