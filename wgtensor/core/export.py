"""All that the layers beneath `wgtensor.exporting` know of it."""

from __future__ import annotations

from wgtensor.core.state import state


class Unexportable(BaseException):
    """Ends an export. The message completes "the function cannot run in a page, since".

    Like Ctrl-C, it must pass through the function's own `except Exception`.
    """


def is_exporting() -> bool:
    return state.export_read is not None


def refuse_export(reason: str) -> None:
    if state.export_read is not None:
        raise Unexportable(reason)
