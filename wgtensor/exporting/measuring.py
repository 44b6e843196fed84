"""Runs a graph on this device and on the example, to measure the error that rounding causes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.compiler.level import LazyGraph
from wgtensor.core.value import Value, computed
from wgtensor.errors import error
from wgtensor.exporting.arguments import Arguments
from wgtensor.exporting.cases import Case, Cases, SizeRead
from wgtensor.exporting.domains import Domain
from wgtensor.exporting.exploring import Failure, Fork, events_in
from wgtensor.exporting.matching import Input, State
from wgtensor.exporting.nodes import Function, Node, ancestors, result_of
from wgtensor.exporting.report import Deviation
from wgtensor.exporting.rewriting import Model
from wgtensor.exporting.sizes import with_sizes
from wgtensor.exporting.tracing import Read
from wgtensor.kernels.array import constant
from wgtensor.kernels.transfer import download, upload
from wgtensor.primitives.sparse import dense
from wgtensor.primitives.views import place
from wgtensor.transforms.history import detached


def rounding_errors(
    exact: Model, rounded: Model, cases: Cases, arguments: Arguments
) -> tuple[Deviation, ...]:
    """Those of the page's first call. The graphs' values are immutable, so no state changes."""
    results = [_Run(model, cases, arguments).outputs() for model in (exact, rounded)]
    return tuple(map(_error, exact.functions[0].names, *results))


def _error(name: str, exact: npt.NDArray[Any], found: npt.NDArray[Any]) -> Deviation:
    """It is infinite if the shapes differ, or if just one of two elements is not finite."""
    if exact.shape != found.shape:
        return Deviation(name, math.inf, math.inf)
    differs = (exact != found) & ((exact == exact) | (found == found))
    wide = complex if exact.dtype.kind == "c" else float
    gaps = np.abs(exact[differs].astype(wide) - found[differs].astype(wide))
    largest = float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))
    size = float(np.abs(exact[np.isfinite(exact)].astype(wide)).max(initial=0))
    return Deviation(name, largest, largest and (largest / size if size else math.inf))


class _Run:
    """It finds its case as the page does, by the example's sizes and by those that it reads."""

    def __init__(self, model: Model, cases: Cases, arguments: Arguments) -> None:
        self._model, self._cases, self._arguments = model, cases, arguments
        self._functions = {id(x): y for x, y in zip(cases.all, model.functions, strict=True)}
        self._values: dict[Node, Any] = {}
        self._sizes = Domain()
        for number, size in enumerate(arguments.sizes.values()):
            self._sizes = self._sizes.between(number, size, size)

    def outputs(self) -> list[npt.NDArray[Any]]:
        return [download(x) for x in LazyGraph().call(self._follow)]

    def _follow(self) -> list[Any]:
        path = self._cases.path
        while type(event := path[0]) is not Case:
            if type(event) is Fork:
                core, value, is_equality = event.test
                found = self._sizes.simplified(core)
                holds = found == value if is_equality else found >= value
                path = event.if_true if holds else event.if_false
            elif case := next((x for x in events_in(path) if type(x) is Case), None):
                if type(event) is SizeRead:
                    self._read(event.number, self._functions[id(case)])
                path = path[1:]
            else:
                failure = next(x for x in events_in(path) if type(x) is Failure)
                raise error(RuntimeError, f"the example fails with {failure.message}")
        function = self._functions[id(event)]
        outputs = self._bound([*function.outputs, *function.checks])[: len(function.outputs)]
        self._values.clear()  # A graph stores the values that something else still holds.
        return computed(outputs)

    def _read(self, number: int, function: Function) -> None:
        read = next(x for x in function.checks if x.primitive == Read(number))
        size = download(*computed(self._bound([read]))).item()
        self._sizes = self._sizes.between(number, size, size)

    def _bound(self, roots: list[Node]) -> list[Any]:
        values = self._values
        for node in [x for x in ancestors(roots, values) if x not in values]:
            primitive, args = node.primitive, [values[x] for x in node.args]
            if primitive is None:
                values[node] = self._leaf(node)
            elif type(primitive) is Read:
                values[node] = args[0]
            else:
                values[node] = result_of(self._with_numbers(primitive), args)
        return [values[x] for x in roots]

    def _leaf(self, node: Node) -> Value:
        if node.source is None:  # The rounding made it, on the host.
            entry = self._model.entries[node]
            return place(
                constant(0, node.dtype, node.shape), entry.box, upload(entry.data, node.dtype)
            )
        if type(node.source) is Input:
            return dense(detached(self._arguments.inputs[node.source.number].tensor._value()))
        weight = node.source.first[0] if type(node.source) is State else node.source
        return self._with_numbers(weight.data)  # type: ignore[no-any-return]

    def _with_numbers(self, x: Any) -> Any:
        return with_sizes(x, lambda size: self._sizes.simplified(size.formula))
