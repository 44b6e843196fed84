"""The limits of the dtypes, and the constants that PyTorch exports."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from wgtensor.dtypes import INT_MAX, INT_MIN, INTEGER, DType, as_dtype, float32
from wgtensor.errors import error, named
from wgtensor.ops.declaration import op


@op()
def get_default_dtype() -> DType:
    """The dtype of Python floats, which is always float32.

    >>> wt.get_default_dtype()
    wgtensor.float32
    """
    return float32


class finfo:
    """The limits of a float dtype, or of a complex one's parts, as Python numbers.

    >>> wt.finfo(wt.float32).eps == 2**-23, wt.finfo(wt.float16).max
    (True, 65504.0)
    """

    # Pickles from version 0.1.0 hold no attributes, and mean these.
    dtype, bits, eps = "float32", 32, 2.0**-23
    max = (2 - eps) * 2.0**127
    min = -max
    tiny = smallest_normal = 2.0**-126

    @named
    def __init__(self, dtype: DType = float32) -> None:
        import ml_dtypes  # It is slow to import.

        if not (dtype := as_dtype(dtype).real).is_floating_point:
            raise error(TypeError, f"needs a float dtype, not {dtype}")
        limits = ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]
        self.dtype, self.bits = dtype.name, limits.bits
        self.eps, self.max, self.min = float(limits.eps), float(limits.max), float(limits.min)
        self.tiny = self.smallest_normal = float(limits.tiny)


class iinfo:
    """The limits of an integer dtype.

    >>> wt.iinfo(wt.int32).max, wt.iinfo(wt.uint8).min
    (2147483647, 0)
    """

    dtype, bits, max, min = "int32", 32, INT_MAX, INT_MIN  # For pickles from version 0.1.0.

    @named
    def __init__(self, dtype: DType) -> None:
        if (dtype := as_dtype(dtype)).category != INTEGER:
            raise error(TypeError, f"needs an integer dtype, not {dtype}")
        self.dtype = dtype.name
        self.bits = 8 * dtype.itemsize
        self.max = dtype.highest
        self.min = dtype.lowest
