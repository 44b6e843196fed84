"""The choice of dtypes, their limits, and the constants that PyTorch exports."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from wgtensor.dtypes import (
    INT_MAX,
    INT_MIN,
    INTEGER,
    DType,
    as_dtype,
    bfloat16,
    float16,
    float32,
    mode,
)
from wgtensor.errors import error, named
from wgtensor.ops.declaration import op


@op()
def get_default_dtype() -> DType:
    """The dtype of Python floats, which is always float32.

    >>> wt.get_default_dtype()
    wgtensor.float32
    """
    return float32


@op()
def use_pytorch_dtypes(enabled: bool = True) -> None:
    """Give `wt.long`, Python ints, indices and integer sums 64 bits, as PyTorch does.

    Host data and files then also keep their dtype. Without it, all of those integers are int32,
    and all of those floats float32. It holds for the whole process, so call it before making any
    tensor. Tensors that exist keep their dtype.

    >>> wt.use_pytorch_dtypes(True)
    >>> wt.arange(3) * 2**40
    tensor([            0, 1099511627776, 2199023255552])
    >>> wt.use_pytorch_dtypes(False)
    """
    mode.set(bool(enabled))


@op()
def are_pytorch_dtypes_enabled() -> bool:
    """What `use_pytorch_dtypes` last set. It starts as False.

    >>> wt.are_pytorch_dtypes_enabled()
    False
    """
    return mode.is_pytorch


# The number of stored bits of the mantissa, and the exponent's bias.
_FORMATS = {float32: (23, 127), float16: (10, 15), bfloat16: (7, 127)}


class finfo:
    """The limits of a float dtype, as Python numbers.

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
        if (dtype := as_dtype(dtype)) not in _FORMATS:
            raise error(TypeError, f"needs a float dtype, not {dtype}")
        mantissa_bits, bias = _FORMATS[dtype]
        self.dtype = dtype.name
        self.bits = 8 * dtype.itemsize
        self.eps = 2.0**-mantissa_bits
        self.max = (2 - self.eps) * 2.0**bias
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - bias)


class iinfo:
    """The limits of an integer dtype.

    >>> wt.iinfo(wt.int32).max, wt.iinfo(wt.uint8).min
    (2147483647, 0)
    """

    dtype, bits, max, min = "int32", 32, INT_MAX, INT_MIN  # For pickles from version 0.1.0.

    @named
    def __init__(self, dtype: DType) -> None:
        if (dtype := as_dtype(dtype)).kind != INTEGER:
            raise error(TypeError, f"needs an integer dtype, not {dtype}")
        self.dtype = dtype.name
        self.bits = 8 * dtype.itemsize
        self.max = dtype.highest
        self.min = dtype.lowest
