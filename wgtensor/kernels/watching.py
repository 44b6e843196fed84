"""Sums and products of many int32s, which must warn only if the final result overflows.

A partial result may wrap and come back, so none can be checked alone. Each is carried in the two
words of an int64 instead. For a sum that is the true value. For a product it is the wrapped value
beside a float estimate of the true one: see `shaders/lib/overflow.wgsl`.
"""

from __future__ import annotations

from typing import NamedTuple

from wgtensor.dtypes import int32, int64
from wgtensor.kernels.expression import Apply, Expr


class Watch(NamedTuple):
    """The functions that make such a pair of an int32, join two pairs, and end with an int32."""

    start: str
    combine: str
    finish: str

    def started(self, x: Expr) -> Expr:
        return Apply(self.start, int64, x)

    def finished(self, pairs: Expr) -> Expr:
        return Apply(f"checked_{self.finish}", int32, pairs)


WATCHES = {
    "checked_add": Watch("to_int64", "add", "to_int32"),
    "checked_mul": Watch("estimated", "estimated_mul", "unestimated"),
}
