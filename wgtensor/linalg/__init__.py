"""`torch.linalg`: norms, decompositions and solvers, for one matrix or a batch of them."""

from wgtensor.errors import LinAlgError
from wgtensor.linalg.norms import cross, norm, vector_norm

__all__ = [
    "LinAlgError",
    "cross",
    "norm",
    "vector_norm",
]
