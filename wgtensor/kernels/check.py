"""Checks indices: on the host where it knows them, else on the device, into the fault record."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from wgtensor.dtypes import INT_MIN, WORD_MASK, bool_, int32
from wgtensor.gpu import device as devices
from wgtensor.gpu.faults import Site, site_number
from wgtensor.gpu.plan import CHECK_SLOT, Late
from wgtensor.kernels import grouping
from wgtensor.kernels.access import Access, lanes_for
from wgtensor.kernels.array import Array
from wgtensor.kernels.expression import Apply, Expr, with_ints
from wgtensor.kernels.launch import launch, refuse_eager_plan, state
from wgtensor.kernels.layout import row_major
from wgtensor.kernels.plans import is_input, planned, run_ahead
from wgtensor.kernels.splitting import pieces
from wgtensor.kernels.transfer import HOST_SUMMARY, Summary


def check_range(index: Array, low: int, limit: int, site: Site, ignored: int | None) -> None:
    """Report a value, other than `ignored`, outside `low <= value < limit`."""
    if 0 in index.shape or _runs_ahead(check_range, index, low, limit, site, ignored):
        return
    summary = _summary(index)
    if summary is not None and low <= summary.low and summary.high < limit:
        return
    index = index.seen_as(index.layout.unexpanded())
    if summary is not None:
        seen = (summary.high, summary.low, summary.top_negative)
        outside = [value for value in seen if value is not None and not low <= value < limit]
        bad = [value for value in outside if value != ignored]
        if bad and _may_raise_now(index):
            raise site.error(bad[0], limit)
        if not outside or (not bad and low == 0 and outside[0] < 0):
            return
    planned(_check_range_on_device, (low, limit, site, ignored), [index])


def _check_range_on_device(description: Any, arrays: list[Array]) -> tuple[list[Array], None]:
    (low, limit, site, ignored), (index,) = description, arrays
    values: Expr = index
    if ignored is not None:
        values = with_ints("select_word", int32, with_ints("eq", bool_, index, ignored), low, index)
    _check_on_device(values, low, limit, site)
    return [], None


def _runs_ahead(check: Callable[..., None], index: Array, *args: Any) -> bool:
    """A plan's input is checked by itself, since the host may know its values."""
    if state.recording is None or not state.recording.checks_ahead or not is_input(index):
        return False
    run_ahead(check, index, args)
    return True


def check_sorted(ids: Array, size: int, site: Site) -> None:
    """Report an id, other than padding, that is below an earlier one along the last axis."""
    if 0 in ids.shape or not size or _runs_ahead(check_sorted, ids, size, site):
        return
    ids = ids.seen_as(ids.layout.unexpanded())
    summary = _summary(ids)
    if summary is not None and ids.layout.is_contiguous():
        if summary.descent is None:
            return
        if _may_raise_now(ids) and ids.shape[-1] == ids.layout.size:
            raise site.error(summary.descent, size)
    order = grouping.group(ids, grouping.Rows(size, wraps=False, is_sorted=True))[1]
    skipped = with_ints("eq", bool_, order.seen_as(row_major(ids.shape)), grouping.SKIPPED)
    misplaced = Apply("logical_and", bool_, skipped, with_ints("lt", bool_, ids, size))
    _check_on_device(with_ints("select_word", int32, misplaced, ids, -1), INT_MIN, 0, site)


def host_total(values: Array) -> int | None:
    """The sum of the integers, if the host knows it and an error about it may be raised now."""
    summary = _summary(values)
    return summary.total if summary is not None and _may_raise_now(values) else None


def _summary(index: Array) -> Summary | None:
    if type(index.bits) is Late or is_input(index):
        refuse_eager_plan()
        return None
    if index.buffer is None:
        value = index.bits - 2**32 if index.bits >= 2**31 else index.bits
        return Summary(value, value, value * index.layout.size, value if value < 0 else None, None)
    with devices.get().lock:  # A write in another thread may be about to drop the summary.
        summary: Summary | None = index.buffer.derived.get(HOST_SUMMARY)
    return summary


def _may_raise_now(index: Array) -> bool:
    """Whether the summary is of exactly this index's values, outside a graph's plan."""
    if state.recording is not None and not state.recording.checks_ahead:
        return False
    buffer, layout = index.buffer, index.layout
    return buffer is None or (4 * layout.size == buffer.nbytes and not layout.may_overlap())


def _check_on_device(values: Expr, low: int, limit: int, site: Site) -> None:
    source = Access("source", [values], (len(values.shape),))
    if not source.fits:
        for piece in pieces(values.shape, [(values, range(len(values.shape)))]):
            _check_on_device(piece.of(values), low, limit, site)
        return
    arguments: dict[str, Any] = {"low": low & WORD_MASK, "limit": limit, "site": site_number(site)}
    lanes = lanes_for(4, source)
    variant: dict[str, Any] = {"accessors": source.reader(arguments, lanes), "lanes": lanes}
    size, device = prod(values.shape), devices.get()
    with device.lock:  # No other thread's read may end the round before the check is queued.
        if state.recording is None:
            arguments["record"], arguments["slot"] = device.fault_record, device.add_check()
        else:
            arguments["record"], arguments["slot"] = state.recording.fault_record, CHECK_SLOT
        launch("check", size // lanes, variant, arguments, size * source.work)
