"""Totals in two words, so that no step overflows or underflows: see shaders/lib/range.wgsl."""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.dtypes import float32, int64
from wgtensor.kernels.array import constant
from wgtensor.kernels.expression import Apply, Expr, converted


class WideTotal(NamedTuple):
    """The functions that make a term, combine two, and give the total as a float."""

    term: str
    combine: str
    finish: str

    def terms(self, x: Expr) -> Expr:
        return Apply(self.term, int64, converted(x, float32))

    def result(self, total: Expr, count: Expr | None = None) -> Expr:
        """`count` is the divisor of a mean."""
        if self is PRODUCT:
            return Apply(self.finish, float32, total)
        return Apply(self.finish, float32, total, count or constant(1, float32, total.shape))


MEAN = WideTotal("summand", "add_summands", "mean")
MEAN_SQUARE = WideTotal("square_term", "add_squares", "mean_square")
ROOT_MEAN_SQUARE = WideTotal("square_term", "add_squares", "root_mean_square")
PRODUCT = WideTotal("factor", "mul_factors", "product")
