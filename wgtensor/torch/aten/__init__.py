"""The one table from ATen's ops to wgtensor's. Each file here fills in a family."""

from wgtensor.torch.aten import (  # noqa: F401
    activations,
    attention,
    composites,
    convolutions,
    indexing,
    losses,
    memory,
    norms,
    optimizers,
    ordering,
    pointwise,
    products,
    random,
    reductions,
    special,
)
from wgtensor.torch.aten.table import TABLE, Entry

__all__ = ["TABLE", "Entry"]
