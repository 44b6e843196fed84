"""Points of a domain, which show the ways that a condition can go.

Each way that has a point is traced. Where the points all agree, more are sought around the places
at which the condition turns. If there is still none, the page checks the condition and raises, so
no result rests on this search.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from wgtensor.exporting import formulas
from wgtensor.exporting.domains import Domain, Test
from wgtensor.exporting.formulas import values_of

Points = npt.NDArray[np.float64]  # A row for each size.

ENOUGH, DRAWN = 256, 1024
STARTS = 16  # Of each of two kinds, for a search along each size.
MOST_MIXED = 6  # Of sizes, so that each has at least the values 0, 1 and 2.
_LADDER = np.unique(np.r_[0:17, np.round(2 ** np.arange(4, 31.1, 0.5))])
_NEAR = np.arange(-17, 18)  # Conditions on remainders go up to 16.


def _outcomes(test: Test, points: Points, known: dict[Any, Any]) -> Any:
    values = values_of(test.core, points, known)
    return values == test.value if test.is_equality else values >= test.value


class Samples:
    """The first point is the nearest to the example."""

    def __init__(
        self, domain: Domain, example: Sequence[int], points: Points, highs: Sequence[Any] = ()
    ) -> None:
        self.domain, self._example, self._given = domain, example, points
        self._highs = highs  # Each size's bound, which may be a formula of the earlier ones.
        self._narrower: dict[Any, Samples | None] = {}

    @staticmethod
    def of_no_sizes() -> Samples:
        return Samples(Domain(), (), np.empty((0, 1)))

    @property
    def count(self) -> int:
        """Of sizes."""
        return len(self._example)

    @property
    def has_example(self) -> bool:
        return bool((self.points[:, 0] == self._example).all())

    def with_size(self, low: Any, high: Any, example: int) -> Samples:
        if (key := (low, high, example)) not in self._narrower:
            domain = self.domain.between(len(self._example), low, high)
            rng, points = np.random.default_rng(self.count), self.points
            points = np.tile(points, -(-DRAWN // points.shape[1]))
            own = domain.simplified(formulas.size(len(points)))  # Its bounds may leave one value.
            drawn = _drawn(rng, *domain.bounds(own), points.shape[1])
            drawn[0] = example
            limits = [values_of(each, points, {}) for each in (low, high)]
            points = np.vstack([points, np.clip(drawn, *limits)])
            examples, highs = (*self._example, example), (*self._highs, high)
            self._narrower[key] = Samples(domain, examples, points, highs)
        return self._narrower[key]  # type: ignore[return-value]

    @functools.cached_property
    def points(self) -> Points:
        """Conditions thin them out, so more are made by drawing one size of a point anew."""
        points, rng = self._given, np.random.default_rng(len(self.domain.conditions))
        for _ in range(3 if self._free() else 0):
            if points.shape[1] < ENOUGH:
                new = points[:, rng.integers(points.shape[1], size=DRAWN)]
                chosen = rng.choice(self._free(), DRAWN)
                for number in self._free():
                    drawn = _drawn(rng, *self.domain.bounds(formulas.size(number)), DRAWN)
                    new[number] = np.where(chosen == number, drawn, new[number])
                points = np.hstack([points, self._inside(new)])
        gaps = np.arcsinh(points) - np.arcsinh(np.array(self._example, float))[:, None]
        order, nearest = np.arange(points.shape[1]), np.abs(gaps).sum(0).argmin()
        order[[0, nearest]] = nearest, 0
        return points[:, order]

    def _free(self) -> list[int]:
        return [n for n in range(len(self._example)) if n not in self.domain.solved]

    def _inside(self, points: Points) -> Points:
        for number, high in enumerate(self._highs):  # A count falls with the size that bounds it.
            if type(high) is formulas.Formula:
                most = values_of(self.domain.simplified(high), points, {})
                points[number] = np.minimum(points[number], most)
        for number in self.domain.solved:
            points[number] = values_of(self.domain.simplified(formulas.size(number)), points, {})
        is_inside, known = np.ones(points.shape[1], bool), dict[Any, Any]()
        for test, outcome in self.domain.conditions:
            is_inside &= _outcomes(test, points, known) == outcome
        return points[:, is_inside]

    def typical(self, x: Any) -> Any:
        """A formula's value at the first point."""
        value = np.ravel(values_of(x, self.points[:, :1], {}))[0]
        return float(value) if formulas.is_real(x) else int(value)

    def typical_outcome(self, test: Test) -> bool:
        return bool(_outcomes(test, self.points[:, :1], {})[0])

    def distinct(self, x: Any) -> Any:
        return np.unique(values_of(x, self.points, {}))

    def where(self, test: Test, outcome: bool) -> Samples | None:
        """None if no point is found."""
        if (key := (test, outcome)) not in self._narrower:
            points = self.points[:, _outcomes(test, self.points, {}) == outcome]
            points = points if points.shape[1] else self._sought(test, outcome)
            self._narrower[key] = None
            if points.shape[1]:
                domain = self.domain.where(*key)
                self._narrower[key] = Samples(domain, self._example, points, self._highs)
        return self._narrower[key]

    def _sought(self, test: Test, outcome: bool) -> Points:
        """Each size in turn moves, from the points that have come nearest and from some others."""
        points, numbers = self.points, sorted(test.core.sizes)
        for number in numbers * min(2, len(numbers)):
            margins = np.abs(values_of(test.core, points, {}) - test.value)
            order = np.argsort(margins, kind="stable")
            starts = points[:, np.r_[order[:STARTS], order[:: 1 + len(order) // STARTS]]]
            points = self._inside(self._along(starts, number, test))
            if (found := points[:, _outcomes(test, points, {}) == outcome]).shape[1]:
                return found[:, :: 1 + found.shape[1] // DRAWN]
        return self._smallest[:, _outcomes(test, self._smallest, {}) == outcome]

    @functools.cached_property
    def _smallest(self) -> Points:
        """Every mix of small sizes. Conditions may tie sizes, so that none can move alone."""
        free = self._free()[-MOST_MIXED:]
        side = int(DRAWN ** (1 / max(2, len(free))))
        points = np.repeat(self.points[:, :1], side ** len(free), 1)
        points[free] = np.indices((side,) * len(free)).reshape(len(free), points.shape[1])
        return self._inside(points)

    def _along(self, starts: Points, number: int, test: Test) -> Points:
        """Lines of points that differ in one size, dense where the test's sides change places."""
        low, high = self.domain.bounds(formulas.size(number))
        ladder = np.unique(np.clip(np.r_[-_LADDER, _LADDER], low, high))
        lines, passes = _spread(starts, number, ladder), test._replace(is_equality=False)
        sides = _outcomes(passes, lines, {})
        (turns,) = np.nonzero((sides[:-1] != sides[1:]) & (np.diff(lines[number]) > 1))
        turns = turns[:: 1 + len(turns) // (4 * STARTS)]
        middle, before, after = lines[:, turns], lines[number, turns], lines[number, turns + 1]
        while (after - before > 1).any():
            middle[number] = (before + after) // 2
            is_before = _outcomes(passes, middle, {}) == sides[turns]
            before = np.where(is_before, middle[number], before)
            after = np.where(is_before, after, middle[number])
        near = np.hstack([middle, starts])
        return np.hstack([lines, _spread(near, number, near[number, :, None] + _NEAR)])


def _spread(points: Points, number: int, values: Any) -> Points:
    """Each point with each of the values for one size."""
    lines = np.repeat(points, values.shape[-1], 1)
    lines[number] = np.broadcast_to(values, (points.shape[1], values.shape[-1])).ravel()
    return lines


def _drawn(rng: np.random.Generator, low: float, high: float, count: int) -> Any:
    """Sizes of every magnitude, with many at the ends and many multiples of powers of two."""
    least = max(low, min(0, high))
    sizes = least - 1 + np.floor(2 ** (rng.random(count) * np.log2(high - least + 2)))
    step = rng.choice([1, 1, 1, 4, 16, 64], count)
    options = [sizes // step * step, np.full(count, least), np.full(count, high), -sizes]
    chances = [0.75, 0.1, 0.1, 0.05]
    return np.clip(np.choose(rng.choice(4, count, p=chances), options), low, high)
