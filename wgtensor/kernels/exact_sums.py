"""Sums of float32 values that any thread may add to, and whose result depends on no order.

A sum is an integer in two's complement that counts units of 2**-149, the smallest float32. Every
float32 is a whole number of those, below 2**277, so adding one rounds nothing, and integer atomics
can do it. A last word has a bit for each infinity that was added, and NaN sets both.

`shaders/user.wgsl` adds, and `shaders/exact_sum.wgsl` rounds.
"""

from __future__ import annotations

from wgtensor.dtypes import float32
from wgtensor.kernels.array import Array
from wgtensor.kernels.launch import empty, launch
from wgtensor.kernels.work import SCATTERED_WORD

LIMBS = 10  # Of 32 bits, the lowest first. They have room for 2**42 of the largest floats.
WORDS = LIMBS + 1


def rounded(sums: Array, count: int) -> Array:
    results = empty((count,), float32)
    if count:
        arguments = {"sums": sums.buffer, "results": results.buffer}
        launch("exact_sum", count, {"limbs": LIMBS}, arguments, count * WORDS * SCATTERED_WORD)
    return results
