"""The limits of the dtypes, and the constants that PyTorch exports."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

import numpy as np

from wgtensor.dtypes import INT_MAX, INT_MIN, DType, as_dtype, float32, int32
from wgtensor.errors import error, named
from wgtensor.ops.declaration import op


@op()
def get_default_dtype() -> DType:
    """The dtype of floats, which is always float32.

    >>> wt.get_default_dtype()
    wgtensor.float32
    """
    return float32


class finfo:
    """The limits of float32, as Python numbers.

    >>> wt.finfo(wt.float32).eps == 2**-23
    True
    """

    bits = 32
    eps = float(np.finfo(np.float32).eps)
    max = float(np.finfo(np.float32).max)
    min = -max
    tiny = smallest_normal = float(np.finfo(np.float32).tiny)

    @named
    def __init__(self, dtype: DType = float32) -> None:
        if as_dtype(dtype) is not float32:
            raise error(TypeError, f"needs float32, not {dtype}")


class iinfo:
    """The limits of int32, which is also `wt.long`.

    >>> wt.iinfo(wt.long).max
    2147483647
    """

    bits = 32
    max = INT_MAX
    min = INT_MIN

    @named
    def __init__(self, dtype: DType) -> None:
        if as_dtype(dtype) is not int32:
            raise error(TypeError, f"needs int32, not {dtype}")
