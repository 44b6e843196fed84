"""The steps from a function to its description, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wgtensor.core.export import Unexportable
from wgtensor.core.value import Spec
from wgtensor.dtypes import DType
from wgtensor.exporting import contents, variables
from wgtensor.exporting.arguments import Arguments
from wgtensor.exporting.cases import Cases, reason_for
from wgtensor.exporting.description import Export, describe
from wgtensor.exporting.folding import cut_of
from wgtensor.exporting.guests import Guest
from wgtensor.exporting.measuring import rounding_errors
from wgtensor.exporting.nodes import Function, Node, functions_of
from wgtensor.exporting.report import Report, Written
from wgtensor.exporting.rewriting import Model
from wgtensor.exporting.rounding import rounded
from wgtensor.exporting.shards import sharded
from wgtensor.exporting.sizes import Pinned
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
    weights: DType | None,
    folder: Path,
) -> tuple[Export, Report]:
    tensors = variables.tensors(function, guest, kept)  # Before the calls replace any.
    with symbols_in_use():
        cases = Cases(function, arguments, guest)
        functions = _traced(cases, arguments)
        cut = cut_of(functions)
        exact = Model(functions, cut, contents.entries(functions, cut, tensors, keeps_all))
        model = rounded(exact, weights) if weights else exact
        functions, cut, entries = sharded(model, cases)
        description = describe(
            arguments, functions, entries, Stages(cases, functions, cut, entries)
        )
        errors = rounding_errors(exact, model, cases, arguments) if weights else ()
        written = _written(exact.entries, model.entries)
        return description, Report(folder, written, errors, tuple(cases.refusals.values()))


def _written(
    tensors: Mapping[Node, contents.Entry], stored: Mapping[Node, contents.Entry]
) -> tuple[Written, ...]:
    dtypes = {entry.name: node.dtype for node, entry in stored.items()}
    nbytes: Counter[str] = Counter()
    for entry in stored.values():
        nbytes[entry.tensor] += entry.data.nbytes
    return tuple(
        Written(x.name, x.kind, dtypes[x.name], x.data.shape, nbytes[x.name], x.source)
        for x in tensors.values()
    )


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
        except (Unexportable, Pinned) as problem:
            raise cases.refusal(reason_for(problem)) from None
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
