"""How much shader code an expression makes, which decides how long a driver takes to build it.

A driver inlines every call, once for each lane, and its optimizer's time grows faster than the
code does. So fusion bounds the code of long functions, such as a sine or a random draw. Short ones
count for nothing here, because the limit on an expression's nodes already bounds them.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

from wgtensor.gpu.shaders import library
from wgtensor.kernels import tuning
from wgtensor.kernels.expression import Apply, Expr

LONG_FUNCTION = 200  # In names and numbers, after inlining.


@functools.cache
def _inlined_size(name: str) -> int:
    body = re.sub(r"//.*", "", library()[name].partition("{")[2])
    called = [each for each in re.findall(r"(\w+)\(", body) if each in library()]
    return len(re.findall(r"\w+", body)) + sum(map(_inlined_size, called))


@functools.cache
def function_size(function: str) -> int:
    """Of the function's longest form for any dtype, or 0 if that is short."""
    forms = [name for name in library() if name.rpartition("_")[0] == function]
    size = max(map(_inlined_size, forms), default=0)
    return size if size >= LONG_FUNCTION else 0


def fits_one_shader(parts: Iterable[Expr], extra: int = 0) -> bool:
    """For the distinct nodes of some expressions, and a further function of `extra` size."""
    sizes = [extra, *[function_size(part.function) for part in parts if type(part) is Apply]]
    return sum(sizes) <= max(tuning.current().code_size, *sizes)
