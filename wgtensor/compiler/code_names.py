"""Which code a function runs, and which variables, attributes and keys that code mentions."""

from __future__ import annotations

import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dis import Instruction

# Their own state is no concern of a compiled function. wgtensor shows its own through the hooks.
_LIBRARIES = {
    *("cffi", "jinja2", "loguru", "markupsafe", "ml_dtypes", "numpy", "rich", "torch", "tqdm"),
    *("wgpu", "wgtensor"),
}
_BY_STRING = {"delattr", "getattr", "hasattr", "setattr"}
_ALL_ATTRIBUTES = {"asdict", "astuple", "copy", "deepcopy", "replace", "vars"}
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR", "LOAD_METHOD")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_FILLERS = ("EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL")


class Mentions(NamedTuple):
    """The last three go by the final name of an expression, as `b` for `a.b` or `a["b"]`."""

    globals: frozenset[str]
    variables: frozenset[str]  # Of enclosing functions.
    attributes: frozenset[str]
    methods: frozenset[str]  # Attributes that are called at once, which `attributes` leaves out.
    strings: frozenset[str]
    imports: frozenset[str]
    spreads_keywords: bool
    indexed: frozenset[str]  # Somewhere, an entry of it is picked by a literal name.
    passed_on: frozenset[str]  # Somewhere, it is used in another way, which may reach any entry.
    inspected: frozenset[str]  # Its attributes are read all at once, or by a computed name.


def is_library(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    import dis

    instructions = [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]

    def operands(*endings: str) -> frozenset[str]:
        return frozenset(each.argval for each in instructions if each.opname.endswith(endings))

    strings = frozenset(_strings(code.co_consts))
    named = [x for x in instructions if x.opname.endswith(("_ATTR", "_METHOD", "IMPORT_FROM"))]
    attributes = frozenset(each.argval for each in named if not _loads_method(each))
    inspected = frozenset(_inspected(instructions))
    inspected |= {
        _names_of(load)[-1]
        for load, store in pairwise(instructions)
        if load.opname.startswith(_LOADS) and store.opname == "STORE_FAST"
        if store.argval in inspected
    }
    return Mentions(
        operands("_GLOBAL", "LOAD_NAME"),
        operands("DEREF"),
        attributes | strings if inspected or _BY_STRING & {*code.co_names} else attributes,
        frozenset(each.argval for each in named if _loads_method(each)),
        strings,
        operands("IMPORT_NAME"),
        any(each.opname == "DICT_MERGE" for each in instructions),
        *_uses(instructions),
        inspected,
    )


def _loads_method(load: Instruction) -> bool:
    if sys.version_info < (3, 12):
        return load.opname == "LOAD_METHOD"
    return load.opname == "LOAD_ATTR" and bool((load.arg or 0) & 1)


def _uses(instructions: Sequence[Instruction]) -> tuple[frozenset[str], frozenset[str]]:
    """The names that are `indexed`, and those that are `passed_on`."""
    indexed: set[str] = set()
    passed_on: set[str] = set()
    aliases = []
    for place, each in enumerate(instructions):
        after = instructions[place + 1 : place + 4]
        if _is_literal_key(instructions[place : place + 2]):
            names = [each.argval]
            after = instructions[place + 2 : place + 5]
        elif any(load in each.opname for load in _LOADS):
            names = _names_of(each)
        else:
            continue
        passed_on.update(names[:-1])
        if after and after[0].opname == "STORE_FAST":
            aliases.append((names[-1], after[0].argval))
        elif after and after[0].opname == "CONTAINS_OP" and _follows_string(instructions, place):
            indexed.add(names[-1])
        else:
            (indexed if _picks_one_entry(after) else passed_on).add(names[-1])
    renamed = {name for name, local in aliases if name != local}
    for name, local in aliases:
        is_only_indexed = local in indexed - passed_on - renamed
        (indexed if is_only_indexed else passed_on).add(name)
    return frozenset(indexed), frozenset(passed_on)


def _names_of(load: Instruction) -> list[str]:
    """From Python 3.13, one instruction may load two variables."""
    return list(load.argval) if isinstance(load.argval, tuple) else [load.argval]


def _is_string(instruction: Instruction) -> bool:
    return instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str)


def _is_literal_key(run: Sequence[Instruction]) -> bool:
    if len(run) < 2 or not _is_string(run[0]):
        return False
    return run[1].opname.endswith("_SUBSCR") or run[1].argrepr == "[]"


def _follows_string(instructions: Sequence[Instruction], place: int) -> bool:
    """Whether a literal comes just before the dotted name that ends here."""
    while instructions[place].opname == "LOAD_ATTR":
        place -= 1
    return instructions[place].opname.startswith(_LOADS) and _is_string(instructions[place - 1])


def _picks_one_entry(run: Sequence[Instruction]) -> bool:
    """Whether it is `["key"]`, `.get("key")`, or an attribute that is no method of a dict."""
    if not run or run[0].opname not in _ATTRIBUTE_LOADS:
        return _is_literal_key(run)
    if run[0].argval == "get" and len(run) == 3:
        return _is_string(run[1]) and run[2].opname.startswith(("CALL", "LOAD_CONST"))
    return not hasattr(dict, run[0].argval)


def _inspected(instructions: Sequence[Instruction]) -> Iterator[str]:
    loads = [each for each in instructions if each.opname.startswith(_LOADS)]
    if any(each.opname == "MATCH_CLASS" for each in instructions):
        yield from (name for each in loads for name in _names_of(each))
    for before, each in pairwise(loads):
        if each.argval == "__dict__":
            yield _names_of(before)[-1]
    for place, each in enumerate(instructions):
        if each.opname.startswith(_LOADS) and each.argval in _BY_STRING | _ALL_ATTRIBUTES:
            first, *rest = instructions[place + 1 :]
            while rest and rest[0].opname == "LOAD_ATTR":
                first, *rest = rest
            is_literal = each.argval in _BY_STRING and _starts_with_whole_string(rest)
            if first.opname.startswith(_LOADS) and not is_literal:
                yield _names_of(first)[0]


def _starts_with_whole_string(arguments: Sequence[Instruction]) -> bool:
    """Not so for `f"layer{n}"` or `"layer" + str(n)`, which also start with a literal."""
    is_last_or_before_default = any(each.opname.startswith("CALL") for each in arguments[1:3])
    return is_last_or_before_default and _is_string(arguments[0])


def _strings(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, (tuple, frozenset)):
            yield from _strings(constant)


# The garbage collector may run callbacks and finalizers at any moment, and they are not the
# function's code. These are the threads in which it is doing so.
_collecting: set[int] = set()


def _note_start(phase: str, details: object) -> None:
    if phase == "start":
        _collecting.add(threading.get_ident())


def _note_stop(phase: str, details: object) -> None:
    if phase == "stop":
        _collecting.discard(threading.get_ident())


@contextmanager
def on_each_call(notify: Callable[[FrameType], None]) -> Iterator[None]:
    """Call `notify` as each Python function starts in this thread. A debugger goes on working."""
    outer = sys.gettrace()
    _collecting.discard(threading.get_ident())  # In case Ctrl-C struck `_note_stop`.
    if gc.callbacks[:1] != [_note_start] or gc.callbacks[-1] is not _note_stop:
        others = [each for each in gc.callbacks if each not in (_note_start, _note_stop)]
        gc.callbacks[:] = [_note_start, *others, _note_stop]

    def trace(frame: FrameType, event: Any, argument: Any) -> Any:
        if threading.get_ident() not in _collecting:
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
