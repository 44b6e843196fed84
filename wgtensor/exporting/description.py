"""A planned function as JSON. `page/plan.js` declares its form."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy.typing as npt

from wgtensor.exporting import formulas
from wgtensor.exporting.arguments import Arguments
from wgtensor.exporting.contents import Entry
from wgtensor.exporting.domains import Test
from wgtensor.exporting.exploring import Failure, Fork, Path, Requirement
from wgtensor.exporting.formulas import Formula
from wgtensor.exporting.nodes import Function, Node
from wgtensor.exporting.setup import Setup
from wgtensor.exporting.sizes import with_sizes
from wgtensor.exporting.stages import InputSite, ReadBack, Results, Stages, input_name, weight_name
from wgtensor.exporting.variants import FAULT_RECORD, Alias, Launch, Loop, New, Once, Repeat
from wgtensor.gpu import faults
from wgtensor.gpu.plan import CHECK_SLOT, TURN

Json = dict[str, Any]


class Export(NamedTuple):
    plan: Json
    weights: dict[str, npt.NDArray[Any]]


class _Table(dict[Any, int]):
    """Numbers its keys in the order that they come."""

    def __missing__(self, key: Any) -> int:
        return self.setdefault(key, len(self))


def describe(
    arguments: Arguments,
    functions: Sequence[Function],
    entries: Mapping[Node, Entry],
    stages: Stages,
) -> Export:
    encoder, sizes = _Encoder(), dict(enumerate(arguments.sizes))
    programs = {}
    for tuning in ("hardware", "software"):
        encoder.met.clear()
        instructions = encoder.path(stages.planned(tuning == "software"))
        first = [] if stages.has_sizes else sorted(encoder.met)
        programs[tuning] = {"instructions": instructions, "shaders": first}

    def tensor(name: str, dtype: Any, shape: Sequence[Any]) -> Json:
        own = [formulas.written(x, sizes) if type(x) is Formula else x for x in shape]
        return {"name": name, "dtype": dtype.name, "shape": own}

    used = {x.source.number for each in functions for root in each.roots for x in root.inputs}
    inputs = [
        tensor(name, x.tensor.dtype, x.shape)
        | {"buffer": encoder.buffers[input_name(n)], "isUsed": n in used}
        for n, (name, x) in enumerate(zip(arguments.names, arguments.inputs, strict=True))
    ]
    outputs = [
        tensor(name, x.dtype, with_sizes(x.shape, lambda size: size.formula))
        for name, x in zip(functions[0].names, functions[0].outputs, strict=True)
    ]
    states = {node for each in functions for node in each.nexts}
    weights = [
        {"name": x.name, "dtype": node.dtype.name, "buffer": encoder.buffers[weight_name(n)]}
        | {"bytes": prod(x.box.shape) * node.dtype.itemsize, "isState": node in states}
        for n, (node, x) in enumerate(entries.items())
    ]
    paragraphs = _Table()  # The variants of a shader have most of theirs in common.
    shaders = [
        {"code": [paragraphs[text] for text in code.split("\n\n")], "writable": writable}
        | {"firstGroup": params.index("first_group")}
        | ({"slot": params.index("slot")} if is_check else {})
        for code, writable, params, is_check in encoder.shaders
    ]
    plan = {
        "sizes": list(arguments.sizes),
        "inputs": inputs,
        "outputs": outputs,
        "weights": weights,
        "programs": programs,
        "parts": encoder.parts,
        "words": list(encoder.words),
        "formulas": list(encoder.formulas),
        "errors": [{"message": text, "inputs": own} for text, own in encoder.errors],
        "shaders": shaders,
        "paragraphs": list(paragraphs),
    }
    return Export(plan, {entry.name: entry.data for entry in entries.values()})


class _Encoder:
    def __init__(self) -> None:
        self.buffers, self.shaders = _Table({FAULT_RECORD: 0}), _Table()
        self.words, self.formulas, self.errors = _Table(), _Table(), _Table()
        self.met: set[int] = set()  # Of the shaders.
        self.parts: list[Any] = []
        self._parts: dict[Any, int] = {}
        self._value = functools.cache(self._new_value)

    def _line(self, function: str, *args: Any) -> tuple[int]:
        return (self.formulas[function, *args],)

    def value(self, x: Any) -> Any:
        """A number as it is, or the line of its formula in a list."""
        return self._value(x) if type(x) is Formula else x if type(x) is float else int(x)

    def _new_value(self, x: Formula) -> Any:
        if x.kind == formulas.SUM:
            terms = [
                n
                if term is None
                else self.value(term)
                if n == 1
                else self._line("*", self.value(term), n)
                for term, n in formulas.terms_of(x).items()
            ]
            return functools.reduce(functools.partial(self._line, "+"), terms)
        args = map(self.value, x.args)
        if x.kind == formulas.PRODUCT:
            return functools.reduce(functools.partial(self._line, "*"), args)
        return self._line(x.kind, *args)

    def _test(self, test: Test, outcome: bool = True) -> tuple[int]:
        signs = ("!=", "==") if test.is_equality else ("<", ">=")
        return self._line(signs[outcome], self.value(test.core), test.value)

    def path(self, path: Path) -> list[Any]:
        found: list[Any] = []
        for event in path:
            if type(event) is Fork:
                first, second = self.path(event.if_true), self.path(event.if_false)
                found += (
                    first if first == second else [["if", self._test(event.test), first, second]]
                )
            else:
                found.append(self._instruction(event))
        return found

    def _instruction(self, event: Any) -> list[Any]:
        number = self.buffers.__getitem__
        match event:
            case New(buffer, nbytes):
                return ["new", number(buffer), self.value(nbytes)]
            case Launch():
                return self._launch(event)
            case Alias(buffer, source):
                return ["alias", number(buffer), number(source)]
            case Requirement(test, outcome, message):
                return ["require", self._test(test, outcome), self.errors[message, ()]]
            case Failure(message):
                return ["require", 0, self.errors[message, ()]]
            case Once(name, path):
                if name not in self._parts:
                    self.parts.append(self.path(path))
                    self._parts[name] = len(self.parts) - 1
                return ["once", self._parts[name]]
            case Loop(path, buffer):
                return ["loop", self.path(path), number(buffer)]
            case Repeat(path, times):
                return ["repeat", self.path(path), self.value(times)]
            case Setup(path, kept):
                return ["setup", self.path(path), list(map(number, kept))]
            case ReadBack(buffer, size, kept):
                return ["read", number(buffer), size, list(map(number, kept))]
        assert type(event) is Results
        outputs = [[x and number(x), list(map(self.value, shape))] for x, shape in event.outputs]
        return ["results", outputs, [list(map(number, pair)) for pair in event.nexts]]

    def _launch(self, launch: Launch) -> list[Any]:
        pipeline = launch.pipeline
        params = dict(zip(pipeline.params, launch.words, strict=True))
        if is_check := params.get("slot") is CHECK_SLOT:
            site: Any = faults.site_numbered(params["site"])
            site, inputs = site if type(site) is InputSite else (site, ())
            params |= {"slot": 0, "site": self.errors[site.message, inputs]}
        shader = self.shaders[pipeline.raw, tuple(pipeline.writable), tuple(params), is_check]
        self.met.add(shader)
        bindings = [
            [self.buffers[name], *map(self.value, window)] if window else self.buffers[name]
            for name, *window in launch.bindings
        ]
        words = self.words[tuple(None if x is TURN else self.value(x) for x in params.values())]
        grid = self.value(launch.groups), self.value(launch.work)
        return ["run", shader, bindings, words, *grid]
