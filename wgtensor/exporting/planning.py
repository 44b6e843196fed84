"""A trace as the buffers and dispatches of a browser. `runtime.js` declares the plan's form."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy.typing as npt

from wgtensor.compiler.fusion import run_fused
from wgtensor.compiler.tracing import ancestors
from wgtensor.core.value import Typed
from wgtensor.dtypes import int32
from wgtensor.exporting.tracing import TracedCall
from wgtensor.gpu import device as devices
from wgtensor.gpu import faults
from wgtensor.gpu.browser import Browser
from wgtensor.gpu.buffer import Binding, Buffer, Window
from wgtensor.gpu.grid import BATCH_WORK, pieces
from wgtensor.gpu.recording import (
    FAULT_TICKET,
    Dispatch,
    LateWord,
    Placeholder,
    Recording,
    buffer_of,
    plan_scratch,
)
from wgtensor.kernels.array import Array, from_bits
from wgtensor.kernels.elementwise import copy
from wgtensor.kernels.launch import empty, recording_into
from wgtensor.kernels.transfer import download

Json = dict[str, Any]


class Plan(NamedTuple):
    description: Json
    weights: dict[str, npt.NDArray[Any]]

    def is_same_as(self, other: Plan) -> bool:
        contents = [[x.tobytes() for x in each.weights.values()] for each in (self, other)]
        return self.description == other.description and contents[0] == contents[1]


def plan(trace: TracedCall) -> Plan:
    state = [each for each in trace.held if each.next_value is not None]
    results = [*trace.outputs, *[each.next_value for each in state if each.next_value is not None]]
    graph = ancestors([*results, *trace.checks])
    used = {*graph, *[each.node for each in state]}
    # Each value that the file must hold: its name, and its data without repeats.
    saved: dict[Any, tuple[str, Array]] = {
        x.node: (x.name, x.data) for x in trace.held if x.node in used
    }
    for x in itertools.chain(results, *[node.args for node in graph]):
        if isinstance(x, Array) and x.buffer is not None:  # The function made it from host data.
            saved[x] = "constant", x.seen_as(x.layout.unexpanded())
    names = _distinct([name for name, _ in saved.values()])
    browser, recording = Browser(), Recording()
    with devices.standing_in(browser), recording_into(recording):
        slots = {x: empty(data.shape, x.dtype) for x, (_, data) in saved.items()}
        slots |= {node: empty(node.shape, node.dtype) for node in trace.inputs}
        recording.inputs = {x.buffer for x in slots.values() if x.buffer is not None}
        given = {key: x.seen_as(x.layout.broadcast(key.shape)) for key, x in slots.items()}
        given |= {x: from_bits(LateWord(x.late), x.dtype) for x in graph if x.late is not None}
        arrays = run_fused(results, trace.checks, given, recording, {})
        # The page copies each result from the start of a buffer, which must not be a state's own.
        arrays = [
            x if x.is_whole() and x.buffer not in recording.inputs else copy(x) for x in arrays
        ]
        changing = [slots[node] for node in (*trace.inputs, *[each.node for each in state])]
        layout = _Layout(browser, recording, changing, [*slots.values(), *arrays])
    next_values = dict(
        zip([each.node for each in state], arrays[len(trace.outputs) :], strict=True)
    )
    weights = [
        {**layout.slot(slots[x]), "name": name}
        | ({"next": layout.slot(next_values[x])["buffer"]} if x in next_values else {})
        for x, name in zip(saved, names, strict=True)
    ]
    description = {
        "inputs": [layout.slot(slots[node]) for node in trace.inputs],
        "outputs": [layout.slot(x) for x in arrays[: len(trace.outputs)]],
        "weights": weights,
        "late": trace.late,
        **layout.described(),
    }
    return Plan(
        description, {n: download(x) for n, (_, x) in zip(names, saved.values(), strict=True)}
    )


def _distinct(names: Sequence[str]) -> list[str]:
    taken = {"__metadata__": None}  # safetensors keeps this one for itself.
    counts = itertools.count(1)
    for name in names:
        options = itertools.chain([name], (f"{name}.{number}" for number in counts))
        taken[next(each for each in options if each not in taken)] = None
    return list(taken)[1:]


def _varying(dispatches: Sequence[Dispatch], changing: set[Any], flag: Buffer) -> list[bool]:
    """Which dispatches each call needs. The others, such as a fixed graph's sort, run once."""
    uses = [
        [(buffer_of(x), writes) for x, writes in zip(each.bindings, each.pipeline.writable)]
        for each in dispatches
    ]
    last_write = {x: step for step, own in enumerate(uses) for x, writes in own if writes}
    varies = [any(type(word) is LateWord for word in each.words) for each in dispatches]
    known = -1
    while known < (known := len(changing) + sum(varies)):
        for step, own in enumerate(uses):
            varies[step] |= any(x in changing for x, _ in own)
            if varies[step]:  # What it reads must also not be overwritten once and for all.
                changing |= {x for x, _ in own if last_write.get(x, -1) >= step and x is not flag}
    return varies


class _Layout:
    """Numbers the buffers and the shaders, and shares scratch buffers by their lifetimes."""

    def __init__(
        self, browser: Browser, recording: Recording, changing: list[Array], kept: list[Array]
    ) -> None:
        self._browser, self._record = browser, recording.fault_record
        dispatches, flag = recording.dispatches, browser.overflow.buffer
        varies = _varying(dispatches, {x.buffer for x in changing}, flag)
        self._setup = [each for each, does in zip(dispatches, varies, strict=True) if not does]
        self._steps = list(itertools.compress(dispatches, varies))
        first, second = (
            {buffer_of(x) for each in part for x in each.bindings}
            for part in (self._setup, self._steps)
        )
        lasting = {self._record, *(first & second), *[x.buffer for x in kept if x.buffer]}
        assert all(isinstance(x, Placeholder) or x is flag for x in first | second)
        self._scratch = plan_scratch([*self._setup, *self._steps], lasting)
        self._buffers: dict[Buffer | None, int] = {self._record: 0, flag: 1}
        self._shaders: dict[Any, int] = {}
        self._errors: dict[int, int] = {}

    def _number(self, buffer: Buffer | None) -> int:
        actual = buffer and self._scratch.get(buffer, buffer)
        return self._buffers.setdefault(actual, len(self._buffers))

    def _size(self, buffer: Buffer | None) -> int:
        """Kernels may touch the padding up to the next 16 bytes."""
        return self._browser.size_class(max(int32.itemsize, buffer.nbytes if buffer else 0))

    def slot(self, array: Array) -> Json:
        return {"buffer": self._number(array.buffer), **_spec(array)}

    def _binding(self, binding: Binding) -> list[int]:
        if isinstance(binding, Window):
            return [self._number(binding.buffer), binding.offset, binding.nbytes]
        return [self._number(binding), 0, self._size(binding)]

    def _batches(self, dispatches: list[Dispatch]) -> list[list[Json]]:
        """Each is one submit, short enough for the system's watchdog."""
        batches: list[list[Json]] = []
        total = BATCH_WORK + 1
        for pipeline, bindings, words, grid, _ in dispatches:
            params = dict(zip(pipeline.params, words, strict=True))
            if self._record in bindings:
                params["site"] = self._errors.setdefault(params["site"], len(self._errors))
            for first_group, (groups, work) in pieces(grid, BATCH_WORK) if grid[0] else ():
                if total + work > BATCH_WORK:
                    batches.append([])
                    total = 0
                total += work
                own = (params | {"first_group": first_group}).values()
                step = {
                    "shader": self._shaders.setdefault(pipeline, len(self._shaders)),
                    "bindings": [self._binding(each) for each in bindings],
                    "words": [_word(word) for word in own],
                    "groups": groups,
                }
                batches[-1].append(step)
        return batches

    def described(self) -> Json:
        setup, steps = self._batches(self._setup), self._batches(self._steps)
        sites = map(faults.site_numbered, self._errors)
        return {
            "buffers": [self._size(buffer) for buffer in self._buffers],
            "errors": [site.message for site in sites],
            "setup": setup,
            "steps": steps,
            "shaders": [
                {"writable": x.writable, "code": self._browser.code[x]} for x in self._shaders
            ],
        }


def _spec(value: Typed) -> Json:
    return {"dtype": value.dtype.name, "shape": list(value.shape), "length": prod(value.shape)}


def _word(word: int) -> Any:
    if type(word) is not LateWord:
        return int(word)
    return "ticket" if word == FAULT_TICKET else {"late": int(word)}
