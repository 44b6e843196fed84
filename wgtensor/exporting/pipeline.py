"""The steps from a function to its description, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from wgtensor.core.export import Unexportable
from wgtensor.core.value import Spec
from wgtensor.exporting import contents, variables
from wgtensor.exporting.arguments import Arguments
from wgtensor.exporting.cases import Cases
from wgtensor.exporting.description import Export, describe
from wgtensor.exporting.folding import cut_of
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.nodes import Function, Node, functions_of
from wgtensor.exporting.stages import Stages
from wgtensor.exporting.tracing import Read
from wgtensor.interrupts import Lock
from wgtensor.symbols import symbols_in_use

_tracing = Lock()  # A trace replaces some functions for all threads, and then puts them back.


def exported(
    function: Callable[..., Any],
    arguments: Arguments,
    guest: Guest,
    kept: Sequence[Any],
    keeps_all: bool,
) -> tuple[Export, dict[Node, contents.Entry]]:
    tensors = variables.tensors(function, guest, kept)  # Before the calls replace any.
    with symbols_in_use():
        cases = Cases(function, arguments, guest)
        functions = _traced(cases, arguments)
        cut = cut_of(functions)
        entries = contents.entries(functions, cut, tensors, keeps_all)
        stages = Stages(cases, functions, cut, entries)
        return describe(arguments, functions, entries, stages), entries


def _traced(cases: Cases, arguments: Arguments) -> list[Function]:
    """A size that comes from fixed data is read here, and is a plain number in a second trace."""
    inputs = [
        Spec(tuple(map(cases.settled.number, x.shape)), x.tensor.dtype) for x in arguments.inputs
    ]
    while True:
        with _tracing:
            cases.trace()
        try:
            functions = functions_of([case.calls for case in cases.all], inputs)
        except Unexportable as reason:
            raise cases.refusal(str(reason)) from None
        fixed = {
            key: node.args[0].on_host.item()
            for case, function in zip(cases.all, functions, strict=True)
            for key, size in case.calls.trace.scope.reads.items()
            for node in function.checks
            if node.is_fixed and node.primitive == Read(size)
        }
        if not fixed:
            return functions
        cases.known |= fixed
