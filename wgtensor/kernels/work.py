"""Prices for the estimate of work that each launch gives, in multiply-adds.

The estimates keep a submit within the watchdog's time: see `gpu/budget.py`. So they describe a slow
integrated GPU, and need only be right within a factor of a few. When in doubt, guess high.
"""

from wgtensor.dtypes import DType
from wgtensor.gpu.library import executed_size

WORD = 8  # Loading or storing a word, where neighbouring invocations use neighbouring words.
SCATTERED_WORD = 64  # Anywhere else, which moves a whole cache line.
AXIS = 8  # Finding a coordinate from a flat index.

_SIMPLE_FUNCTION = 4
FUNCTION = 48  # A polynomial or a division, with its special cases.
_NAMES_PER_STEP = 10  # The library counts names and numbers. This makes a sine about a FUNCTION.
HEAVY_FUNCTION = 640  # Beside this much work, sharing an index among lanes saves nothing.


def arithmetic_factor(dtype: DType) -> int:
    """How much more a step costs than in float32, if float64 is emulated."""
    return {"c64": 4, "f64": 32, "c128": 128}.get(dtype.wgsl, 1)


def function_work(name: str) -> int:
    """One call of a function of `shaders/lib/`, with float64 emulated."""
    return max(_SIMPLE_FUNCTION, executed_size(name) // _NAMES_PER_STEP)


def leaf_work(kind: str, dtype: DType, lies_apart: bool) -> int:
    """A node of an expression that is no call, whose neighbouring elements may lie apart."""
    if kind == "lookup" or (lies_apart and kind in ("load", "current")):
        return SCATTERED_WORD
    return WORD * dtype.words if kind in ("load", "current") else _SIMPLE_FUNCTION


def serial_work(threads: int, each: int, dtype: DType) -> int:
    """For long loops of arithmetic. A few invocations take as long as many side by side."""
    return max(threads, 256) * each * max(1, arithmetic_factor(dtype) // 4)
