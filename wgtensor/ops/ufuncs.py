"""What NumPy's ufuncs, and so its operators, do with a tensor among their operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from wgtensor.cells.base import TensorBase
from wgtensor.core.state import is_grad_enabled

# For each of NumPy's operators, the method of a tensor on its right-hand side.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def array_ufunc(self: TensorBase, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    """`array + tensor` runs on the device. All else reads the tensors, and runs in NumPy.

    That includes `array += tensor`, which comes with `out`, and has to change the array itself.
    """
    is_operator = method == "__call__" and ufunc in _REFLECTED and not kwargs
    if is_operator and isinstance(args[0], (np.ndarray, np.generic)):
        return getattr(self, _REFLECTED[ufunc])(args[0])
    written = args[:1] if method == "at" else kwargs.get("out", ())
    if any(isinstance(x, TensorBase) for x in written):
        return NotImplemented  # NumPy could only write to a copy.
    if (
        written
        and is_grad_enabled()
        and any(isinstance(x, TensorBase) and x._history() for x in args)
    ):
        raise RuntimeError(
            f"{ufunc.__name__}: a NumPy array cannot take a tensor's gradient; "
            "detach() the tensor, or write x = array + tensor"
        )
    return getattr(ufunc, method)(*map(read, args), **{k: read(x) for k, x in kwargs.items()})


def read(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, TensorBase) else x
