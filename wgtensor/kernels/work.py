"""Prices for the estimate of work that each launch gives, in multiply-adds.

The estimates keep a submit within the watchdog's time: see `gpu/budget.py`. So they describe a slow
integrated GPU, and need only be right within a factor of a few. When in doubt, guess high.
"""

from wgtensor.dtypes import DType

WORD = 8  # Loading or storing a word, where neighbouring invocations use neighbouring words.
SCATTERED_WORD = 64  # Anywhere else, which moves a whole cache line.
AXIS = 8  # Finding a coordinate from a flat index.

_SIMPLE_FUNCTION = 4
FUNCTION = 48  # A polynomial or a division, with its special cases.
_LONG_FUNCTION = 512  # A loop, or the rounds of the random number generator.

_SIMPLE = {
    *("copy", "select_word", "merge_words", "add", "sub", "mul", "neg", "abs", "relu"),
    *("maximum", "minimum", "eq", "ne", "lt", "le", "to_bool", "to_float32", "wrap_index"),
    *("convert", "saturate", "to_int64"),
}
_LONG = ("fmod", "remainder", "floor_divide", "pow", "random_")


def arithmetic_factor(dtype: DType) -> int:
    """How much more a step costs than in float32, if float64 is emulated."""
    return {"c64": 4, "f64": 32, "c128": 128}.get(dtype.wgsl, 1)


def step_work(kind: str, lies_apart: bool) -> int:
    """One node of an expression, whose neighbouring elements may lie apart in memory."""
    if kind in ("load", "current"):
        return SCATTERED_WORD if lies_apart else WORD
    if kind == "lookup":
        return SCATTERED_WORD
    if kind in _SIMPLE or kind in ("constant", "position", "supplied", "supplied_lanes"):
        return _SIMPLE_FUNCTION
    return _LONG_FUNCTION if kind.startswith(_LONG) else FUNCTION


def serial_work(threads: int, each: int, dtype: DType) -> int:
    """For long loops of arithmetic. A few invocations take as long as many side by side."""
    return max(threads, 256) * each * max(1, arithmetic_factor(dtype) // 4)
