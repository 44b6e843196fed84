"""Totals in extra words, so that no step overflows or underflows: see shaders/lib/range.wgsl."""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.dtypes import complex128, float32, float64, int64
from wgtensor.kernels.array import constant
from wgtensor.kernels.expression import Apply, Expr, converted


class WideTotal(NamedTuple):
    """The functions that make a term, combine two, and give the total as a float."""

    term: str
    combine: str
    finish: str

    def terms(self, x: Expr) -> Expr:
        if x.dtype is float64:
            return Apply(self.term, complex128, x)
        return Apply(self.term, int64, converted(x, float32))

    def result(self, total: Expr, count: Expr | None = None) -> Expr:
        """`count` is the divisor of a mean."""
        dtype = float64 if total.dtype is complex128 else float32
        if self is PRODUCT:
            return Apply(self.finish, dtype, total)
        divisor = converted(count, dtype) if count else constant(1, dtype, total.shape)
        return Apply(self.finish, dtype, total, divisor)


MEAN = WideTotal("summand", "add_summands", "mean")
MEAN_SQUARE = WideTotal("square_term", "add_squares", "mean_square")
ROOT_MEAN_SQUARE = WideTotal("square_term", "add_squares", "root_mean_square")
PRODUCT = WideTotal("factor", "mul_factors", "product")
