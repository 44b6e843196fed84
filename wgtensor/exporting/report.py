"""What an export wrote."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wgtensor.dtypes import DType
from wgtensor.kernels.layout import Shape


class Written(NamedTuple):
    """A tensor in the weights' file."""

    name: str
    kind: str  # "whole", "part", "computed", "state" or "blank state".
    dtype: DType
    shape: Shape
    nbytes: int
    source: str  # What a computed one was made from.


@dataclass(frozen=True, repr=False)
class Report:
    """It prints as a table."""

    folder: Path
    tensors: tuple[Written, ...]

    def __repr__(self) -> str:
        rows = [("tensor", "kind", "dtype", "shape", "bytes")]
        for x in self.tensors:
            kind = f"{x.kind} from {x.source}" if x.source else x.kind
            rows.append((x.name, kind, x.dtype.name, str(x.shape), f"{x.nbytes:,}"))
        rows.append(("in all", "", "", "", f"{sum(x.nbytes for x in self.tensors):,}"))
        *widths, last = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([*map(str.ljust, row, widths), row[-1].rjust(last)]) for row in rows
        )
