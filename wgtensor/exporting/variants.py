"""Records launchers for a page, with every variant of a kernel that the sizes may call for.

Each step of a graph is explored by itself, and its variants then join: all leave the result in
row-major order in the same buffer. So a plan grows with the sum of its steps' variants, and not
with their product.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from wgtensor.core.value import Spec, Typed
from wgtensor.dtypes import int32
from wgtensor.errors import OutOfMemoryError
from wgtensor.exporting.exploring import TOO_LARGE, UNPLANNED, Explorer, Failure, Path
from wgtensor.exporting.sizes import Pinned, Scope, moved_to, with_sizes
from wgtensor.gpu import device as devices
from wgtensor.gpu.buffer import Buffer, Window
from wgtensor.gpu.plan import TURN, Dispatch, Placeholder, Recording
from wgtensor.kernels.array import Array, from_bits, padded_bytes
from wgtensor.kernels.elementwise import copy, fill, realize
from wgtensor.kernels.layout import Shape, row_major
from wgtensor.symbols import is_left_to_page

MOST_VARIANTS = 512  # Of one step.
FAULT_RECORD = ("fault record",)
_MARK = "\N{DAGGER}"

Name = tuple[Hashable, ...]  # Of a buffer: the region that made it, and its number there.


class New(NamedTuple):
    buffer: Name
    nbytes: Any


class Launch(NamedTuple):
    pipeline: Any
    bindings: tuple[tuple[Any, ...], ...]  # Each has a name and, for a window, its offset and size.
    words: tuple[Any, ...]
    groups: Any
    work: Any


class Alias(NamedTuple):
    buffer: Name
    source: Name


class Once(NamedTuple):
    """Work that several steps may ask for, of which the first does it."""

    name: Name
    path: Path


class Loop(NamedTuple):
    """It repeats until the buffer's first word is 0."""

    path: Path
    buffer: Name


class Repeat(NamedTuple):
    path: Path
    times: Any


class Variants(Recording):
    def __init__(self, explorer: Explorer, settled: Scope, region: Name) -> None:
        super().__init__()
        self.is_eager = self.checks_ahead = False
        self.explorer, self._settled, self._start = explorer, settled, explorer.samples
        self.names: dict[Buffer | None, Name] = {self.fault_record: FAULT_RECORD}
        self.results: Mapping[int, Any] = {}  # Each step's spec or, for a call, those by number.
        self.position: int | None = None  # Of the step that is being launched.
        self._stage = self._region = region
        self._count: Iterator[int] = itertools.count()
        self._derived: dict[Hashable, Once] = {}
        self.derive = self._derive if explorer.samples.count else None

    def _formulas(self, x: Any) -> Any:
        return with_sizes(x, self.explorer.enter)

    def _new_name(self) -> Name:
        return *self._region, next(self._count)

    def named(self, name: Name, nbytes: Any) -> Placeholder:
        devices.get().require_room(nbytes)
        self.names[buffer := Placeholder(nbytes)] = name
        return buffer

    def scratch(self, nbytes: int) -> Placeholder:
        buffer = self.named(self._new_name(), nbytes)
        self.explorer.note(New(self.names[buffer], self._formulas(nbytes)))
        return buffer

    def add(self, dispatch: Dispatch) -> None:
        pipeline, bindings, words, grid, _ = dispatch
        if _MARK in pipeline.raw:
            raise Pinned("a size")
        bound = [
            (self.names[x.buffer], x.offset, x.nbytes) if type(x) is Window else (self.names[x],)  # type: ignore[index]
            for x in bindings
        ]
        if not self.explorer.is_repeating:
            parts = self._formulas((tuple(bound), tuple(words), *grid))
            self.explorer.note(Launch(pipeline, *parts))

    @contextmanager
    def _within(self, region: Name) -> Iterator[None]:
        """Each run through a region gives its buffers the same names, as far as it is the same."""
        outer = self._region, self._count
        try:
            self._region, self._count = region, itertools.count()
            yield
        finally:
            self._region, self._count = outer

    def _explored(self, region: Name, code: Callable[[], object]) -> Path:
        """Sizes that are too large for the code are an error in the page, unless all are."""
        refusals, runs = [], 0

        def run() -> None:
            nonlocal runs
            runs += 1
            try:
                with self._within(region):
                    code()
            except (OutOfMemoryError, OverflowError) as problem:
                refusals.append(problem)
                self.explorer.note(Failure(TOO_LARGE))

        path = self.explorer.explored(run, MOST_VARIANTS)
        if len(refusals) == runs:
            raise refusals[0]
        return path

    def part(self, launch: Callable[[], object]) -> None:
        region = self._new_name()
        if not self.explorer.is_repeating:
            self.explorer.note(*self._explored(region, launch))

    def loop(self, launch: Callable[[], Array]) -> None:
        path, counter = self.variants_of(lambda: [launch()], {0: Spec((1,), int32)})
        self.explorer.note(Loop(path, self.names[counter[0].buffer]))

    def repeat(self, times: int, launch: Callable[[Any, Array], Array], carried: Array) -> Any:
        name, explorer, samples = self._new_name(), self.explorer, self.explorer.samples
        buffer = self.named(name, padded_bytes(prod(carried.shape), carried.dtype))
        latest = Array(buffer, carried.dtype, row_major(carried.shape))
        path, (result,) = self.variants_of(lambda: [launch(TURN, latest)], {0: latest})
        explorer.samples = samples  # There may be no turn, so what one requires does not follow.
        first, following = (Alias(name, self.names[x.buffer]) for x in (carried, result))
        explorer.note(first, Repeat((*path, following), self._formulas(times)))
        return latest

    def step(self, position: int, launch: Callable[[], Any], base: Array | None = None) -> Any:
        self.position, specs = position, self.results[position]
        if base is not None:
            self.part(lambda: (x := launch()) is base or fill([base], [x]))
            return base
        if type(specs) is dict:
            return self._noted(launch, specs)
        return self._noted(lambda: [launch()], {0: specs})[0]

    def joined(self, launch: Callable[[], Any], specs: Callable[[], Sequence[Typed]]) -> Any:
        return self._noted(launch, dict(enumerate(specs())))

    def _noted(self, launch: Callable[[], Any], specs: Mapping[int, Typed]) -> Any:
        path, results = self.variants_of(launch, specs)
        self.explorer.note(*path)
        return results

    def variants_of(
        self, launch: Callable[[], Any], specs: Mapping[int, Typed]
    ) -> tuple[Path, Any]:
        """Without variants, the results stay as they are, which may be expressions."""
        region, explorer, only = self._new_name(), self.explorer, []

        def run() -> None:
            results = launch()
            if explorer.has_forked:
                self._hand_over(results, specs, region)
            else:
                only.append((results, explorer.samples))

        path = self._explored(region, run)
        if only:
            results, explorer.samples = only[0]
            return path, results
        made, arrays = self._targets(region, specs)
        return (*made, *path), [arrays.get(n) for n in range(max(specs, default=-1) + 1)]

    def _hand_over(self, results: Sequence[Any], numbers: Any, region: Name) -> None:
        for number in numbers:
            x = results[number]
            x = realize(x.given_up() if hasattr(x, "given_up") else x)
            if not (x.is_whole() and self.names[x.buffer][: len(region)] == region):
                x = copy(x)
            if x.buffer is not None:
                self.explorer.note(Alias((*region, "result", number), self.names[x.buffer]))

    def _targets(self, region: Name, specs: Mapping[int, Typed]) -> tuple[Path, dict[int, Array]]:
        made, arrays = [], {}
        for number, spec in specs.items():
            name, nbytes = (*region, "result", number), padded_bytes(prod(spec.shape), spec.dtype)
            if is_left_to_page(nbytes) or nbytes:
                made.append(New(name, self._formulas(nbytes)))
                arrays[number] = Array(self.named(name, nbytes), spec.dtype, row_major(spec.shape))
            else:
                arrays[number] = from_bits(0, spec.dtype, spec.shape)
        return tuple(made), arrays

    def _derive(self, array: Array, build: Any, rule: Any, shapes: Sequence[Shape]) -> list[Array]:
        """Which step is the first to need it may depend on the sizes, so each asks for it."""
        explorer, specs = self.explorer, {n: Spec(x, int32) for n, x in enumerate(shapes)}
        described = moved_to(self._settled, moved_to(explorer, (rule, array.layout, tuple(shapes))))
        key = self.names[array.buffer], array.dtype, build, described
        known = self._derived.get(key)
        region = known.name if known else (*self._stage, "derived", len(self._derived))
        made, results = self._targets(region, specs)

        def run() -> None:
            # No step asks for it at sizes that give other results, or that leave it nothing to do.
            try:
                found = build(array, rule)
            except ZeroDivisionError:
                found = ()
            if len(found) == len(shapes):
                self._hand_over(found, specs, region)
            else:
                explorer.note(Failure(UNPLANNED))

        if known is None:
            own, explorer.samples = explorer.samples, self._start
            self._derived[key] = Once(region, ())  # It may ask for another in turn.
            known = self._derived[key] = Once(region, made + self._explored(region, run))
            explorer.samples = own
        explorer.note(known)
        self.read_only.update([x.buffer for x in (array, *results.values())])
        return list(results.values())


class Launching(Explorer):
    """The launchers' scope. A shader's text cannot hold a formula, so that is marked."""

    def text_of(self, x: Any, spec: str) -> str:
        return super().text_of(x, spec) + _MARK
