"""Which code a function runs, and which variables, attributes and keys that code mentions."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

# Their own state is no concern of a compiled function. wgtensor shows its own through the hooks.
_LIBRARIES = {"cffi", "jinja2", "markupsafe", "ml_dtypes", "numpy", "torch", "wgpu", "wgtensor"}
_BY_STRING = {"delattr", "getattr", "hasattr", "setattr", "vars", "__dict__"}


class Mentions(NamedTuple):
    globals: frozenset[str]
    variables: frozenset[str]  # Of enclosing functions.
    attributes: frozenset[str]
    strings: frozenset[str]
    imports: frozenset[str]


def is_library(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    import dis

    instructions = list(dis.get_instructions(code))

    def operands(*endings: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname.endswith(endings))

    strings = frozenset(_strings(code.co_consts))
    attributes = operands("_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    return Mentions(
        operands("_GLOBAL", "LOAD_NAME"),
        operands("DEREF"),
        attributes if _BY_STRING.isdisjoint(code.co_names) else attributes | strings,
        strings,
        operands("IMPORT_NAME"),
    )


def _strings(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, (tuple, frozenset)):
            yield from _strings(constant)


@contextmanager
def on_each_call(notify: Callable[[FrameType], None]) -> Iterator[None]:
    """Call `notify` as each Python function starts in this thread. A debugger goes on working."""
    outer = sys.gettrace()

    def trace(frame: FrameType, event: Any, argument: Any) -> Any:
        notify(frame)
        if outer is None:
            return None
        local = outer(frame, event, argument)
        sys.settrace(trace)  # coverage.py installs itself again whenever it is called.
        return local

    try:
        sys.settrace(trace)
        yield
    except GeneratorExit:  # Ctrl-C skipped the exit, and the compiled call has cleaned up since.
        outer = sys.gettrace()
        raise
    finally:
        # Python removes a trace function that raises. Any other was set by a breakpoint, and stays.
        if sys.gettrace() in (trace, None):
            sys.settrace(outer)
