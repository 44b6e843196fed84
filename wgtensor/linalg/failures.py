"""The one way to report a factorization that failed.

A factorization gives an int32 `info` for each matrix, which is 0 if all went well. Programs catch
the error around the call, so an eager call waits for `info`. A graph or `vmap` cannot wait, and
there it is checked as an index is: the error follows the data.
"""

from __future__ import annotations

import sys

import numpy as np

from wgtensor.core.primitive import bind
from wgtensor.core.state import state
from wgtensor.core.value import Value, computed
from wgtensor.errors import LinAlgError, called_op
from wgtensor.gpu.faults import Site
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import refuse_eager_plan
from wgtensor.kernels.transfer import download
from wgtensor.primitives.indexing import Check


def require_success(info: Value, problem: str, name: str | None = None) -> None:
    """Raise `LinAlgError` unless `info` is all 0. `problem` may mention its `{value}`.

    Call this outside `fuse`, in which it could not wait.
    """
    name, kind = name or called_op(), _error_type()
    refuse_eager_plan()  # So an op of the PyTorch device runs by itself, and can wait.
    if state.base_level is not None or not isinstance(info := computed([info])[0], Array):
        bind(Check(Site(kind, f"{name}: {problem}"), 0, 1), info)
        return
    codes = download(info).ravel()
    if (failed := np.flatnonzero(codes)).size:
        where = f"(Batch element {failed[0]}): " if info.shape else ""
        raise kind(f"{name}: {where}{problem.format(value=codes[failed[0]])}")


def _error_type() -> type[Exception]:
    """An op of the PyTorch device raises PyTorch's own type."""
    return sys.modules["torch"].linalg.LinAlgError if state.in_torch_kernel else LinAlgError
