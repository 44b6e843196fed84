"""Errors found on the device. Each thread has a record, which comes back with its next read."""

from __future__ import annotations

import threading
from typing import NamedTuple

from wgtensor.dtypes import WORD_MASK
from wgtensor.gpu.buffer import Buffer

RECORD_BYTES = 16  # Ticket, site, limit and value; see shaders/check.wgsl.


class Site(NamedTuple):
    """One kind of error. The message may mention `{value}` and `{limit}`."""

    kind: type[Exception]
    message: str

    def error(self, value: int, limit: int) -> Exception:
        return self.kind(self.message.format(value=value, limit=limit))


_numbers: dict[Site, int] = {}
_lock = threading.Lock()


def site_number(site: Site) -> int:
    with _lock:
        return _numbers.setdefault(site, len(_numbers))


class FaultRecord(threading.local):
    def __init__(self) -> None:
        self.buffer: Buffer | None = None
        self.checks = 0  # Queued since the record was last read.

    def next_ticket(self) -> int:
        """Tickets count down, so that an atomic maximum keeps the earliest check's error."""
        self.checks += 1
        return WORD_MASK - self.checks


def site_numbered(number: int) -> Site:
    with _lock:
        return list(_numbers)[number]


def decode(record: list[int]) -> Exception | None:
    ticket, number, limit, value = record
    if not ticket:
        return None
    return site_numbered(number).error(value - 2**32 if value >= 2**31 else value, limit)
