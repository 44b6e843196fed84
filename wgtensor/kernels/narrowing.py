"""int64 indices as int32. No axis is longer than int32 counts, so kernels need no wider index."""

from __future__ import annotations

from wgtensor.dtypes import INT_MAX, INT_MIN, int32
from wgtensor.gpu.plan import Late
from wgtensor.kernels.array import Array, constant
from wgtensor.kernels.derived import derivation
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.expression import Apply, Expr
from wgtensor.kernels.launch import refuse_eager_plan
from wgtensor.kernels.layout import Layout
from wgtensor.kernels.transfer import HOST_SUMMARY
from wgtensor.symbols import preferences

SMALL_SHARE = 8  # A view of less than an eighth of its buffer is narrowed alone.


@preferences
def narrowed_index(index: Expr) -> Expr:
    """A value beyond int32 becomes the nearest one, so it stays out of range on the same side.

    The whole buffer is narrowed, once, and the result is seen through the same layout. So the rows
    of an edge list share the work, and keep their groupings and the host's summary as int32 would.
    """
    if not isinstance(index, Array):
        return Apply("saturate", int32, index)
    if type(index.bits) is Late:
        refuse_eager_plan()
        return Apply("saturate", int32, index)
    buffer, layout = index.buffer, index.layout
    if buffer is None:
        value = index.bits - 2**64 * (index.bits >> 63)
        return constant(min(max(value, INT_MIN), INT_MAX), int32, index.shape)
    if not layout.size:
        return constant(0, int32, index.shape)
    count = buffer.nbytes // 8
    distinct = layout if layout.size == count else layout.unexpanded()
    if distinct.size * SMALL_SHARE < count:
        (part,) = derivation(index.seen_as(distinct), _saturated, None, [distinct.shape])
        return part.seen_as(part.layout.broadcast(index.shape))
    flat = index.seen_as(Layout((count,), (1,)))
    (whole,) = derivation(flat, _saturated, "whole", [flat.shape], HOST_SUMMARY)
    return whole.seen_as(layout)


def _saturated(index: Array, _: object) -> tuple[Array, ...]:
    return (copy(Apply("saturate", int32, index)),)
