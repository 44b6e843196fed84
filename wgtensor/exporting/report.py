"""What an export wrote."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wgtensor.dtypes import DType
from wgtensor.kernels.layout import Shape


class Written(NamedTuple):
    """A tensor in the weights' file. Its bytes include its scales and all of its shards."""

    name: str
    kind: str  # "whole", "part", "computed", "state" or "blank state".
    dtype: DType  # As it is stored.
    shape: Shape
    nbytes: int
    source: str  # What a computed one was made from.


class Deviation(NamedTuple):
    """How far smaller weights move one output, on the example."""

    name: str
    absolute: float  # The largest change of an element.
    relative: float  # That, over the largest size of an element.


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as a table."""

    folder: Path
    tensors: tuple[Written, ...]
    errors: tuple[Deviation, ...] = ()  # One for each output, if `weights` was given.
    refusals: tuple[str, ...] = ()  # Sizes at which the function raises, and the page will.

    def __repr__(self) -> str:
        rows = [("tensor", "kind", "dtype", "shape", "bytes")]
        for x in self.tensors:
            kind = f"{x.kind} from {x.source}" if x.source else x.kind
            rows.append((x.name, kind, x.dtype.name, str(x.shape), f"{x.nbytes:,}"))
        rows.append(("in all", "", "", "", f"{sum(x.nbytes for x in self.tensors):,}"))
        errors = [("output", "largest error", "relative")]
        errors += [(x.name, f"{x.absolute:.1e}", f"{x.relative:.1e}") for x in self.errors]
        parts = [_table(rows), _table(errors) if self.errors else ""]
        parts.append("\n".join(f"It raises for {x}" for x in self.refusals))
        return "\n\n".join(filter(None, parts))


def _table(rows: Sequence[Sequence[str]]) -> str:
    *widths, last = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([*map(str.ljust, row, widths), row[-1].rjust(last)]) for row in rows)
