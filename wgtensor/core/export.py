"""All that the layers beneath `wgtensor.exporting` know of it."""

from __future__ import annotations

from typing import Any, TypeVar

from wgtensor.core.state import state

T = TypeVar("T")


class Unexportable(BaseException):
    """Ends an export. The message completes "the function cannot run in a page, since".

    Like Ctrl-C, it must pass through the function's own `except Exception`.
    """


def is_exporting() -> bool:
    return state.export_read is not None


def refuse_export(reason: str) -> None:
    if state.export_read is not None:
        raise Unexportable(reason)


def in_place_of_view(source: Any, copy: T) -> T:
    """The copy. An export must know of it, since at other sizes the op may give a view."""
    if state.export_read is not None:
        state.base_level.note_copy(source, copy)  # type: ignore[union-attr]
    return copy
