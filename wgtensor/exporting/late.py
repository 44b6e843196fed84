"""The numbers that change from call to call, as formulas that the page can work out."""

from __future__ import annotations

import collections
from typing import Any

from wgtensor.core.capture import Unreplayable
from wgtensor.exporting.second_call import HiddenCount
from wgtensor.ops.factories.generator import Generator
from wgtensor.optim.optimizer import Coefficients, StepCount


def _operator(symbol: str, is_reflected: bool = False) -> Any:
    def method(own: _Formula, other: Any) -> _Formula:
        operands = [own.tree, _tree(other)]
        return _Formula([symbol, *(operands[::-1] if is_reflected else operands)])

    return method


class _Formula:
    """Stands for a number that follows from a step count above 0."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)


def _tree(number: Any) -> Any:
    return number.tree if isinstance(number, _Formula) else float(number)


class LateWords:
    """Each read follows one count, of draws or of steps, which every call advances alike."""

    def __init__(self) -> None:
        self._reads: list[tuple[object, dict[str, Any]]] = []
        self._advances: collections.Counter[int] = collections.Counter()  # By the counter's id.
        self._marks: dict[int, tuple[object, int]] = {}
        self.counted: list[dict[str, Any]] = []  # The optimizers' states.

    def mark(self, generator: Generator, saved: object) -> None:
        """`saved` stands for the generator as it is at this point of each call."""
        self._marks[id(saved)] = saved, self._advances[id(generator)]

    def rewind(self, generator: Generator, saved: object) -> None:
        if id(saved) not in self._marks:
            raise Unreplayable("it restores a random state from outside it")
        self._advances[id(generator)] = self._marks[id(saved)][1]

    def add(self, source: object) -> None:
        if isinstance(source, Generator):
            self._advances[id(source)] += 1
            self._read(source, source._draws, seed=str(source._seed))
        elif isinstance(source, Coefficients):
            optimizer, group, state = source.optimizer, source.group, source.state
            step: Any = _Formula("step")
            first, later = ([*map(_tree, optimizer._coefficients(group, n))] for n in (0, step))
            count = state.get("step", 0)
            self._read(
                state,
                count.count if isinstance(count, HiddenCount) else count,
                first=first,
                later=later,
            )
        elif isinstance(source, StepCount):
            self._advances.update(map(id, source.states))
            self.counted += source.states
        else:
            raise Unreplayable("it needs Python in every call, for a schedule, a seed or a hook")

    def _read(self, counter: object, count: int, **fields: Any) -> None:
        self._reads.append((counter, {"start": count + self._advances[id(counter)], **fields}))

    def described(self) -> list[dict[str, Any]]:
        return [{**read, "stride": self._advances[id(counter)]} for counter, read in self._reads]
