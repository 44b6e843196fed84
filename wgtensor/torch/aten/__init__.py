"""The one table from ATen's ops to wgtensor's. Each file here fills in a family."""

from wgtensor.torch.aten import (  # noqa: F401
    activations,
    attention,
    bags,
    composites,
    convolutions,
    ctc,
    decompositions,
    fourier,
    grids,
    histograms,
    indexing,
    interpolation,
    layers,
    losses,
    memory,
    norms,
    optimizers,
    ordering,
    padding,
    pointwise,
    products,
    random,
    reductions,
    solvers,
    special,
    synced_norms,
    windows,
)
from wgtensor.torch.aten.table import TABLE, Entry

__all__ = ["TABLE", "Entry"]
