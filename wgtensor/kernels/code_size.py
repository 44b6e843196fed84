"""How much shader code an expression makes, which decides how long a driver takes to build it.

A driver inlines every call, once for each lane, and its optimizer's time grows faster than the
code does. So fusion bounds the code of long functions, such as a sine or a random draw. Short ones
count for nothing here, because the limit on an expression's nodes already bounds them.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from wgtensor.dtypes import DType
from wgtensor.gpu.library import inlined_size
from wgtensor.kernels import tuning
from wgtensor.kernels.expression import Apply, Expr

LONG_FUNCTION = 200  # In names and numbers, after inlining.
# Code for a wide dtype has one lane in place of four, and its integer steps compile faster.
WIDE_DISCOUNT = 24


@functools.cache
def function_size(function: str, dtype: DType) -> int:
    """Of the function's longest form that might serve the dtype, or 0 if that is short."""
    if dtype.is_wide:
        return inlined_size(f"{function}_{dtype.wgsl}") // WIDE_DISCOUNT
    size = max(inlined_size(f"{function}_{suffix}") for suffix in ("f32", "i32", "i64", "bool"))
    return size if size >= LONG_FUNCTION else 0


def fits_one_shader(parts: Iterable[Expr], extra: int = 0) -> bool:
    """For the distinct nodes of some expressions, and a further function of `extra` size."""
    applied = [part for part in parts if type(part) is Apply]
    sizes = [extra, *[function_size(x.function, x.operands[-1].dtype) for x in applied]]
    return sum(sizes) <= max(tuning.current().code_size, *sizes)
