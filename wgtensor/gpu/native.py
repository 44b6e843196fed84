"""Loads wgpu's native back end, without the start-up work that nothing here needs."""

from __future__ import annotations

import copy
import functools
import re
from contextlib import suppress
from typing import Any


@functools.cache
def load() -> Any:
    """wgpu's entry point. It is slow to import, so this waits until a device is needed."""
    import wgpu
    from wgpu.backends.wgpu_native import _ffi, extras

    _parse_only_what_is_named(getattr(_ffi.ffi, "_parser", None))
    # By default, wgpu compiles shaders that validate indirect dispatches, which we never make.
    with suppress(RuntimeError):  # The process already has its instance.
        extras.set_instance_extras(flags=["DiscardHalLabels"])
    return wgpu.gpu


def _parse_only_what_is_named(parser: Any) -> None:
    """For each new C type, cffi parses all of wgpu's typedefs again, which takes most of a start.

    A parser that knows only the declarations that the type mentions gives the same answer.
    """
    if not hasattr(parser, "_declarations") or not hasattr(parser, "parse_type"):
        return

    def parse_type(text: str) -> Any:
        words = set(re.findall(r"\w+", text))
        narrowed = copy.copy(parser)
        narrowed._declarations = {
            key: value for key, value in parser._declarations.items() if key.split()[-1] in words
        }
        return type(parser).parse_type(narrowed, text)

    parser.parse_type = parse_type
